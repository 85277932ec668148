"""The JSON Schema of a row that a model can price."""

from olserve_core.design.census import FEWEST_ROWS, MOST_VALUES
from olserve_core.design.factors import label_of
from olserve_core.prediction.domains import Cell, Domain, divisor_inputs, domains_of, plain_number
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options
from olserve_core.prediction.typical import Row, effects_at, typical_row

Json = dict[str, object]

_TYPES = {"text": "string", "date": "string", "number": "number", "boolean": "boolean"}
_MOST_EXAMPLES = 20
_DOMINANT_SHARE = 1 / 3


def input_schema(model: Model, with_rare: bool = False) -> Json:
    """The fields come in order of their effect on the price, and the example is a typical row.

    `minimum` and `maximum` are the training range. A row beyond them is priced, with a warning. Only
    `with_rare` does the schema hold a level or item of under five training rows.
    """
    domains = domains_of(model)
    example = typical_row(model, domains)
    effects = {each.column: each.share for each in model.summary.importance or ()}
    effects = effects or {each.domain.column: each.sd**2 for each in effects_at(model, example, domains)}
    required = _required(model, example, effects)
    if not with_rare:
        domains = domains_of(model, with_rare=False)
        example = typical_row(model, domains)
    by_column = {domain.column: domain for domain in domains}
    divisors = divisor_inputs(model)
    names = list(dict.fromkeys((*divisors, *filter(by_column.__contains__, effects), *by_column)))
    needs_value = required.union(divisors)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            name: _property(by_column[name], example[name], name in needs_value) for name in names
        },
        "required": [name for name in names if name in required],
        "examples": [{name: example[name] for name in names}],
    }


def _required(model: Model, example: Row, effects: dict[str, float]) -> set[str]:
    """Where short forms are priced, only an offset or a field with most of the effect can be needed."""
    predictor = model.predictor
    if not predictor.reduces(Options()):
        return set(model.layout.inputs)
    required = {name for offset in model.layout.formula.offsets for name in offset.columns}
    total = sum(effects.values())
    for name in (name for name, effect in effects.items() if effect > _DOMINANT_SHARE * total):
        without = {other: cell for other, cell in example.items() if other != name}
        if predictor.predict(predictor.reader.rows([without]), Options()).errors:
            required.add(name)
    return required


def _property(domain: Domain, example: Cell, needs_value: bool) -> Json:
    known = domain.known
    takes_null = domain.nullable or not needs_value
    schema: Json = {"type": [_TYPES[known.type], "null"] if takes_null else _TYPES[known.type]}
    examples = [example]
    if known.type == "date":
        schema["format"] = "date"
    if len(domain.levels) > MOST_VALUES:
        schema["description"] = f"Training had {domain.n_levels:,} levels. The examples are the commonest."
        examples += [cell for cell in domain.tried[:_MOST_EXAMPLES] if cell != example]
    elif domain.n_levels:
        if domain.levels:
            schema["enum"] = [*domain.levels, *[None] * takes_null]
        if len(domain.levels) < domain.n_levels:
            schema["description"] = f"Rare levels, such as those of under {FEWEST_ROWS} rows, are not listed."
    elif domain.items:
        schema["description"] = f"A list. The model looks for: {', '.join(domain.items)}."
    elif known.type == "date" and known.low is not None and known.high is not None:
        schema["description"] = (
            f"Training had {label_of(known.low, 'date')} to {label_of(known.high, 'date')}."
        )
    elif known.type == "number" and known.low is not None and known.high is not None:
        schema |= {"minimum": plain_number(known.low), "maximum": plain_number(known.high)}
    return schema | {"examples": examples}
