"""The formula functions that make one numeric, boolean or date column."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from olserve_core.design.arguments import flag, function, whole
from olserve_core.design.compiler import Basis, Compiler, Value
from olserve_core.design.operators import literal_as, negate, truth
from olserve_core.design.program import Op
from olserve_core.design.text import words_in
from olserve_core.formula import Call, Literal, Node

MISSING_LEVEL = "(missing)"
CLIP_QUANTILES = (0.005, 0.995)

_SIMPLE = {
    "log1p": Op.LOG1P,
    "log10": Op.LOG10,
    "sqrt": Op.SQRT,
    "exp": Op.EXP,
    "abs": Op.ABS,
    "sin": Op.SIN,
    "cos": Op.COS,
    "floor": Op.FLOOR,
}
_SUMMARIES: dict[str, Callable[[np.ndarray], float]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sd": lambda values: values.std(ddof=len(values) > 1),
}


@function("I", "(", "+")
def _identity(compiler: Compiler, call: Call, /, x: Node) -> Value | Basis:
    return compiler.variable(x)


@function("-")
def _minus(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("number", compiler.emit(Op.SUBTRACT, compiler.constant(0), compiler.number(x)))


@function("!")
def _not(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("boolean", negate(compiler, truth(compiler, x)))


@function("as.numeric")
def _as_number(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("number", compiler.number(x))


@function(*_SIMPLE)
def _simple(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("number", compiler.emit(_SIMPLE[call.function], compiler.number(x)))


@function("ceiling")
def _ceiling(compiler: Compiler, call: Call, /, x: Node) -> Value:
    zero = compiler.constant(0)
    return Value(
        "number",
        compiler.emit(
            Op.SUBTRACT, zero, compiler.emit(Op.FLOOR, compiler.emit(Op.SUBTRACT, zero, compiler.number(x)))
        ),
    )


@function("log")
def _log(compiler: Compiler, call: Call, /, x: Node, base: Node | None = None) -> Value:
    step = compiler.emit(Op.LOG, compiler.number(x))
    if base is not None:
        step = compiler.emit(Op.DIVIDE, step, compiler.emit(Op.LOG, compiler.number(base)))
    return Value("number", step)


@function("log2")
def _log2(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return _log(compiler, call, x, Literal("2", call.position, 1, 2))  # type: ignore[return-value]


@function("round")
def _round(compiler: Compiler, call: Call, /, x: Node, digits: Node | None = None) -> Value:
    unit = compiler.constant(10.0 ** (0 if digits is None else whole(digits, -15, 15)))
    return Value("number", compiler.emit(Op.ROUND, compiler.number(x), unit))


@function("pmin", "pmax")
def _extreme(compiler: Compiler, call: Call, /, x: Node, *others: Node) -> Value:
    def pair(a: int, b: int) -> int:
        limits = (
            (compiler.constant(-np.inf), b) if call.function == "pmin" else (b, compiler.constant(np.inf))
        )
        return compiler.emit(Op.CLIP, a, *limits)

    return Value("number", reduce(pair, map(compiler.number, (x, *others))))


@function("year", "month", "weekday")
def _calendar(compiler: Compiler, call: Call, /, x: Node) -> Value:
    if compiler.type_of(x) != "date":
        raise x.error("wrong_type", f"{call.function}() needs a date, and {x.text} is not one.")
    days, emit, constant = compiler.number(x), compiler.emit, compiler.constant
    if call.function == "year":
        return Value("number", emit(Op.FLOOR, emit(Op.DIVIDE, emit(Op.MONTHS, days), constant(12))))
    if call.function == "month":
        count, period = emit(Op.MONTHS, days), 12
    else:
        count, period = emit(Op.ADD, emit(Op.FLOOR, days), constant(3)), 7  # day 0 was a Thursday
    return Value("number", emit(Op.ADD, emit(Op.MODULO, count, constant(period)), constant(1)))


@function("is.na")
def _is_missing(compiler: Compiler, call: Call, /, x: Node) -> Value:
    step = compiler.test(x, "present") if compiler.type_of(x) == "text" else compiler.number(x)
    return Value("boolean", compiler.emit(Op.IS_MISSING, step))


@function("ifelse")
def _ifelse(compiler: Compiler, call: Call, /, test: Node, yes: Node, no: Node) -> Value:
    given = [compiler.value(node) for node in (yes, no) if node.text != "NA"]
    types = {value.type for value in given}
    if "text" in types and len(types) > 1:
        raise call.error("wrong_type", "both results of ifelse() must be text, or neither.")
    levels = tuple(sorted({level for value in given for level in value.levels}))
    steps = [
        compiler.recode(v, levels) if v.type == "text" else v.step for v in map(compiler.value, (yes, no))
    ]
    step = compiler.emit(Op.CHOOSE, truth(compiler, test), *steps)
    return Value(types.pop() if len(types) == 1 else "number", step, levels)


@function("scale")
def _scale(
    compiler: Compiler, call: Call, /, x: Node, center: Node | None = None, scale: Node | None = None
) -> Value:
    step = compiler.number(x)

    def learn() -> tuple[float, float]:
        values = compiler.sample(x, step)[0]
        mean = values.mean() if flag(center, True) else 0.0
        spread = (
            np.sqrt(np.square(values - mean).sum() / max(len(values) - 1, 1)) if flag(scale, True) else 1.0
        )
        if not 0 < spread < np.inf or (flag(center, True) and values.min() == values.max()):
            raise call.error("invalid_value", f"{x.text} has no usable spread, so it cannot be scaled.")
        return mean, spread

    mean, spread = map(compiler.constant, compiler.learn_numbers(call, learn))
    return Value("number", compiler.emit(Op.DIVIDE, compiler.emit(Op.SUBTRACT, step, mean), spread))


@function(*_SUMMARIES)
def _summary(compiler: Compiler, call: Call, /, x: Node) -> Value:
    step = compiler.number(x)
    (value,) = compiler.learn_numbers(call, lambda: [_SUMMARIES[call.function](compiler.sample(x, step)[0])])
    return Value(
        "date" if compiler.type_of(x) == "date" and call.function != "sd" else "number",
        compiler.constant(value),
    )


@function("impute")
def _impute(compiler: Compiler, call: Call, /, x: Node, value: Node | None = None) -> Value:
    given = compiler.value(x)
    if given.type == "text":
        if value is not None and not isinstance(value, Literal):
            raise value.error("invalid_formula", "text is imputed with a quoted level.")
        level = MISSING_LEVEL if value is None else str(literal_as(compiler, value, x))
        levels = given.levels if level in given.levels else (*given.levels, level)
        filler = compiler.constant(levels.index(level))
        return Value("text", compiler.emit(Op.FILL, compiler.recode(given, levels), filler), levels)
    if value is not None:
        kind = given.type if compiler.type_of(value) == given.type else "number"
        return Value(kind, compiler.emit(Op.FILL, given.step, compiler.number(value)))
    (median,) = compiler.learn_numbers(call, lambda: [np.median(compiler.sample(x, given.step))])
    filler = compiler.constant(round(median) if given.type == "boolean" else median)
    return Value(given.type, compiler.emit(Op.FILL, given.step, filler))


@function("clip")
def _clip(
    compiler: Compiler, call: Call, /, x: Node, lower: Node | None = None, upper: Node | None = None
) -> Value:
    step = compiler.number(x)
    if lower is None and upper is None:
        limits = compiler.learn_numbers(call, lambda: np.quantile(compiler.sample(x, step), CLIP_QUANTILES))
        low, high = map(compiler.constant, limits)
    else:
        low = compiler.constant(-np.inf) if lower is None else compiler.number(lower)
        high = compiler.constant(np.inf) if upper is None else compiler.number(upper)
    return Value("number", compiler.emit(Op.CLIP, step, low, high))


@function("has")
def _has(compiler: Compiler, call: Call, /, x: Node, item: Node) -> Value:
    if not (isinstance(item, Literal) and isinstance(item.value, str)):
        raise item.error("invalid_formula", 'has() needs a quoted item, as in has(amenities, "Wifi").')
    return Value("boolean", compiler.test(x, "has", item.value))


@function("has_word")
def _has_word(compiler: Compiler, call: Call, /, x: Node, word: Node) -> Value:
    given = word.value.lower() if isinstance(word, Literal) and isinstance(word.value, str) else ""
    if words_in(given) != {given}:
        raise word.error("invalid_formula", 'has_word() needs one quoted word, as in has_word(model, "GTI").')
    return Value("boolean", compiler.test(x, "has_word", given))


@function("n_items")
def _n_items(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("number", compiler.test(x, "n_items"))
