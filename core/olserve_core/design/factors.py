"""The formula functions that make factors."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from olserve_core.design.arguments import constant_of, function, whole
from olserve_core.design.compiler import Compiler, Value
from olserve_core.design.program import Op
from olserve_core.errors import did_you_mean
from olserve_core.formula import Call, Literal, Node
from olserve_core.spellings import ColumnType

BOOLEAN_LEVELS = ("false", "true")
OTHER_LEVEL = "(other)"
FACTOR_FUNCTIONS = ("factor", "as.factor", "relevel", "pool")


def label_of(value: float, type: ColumnType) -> str:
    """A number, boolean or date as a level's name or in a message."""
    if type == "boolean":
        return BOOLEAN_LEVELS[bool(value)]
    if type == "date" and -719_162 <= value < 2_932_896:
        return (datetime(1970, 1, 1) + timedelta(days=value)).isoformat().removesuffix("T00:00:00")
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


def makes_factor(node: Node) -> bool:
    """Whether some part of an expression turns values into levels."""
    return any(function in FACTOR_FUNCTIONS for function in node.functions)


@function("factor", "as.factor", "relevel")
def _factor(compiler: Compiler, call: Call, /, x: Node, ref: Node | None = None) -> Value:
    value = _as_factor(compiler, call, x)
    if ref is None:
        return value
    number = constant_of(ref)
    if isinstance(ref, Literal) and not isinstance(ref.value, float):
        wanted = label_of(ref.value, "boolean") if isinstance(ref.value, bool) else str(ref.value)
    else:
        wanted = ref.text if number is None else label_of(number, "number")
    if wanted not in value.levels or (number is None and not isinstance(ref, Literal)):
        raise ref.error(
            "unknown_level", f"{x.text} has no level {ref.text}.{did_you_mean(wanted, value.levels)}"
        )
    levels = (wanted, *(level for level in value.levels if level != wanted))
    return Value("text", compiler.recode(value, levels), levels)


@function("pool")
def _pool(compiler: Compiler, call: Call, /, x: Node, min: Node | None = None) -> Value:
    value, least = _as_factor(compiler, call, x), 10 if min is None else whole(min, 1, 10**9)
    common = compiler.learn_levels(
        f"common {call.text}",
        lambda: (
            level
            for level, n in zip(value.levels, compiler.counts(value))
            if n >= least and level != OTHER_LEVEL
        ),
    )
    numbers = {level: number for number, level in enumerate(common)}
    table = [numbers.get(level, len(common)) for level in value.levels]
    return Value("text", compiler.lookup(value.step, table, len(common) + 1), (*common, OTHER_LEVEL))


def _as_factor(compiler: Compiler, call: Call, x: Node) -> Value:
    value = compiler.value(x)
    if value.type == "text":
        return value
    # Adding 0 turns -0 into 0, which hashing would tell apart.
    distinct = compiler.learn_numbers(
        call, lambda: np.sort(pa.array(compiler.sample(x, value.step)[0] + 0.0).unique())
    )
    labels = tuple(label_of(number, value.type) for number in distinct.tolist())
    return Value("text", compiler.emit(Op.MATCH, value.step, constants=distinct), labels)
