"""Reading the fields of rows to be priced into a program's feeds."""

import struct
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, groupby, repeat
from math import inf, nan

import msgspec
import numpy as np

from olserve_core.design import Input
from olserve_core.design.factors import label_of
from olserve_core.design.program import Program
from olserve_core.design.text import answer
from olserve_core.errors import InputError
from olserve_core.limits import MAX_MAGNITUDE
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


@dataclass(slots=True)
class Cells:
    """`feeds` has a row for each row to be priced. The functions take a row's index, and serve messages."""

    feeds: np.ndarray
    raw: Callable[[int, str], object]
    fields: Callable[[int], Collection[str]]
    read_by: Callable[[Reader], Cells]
    """The same rows, for another program."""


class FieldReader(dict[str, float]):
    """Reads a column's own feed. As a dict, it remembers what short strings came to."""

    def __init__(self, known: Input) -> None:
        self.known = known
        self.numbers = {level: float(number) for number, level in enumerate(known.levels or ())}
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
        return self.numbers.get(cell, len(self.numbers)) if isinstance(cell, str) else cell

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
        return _converted(column, self.read)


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
        self._tests = {name: [(feed.test, feed.argument) for feed in group] for name, group in tested}

    def rows(self, rows: Sequence[Mapping[str, object]]) -> Cells:
        if len(rows) <= _FEW_ROWS:  # then the cost of starting on a column outweighs that of its cells
            flat = [row.get(name, ABSENT) for row in rows for name in self._names]
            own = np.ndarray((len(rows), len(self._names)), buffer=_read_each(flat, cycle(self._fields)))
            feeds = self._with_answers(own, lambda name: [row.get(name, ABSENT) for row in rows])
        else:
            size = max(_CACHED_CELLS // (len(self.inputs) or 1), 256)
            feeds = np.concatenate([self._some(rows[at : at + size]) for at in range(0, len(rows), size)])
        return Cells(
            feeds, lambda row, name: rows[row].get(name), rows.__getitem__, lambda other: other.rows(rows)
        )

    def fields(self, n: int, values: _Values, as_sent: Callable[[int], Mapping[str, object]]) -> Cells:
        """Rows in any form that gives a field's `values`, with `ABSENT` where it is absent."""
        return Cells(
            self._by_column(n, values),
            lambda row, name: as_sent(row).get(name),
            as_sent,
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

        return Cells(
            self._by_column(n, values),
            lambda row, name: columns[name][row],
            lambda row: columns,
            lambda other: other.columns(columns),
        )

    def table(self, data: Data) -> Cells:
        table = as_table(data)
        for name in filter(table.__contains__, self._names):
            require_same_unit(name, table[name], self._inputs[name])
        feeds = np.empty((table.n_rows, len(self._names) + sum(map(len, self._tests.values()))), order="F")

        for feed, (name, (_, field)) in enumerate(zip(self._names, self._fields)):
            feeds[:, feed] = field.column(table[name]) if name in table else ABSENT
        start = len(self._names)
        for name, tests in self._tests.items():
            answers = _converted(table[name], partial(self._answer, name)) if name in table else ABSENT
            feeds[:, start : start + len(tests)], start = answers, start + len(tests)
        return Cells(
            np.ascontiguousarray(feeds),
            lambda row, name: _cell(table[name], row),
            lambda row: table.names,
            lambda other: other.table(table),
        )

    def _some(self, rows: Sequence[Mapping[str, object]]) -> np.ndarray:
        """Rows few enough for their cells to stay in cache while they are read by column."""
        cells: list[object] = []
        for row in rows:
            cells += map(row.get, self.inputs, repeat(ABSENT))
        return self._by_column(len(rows), in_turn(cells, self.inputs))

    def _by_column(self, n: int, values: _Values) -> np.ndarray:
        own = np.empty((len(self._names), n))
        for feed, name, (_, field) in zip(own, self._names, self._fields):
            field.fill(feed, values(name))
        return self._with_answers(own.T.copy(), values)

    def _with_answers(self, own: np.ndarray, values: _Values) -> np.ndarray:
        """Add the feeds that test text to the columns' own."""
        if not (self._tests and len(own)):
            return own
        answers = [list(map(self._answer, repeat(name), values(name))) for name in self._tests]
        return np.concatenate([own, *answers], axis=1)

    def _answer(self, name: str, value: object) -> list[float]:
        cell, tests = _read(value, self._inputs[name]), self._tests[name]
        return answer(cell, tests) if isinstance(cell, str) else [cell] * len(tests)


def _converted(column: Column, convert: Callable[[object], object]) -> np.ndarray:
    """Convert each distinct value once, in the form that JSON would give it."""
    if column.type == "text" and len(column.levels) <= len(column.values):
        return np.array([*map(convert, column.levels), convert(None)])[column.values]
    values, codes = np.unique(column.values, return_inverse=True)
    distinct = Column(column.type, values, column.levels)
    return np.array([*(convert(_cell(distinct, index)) for index in range(len(values))), convert(None)])[
        codes
    ]


def _cell(column: Column, row: int) -> object:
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
