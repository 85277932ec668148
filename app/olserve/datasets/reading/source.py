"""What the readers of all formats share: their options, their result and their failures."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from olserve.errors import TooLarge
from olserve_core.errors import InputError, Notice
from olserve_core.scanning.grid import Grid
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
    sheet: str | None = None
    keep_na: frozenset[str] = frozenset()
    types: Mapping[str, ColumnType] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    """Some rows, as a grid of text or as an array of text or of numbers for each column."""

    names: Sequence[str]
    cells: Grid | list[pa.Array]
    n_blank: int = 0
    """The rows among them that were left out, as they had nothing in any cell."""

    def __len__(self) -> int:
        return len(self.cells) if isinstance(self.cells, Grid) else max(map(len, self.cells), default=0)

    def head(self, n_rows: int) -> Batch:
        cells = self.cells[:n_rows] if isinstance(self.cells, Grid) else [c[:n_rows] for c in self.cells]
        return Batch(self.names, cells, self.n_blank)


@dataclass(frozen=True)
class Source:
    """A file's cells. Each call of `batches` reads them afresh."""

    format: str
    batches: Callable[[], Iterator[Batch]]
    warnings: Sequence[Notice] = ()
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    unnamed: frozenset[str] = frozenset()
    """The names that were made up for blank header cells."""
    n_rows: int | None = None
    """Read only this many rows, not counting blank ones."""


def unreadable(message: str) -> InputError:
    return InputError("unreadable_file", message)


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
    if value is None or value != value:
        return None
    if isinstance(value, datetime.date):
        return value.isoformat()
    text = as_text(value)
    # A fourth decimal keeps a true 1.234 from being read as a thousand and more.
    return text + "0" if isinstance(value, float) and re.fullmatch(f"-?{EITHER_MARK}", text) else text
