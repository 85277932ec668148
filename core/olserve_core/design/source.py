"""A table's columns, bound to the feeds of a program."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import count, groupby, repeat
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from olserve_core.design.blueprint import Input
from olserve_core.design.program import Feed, Op, Program, run
from olserve_core.design.text import answer
from olserve_core.kernels import kernel, routine
from olserve_core.parallel import map_spans
from olserve_core.table import Column, Table

_FLOATS, _CODES, _IN_PLACE, _UNUSED = range(4)


class Registers(NamedTuple):
    """A block's registers, for `floats_at`. Each lies in the `buffer`, or else in the table's own column."""

    addresses: np.ndarray
    buffer: np.ndarray


class Source:
    """Gives each feed as a full-length array, worked out once. It serves one choice of rows to learn from."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.numbers: dict[str, tuple[float, ...]] = {}
        """What calls have learned from those rows so far."""
        self._arrays: dict[Feed, np.ndarray] = {}
        self._places: dict[Feed, tuple[int, int, int]] = {}

    def bind(self, program: Program, inputs: Mapping[str, Input]) -> Bound:
        new = [feed for feed in program.feeds if feed not in self._arrays]
        for (name, tested), group in groupby(new, lambda feed: (feed.column, bool(feed.test))):
            feeds, column = list(group), self.table[name]
            arrays = _answers(column, feeds) if tested else [_values(column, inputs[name])]
            for feed, array in zip(feeds, arrays):
                self._arrays[feed], self._places[feed] = array, _place(array)
        places = np.array([self._places[feed] for feed in program.feeds], np.int64).reshape(-1, 3)
        return Bound(program, places, self)


class Bound:
    """A program with the places of the arrays that it reads, which their `source` keeps alive.

    The kernel reads them by address: one call then loads any number of columns, whatever their strides, and
    threads do not queue for the interpreter between columns. Floats that no step reads stay in place.
    """

    def __init__(self, program: Program, places: np.ndarray, source: Source) -> None:
        self.program, self._code, self._places, self._source = program, program.code, places, source
        operands = program.code[:, 1:4]
        operands = operands[operands < len(places)]
        places[operands[places[operands, 2] == _IN_PLACE], 2] = _FLOATS

    def registers(self, rows: np.ndarray, blocks: Iterator[slice]) -> Iterator[tuple[slice, Registers]]:
        """Each block of the int64 `rows` with its registers, which last until the next."""
        registers, width = None, self.program.width
        for block in blocks:
            size = block.stop - block.start
            registers = registers or Registers(np.empty(width, np.int64), np.empty((width, size)))
            _load(self._places, rows[block], *registers)
            run(self._code, self.program.constants, registers.buffer, size)
            yield block, registers

    def compute(self, rows: np.ndarray, registers: np.ndarray) -> np.ndarray:
        """The whole of some registers: one row of the result for each."""
        result, needed = np.empty((len(registers), len(rows))), self.program.needed_for(registers)
        pruned = copy(self)
        pruned._places, pruned._code = self._places.copy(), self._code.copy()
        pruned._places[~needed[: len(self._places)], 2] = _UNUSED
        pruned._code[~needed[len(self._places) :], 0] = Op.SKIP

        def work(blocks: Iterator[slice]) -> None:
            for block, loaded in pruned.registers(rows, blocks):
                _copy(loaded.addresses[registers], block.start, block.stop, result)

        map_spans(work, len(rows), self.program.width)
        return result


def _place(array: np.ndarray) -> tuple[int, int, int]:
    """Its address, its stride, and how it is loaded."""
    address, stride = array.ctypes.data, array.strides[0]
    is_run = stride == 8 and address % 8 == 0
    return address, stride, _CODES if array.dtype == np.int32 else _IN_PLACE if is_run else _FLOATS


def numbers_among(levels: Sequence[str], others: Sequence[str], otherwise: float) -> np.ndarray:
    """Where each level stands among the others."""
    if levels == others:
        return np.arange(len(levels), dtype=float)
    numbers = dict(zip(others, count()))
    return np.fromiter(map(numbers.get, levels, repeat(otherwise)), float, len(levels))


def _values(column: Column, known: Input) -> np.ndarray:
    if known.levels is None or known.levels == column.levels:
        return column.values
    numbers = numbers_among(column.levels, known.levels, len(known.levels))
    return np.append(numbers, -1).astype(np.int32).take(column.values)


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


def _to_pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.int64), generate


_pointer: Any = intrinsic(_to_pointer)


@routine()
def floats_at(address: int, n: int) -> np.ndarray:
    return carray(_pointer(address), n)


@kernel()
def _load(places: np.ndarray, rows: np.ndarray, addresses: np.ndarray, buffer: np.ndarray) -> None:
    gaps = 0
    for r in range(len(rows)):
        gaps += rows[r] != rows[0] + r
    for register in range(len(buffer)):
        addresses[register] = np.int64(buffer.ctypes.data) + register * buffer.strides[0]
    for feed in range(len(places) if len(rows) else 0):
        address, stride, kind = places[feed, 0], places[feed, 1], places[feed, 2]
        if kind == _UNUSED:
            continue
        if kind == _CODES:
            for r in range(len(rows)):
                code = _read_code(address, rows[r] * stride)
                buffer[feed, r] = code if code >= 0 else np.nan
        elif gaps or stride != 8:
            for r in range(len(rows)):
                buffer[feed, r] = _read_float(address, rows[r] * stride)
        elif kind == _IN_PLACE:
            addresses[feed] = address + rows[0] * 8
        else:
            address += rows[0] * 8
            for r in range(len(rows)):
                buffer[feed, r] = _read_float(address, r * 8)


@kernel()
def _copy(addresses: np.ndarray, start: int, stop: int, result: np.ndarray) -> None:
    for j in range(len(addresses)):
        values, target = floats_at(addresses[j], stop - start), result[j, start:stop]
        for r in range(len(values)):
            target[r] = values[r]
