"""A table's columns, bound to the feeds of a program."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import groupby
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from olserve_core.design.blueprint import Input
from olserve_core.design.program import Feed, Op, Program, run
from olserve_core.design.text import answer
from olserve_core.parallel import map_spans
from olserve_core.table import Column, Table

_FLOATS, _CODES, _UNUSED = range(3)


class Source:
    """Gives each feed as a full-length array, worked out once. It serves one choice of rows to learn from."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.numbers: dict[str, tuple[float, ...]] = {}
        """What calls have learned from those rows so far."""
        self._arrays: dict[Feed, np.ndarray] = {}

    def bind(self, program: Program, inputs: Mapping[str, Input]) -> "Bound":
        new = [feed for feed in program.feeds if feed not in self._arrays]
        for (name, tested), group in groupby(new, lambda feed: (feed.column, bool(feed.test))):
            feeds, column = list(group), self.table[name]
            arrays = _answers(column, feeds) if tested else [_values(column, inputs[name])]
            self._arrays.update(zip(feeds, arrays))
        return Bound(program, [self._arrays[feed] for feed in program.feeds])


class Bound:
    """A program with the arrays that it reads.

    The kernel reads them by address: one call then loads any number of columns, whatever their strides, and
    threads do not queue for the interpreter between columns.
    """

    def __init__(self, program: Program, arrays: Sequence[np.ndarray]) -> None:
        self.program = program
        self._arrays, self._code = arrays, program.code
        places = [
            (array.ctypes.data, array.strides[0], _CODES if array.dtype == np.int32 else _FLOATS)
            for array in arrays
        ]
        self._places = np.array(places, np.int64).reshape(-1, 3)

    def registers(self, rows: np.ndarray, blocks: Iterator[slice]) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block of the int64 `rows` with its registers, in one reused buffer that may be longer."""
        buffer = None
        for block in blocks:
            if buffer is None:
                buffer = np.empty((self.program.width, block.stop - block.start))
            _load(self._places, rows[block], buffer)
            run(self._code, self.program.constants, buffer, block.stop - block.start)
            yield block, buffer

    def compute(self, rows: np.ndarray, registers: np.ndarray) -> np.ndarray:
        """The whole of some registers: one row of the result for each."""
        result, needed = np.empty((len(registers), len(rows))), self.program.needed_for(registers)
        pruned = copy(self)
        pruned._places, pruned._code = self._places.copy(), self._code.copy()
        pruned._places[~needed[: len(self._places)], 2] = _UNUSED
        pruned._code[~needed[len(self._places) :], 0] = Op.SKIP

        def work(blocks: Iterator[slice]) -> None:
            for block, buffer in pruned.registers(rows, blocks):
                result[:, block] = buffer[registers, : block.stop - block.start]

        map_spans(work, len(rows), self.program.width)
        return result


def _values(column: Column, known: Input) -> np.ndarray:
    if known.levels is None or known.levels == column.levels:
        return column.values
    numbers = {level: number for number, level in enumerate(known.levels)}
    return np.array([*(numbers.get(level, len(numbers)) for level in column.levels), -1], np.int32)[
        column.values
    ]


def _answers(column: Column, feeds: list[Feed]) -> list[np.ndarray]:
    tests = [(feed.test, feed.argument) for feed in feeds]
    by_level = np.array([*(answer(level, tests) for level in column.levels), [-1] * len(tests)], np.int32)
    return [answers[column.values] for answers in by_level.T]


def _reader(kind: types.Type) -> Any:
    @intrinsic
    def read(context: Any, address: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start = builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))
            pointer = builder.gep(start, [arguments[1]])
            return builder.load(builder.bitcast(pointer, context.get_value_type(kind).as_pointer()), align=1)

        return kind(types.int64, types.int64), generate

    return read


_read_float, _read_code = _reader(types.float64), _reader(types.int32)


@njit(cache=True, nogil=True)
def _load(places: np.ndarray, rows: np.ndarray, registers: np.ndarray) -> None:
    gaps = 0
    for r in range(len(rows)):
        gaps += rows[r] != rows[0] + r
    for feed in range(len(places)):
        address, stride = places[feed, 0], places[feed, 1]
        if places[feed, 2] == _UNUSED:
            continue
        if places[feed, 2] == _CODES:
            for r in range(len(rows)):
                code = _read_code(address, rows[r] * stride)
                registers[feed, r] = code if code >= 0 else np.nan
        elif gaps == 0 and stride == 8:
            address += rows[0] * 8
            for r in range(len(rows)):
                registers[feed, r] = _read_float(address, r * 8)
        else:
            for r in range(len(rows)):
                registers[feed, r] = _read_float(address, rows[r] * stride)
