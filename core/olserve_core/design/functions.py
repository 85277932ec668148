"""The formula functions that make one numeric, boolean or date column."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from olserve_core.design.arguments import flag, function, is_flag, whole
from olserve_core.design.compiler import Basis, Compiler, Value
from olserve_core.design.factors import FACTOR_FUNCTIONS
from olserve_core.design.operators import compare, literal_as, negate, truth
from olserve_core.design.program import Op
from olserve_core.design.text import words_in
from olserve_core.design.vectors import scalar
from olserve_core.errors import InputError
from olserve_core.formula import Call, Literal, Name, Node
from olserve_core.spellings import Spelling, read_cell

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
    "atan": Op.ATAN,
    "floor": Op.FLOOR,
}
_SUMMARIES: dict[str, Callable[[np.ndarray], float]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sd": lambda values: values.std(ddof=len(values) > 1),
    "var": lambda values: values.var(ddof=len(values) > 1),
    "IQR": lambda values: np.ptp(np.quantile(values, [0.25, 0.75])),
    "sum": np.sum,
}


@function("I", "(", "+", "as.vector")
def _identity(compiler: Compiler, call: Call, /, x: Node) -> Value | Basis:
    return compiler.variable(x)


@function("-")
def _minus(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("number", compiler.emit(Op.SUBTRACT, compiler.constant(0), compiler.number(x)))


@function("!")
def _not(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("boolean", negate(compiler, truth(compiler, x)))


@function("as.numeric", "as.double")
def _as_number(compiler: Compiler, call: Call, /, x: Node) -> Value:
    """As in R, a factor gives the numbers of its levels, and other text the numbers that it spells."""
    if compiler.type_of(x) != "text" or isinstance(x, Name):
        return Value("number", compiler.number(x))
    value = compiler.value(x)
    outermost = next((name for name in x.functions if name not in ("I", "(", "droplevels")), None)
    if outermost != "as.character" and outermost in (*FACTOR_FUNCTIONS, "cut", "interaction"):
        return Value("number", compiler.lookup(value.step, np.arange(len(value.levels)) + 1))
    try:
        return Value("number", compiler.lookup(value.step, [float(level) for level in value.levels]))
    except ValueError:
        raise x.error("wrong_type", f"{x.text} is text that does not spell numbers.") from None


@function("offset")
def _offset(compiler: Compiler, call: Call, /, x: Node) -> Value:
    """`Formula.offsets` are not terms. Inside another call, as in R, this changes nothing."""
    return Value("number", compiler.number(x))


@function("as.Date")
def _as_date(compiler: Compiler, call: Call, /, x: Node) -> Value:
    if isinstance(x, Literal) and isinstance(x.value, str):
        try:
            days = read_cell(x.value, "date", Spelling())
        except InputError as error:
            raise x.error("invalid_value", error.message) from None
        return Value("date", compiler.constant(np.nan if days is None else float(days)))
    if compiler.type_of(x) != "date":
        raise x.error("wrong_type", f"{x.text} is not a date. Give its column that type in the upload.")
    return Value("date", compiler.emit(Op.FLOOR, compiler.number(x)))


@function(*_SIMPLE)
def _simple(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return Value("number", compiler.emit(_SIMPLE[call.function], compiler.number(x)))


@function("log")
def _log(compiler: Compiler, call: Call, /, x: Node, base: Node | None = None) -> Value:
    step = compiler.emit(Op.LOG, compiler.number(x))
    if base is not None:
        step = compiler.emit(Op.DIVIDE, step, compiler.emit(Op.LOG, compiler.number(base)))
    return Value("number", step)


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


@function("complete.cases")
def _is_complete(compiler: Compiler, call: Call, /, x: Node, *others: Node) -> Value:
    present = (negate(compiler, _is_missing(compiler, call, node).step) for node in (x, *others))
    return Value("boolean", reduce(lambda a, b: compiler.emit(Op.AND, a, b), present))


@function("between")
def _between(compiler: Compiler, call: Call, /, x: Node, left: Node, right: Node) -> Value:
    bounds = compare(compiler, x, ">=", left), compare(compiler, x, "<=", right)
    return Value("boolean", compiler.emit(Op.AND, *bounds))


@function("ifelse", "if_else")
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
    given_centre = _given(compiler, center, 0.0)
    given_spread = _given(compiler, scale, 1.0)

    def learn() -> tuple[float, float]:
        values = compiler.sample(x, step)[0]
        centre = values.mean() if given_centre is None else given_centre
        spread = given_spread
        if spread is None:
            spread = np.sqrt(np.square(values - centre).sum() / max(len(values) - 1, 1))
        if not 0 < spread < np.inf or (given_centre is None and values.min() == values.max()):
            raise call.error("invalid_value", f"{x.text} has no usable spread, so it cannot be scaled.")
        return centre, spread

    centre, spread = map(compiler.constant, compiler.learn_numbers(call, learn))
    return Value("number", compiler.emit(Op.DIVIDE, compiler.emit(Op.SUBTRACT, step, centre), spread))


def _given(compiler: Compiler, option: Node | None, if_false: float) -> float | None:
    """An option of `scale` as a number, or None if it is to be learned."""
    if option is None or is_flag(option):
        return None if flag(option, True) else if_false
    return scalar(compiler, option)


@function(*_SUMMARIES)
def _summary(compiler: Compiler, call: Call, /, x: Node, *others: Node, na_rm: Node | None = None) -> Value:
    if others:
        message = (
            f"{call.function}() summarises one column. Within a row, use pmin(a, b), pmax(a, b) or I(a + b)."
        )
        raise call.error("invalid_formula", message)
    flag(na_rm, True)
    step = compiler.number(x)
    (value,) = compiler.learn_numbers(call, lambda: [_SUMMARIES[call.function](compiler.sample(x, step)[0])])
    is_date = compiler.type_of(x) == "date" and call.function in ("mean", "median", "min", "max")
    return Value("date" if is_date else "number", compiler.constant(value))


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
