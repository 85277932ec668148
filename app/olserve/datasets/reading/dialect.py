"""How a text file separates and quotes its cells, for the few rows that are split one at a time."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from olserve.datasets.reading.header import SAMPLE_ROWS, Row, is_blank, is_prose
from olserve.datasets.reading.source import LONGEST_ROW

csv.field_size_limit(LONGEST_ROW)

LINE = re.compile(r"[^\r\n]++(?:\r\n?|\n)?|\r\n?|\n")
_DELIMITERS = "\t;|,"
"""In order of precedence: a comma is the likeliest to be part of a value."""
_QUOTED_NAMES = re.compile(r'"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]')
"""A header as R's `write.table` has it."""
_ESCAPE = re.compile(r'\\["\\]')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    in_runs: bool = False
    """Several spaces in a row count as one delimiter."""
    has_escapes: bool = False
    """A quote inside a cell follows a backslash."""

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[list[str], str]]:
        """Each row's cells and its text. A quoted cell that does not end well is a `csv.Error`."""
        taken: list[str] = []

        def taking() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield self._plain(line)

        for cells in self._reader(taking(), strict=False):
            text = "".join(taken)
            # Text may follow a closing quote, as in `"Sunny" flat`, but only where no row can be lost by it.
            if len(taken) > 1 or text.count('"') % 2 or '\\"' in text:
                unpadded = re.sub(rf'" +(?=[{re.escape(self.delimiter)}\r\n]|$)', '"', self._plain(text))
                next(self._reader([unpadded], strict=True))
            taken.clear()
            yield cells, text

    def first_rows(self, sample: str) -> list[tuple[Row, str]]:
        """Up to a faulty quote. A row that has a space after each delimiter keeps those, for `is_prose`."""
        found: list[tuple[Row, str]] = []
        n_filled = 0
        with suppress(csv.Error):
            for cells, text in self.rows(line[0] for line in LINE.finditer(sample)):
                if text.count(self.delimiter) == text.count(self.delimiter + " "):
                    cells[1:] = [" " + cell for cell in cells[1:]]
                found.append((cells, text))
                n_filled += not is_blank(cells)
                if n_filled == SAMPLE_ROWS:
                    return found
        if self.has_escapes or '\\"' not in sample:
            return found
        return max(found, replace(self, has_escapes=True).first_rows(sample), key=len)

    def _plain(self, line: str) -> str:
        if self.has_escapes:
            line = _ESCAPE.sub(lambda escape: '""' if escape[0] == '\\"' else "\\", line)
        return line.rstrip() + "\n" if self.in_runs else line

    def _reader(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        skips_spaces = self.in_runs or self.delimiter != " "
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=skips_spaces, strict=strict)


def find_dialect(sample: str, delimiter: str | None) -> Dialect:
    """The one that splits the most rows into the same number of cells. The first row counts for more."""
    if delimiter == " " or (not delimiter and _QUOTED_NAMES.match(sample)):
        return _by_spaces(sample, 2) or Dialect(" ")
    if delimiter:
        return Dialect(delimiter)
    scores = {}
    for dialect in map(Dialect, _DELIMITERS):
        widths = _widths(sample, dialect) if dialect.delimiter in sample else []
        for width, count in Counter(widths[:1] + widths).most_common(2):
            if width > 1 and (width == widths[0] or 3 * count > len(widths)):
                scores[dialect] = count + (width == widths[0])
                break
    return max(scores, key=scores.__getitem__) if scores else _by_spaces(sample, 3) or Dialect(",")


def _by_spaces(sample: str, fewest_columns: int) -> Dialect | None:
    """A header may be one cell short, as over R's row names."""
    is_lined_up = "  " in sample.partition("\n")[0]
    for dialect in (Dialect(" ", is_lined_up), Dialect(" ", not is_lined_up)):
        header, *widths = _widths(sample, dialect) or [0]
        if header >= fewest_columns and (set(widths) <= {header} or set(widths) == {header + 1}):
            return dialect
    return None


def _widths(sample: str, dialect: Dialect) -> list[int]:
    rows = [cells for cells, _ in dialect.first_rows(sample) if not is_blank(cells)]
    return [len(row) for row in (rows[1:] if len(rows) > 2 and is_prose(rows[0]) else rows)]
