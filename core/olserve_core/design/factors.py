"""The formula functions that make factors from a column's own values."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from olserve_core.design.arguments import constant_of, flag, function, members, quoted, whole
from olserve_core.design.compiler import Compiler, Value
from olserve_core.design.program import Op
from olserve_core.design.vectors import is_vector, numbers
from olserve_core.errors import did_you_mean, nearest
from olserve_core.formula import Call, Literal, Node, names_in
from olserve_core.formula.syntax import walk
from olserve_core.spellings import ColumnType, read_cell
from olserve_core.spellings.words import TRUTHS

BOOLEAN_LEVELS = ("false", "true")
OTHER_LEVEL = "(other)"
FACTOR_FUNCTIONS = ("factor", "as.factor", "relevel", "ordered", "as.ordered", "as.character", "C", "pool")
"""Those that make a level of each distinct value. Of a numeric column, they learn the values."""
_MISSPELLING = 0.75
_MOST_SPELLINGS = 200


def label_of(value: float, type: ColumnType) -> str:
    """A number, boolean or date as a level's name or in a message."""
    if type == "boolean":
        return BOOLEAN_LEVELS[bool(value)]
    if type == "date" and -719_162 <= value < 2_932_896:
        return (datetime(1970, 1, 1) + timedelta(days=value)).isoformat().removesuffix("T00:00:00")
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


def makes_factor(node: Node) -> bool:
    """Whether some part of an expression turns values into levels."""
    return any(function in (*FACTOR_FUNCTIONS, "cut", "interaction") for function in node.functions)


def leaves_values_out(node: Node) -> bool:
    """Whether an expression makes values missing on purpose: by `NA`, or by listing the levels or breaks."""
    return any(part.text == "NA" or lists_levels(part) for part in walk(node))


def lists_levels(node: Node) -> bool:
    """Whether a call is given its levels, labels or breaks, and so their order."""
    if not (isinstance(node, Call) and node.function in ("cut", "factor", "ordered")):
        return False
    options = (*node.arguments[1:], *(value for _, value in node.keywords))
    return node.function == "cut" or any(map(is_vector, options))


def spelled_as(compiler: Compiler, level: str, factor: Node, levels: Sequence[str]) -> str:
    """A level as a factor has it, given as its file had it: `true` for `Yes`, or `North` for `NORTH`."""
    if len(levels) <= 2 and set(levels) <= set(BOOLEAN_LEVELS) and level.lower() in TRUTHS:
        return label_of(TRUTHS[level.lower()], "boolean")
    for name in names_in(factor)[:1]:
        spelling = compiler.input(name).spelling
        if spelling.merged and level not in levels:
            return str(read_cell(level, "text", spelling) or level)
    return level


def _labels_in(compiler: Compiler, node: Node) -> list[str]:
    """The names of levels that are written as text, numbers or booleans."""
    labels = []
    for item in members(node):
        if not isinstance(item, Literal) or isinstance(item.value, float):
            labels += [label_of(number, "number") for number in numbers(compiler, item).tolist()]
        elif item.value is None:
            raise item.error("invalid_formula", "NA is not a level. To make it one, use impute().")
        else:
            labels.append(str(item.value).lower() if isinstance(item.value, bool) else str(item.value))
    return labels


def as_factor(compiler: Compiler, call: Call, x: Node) -> Value:
    """Text as it is, or else a level for each distinct value, which `call` learns."""
    value = compiler.value(x)
    if value.type == "text":
        return value
    distinct = compiler.learn_numbers(call, lambda: compiler.distinct(x, value.step))
    if value.type == "number" and (distinct % 1 == 0).all() and np.abs(distinct).max() < 1e16:
        labels = tuple(map(str, distinct.astype(np.int64).tolist()))  # the same, and quick for a million ids
    else:
        labels = tuple(label_of(number, value.type) for number in distinct.tolist())
    return Value("text", compiler.emit(Op.MATCH, value.step, constants=distinct), labels)


def _reordered(compiler: Compiler, value: Value, levels: Sequence[str]) -> Value:
    return replace(value, step=compiler.recode(value, levels), levels=tuple(levels))


def relabelled(compiler: Compiler, value: Value, labels: Node) -> Value:
    """Levels with the same label are merged. As in R, one label for several levels is numbered."""
    names = _labels_in(compiler, labels)
    if len(names) == 1 < len(value.levels):
        names = [f"{names[0]}{number + 1}" for number in range(len(value.levels))]
    if len(names) != len(value.levels):
        message = (
            f"{len(value.levels):,} labels are needed, one for each level, and there are {len(names):,}."
        )
        raise labels.error("invalid_formula", message)
    return _reordered(compiler, replace(value, levels=tuple(names)), [*dict.fromkeys(names)])


@function("factor", "as.factor", "ordered", "as.ordered")
def _factor(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    levels: Node | None = None,
    labels: Node | None = None,
    *,
    ordered: Node | None = None,
    ref: Node | None = None,
) -> Value:
    value = as_factor(compiler, call, x)
    if levels is not None and not is_vector(levels):
        if ref is not None or len(call.arguments) < 2:
            raise levels.error("invalid_formula", "list the levels with c(), or name the first with ref.")
        levels, ref = None, levels
    if levels is not None:
        value = _restricted(compiler, value, x, levels)
    if labels is not None:
        value = relabelled(compiler, value, labels)
    if ref is not None:
        value = _with_reference(compiler, value, x, ref)
    is_ordered = flag(ordered, call.function.endswith("ordered") or value.contrasts == "poly")
    return replace(value, contrasts="poly" if is_ordered else "treatment")


@function("relevel")
def _relevel(compiler: Compiler, call: Call, /, x: Node, ref: Node | None = None) -> Value:
    value = as_factor(compiler, call, x)
    if ref is None:
        return value
    by_number = {str(number): level for number, level in enumerate(value.levels, 1)}
    if ref.text in by_number and spelled_as(compiler, ref.text, x, value.levels) not in value.levels:
        return with_first(compiler, value, by_number[ref.text])  # as in R, since no level has that name
    return _with_reference(compiler, value, x, ref)


def with_first(compiler: Compiler, value: Value, first: str) -> Value:
    return _reordered(compiler, value, [first, *(level for level in value.levels if level != first)])


def _with_reference(compiler: Compiler, value: Value, x: Node, ref: Node) -> Value:
    if not isinstance(ref, Literal) and constant_of(ref) is None:
        raise ref.error("unknown_level", f"{x.text} has no level {ref.text}. A level is quoted, or a number.")
    wanted = spelled_as(compiler, _labels_in(compiler, ref)[0], x, value.levels)
    if wanted not in value.levels:
        hint = did_you_mean(wanted, value.levels)
        raise ref.error("unknown_level", f"{x.text} has no level {ref.text}.{hint}")
    return with_first(compiler, value, wanted)


def _restricted(compiler: Compiler, value: Value, x: Node, levels: Node) -> Value:
    """The listed levels, in that order. Other values are missing, unless that looks like a slip."""
    listed = [spelled_as(compiler, level, x, value.levels) for level in _labels_in(compiler, levels)]
    places = {level: place for place, level in enumerate(listed)}
    if len(places) < len(listed):
        raise levels.error("invalid_formula", "a level is listed twice.")
    unlisted = [level for level in value.levels if level not in places]
    if len(unlisted) == len(value.levels):
        raise levels.error("unknown_level", f"{x.text} has none of these levels. It has '{unlisted[0]}'.")
    if compiler.type_of(x) == "text" and len(listed) + len(unlisted) <= _MOST_SPELLINGS:
        for level in (level for level in listed if level not in value.levels):
            if meant := nearest(level, unlisted, _MISSPELLING):
                raise levels.error(
                    "unknown_level", f"{x.text} has no level '{level}'. Did you mean '{meant}'?"
                )
    step = compiler.lookup(value.step, [places.get(level, np.nan) for level in value.levels], len(listed))
    return replace(value, step=step, levels=tuple(listed))


@function("as.character")
def _as_text(compiler: Compiler, call: Call, /, x: Node) -> Value:
    value = replace(as_factor(compiler, call, x), contrasts="treatment")
    return _reordered(compiler, value, sorted(value.levels))


@function("droplevels")
def _drop_levels(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return compiler.value(x)  # a term never has a level that no row has


@function("pool")
def _pool(compiler: Compiler, call: Call, /, x: Node, min: Node | None = None) -> Value:
    value = as_factor(compiler, call, x)
    least = 10 if min is None else whole(min, 1, 10**9)
    common = compiler.learn_levels(
        f"common {call.text}",
        lambda: (
            level
            for level, n in zip(value.levels, compiler.counts(value))
            if n >= least and level != OTHER_LEVEL
        ),
    )
    places = {level: place for place, level in enumerate(common)}
    table = [places.get(level, len(common)) for level in value.levels]
    return Value("text", compiler.lookup(value.step, table, len(common) + 1), (*common, OTHER_LEVEL))


@function("interaction")
def _interaction(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    *others: Node,
    sep: Node | None = None,
    drop: Node | None = None,
) -> Value:
    flag(drop, True)
    separator = "." if sep is None else quoted(sep)
    value, *rest = (as_factor(compiler, Call.around("factor", part), part) for part in (x, *others))
    for count, other in enumerate(rest, 2):
        value = _crossed(
            compiler, replace(call, text=f"first {count} of {call.text}"), value, other, separator
        )
    if len(set(value.levels)) < len(value.levels):
        raise call.error("invalid_value", 'two combinations have one name. Part them, as with sep = " / ".')
    return replace(value, contrasts="treatment")


def _crossed(compiler: Compiler, call: Call, fast: Value, slow: Value, separator: str) -> Value:
    """A level for each pair that occurs. The stride leaves room for the unseen level of `fast`."""
    stride = len(fast.levels) + 1
    pair = compiler.emit(Op.ADD, fast.step, compiler.emit(Op.MULTIPLY, slow.step, compiler.constant(stride)))
    seen = compiler.learn_numbers(call, lambda: compiler.distinct(call, pair))
    labels = tuple(
        f"{fast.levels[code % stride]}{separator}{slow.levels[code // stride]}"
        for code in seen.astype(np.int64).tolist()
    )
    return Value("text", compiler.emit(Op.MATCH, pair, constants=seen), labels)
