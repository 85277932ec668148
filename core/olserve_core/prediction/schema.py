"""The JSON Schema of a row that a model can price."""

from olserve_core.design import Input, Layout
from olserve_core.design.factors import FACTOR_FUNCTIONS, label_of
from olserve_core.design.response import inverse_of
from olserve_core.formula import Call, Name
from olserve_core.formula.syntax import walk

Json = dict[str, object]


def input_schema(layout: Layout) -> Json:
    """`minimum` and `maximum` are the training range. A row beyond them is priced, with a warning."""
    divisor = inverse_of(layout).divisor
    names = (*layout.inputs, *(divisor.learned.inputs if divisor else ()))
    properties = {name: _property(layout, name) for name in names}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": properties,
        "required": list(layout.inputs),
        "examples": [{name: schema["examples"][0] for name, schema in properties.items()}],  # type: ignore[index]
    }


def _property(layout: Layout, name: str) -> Json:
    known = layout.blueprint.learned.inputs[name]
    variables = [variable for variable in layout.variables if name in variable.inputs]
    calls = [
        part
        for variable in variables
        for part in walk(variable.node)
        if isinstance(part, Call) and part.columns == (name,)
    ]
    schema: Json
    if known.type == "text":
        fitted = next((v.levels for v in variables if isinstance(v.node, Name)), known.levels)
        items = [feed.argument for feed in layout.program.feeds if feed.column == name and feed.test == "has"]
        schema = {"type": "string", "enum": list(fitted)} if fitted else {"type": "string"}
        example: object = fitted[0] if fitted else str(items[:2]).replace("'", '"')
        if items:
            schema["description"] = f"A list. The model looks for: {', '.join(items)}."
    elif known.type == "boolean":
        schema, example = {"type": "boolean"}, all("true" in (v.levels or ["true"]) for v in variables)
    else:
        codes = [layout.blueprint.learned.numbers[c.text] for c in calls if _is_factor_of_column(c)]
        schema, example = _ranged(known, codes[0] if codes else None)
    if all(
        any(call.function in ("impute", "is.na") and call.text in v.node.text for call in calls)
        or (v.penalties and "missing" in v.names)
        for v in variables
    ):
        schema["type"] = [schema["type"], "null"]
        if isinstance(levels := schema.get("enum"), list):
            levels.append(None)
    return schema | {"examples": [example]}


def _is_factor_of_column(call: Call) -> bool:
    return call.function in FACTOR_FUNCTIONS and isinstance(next(iter(call.arguments), None), Name)


def _ranged(known: Input, codes: tuple[float, ...] | None) -> tuple[Json, object]:
    """The example is made up: a round number inside the range, so that it gives away no row."""
    low, high = known.low or 0.0, known.high or 0.0
    middle = codes[len(codes) // 2] if codes else low + (high - low) / 3
    if known.type == "date":
        days = f"Training had {label_of(low, 'date')} to {label_of(high, 'date')}."
        return {"type": "string", "format": "date", "description": days}, label_of(
            middle if codes else max(middle // 1, low), "date"
        )
    if codes:
        return {"type": "number", "enum": [_plain(code) for code in codes]}, _plain(middle)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    whole = low.is_integer() and high.is_integer()
    example = (
        round(middle)
        if whole and high - low < 100
        else next(x for x in rounded if abs(x - middle) <= (high - low) / 20)
    )
    return {"type": "number", "minimum": _plain(low), "maximum": _plain(high)}, _plain(float(example))


def _plain(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
