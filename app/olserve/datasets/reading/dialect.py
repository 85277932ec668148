"""Find what separates the cells of a text file."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from olserve.datasets.reading.header import SAMPLE_ROWS, is_prose
from olserve_core.scanning.rows import BLANK, Rows, room_for, split

_DELIMITERS = "\t;|,"
"""In order of precedence: a comma is the likeliest to be part of a value."""
_QUOTED_NAMES = re.compile(rb'"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]')
"""A header as R's `write.table` has it."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    in_runs: bool = False
    """Several delimiters in a row count as one."""

    def split(self, data: np.ndarray, size: int, is_last: bool) -> Rows:
        rows = split(data, size, self.delimiter, is_last)
        return rows.without_empty_cells() if self.in_runs else rows

    def first_rows(self, sample: bytes) -> tuple[Rows, np.ndarray]:
        """The sample's rows, and the positions of the first few that are not blank."""
        data = room_for(len(sample))
        data.data[: len(sample)] = sample
        rows = self.split(data, len(sample), is_last=True)
        return rows, np.flatnonzero(rows.flags & BLANK == 0)[:SAMPLE_ROWS]


def find_dialect(sample: bytes, delimiter: str | None) -> Dialect:
    """The one that splits the most rows into the same number of cells. The first row counts for more."""
    if delimiter == " " or (not delimiter and _QUOTED_NAMES.match(sample)):
        return _by_spaces(sample, 2) or Dialect(" ")
    if delimiter:
        return Dialect(delimiter)
    scores = {}
    for dialect in map(Dialect, _DELIMITERS):
        widths = _widths(sample, dialect)
        for width, count in Counter(widths[:1] + widths).most_common(2):
            if width > 1 and (width == widths[0] or 3 * count > len(widths)):
                scores[dialect] = count + (width == widths[0])
                break
    return max(scores, key=scores.__getitem__) if scores else _by_spaces(sample, 3) or Dialect(",")


def _by_spaces(sample: bytes, fewest_columns: int) -> Dialect | None:
    """A header may be one cell short, as over R's row names, so that the file is refused for that."""
    is_lined_up = b"  " in sample.partition(b"\n")[0]
    for dialect in (Dialect(" ", is_lined_up), Dialect(" ", not is_lined_up)):
        header, *widths = _widths(sample, dialect) or [0]
        if header >= fewest_columns and (set(widths) <= {header} or set(widths) == {header + 1}):
            return dialect
    return None


def _widths(sample: bytes, dialect: Dialect) -> list[int]:
    rows, used = dialect.first_rows(sample)
    widths = rows.widths[used].tolist()
    return widths[1:] if len(widths) > 2 and is_prose(rows.cells(0, SAMPLE_ROWS)) else widths
