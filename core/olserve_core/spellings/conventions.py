"""What a dataset and its models remember of how a column was written."""

from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["number", "boolean", "date", "text"]
Mark = Literal[".", ","]


@dataclass(frozen=True)
class Spelling:
    """The conventions that one column was written in.

    A stored column that lacks a field gets its default, so a default must be how such columns were read.
    """

    decimal: Mark = "."
    grouped: bool = False
    """Some numbers had thousands separators."""
    unit: str | None = None
    """The currency or measure beside the numbers, or `%` for percentages, which are held as fractions."""
    day_first: bool | None = None
    """Whether 03/04/2024 is in April; None if the column had no such dates."""
    year_first: bool = False
    """Whether 24-03-25 is in 2024."""
    last_year: int = 2068
    """The latest year that two digits can stand for."""
    zone: str | None = "UTC"
    """The zone that a time with an offset is moved to. With None, its clock time stays as written."""
    serial: bool = False
    """Some dates were Excel's counts of days, such as 45292."""
    na: tuple[str, ...] = ()
    """Values that mean missing, beside the usual words."""
    keep_na: bool = False
    merged: tuple[str, ...] = ()
    """The levels that were written in several ways, such as `North` and `NORTH`."""
    lists: bool = False
    """The text is JSON, so a request may send a list."""
