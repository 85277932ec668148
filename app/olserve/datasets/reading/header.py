"""Find the header among the first rows of a CSV file or a sheet, and make its names usable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from olserve.datasets.reading.source import unreadable
from olserve_core.errors import Notice, listing
from olserve_core.spellings.dates import date_form
from olserve_core.spellings.numbers import number_form
from olserve_core.spellings.shapes import shape_of
from olserve_core.spellings.words import MISSING, tidy

SAMPLE_ROWS = 40
_YEAR = re.compile(r"\b(19|20)\d\d\b")
"""Finds the names among `region,2023,2024-06`, which would otherwise pass for a row of data."""

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: list[str]
    unnamed: frozenset[str]
    warnings: list[Notice]


def is_blank(row: Row) -> bool:
    return not any(map(tidy, row))


def is_prose(row: Row) -> bool:
    """A title such as `Flats, June 2024` splits at its commas, and a space follows each."""
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])


def find_header(rows: Sequence[Row]) -> tuple[int, list[Notice]]:
    """The position of the header: the first row with anything in it, unless that begins a title."""
    used = [position for position, row in enumerate(rows) if not is_blank(row)]
    if not used:
        raise unreadable("The file is empty. Send a header line and at least one row.")
    filled = [_n_filled(rows[position]) for position in used]
    if len(used) > 2 and is_prose(rows[used[0]]) and _starts_table(rows[used[1]], rows[used[2]]):
        filled[0] = 1
    for rank, position in enumerate(used[1:-1], 1):
        most = max(filled[:rank])
        if most < filled[rank] and _ends_title(rows, used[: rank + 2], most, filled[rank]):
            title = tidy(" ".join(rows[used[0]]))[:80]
            message = f"The header is on line {position + 1}. The text above it was left out: '{title}'."
            return position, [Notice("title_skipped", message)]
    return used[0], []


def _n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _starts_table(header: Row, below: Row) -> bool:
    return not is_prose(header) and not any(map(_is_value, header)) and any(map(_is_value, below))


def _ends_title(rows: Sequence[Row], used: list[int], title_cells: int, header_cells: int) -> bool:
    """Whether the last but one of the `used` rows is a header, and not data under a header with blanks."""
    *title, header, below = (rows[position] for position in used)
    if len(title[0]) == len(header) and title[0][-1].strip() and not is_prose(title[0]):
        return False
    after_gap = used[-2] - used[-3] > used[-1] - used[-2]
    shorter = all(len(row) < len(header) for row in title)
    if values := [(cell, under) for cell, under in zip(header, below) if _is_value(cell)]:
        periods = all(_YEAR.search(cell) and not _YEAR.search(under) for cell, under in values)
        periods = periods and header_cells >= _n_filled(below)
        return title_cells == 1 and not _is_value(header[0]) and (periods or after_gap) and len(title) < 4
    if after_gap or (title_cells == 1 and (shorter or header_cells > 2)):
        return True
    return any(map(_is_value, below)) and (shorter or 2 * title_cells <= header_cells)


def _is_value(cell: str) -> bool:
    text = tidy(cell)
    shape = shape_of(text)
    return bool(text) and (text in MISSING or bool(number_form(shape) or date_form(shape)))


def name_columns(cells: Row) -> Header:
    """A blank name becomes `column_3`, after its position, and a second `price` becomes `price_2`."""
    given = [tidy(cell) for cell in cells]
    taken = set(given)
    copies: dict[str, int] = {}
    names = []
    for position, text in enumerate(given, 1):
        name = stem = text or f"column_{position}"
        if not text or text in copies:
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
        copies.setdefault(stem, 1)
        taken.add(name)
        names.append(name)
    warnings = []
    if renamed := [f"'{text}' to '{name}'" for text, name in zip(given, names) if text and text != name]:
        warnings.append(Notice("columns_renamed", f"Repeated names were changed: {listing(renamed)}."))
    if 2 * sum(map(_is_value, given[:100])) >= len(given[:100]):
        message = (
            f"The first line gave the column names, but looks like data: {listing(given)}. "
            "If the file has no header, add one."
        )
        warnings.append(Notice("header_looks_like_data", message))
    return Header(names, frozenset(name for text, name in zip(given, names) if not text), warnings)
