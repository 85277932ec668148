"""Reading the fields of rows to be priced into a program's feeds."""

from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, cycle, groupby, repeat
from math import inf, nan

import numpy as np

from olserve_core.design import Input, Layout
from olserve_core.design.factors import label_of
from olserve_core.design.text import answer
from olserve_core.errors import InputError
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.spellings import read_cell
from olserve_core.table import Column, Data, as_table

ABSENT, INVALID = inf, -inf
"""Feed values for a field that was not sent, and for one that cannot be read. A null is NaN."""

_NOT_SENT = object()
_MEMO_SIZE, _MEMO_TEXT = 4096, 100


@dataclass(slots=True)
class Cells:
    """`feeds` has a row for each row to be priced. The functions take a row's index, and serve messages."""

    feeds: np.ndarray
    raw: Callable[[int, str], object]
    fields: Callable[[int], Collection[str]]


class FieldReader(dict[str, float]):
    """Reads a column's own feed. As a dict, it remembers what short strings came to."""

    def __init__(self, known: Input) -> None:
        self.known = known
        self.numbers = {level: float(number) for number, level in enumerate(known.levels or ())}
        self.plain = {"number": (float, int), "boolean": (bool,)}.get(known.type, ())

    def __missing__(self, text: str) -> float:
        value = self.read(text)
        if len(text) <= _MEMO_TEXT and len(self) < _MEMO_SIZE + len(self.numbers):
            self[text] = value
        return value

    def read(self, value: object) -> float:
        if isinstance(value, str) and value in self.numbers:
            return self.numbers[value]
        cell = _read(value, self.known)
        return self.numbers.get(cell, len(self.numbers)) if isinstance(cell, str) else cell

    def column(self, column: Column) -> np.ndarray:
        if column.type == self.known.type != "text":
            return np.where(column.values == ABSENT, INVALID, column.values)
        return _converted(column, self.read)


def _read(value: object, known: Input) -> float | str:
    if value is _NOT_SENT:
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


class Reader:
    """Takes rows, columns or a table, and matches fields by name."""

    def __init__(self, layout: Layout) -> None:
        feeds, self._inputs = layout.program.feeds, layout.blueprint.learned.inputs
        self._names = [feed.column for feed in feeds if not feed.test]
        self._fields = [
            (field.plain, field) for field in (FieldReader(self._inputs[name]) for name in self._names)
        ]
        tested = groupby((feed for feed in feeds if feed.test), lambda feed: feed.column)
        self._tests = {name: [(feed.test, feed.argument) for feed in group] for name, group in tested}

    def rows(self, rows: Sequence[Mapping[str, object]]) -> Cells:
        flat = [row.get(name, _NOT_SENT) for row in rows for name in self._names]
        feeds = self._feeds(flat, len(rows), lambda name: [row.get(name, _NOT_SENT) for row in rows])
        return Cells(feeds, lambda row, name: rows[row].get(name), rows.__getitem__)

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
            return columns.get(name) or [_NOT_SENT] * n

        feeds = self._feeds(list(chain.from_iterable(zip(*map(values, self._names)))), n, values)
        return Cells(feeds, lambda row, name: columns[name][row], lambda row: columns)

    def table(self, data: Data) -> Cells:
        table = as_table(data)
        feeds = np.empty((table.n_rows, len(self._names) + sum(map(len, self._tests.values()))), order="F")

        for feed, (name, (_, field)) in enumerate(zip(self._names, self._fields)):
            feeds[:, feed] = field.column(table[name]) if name in table else ABSENT
        start = len(self._names)
        for name, tests in self._tests.items():
            answers = _converted(table[name], partial(self._answer, name)) if name in table else ABSENT
            feeds[:, start : start + len(tests)], start = answers, start + len(tests)
        return Cells(
            np.ascontiguousarray(feeds), lambda row, name: _cell(table[name], row), lambda row: table.names
        )

    def _feeds(self, flat: list, n: int, values: Callable[[str], Sequence[object]]) -> np.ndarray:
        """`flat` holds the values of the columns' own feeds, row after row."""
        numbers = [
            value if type(value) in plain else field[value] if type(value) is str else field.read(value)
            for value, (plain, field) in zip(flat, cycle(self._fields))
        ]
        try:
            packed = array("d", numbers)
        except OverflowError:
            packed = array(
                "d", [INVALID if type(x) is int and abs(x) > MAX_MAGNITUDE else x for x in numbers]
            )
        feeds = np.ndarray((n, len(self._names)), buffer=packed)
        if not self._tests:
            return feeds
        answers = [list(map(self._answer, repeat(name), values(name))) for name in self._tests]
        return np.concatenate([feeds, *answers], axis=1)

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
