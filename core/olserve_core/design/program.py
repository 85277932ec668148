"""Expressions as straight-line programs over registers, and the kernel that runs them.

A register holds one float per row, NaN if missing. Text is a level's number, and the number after the last
level stands for text that training never saw. The same program runs on a block of training rows and on the
single row of a prediction, so the two cannot disagree and neither pays NumPy's cost per operation.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from math import factorial
from typing import NamedTuple

import numpy as np

from olserve_core.kernels import kernel, routine

_EXP_SERIES = np.array([1 / factorial(power) for power in range(14, -1, -1)])


class Op(IntEnum):
    SKIP = 0
    CONSTANT = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    LOOKUP = auto()
    CUBIC = auto()
    BUMP = auto()
    CLIP = auto()
    FILL = auto()
    IS_MISSING = auto()
    INTERVAL = auto()
    MATCH = auto()
    POWER = auto()
    MODULO = auto()
    LESS = auto()
    EQUAL = auto()
    AND = auto()
    CHOOSE = auto()
    LOG = auto()
    LOG1P = auto()
    LOG10 = auto()
    EXP = auto()
    SQRT = auto()
    ABS = auto()
    SIN = auto()
    COS = auto()
    ATAN = auto()
    FLOOR = auto()
    ROUND = auto()
    MONTHS = auto()


class Feed(NamedTuple):
    """What a program reads from a column: its values, or a `test` of its text against an `argument`."""

    column: str
    test: str = ""
    argument: str = ""


class _Instruction(NamedTuple):
    op: Op
    operands: tuple[int, ...]
    constants: bytes


@dataclass(frozen=True)
class Program:
    """The first registers hold the feeds. Each row of `code` fills the next one, and is an op, three operand
    registers, and the start and stop of its `constants`."""

    feeds: tuple[Feed, ...]
    code: np.ndarray
    constants: np.ndarray
    registers: dict[int, int]
    """From a builder's step to its register."""

    @property
    def width(self) -> int:
        return len(self.feeds) + len(self.code)

    def locate(self, steps: Iterable[int]) -> np.ndarray:
        return np.array([self.registers[step] for step in steps], np.int64)

    def needed_for(self, registers: np.ndarray) -> np.ndarray:
        """Marks the registers that those depend on."""
        needed = np.zeros(self.width, bool)
        needed[registers] = True
        _mark_operands(self.code, needed)
        return needed

    def execute(self, feeds: np.ndarray) -> np.ndarray:
        """The registers for some rows, given a row of feeds for each."""
        registers = np.empty((len(self.feeds) + len(self.code), len(feeds)))
        registers[: len(self.feeds)] = feeds.T
        run(self.code, self.constants, registers, len(feeds))
        return registers


class Builder:
    """Collects steps, each distinct one once."""

    def __init__(self) -> None:
        self._steps: list[Feed | _Instruction] = []
        self._numbers: dict[Feed | _Instruction, int] = {}

    def feed(self, feed: Feed) -> int:
        return self._add(feed)

    def emit(self, op: Op, *operands: int, constants: Sequence[float] | np.ndarray = ()) -> int:
        return self._add(_Instruction(op, operands, np.asarray(constants, np.float64).tobytes()))

    def constant(self, value: float) -> int:
        return self.emit(Op.CONSTANT, constants=[value])

    def lookup(self, step: int, table: Sequence[float] | np.ndarray, unseen: float = np.nan) -> int:
        """Replace each level's number by its entry in `table`."""
        return self.emit(Op.LOOKUP, step, constants=np.append(table, unseen))

    def build(self, outputs: Iterable[int]) -> Program:
        """The program that computes these steps and nothing else."""
        needed, pending = set(), list(outputs)
        while pending:
            number = pending.pop()
            if number not in needed:
                needed.add(number)
                pending += getattr(self._steps[number], "operands", ())
        steps = {number: self._steps[number] for number in sorted(needed)}
        feeds = {number: step for number, step in steps.items() if isinstance(step, Feed)}
        instructions = {number: step for number, step in steps.items() if isinstance(step, _Instruction)}
        order = sorted(feeds, key=lambda number: (bool(feeds[number].test), feeds[number]))
        registers = {number: register for register, number in enumerate((*order, *instructions))}
        code, stop = [], 0
        for op, operands, constants in instructions.values():
            start, stop = stop, stop + len(constants) // 8
            code.append([op, *[*map(registers.get, operands), 0, 0, 0][:3], start, stop])
        pool = np.frombuffer(b"".join(step.constants for step in instructions.values())).copy()
        return Program(
            tuple(map(feeds.__getitem__, order)), np.array(code, np.int64).reshape(-1, 6), pool, registers
        )

    def _add(self, step: Feed | _Instruction) -> int:
        if step not in self._numbers:
            self._numbers[step] = len(self._steps)
            self._steps.append(step)
        return self._numbers[step]


@kernel()
def _mark_operands(code: np.ndarray, needed: np.ndarray) -> None:
    for step in range(len(code) - 1, -1, -1):
        for operand in range(1, 4 if needed[len(needed) - len(code) + step] else 1):
            needed[code[step, operand]] = True


@kernel()
def run(code: np.ndarray, k: np.ndarray, x: np.ndarray, n: int) -> None:
    """Fill the first `n` rows of the registers `x`, whose feeds are loaded. `k` holds the constants."""
    for step in range(len(code)):
        out = np.uint64(len(x) - len(code) + step)  # unsigned, as a signed index is checked for wraparound
        op = code[step, 0]
        a, b, c = np.uint64(code[step, 1]), np.uint64(code[step, 2]), np.uint64(code[step, 3])
        start, stop = code[step, 4], code[step, 5]
        if op == Op.CONSTANT:
            for r in range(n):
                x[out, r] = k[start]
        elif op == Op.ADD:
            for r in range(n):
                x[out, r] = x[a, r] + x[b, r]
        elif op == Op.SUBTRACT:
            for r in range(n):
                x[out, r] = x[a, r] - x[b, r]
        elif op == Op.MULTIPLY:
            for r in range(n):
                x[out, r] = x[a, r] * x[b, r]
        elif op == Op.DIVIDE:
            for r in range(n):
                x[out, r] = x[a, r] / x[b, r]
        elif op == Op.LOOKUP:
            for r in range(n):
                x[out, r] = k[np.uint64(start + int(x[a, r]))] if 0 <= x[a, r] < stop - start else np.nan
        elif op == Op.CUBIC:  # b numbers the piece; a piece is its origin and four coefficients
            for r in range(n):
                x[out, r] = _cubic(k, start + 5 * int(x[b, r]), x[a, r])
        elif op == Op.BUMP:  # a centre and a reciprocal width for each of two axes
            for r in range(n):
                u, v = (x[a, r] - k[start]) * k[start + 1], (x[b, r] - k[start + 2]) * k[start + 3]
                x[out, r] = _gaussian(u * u + v * v)
        elif op == Op.INTERVAL or op == Op.MATCH:
            _search(k[start:stop], x[a, :n], x[out, :n], op == Op.MATCH)
        elif op != Op.SKIP:
            for r in range(n):
                x[out, r] = _apply(op, x[a, r], x[b, r], x[c, r])


@routine(fastmath={"contract"})
def _cubic(k: np.ndarray, at: int, x: float) -> float:
    t = x - k[np.uint64(at)]
    value = k[np.uint64(at + 3)] + t * k[np.uint64(at + 4)]
    return k[np.uint64(at + 1)] + t * (k[np.uint64(at + 2)] + t * value)


@routine()
def _search(ascending: np.ndarray, values: np.ndarray, found: np.ndarray, exactly: bool) -> None:
    """How many of the `ascending` each value reaches; or which it is `exactly`, and if none, their count.

    The rows take each halving together, and without a branch, so that their reads of memory overlap.
    """
    places = found.view(np.uint64)
    for r in range(len(values)):
        places[r] = 0
    size = len(ascending)
    while size > 1:
        half = np.uint64(size // 2)
        for r in range(len(values)):
            places[r] += half * np.uint64(ascending[places[r] + half] <= values[r])
        size -= size // 2
    for r in range(len(values)):
        nearest = ascending[places[r]] if size else np.nan
        if exactly:
            found[r] = (float(places[r]) if nearest == values[r] else len(ascending)) + values[r] * 0.0
        else:
            found[r] = float(places[r]) + (nearest <= values[r])


@routine(fastmath={"contract"})
def _gaussian(squared_distance: float) -> float:
    """exp(-d² / 2), or 0 under 2e-16, by a series and six squarings: unlike exp, they vectorise."""
    t, value = squared_distance / -128, 0.0
    for coefficient in _EXP_SERIES:
        value = value * t + coefficient
    for _ in range(6):
        value *= value
    return 0.0 if squared_distance > 72 else value


@routine()
def _apply(op: int, a: float, b: float, c: float) -> float:
    if op == Op.FILL:
        return b if np.isnan(a) else a
    if op == Op.IS_MISSING:
        return 1.0 if np.isnan(a) else 0.0
    if op == Op.AND:
        return 0.0 if a == 0 or b == 0 else a * b
    if np.isnan(a):
        return np.nan
    if op == Op.CLIP:
        return np.minimum(np.maximum(a, b), c)
    if op == Op.LOG:
        return np.log(a)
    if op == Op.LOG1P:
        return np.log1p(a)
    if op == Op.POWER:
        return a * a if b == 2 else a**b
    if op == Op.LESS:
        return b if np.isnan(b) else 1.0 if a < b else 0.0
    if op == Op.EQUAL:
        return b if np.isnan(b) else 1.0 if a == b else 0.0
    if op == Op.CHOOSE:
        return b if a else c
    if op == Op.MODULO:
        return a % b
    if op == Op.LOG10:
        return np.log10(a)
    if op == Op.EXP:
        return np.exp(a)
    if op == Op.SQRT:
        return np.sqrt(a)
    if op == Op.ABS:
        return abs(a)
    if op == Op.SIN:
        return np.sin(a)
    if op == Op.COS:
        return np.cos(a)
    if op == Op.ATAN:
        return np.arctan(a)
    if op == Op.FLOOR:
        return np.floor(a)
    if op == Op.ROUND:  # to a multiple of 1 / b: the nearer one, or else the even one
        count = np.floor(a * b)
        down, up = count / b, np.ceil(a * b) / b
        return down if a - down < up - a or (a - down == up - a and count % 2 == 0) else up
    # MONTHS since year 0. Years counted from 1 March end with their leap day, which makes this regular.
    day = np.floor(a) + 719_468
    centuries = np.floor((4 * day + 3) / 146_097)
    day += centuries - np.floor(centuries / 4)
    year = np.floor((4 * day + 3) / 1461)
    return 12 * year + np.floor((5 * (day - np.floor(1461 * year / 4)) + 2) / 153) + 2
