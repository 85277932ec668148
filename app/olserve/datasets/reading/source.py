"""What the readers of all formats share: their options, their result and their failures."""

import datetime
import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
lazy import polars as pl

from olserve.errors import TooLarge
from olserve_core.errors import InputError, Notice
from olserve_core.spellings import ColumnType
from olserve_core.spellings.numbers import EITHER_MARK, Mark
from olserve_core.spellings.words import as_text

LONGEST_ROW = 2**26
CELLS_PER_BATCH = 50_000
"""For readers that make a Python object of each cell: one call over more would hold up other threads."""


@dataclass(frozen=True)
class Limits:
    max_bytes: int
    max_columns: int

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            message = (
                f"The data is over the limit of {self.max_bytes:,} bytes after decompression. "
                "Leave out rows or columns, or raise OLSERVE_MAX_UPLOAD_BYTES."
            )
            raise TooLarge("too_large", message)

    def check_shape(self, n_rows: int, n_columns: int, bytes_per_cell: int = 8) -> None:
        """Sparse and encoded formats can describe far more cells than they have bytes."""
        if n_columns > self.max_columns:
            message = (
                f"The data has {n_columns:,} columns, over the limit of {self.max_columns:,}. "
                "Leave some out, or raise OLSERVE_MAX_COLUMNS."
            )
            raise TooLarge("too_many_columns", message)
        self.check_bytes(bytes_per_cell * n_rows * n_columns)

    def check_derived(self, n_rows: int, n_columns: int) -> None:
        """A derived dataset may have as many cells as the largest CSV file, at a digit and a comma each."""
        self.check_shape(n_rows, n_columns, bytes_per_cell=2)


@dataclass(frozen=True)
class Overrides:
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    year_first: bool = False
    sheet: str | None = None
    skip: int | None = None
    na: tuple[str, ...] = ()
    keep_na: frozenset[str] = frozenset()
    exclude: frozenset[str] = frozenset()
    types: Mapping[str, ColumnType] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    """Some rows, as an array of text or of numbers for each column."""

    columns: dict[str, pa.Array | pa.ChunkedArray]
    n_blank: int = 0
    """The rows among them that were left out, as they had nothing in any cell."""


@dataclass
class Declared:
    """What a typed file says of a column."""

    is_index: bool = False
    levels: dict[str, None] | None = None
    """Of a category, in order. They are filled in as the batches are read."""
    zone: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Source:
    """A file's cells. Its lists and sets may grow while the batches are read."""

    format: str
    batches: Callable[[Collection[str]], Iterator[Batch]]
    """Reads the rows afresh. The named columns must come as they were written."""
    warnings: list[Notice] = field(default_factory=list)
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    optional: Collection[str] = ()
    """Columns that are left out if they hold nothing, such as those with no name."""
    unusable: Mapping[str, str] = field(default_factory=dict)
    """Columns that are left out, each with what it holds."""
    marks: Mapping[str, Mark] = field(default_factory=dict)
    """Columns of text that come as floats for as long as they can, and the decimal mark of each."""
    declared: Mapping[str, Declared] = field(default_factory=dict)


def pool_size(n_rows: float = math.inf) -> int:
    """Work on columns of few rows gets one thread, as more would only take turns in the interpreter."""
    return 1 if n_rows < 20_000 else min(os.process_cpu_count() or 1, 4)


def unreadable(message: str) -> InputError:
    return InputError("unreadable_file", message)


def batch_of(names: Sequence[str], frame: pl.DataFrame, n_blank: int = 0) -> Batch:
    """The frame's own columns are named by position, as Polars takes a name like `^a$` for a pattern."""
    table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    return Batch(dict(zip(names, table.columns)), n_blank)


def array_of(values: Sequence[object]) -> pa.Array:
    """Typed cells as numbers if they all are, and otherwise as text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.array(values, pa.string())
    if kinds == {bool}:
        return pa.array(values, pa.bool_()).cast(pa.string())
    if kinds <= {int, float}:
        try:
            return pa.array(values, pa.float64())
        except pa.ArrowInvalid, OverflowError:
            pass  # an integer that no float holds exactly
    return pa.array([cell_text(value) for value in values], pa.string())


def cell_text(value: object) -> str | None:
    """A fourth decimal keeps a true 1.234 from being read as a thousand and more."""
    text = plain_text(value)
    is_doubtful = isinstance(value, float | datetime.timedelta) and re.fullmatch(
        f"-?{EITHER_MARK}", f"{text}"
    )
    return f"{text}0" if is_doubtful else text


def plain_text(value: object) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, datetime.timedelta):
        value /= datetime.timedelta(days=1)
    return value.isoformat() if isinstance(value, datetime.date) else as_text(value)
