"""Typed columns: the one form in which the core sees data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.errors import InputError, did_you_mean
from olserve_core.spellings import ColumnType, Spelling

if TYPE_CHECKING:
    import pandas as pd

READING_KEY = b"olserve"
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


@dataclass(frozen=True)
class Reading:
    """How a column was read. An Arrow field carries it as JSON metadata, under `READING_KEY`."""

    spelling: Spelling = field(default_factory=Spelling)
    refusal: str | None = None
    """Why no formula may use the column, with the remedy."""


@dataclass(frozen=True)
class Column:
    """Text is int32 codes into `levels` (code-point order, -1 if missing). The rest is float64, NaN if
    missing: booleans are 0 and 1, and dates count days since 1970."""

    type: ColumnType
    values: np.ndarray
    levels: tuple[str, ...] = ()
    reading: Reading = Reading()

    def missing(self) -> np.ndarray:
        return self.values < 0 if self.type == "text" else np.isnan(self.values)

    def take(self, rows: np.ndarray | slice) -> Column:
        return Column(self.type, self.values[rows], self.levels, self.reading)


class Table:
    """Named columns, each converted when it is first used."""

    def __init__(self, names: Iterable[str], n_rows: int, load: Callable[[str], Column]) -> None:
        self.names = tuple(names)
        self.n_rows = n_rows
        self._load = load
        self._columns: dict[str, Column | None] = dict.fromkeys(self.names)
        if len(self._columns) < len(self.names):
            raise InputError("duplicate_column", "Two columns have the same name. Rename one of them.")

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self._columns:
                hint = did_you_mean(name, self.names)
                raise InputError("unknown_column", f"There is no column '{name[:200]}'.{hint}")

    def __getitem__(self, name: str) -> Column:
        self.require(name)
        column = self._columns[name] = self._columns[name] or self._load(name)
        return column

    def take(self, rows: np.ndarray | slice) -> Table:
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return Table(self.names, n_rows, lambda name: self[name].take(rows))


type Data = Table | pa.Table | pd.DataFrame


def as_table(data: Data) -> Table:
    """View a DataFrame or an Arrow table as typed columns. Contiguous float64 columns are not copied."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pa.Table):
        return Table(
            data.column_names, data.num_rows, lambda name: _from_arrow(data[name], data.schema.field(name))
        )
    names = list(map(str, data.columns.tolist()))
    positions = {name: position for position, name in enumerate(names)}
    return Table(names, len(data), lambda name: _from_frame(data, positions[name], name))


def reading_of(arrow_field: pa.Field) -> Reading:
    stored = (arrow_field.metadata or {}).get(READING_KEY)
    return msgspec.json.decode(stored, type=Reading) if stored else Reading()


def to_arrow(column: Column) -> pa.Array:
    """The inverse of reading a column from Arrow, with nulls for missing values."""
    missing = column.missing()
    if column.type == "text":
        codes = pa.array(column.values, pa.int32(), mask=missing)
        return pa.DictionaryArray.from_arrays(codes, pa.array(column.levels, pa.string()))
    if column.type == "boolean":
        return pa.array(column.values == 1, mask=missing)
    if column.type == "date":
        days = np.where(missing, 0, column.values)
        if (days == np.floor(days)).all():
            return pa.array(days.astype(np.int32), pa.date32(), mask=missing)
        return pa.array(
            np.rint(days * _TICKS_PER_DAY["ms"]).astype(np.int64), pa.timestamp("ms"), mask=missing
        )
    return pa.array(column.values, mask=missing)


def _from_frame(frame: pd.DataFrame, position: int, name: str) -> Column:
    # Making a Series costs as much as reading 30,000 of its values, so ask for the bare array if pandas can.
    values = frame._get_column_array(position) if hasattr(frame, "_get_column_array") else None
    if isinstance(values, np.ndarray) and values.dtype == np.float64:
        return Column("number", values)
    try:
        array = pa.array(frame.iloc[:, position], from_pandas=True)
    except pa.ArrowException:
        raise InputError("mixed_column", f"Column '{name}' mixes types. Give it one type.") from None
    return _from_arrow(array, pa.field(name, array.type))


def _from_arrow(array: pa.Array | pa.ChunkedArray, arrow_field: pa.Field) -> Column:
    kind, reading = array.type, reading_of(arrow_field)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _text(array.dictionary_encode(), reading)
    if pa.types.is_timestamp(kind):
        return Column("date", _floats(array.cast(pa.int64())) / _TICKS_PER_DAY[kind.unit], reading=reading)
    if pa.types.is_date(kind):
        return Column("date", _floats(array.cast(pa.date32()).cast(pa.int32())), reading=reading)
    try:
        return Column("boolean" if kind == pa.bool_() else "number", _floats(array), reading=reading)
    except pa.ArrowException:
        message = f"Column '{arrow_field.name}' holds {kind}, not numbers, booleans, dates or text."
        raise InputError("mixed_column", message) from None


def _floats(array: pa.Array) -> np.ndarray:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _text(array: pa.DictionaryArray, reading: Reading) -> Column:
    words = array.dictionary.cast(pa.large_string())
    levels = pc.unique(words).drop_null().sort()  # UTF-8 byte order is code-point order
    new_codes = np.append(pc.index_in(words, levels).fill_null(-1).to_numpy(), -1).astype(np.int32)
    old_codes = array.indices.cast(pa.int32())
    old_codes = (old_codes.fill_null(-1) if old_codes.null_count else old_codes).to_numpy()
    in_order = np.array_equal(new_codes[:-1], np.arange(len(words)))
    return Column("text", old_codes if in_order else new_codes[old_codes], tuple(levels.to_pylist()), reading)
