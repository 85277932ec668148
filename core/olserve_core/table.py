"""Typed columns: the one form in which the core sees data."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from olserve_core.errors import InputError, did_you_mean
from olserve_core.spellings import ColumnType, Spelling
from olserve_core.spellings.dates import FINE_DAYS, MS_PER_DAY, US_PER_DAY

READING_KEY = b"olserve"
TICKS_PER_DAY = {"s": 86_400.0, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


@dataclass(frozen=True)
class Reading:
    """How a column was read. An Arrow field carries it as JSON metadata, under `READING_KEY`."""

    spelling: Spelling = field(default_factory=Spelling)
    refusal: str | None = None
    """Why no formula may use the column, with the remedy."""
    levels: tuple[str, ...] = ()
    """The order that the file declared for the levels, which a factor follows."""
    is_index: bool = False
    """The column labels the rows, so `.` in a formula leaves it out."""
    suspect: float | None = None
    """The number, such as 9999, that the `refusal` is about. Rows that do not have it may be used."""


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

    def in_declared_order(self, codes: np.ndarray) -> np.ndarray:
        """Some levels' codes, sorted as the file declared. Levels that it did not declare come last."""
        if not self.reading.levels:
            return codes
        ranks = {level: rank for rank, level in enumerate(self.reading.levels)}
        return codes[np.argsort([ranks.get(self.levels[code], len(ranks)) for code in codes], kind="stable")]

    def refusal_for(self, rows: np.ndarray) -> str | None:
        """Why these rows of the column may not be used."""
        suspect = self.reading.suspect
        return self.reading.refusal if suspect is None or suspect in self.values[rows] else None

    def take(self, rows: np.ndarray | slice) -> Column:
        return Column(self.type, self.values[rows], self.levels, self.reading)


class Table:
    """Named columns, each converted when it is first used."""

    origin: int | np.ndarray = 0
    """If it is a part of a longer table: where in that it starts, or else where each of its rows is."""

    def __init__(
        self, names: Iterable[str], n_rows: int, load: Callable[[str], Column], index: Iterable[str] = ()
    ) -> None:
        self.names = tuple(names)
        self.index = tuple(index)
        """The names of the columns that label the rows."""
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

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where some rows are in the whole dataset."""
        return self.origin + rows if isinstance(self.origin, int) else self.origin[rows]

    def take(self, rows: np.ndarray | slice) -> Table:
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return Table(self.names, n_rows, lambda name: self[name].take(rows), self.index)


type Data = Table | pa.Table | pd.DataFrame


def as_table(data: Data) -> Table:
    """View a DataFrame or an Arrow table as typed columns. Contiguous float64 columns are not copied."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pa.Table):
        fields = {each.name: each for each in data.schema}
        index = [name for name, each in fields.items() if reading_of(each).is_index]
        return Table(data.column_names, len(data), lambda name: _from_arrow(data[name], fields[name]), index)
    labels = data.columns.tolist()
    names = list(map(str, labels))
    by_name = dict(zip(names, labels))
    return Table(names, len(data), lambda name: _from_frame(data, by_name[name], name))


def spread_over(values: np.ndarray, most: int) -> np.ndarray:
    """All the values, or `most` of them in order, at steps that no period in the data can follow."""
    if len(values) <= most:
        return values
    return values[np.sort(np.arange(most) * 0.6180339887498949 % 1 * len(values)).astype(np.intp)]


def texts_in(column: Column) -> Counter[str]:
    """How many rows of a text column have each value."""
    codes, counts = np.unique(column.values[column.values >= 0], return_counts=True)
    return Counter({column.levels[code]: n for code, n in zip(codes.tolist(), counts.tolist())})


def reading_of(arrow_field: pa.Field) -> Reading:
    return _decoded((arrow_field.metadata or {}).get(READING_KEY))


@lru_cache(maxsize=256)
def _decoded(stored: bytes | None) -> Reading:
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
        return _timestamps(days, missing)
    return pa.array(column.values, mask=missing)


def _timestamps(days: np.ndarray, missing: np.ndarray) -> pa.Array:
    """In milliseconds, unless some time needs microseconds."""
    fraction, whole = np.modf(days)
    is_fine = np.abs(days) < FINE_DAYS
    within_day = np.where(is_fine, np.rint(fraction * US_PER_DAY), 1000 * np.rint(fraction * MS_PER_DAY))
    microseconds = whole.astype(np.int64) * US_PER_DAY + within_day.astype(np.int64)
    times = pa.array(microseconds, pa.timestamp("us"), mask=missing)
    return times if (microseconds % 1000).any() else times.cast(pa.timestamp("ms"))


def as_printed(numbers: pa.Array) -> pa.Array:
    """Narrow floats as the decimals that they print as: a float32's 4.7 is not 4.699999809."""
    if numbers.type == pa.float16():
        return pa.array(numbers.to_numpy(zero_copy_only=False).astype(str).astype(np.float64))
    return numbers.cast(pa.string()).cast(pa.float64()) if numbers.type == pa.float32() else numbers


def _from_frame(frame: pd.DataFrame, label: object, name: str) -> Column:
    series = frame[label]
    if series.dtype == np.float64:
        return Column("number", series.to_numpy())
    try:
        array = pa.array(series, from_pandas=True)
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
        array = pc.local_timestamp(array)
        return Column("date", _floats(array.cast(pa.int64())) / TICKS_PER_DAY[kind.unit], reading=reading)
    if pa.types.is_date(kind):
        return Column("date", _floats(array.cast(pa.date32()).cast(pa.int32())), reading=reading)
    try:
        return Column("boolean" if kind == pa.bool_() else "number", _floats(array), reading=reading)
    except pa.ArrowException:
        message = f"Column '{arrow_field.name}' holds {kind}, not numbers, booleans, dates or text."
        raise InputError("mixed_column", message) from None


def _floats(array: pa.Array) -> np.ndarray:
    return as_printed(array).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _text(array: pa.DictionaryArray, reading: Reading) -> Column:
    words = array.dictionary.cast(pa.large_string())
    levels = pc.unique(words).drop_null().sort()  # UTF-8 byte order is code-point order
    new_codes = np.append(pc.index_in(words, levels).fill_null(-1).to_numpy(), -1).astype(np.int32)
    old_codes = array.indices.cast(pa.int32())
    old_codes = (old_codes.fill_null(-1) if old_codes.null_count else old_codes).to_numpy()
    in_order = np.array_equal(new_codes[:-1], np.arange(len(words)))
    return Column("text", old_codes if in_order else new_codes[old_codes], tuple(levels.to_pylist()), reading)
