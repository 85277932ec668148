"""Find the header and the closing notes of a CSV file or a sheet, and make the names usable."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from olserve.datasets.reading.source import unreadable
from olserve_core.errors import Notice, listing
from olserve_core.spellings.dates import date_form
from olserve_core.spellings.numbers import number_form
from olserve_core.spellings.shapes import shape_of
from olserve_core.spellings.words import MISSING, tidy

SAMPLE_ROWS = 40
_YEAR = re.compile(r"\b(19|20)\d\d\b")
"""Finds the names among `region,2023,2024-06`, which would otherwise pass for a row of data."""
_NOTE = re.compile(
    r"[#*†©]+ ?[^\W\d]|©|```|\(\d+ rows?\b|(data )?(sources?|notes?|quelle|bron|fuente|fonte) ?:"
    r"|(copyright|generated|exported|downloaded|printed|(last )?updated|end of)\b",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[^\W\d]{2}.*( [^\W\d]{2}|: )")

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


def find_header(rows: Sequence[Row], may_have_title: bool) -> tuple[Row, int, list[Notice]]:
    """The header's cells, and the position of the first row below it."""
    used = [position for position, row in enumerate(rows) if not is_blank(row)]
    if not used:
        raise unreadable("The file is empty. Send a header line and at least one row.")
    position = _below_title(rows, used) if may_have_title else used[0]
    header = rows[position]
    warnings = [title_notice(" ".join(rows[used[0]]))] if position > used[0] else []
    below = [rows[at] for at in used if at > position]
    if len(below) > 2 and _is_second_header(header, rows[position + 1], below[1:]):
        if not _has_units(rows[position + 1]):
            return _merged(header, rows[position + 1]), position + 2, warnings
        message = f"The units under the header were left out: '{_shown(rows[position + 1])}'."
        return header, position + 2, [*warnings, Notice("title_skipped", message)]
    if position > used[0] and len(above := rows[position - 1]) == len(header) and _n_filled(above) > 1:
        header = _merged(above, header)
    return header, position + 1, warnings


def title_notice(title: str) -> Notice:
    return Notice("title_skipped", f"The text above the header was left out: '{tidy(title)[:80]}'.")


def find_notes(last: Sequence[Row], first: Sequence[Row], width: int) -> tuple[int, list[Notice]]:
    """How many of the `last` rows are notes, such as `Source: agency`, under a table with these `first`."""
    has_values = all(is_value(row[0]) for row in first[:2] if row)
    is_padded = any(map(is_prose, first[:2]))
    start = len(last)
    for position in reversed(range(len(last) if width > 1 else 0)):
        if is_blank(row := last[position]):
            continue
        is_marked = _NOTE.match(tidy(row[0])) is not None
        is_sentence = is_prose(row) and (len(row) != width or (is_marked and not is_padded))
        is_alone = is_blank(row[1:]) or is_sentence
        if is_value(row[0]) or not (is_alone or (is_marked and has_values and _n_filled(row) < width)):
            break
        after_gap = position > 0 and is_blank(last[position - 1])
        if is_marked or ((has_values or after_gap) and _WORDS.match(row[0])):
            start = position
    if start == len(last):
        return 0, []
    message = f"The text below the table was left out: '{_shown(last[start])}'."
    return len(last) - start, [Notice("notes_skipped", message)]


def _shown(row: Row) -> str:
    return ", ".join(filter(None, map(tidy, row)))[:80]


def _below_title(rows: Sequence[Row], used: list[int]) -> int:
    """The first row with anything in it, unless that begins a title."""
    filled = [_n_filled(rows[position]) for position in used]
    if len(used) > 2 and is_prose(rows[used[0]]) and _starts_table(rows[used[1]], rows[used[2]]):
        filled[0] = 1
    for rank, position in enumerate(used[1:-1], 1):
        most = max(filled[:rank])
        if most < filled[rank] and _ends_title(rows, used[: rank + 2], most, filled[rank]):
            return position
    return used[0]


def _is_second_header(upper: Row, lower: Row, below: Sequence[Row]) -> bool:
    """Words over columns of values: either units under the names, or names under those of their groups."""
    if len(lower) != len(upper) or any(map(is_value, lower)):
        return False
    over_values = [
        cell
        for cell, *column in zip(lower, *below[:5])
        if tidy(cell) and any(map(is_value, column)) and all(is_value(each) or not each for each in column)
    ]
    has_groups = len(set(map(tidy, upper[1:])) - {""}) < len(upper) - 1 or upper[0] in upper[1:]
    return _has_units(over_values) or (has_groups and len(set(over_values)) > 1)


def _has_units(row: Row) -> bool:
    return any(number_form(shape_of(f"9 {tidy(cell).strip('()[]')}")) for cell in row)


def _merged(groups: Row, names: Row) -> Row:
    """A name that repeats takes its group's too, as in `2023.price`."""
    counts = Counter(names)
    spread: Iterable[str] = accumulate(map(tidy, groups), lambda left, group: group or left)
    return [
        own if not tidy(name) else f"{group}.{name}" if group and counts[name] > 1 else name
        for own, group, name in zip(groups, spread, names)
    ]


def _n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _starts_table(header: Row, below: Row) -> bool:
    return not is_prose(header) and not any(map(is_value, header)) and any(map(is_value, below))


def _ends_title(rows: Sequence[Row], used: list[int], title_cells: int, header_cells: int) -> bool:
    """Whether the last but one of the `used` rows is a header, and not data under a header with blanks."""
    *title, header, below = (rows[position] for position in used)
    if len(title[0]) == len(header) and title[0][-1].strip() and not is_prose(title[0]):
        return False
    after_gap = used[-2] - used[-3] > used[-1] - used[-2]
    shorter = all(len(row) < len(header) for row in title)
    if values := [(cell, under) for cell, under in zip(header, below) if is_value(cell)]:
        periods = all(_YEAR.search(cell) and not _YEAR.search(under) for cell, under in values)
        periods = periods and header_cells >= _n_filled(below)
        return title_cells == 1 and not is_value(header[0]) and (periods or after_gap) and len(title) < 4
    if after_gap or (title_cells == 1 and (shorter or header_cells > 2)):
        return True
    return any(map(is_value, below)) and (shorter or 2 * title_cells <= header_cells)


def is_value(cell: str) -> bool:
    text = tidy(cell)
    shape = shape_of(text)
    return bool(text) and (text in MISSING or bool(number_form(shape) or date_form(shape)))


def name_columns(cells: Row) -> Header:
    """A blank name becomes `column_3`, after its position, and a second `price` becomes `price_2`."""
    given = [tidy(cell.replace("\0", "")) for cell in cells]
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
    if 2 * sum(map(is_value, given[:100])) >= len(given[:100]):
        message = (
            f"The first line gave the column names, but looks like data: {listing(given)}. "
            "If the file has no header, add one."
        )
        warnings.append(Notice("header_looks_like_data", message))
    return Header(names, frozenset(name for text, name in zip(given, names) if not text), warnings)
