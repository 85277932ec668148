"""Reading the fields of rows to be priced into a program's feeds."""

import struct
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, repeat
from math import inf, nan

import msgspec
import numpy as np

from olserve_core.design import Input
from olserve_core.design.factors import label_of
from olserve_core.design.program import Program
from olserve_core.errors import InputError
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.prediction.matching import TextTests, Vocabulary
from olserve_core.spellings import read_cell
from olserve_core.table import Column, Data, as_table

ABSENT, INVALID = inf, -inf
"""Feed values for a field that was not sent, and for one that cannot be read. A null is NaN.

`ABSENT` also stands for such a field among the values that were sent: JSON has no infinity."""

_MEMO_SIZE, _MEMO_TEXT = 4096, 100
_FEW_ROWS, _CACHED_CELLS = 16, 1 << 16
_NUMBERS, _TEXTS = list[float | None], list[str]

_Values = Callable[[str], Sequence[object]]
"""A field's value in every row, given its name."""
type UnseenItems = Sequence[tuple[int, str, Sequence[str]]]
"""Rows and columns, with the items in them that training did not have."""


@dataclass(slots=True)
class Cells:
    """`feeds` has a row for each row to be priced. The functions take a row's index, and serve messages."""

    feeds: np.ndarray
    raw: Callable[[int, str], object]
    fields: Callable[[int], Collection[str]]
    unseen_items: UnseenItems
    read_by: Callable[[Reader], Cells]
    """The same rows, for another program."""


class FieldReader(dict[str, float]):
    """Reads a column's own feed. As a dict, it remembers what short strings came to."""

    def __init__(self, known: Input) -> None:
        self.known = known
        self.numbers = {level: float(number) for number, level in enumerate(known.levels or ())}
        self._levels = Vocabulary(self.numbers)
        plain = {"number": (float, int), "boolean": (bool,)}.get(known.type, ())
        self.plain = () if known.spelling.na else plain  # a number may be a code for missing

    def __missing__(self, text: str) -> float:
        value = self.read(text)
        if len(text) <= _MEMO_TEXT and len(self) < _MEMO_SIZE + len(self.numbers):
            self[text] = value
        return value

    def read(self, value: object) -> float:
        if value is None or value is ABSENT:
            return nan if value is None else ABSENT
        if isinstance(value, str) and value in self.numbers:
            return self.numbers[value]
        cell = _read(value, self.known)
        if isinstance(cell, str):
            return self.numbers.get(self._levels.match(cell), len(self.numbers))
        return cell

    def fill(self, feed: np.ndarray, values: Sequence[object]) -> None:
        """Values that are all numbers, or all text, are checked without a Python loop."""
        try:
            if float in self.plain and values and type(values[0]) is not str:
                numbers = msgspec.convert(values, _NUMBERS)
            else:
                numbers = list(map(self.__getitem__, msgspec.convert(values, _TEXTS)))
            feed[:] = np.frombuffer(struct.pack(f"{len(values)}d", *numbers))
        except struct.error:  # a null
            feed[:] = numbers
        except msgspec.ValidationError, OverflowError:
            feed[:] = _read_each(values, repeat((self.plain, self)))

    def column(self, column: Column) -> np.ndarray:
        if column.type == self.known.type != "text":
            infinite = column.values == ABSENT
            return np.where(infinite, INVALID, column.values) if infinite.any() else column.values
        if column.type == "text" and column.levels == self.known.levels:
            return np.where(column.values < 0, nan, column.values)
        cells, codes = _distinct(column)
        return np.array([*map(self.read, cells)])[codes]


def in_turn(cells: list[object], names: Sequence[str]) -> _Values:
    """The values of fields whose cells are listed row by row."""
    starts = {name: start for start, name in enumerate(names)}
    return lambda name: cells[starts[name] :: len(starts)]


def _read_each(values: Iterable[object], fields: Iterable[tuple[tuple[type, ...], FieldReader]]) -> array:
    """Each field comes with the types that it takes as they are."""
    numbers: list = [
        value if type(value) in plain else field[value] if type(value) is str else field.read(value)
        for value, (plain, field) in zip(values, fields)
    ]
    try:
        return array("d", numbers)
    except OverflowError:
        return array("d", [INVALID if type(x) is int and abs(x) > MAX_MAGNITUDE else x for x in numbers])


def _read(value: object, known: Input) -> float | str:
    if value is ABSENT:
        return ABSENT
    try:
        cell = read_cell(value, known.type, known.spelling)
    except InputError:
        return INVALID
    return nan if cell is None else cell


def why_invalid(value: object, known: Input) -> str:
    try:
        read_cell(value, known.type, known.spelling)
    except InputError as error:
        return error.message
    return f"the value is beyond {MAX_MAGNITUDE:g}."


def require_same_unit(name: str, column: Column, known: Input) -> None:
    given, trained = column.reading.spelling.unit, known.spelling.unit
    if given and trained and given != trained:
        raise InputError(
            "wrong_type", f"'{name}' is in {given}, and the model was fitted in {trained}. Convert it."
        )


class Reader:
    """Takes rows, columns or a table, and matches fields by name."""

    def __init__(self, program: Program, inputs: Mapping[str, Input]) -> None:
        feeds = program.feeds
        self._inputs = inputs
        self.inputs = tuple(dict.fromkeys(feed.column for feed in feeds))
        self._names = [feed.column for feed in feeds if not feed.test]
        self._fields = [
            (field.plain, field) for field in (FieldReader(self._inputs[name]) for name in self._names)
        ]
        tested = groupby((feed for feed in feeds if feed.test), lambda feed: feed.column)
        self._tests = {
            name: TextTests(self._inputs[name], [(feed.test, feed.argument) for feed in group])
            for name, group in tested
        }

    def rows(self, rows: Sequence[Mapping[str, object]]) -> Cells:
        if len(rows) <= _FEW_ROWS:  # then the cost of starting on a column outweighs that of its cells
            flat = [row.get(name, ABSENT) for row in rows for name in self._names]
            own = np.ndarray((len(rows), len(self._names)), buffer=_read_each(flat, cycle(self._fields)))
        else:
            size = max(_CACHED_CELLS // (len(self._names) or 1), 256)
            own = np.concatenate([self._some(rows[at : at + size]) for at in range(0, len(rows), size)])
        feeds, unseen = self._with_answers(own, lambda name: [row.get(name, ABSENT) for row in rows])
        return Cells(
            feeds,
            lambda row, name: rows[row].get(name),
            rows.__getitem__,
            unseen,
            lambda other: other.rows(rows),
        )

    def fields(self, n: int, values: _Values, as_sent: Callable[[int], Mapping[str, object]]) -> Cells:
        """Rows in any form that gives a field's `values`, with `ABSENT` where it is absent."""
        feeds, unseen = self._with_answers(self._by_column(n, values), values)
        return Cells(
            feeds,
            lambda row, name: as_sent(row).get(name),
            as_sent,
            unseen,
            lambda other: other.fields(n, values, as_sent),
        )

    def columns(self, columns: Mapping[str, Sequence[object]]) -> Cells:
        lengths = {name: len(values) for name, values in columns.items()}
        n = max(lengths.values(), default=0)
        for name, length in lengths.items():
            if length != n:
                message = (
                    f"Column '{name}' has {length:,} values, and the longest has {n:,}. Use null for a gap."
                )
                raise InputError("invalid_request", message)

        def values(name: str) -> Sequence[object]:
            return columns.get(name) or [ABSENT] * n

        feeds, unseen = self._with_answers(self._by_column(n, values), values)
        return Cells(
            feeds,
            lambda row, name: columns[name][row],
            lambda row: columns,
            unseen,
            lambda other: other.columns(columns),
        )

    def table(self, data: Data) -> Cells:
        table = as_table(data)
        for name in filter(table.__contains__, self._names):
            require_same_unit(name, table[name], self._inputs[name])
        n_tests = sum(len(each.tests) for each in self._tests.values())
        feeds = np.empty((table.n_rows, len(self._names) + n_tests), order="F")
        for feed, (name, (_, field)) in enumerate(zip(self._names, self._fields)):
            feeds[:, feed] = field.column(table[name]) if name in table else ABSENT
        start = len(self._names)
        unseen: list[tuple[int, str, Sequence[str]]] = []
        for name, tested in self._tests.items():
            if name in table:
                cells, codes = _distinct(table[name])
                answers, items = zip(*(self._answer(name, cell) for cell in cells))
                feeds[:, start : start + len(tested.tests)] = np.array(answers)[codes]
                (rows,) = np.array([*map(bool, items)])[codes].nonzero()
                unseen += ((row, name, items[codes[row]]) for row in rows.tolist())
            else:
                feeds[:, start : start + len(tested.tests)] = ABSENT
            start += len(tested.tests)
        return Cells(
            np.ascontiguousarray(feeds),
            lambda row, name: cell_at(table[name], row),
            lambda row: table.names,
            unseen,
            lambda other: other.table(table),
        )

    def _some(self, rows: Sequence[Mapping[str, object]]) -> np.ndarray:
        """Rows few enough for their cells to stay in cache while they are read by column."""
        cells: list[object] = []
        for row in rows:
            cells += map(row.get, self._names, repeat(ABSENT))
        return self._by_column(len(rows), in_turn(cells, self._names))

    def _by_column(self, n: int, values: _Values) -> np.ndarray:
        own = np.empty((len(self._names), n))
        for feed, name, (_, field) in zip(own, self._names, self._fields):
            field.fill(feed, values(name))
        return own.T.copy()

    def _with_answers(self, own: np.ndarray, values: _Values) -> tuple[np.ndarray, UnseenItems]:
        """Add the feeds that test text to the columns' own."""
        if not (self._tests and len(own)):
            return own, ()
        parts: list = [own]
        unseen: list[tuple[int, str, Sequence[str]]] = []
        for name in self._tests:
            answers, items = zip(*map(self._answer, repeat(name), values(name)))
            parts.append(answers)
            if any(items):
                unseen += ((row, name, each) for row, each in enumerate(items) if each)
        return np.concatenate(parts, axis=1), unseen

    def _answer(self, name: str, value: object) -> tuple[Sequence[float], Sequence[str]]:
        cell = _read(value, self._inputs[name])
        tested = self._tests[name]
        return tested(cell) if isinstance(cell, str) else ([cell] * len(tested.tests), ())


def _distinct(column: Column) -> tuple[list[object], np.ndarray]:
    """Its values, in the form that JSON would give them, and each row's place among those."""
    if column.type == "text" and len(column.levels) <= len(column.values):
        return [*column.levels, None], column.values
    values, codes = np.unique(column.values, return_inverse=True)
    distinct = Column(column.type, values, column.levels)
    return [*(cell_at(distinct, index) for index in range(len(values))), None], codes


def cell_at(column: Column, row: int) -> object:
    value = column.values[row].item()
    if column.type == "text":
        return column.levels[value] if value >= 0 else None
    if value != value:
        return None
    return (
        value
        if column.type == "number"
        else bool(value)
        if column.type == "boolean"
        else label_of(value, "date")
    )
