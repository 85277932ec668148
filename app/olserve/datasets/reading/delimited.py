"""CSV and its relatives: find the table's layout from its first and last rows."""

import re
from functools import partial
from pathlib import Path

import pyarrow as pa

from olserve.datasets.reading.blocks import QUOTE_FAULT, Body, batches
from olserve.datasets.reading.dialect import LINE, Dialect, find_dialect
from olserve.datasets.reading.header import (
    SAMPLE_ROWS,
    Row,
    find_header,
    find_notes,
    is_blank,
    is_prose,
    is_value,
    name_columns,
    title_notice,
)
from olserve.datasets.reading.source import Limits, Overrides, Source, unreadable
from olserve.datasets.reading.text import line_at, not_text, start_of
from olserve.datasets.rows import without_defusing
from olserve.errors import TooLarge
from olserve_core.errors import Notice
from olserve_core.spellings.numbers import EITHER_MARK, MARKS, Mark
from olserve_core.spellings.words import NO_VALUE

_SAMPLE_BYTES = 2**21
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_COMMENTS = re.compile(r"(?:\s*+#[^\r\n]*+(?:\r\n?|\n))*")
_DECIMAL = {mark: re.compile(rf"[-+]?[0-9]*(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?") for mark in MARKS}
_DOUBTFUL = re.compile(rf"[-+]?{EITHER_MARK}")


def open_delimited(path: Path, offset: int, encoding: str, overrides: Overrides, limits: Limits) -> Source:
    sample = _text_at(path, offset, _SAMPLE_BYTES)
    delimiter = overrides.delimiter
    n_above = 0
    if declared := _SEP_LINE.match(sample):
        delimiter = delimiter or declared[1]
        n_above = declared.end()
    if delimiter and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'):
        raise unreadable(f"{delimiter!r} cannot be the delimiter. Use one ASCII character, or `tab`.")
    comments = _comments(sample[n_above:], delimiter) if overrides.skip is None else ""
    n_above += len(comments)
    dialect = find_dialect(sample[n_above:], delimiter)
    top = dialect.first_rows(sample[n_above:])
    rows = [cells for cells, _ in top]
    limits.check_shape(0, max(map(len, rows), default=0))
    if not rows and sample[n_above:].strip():
        raise unreadable(f"Line {line_at(path, offset + _size(sample[:n_above]))} {QUOTE_FAULT}")
    cells, n_rows_above, warnings = find_header(rows, may_have_title=overrides.skip is None)
    if comments and not warnings:
        warnings.append(title_notice(comments.strip().splitlines()[0]))
    above = sample[:n_above] + "".join(text for _, text in top[:n_rows_above])
    if _size(above) >= _SAMPLE_BYTES:
        message = f"The header does not end within {_SAMPLE_BYTES:,} bytes. Is this a table?"
        raise TooLarge("too_large", message)
    if re.search("[\udc80-\udcff]", above):
        raise not_text(path, "utf-8")
    first = [row for row in rows[n_rows_above:] if not is_blank(row)]
    is_quoted = all(text.startswith('"') for _, text in top[n_rows_above - 1 : n_rows_above + 1])
    names = without_defusing(pa.array(cells, pa.string())).to_pylist()
    header = name_columns(_fit_to_rows(names, first, dialect, is_quoted))
    start = offset + _size(above)
    end, notes = _end_of_table(path, start, dialect, first, len(header.names))
    marks = _proven_marks(header.names, first)
    body = Body(path, start, end, dialect, header.names, is_prose(cells), bool(overrides.keep_na), marks)
    return Source(
        "csv",
        partial(batches, body),
        warnings + header.warnings + notes,
        encoding,
        dialect.delimiter,
        optional=header.unnamed,
        marks=marks,
    )


def _text_at(path: Path, offset: int, size: int) -> str:
    return start_of(path, offset, size).decode(errors="surrogateescape")


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def _comments(sample: str, delimiter: str | None) -> str:
    """The opening lines that start with #. The last of them is the header if the table has no other."""
    lines = LINE.findall(_COMMENTS.match(sample)[0])  # type: ignore[index]
    if not lines:
        return ""
    rest = sample[sum(map(len, lines)) :]
    dialect = find_dialect(rest, delimiter)
    last, below = (next(iter(dialect.first_rows(text)), ([], ""))[0] for text in (lines[-1], rest))
    is_header = len(last) == len(below) and (any(map(is_value, below)) or not lines[-1].startswith("# "))
    is_header &= len(last) > 1 or any(map(is_value, below))
    return "".join(lines[:-1] if is_header else lines)


def _fit_to_rows(header: Row, rows: list[Row], dialect: Dialect, is_quoted: bool) -> Row:
    """Allow a last delimiter on the header alone or on the rows alone, and row names with no header cell."""
    width = len(rows[0]) if rows else len(header)
    if any(len(row) != width for row in rows[:3]):
        return header
    if all(is_blank(row[len(header) :]) for row in rows) and is_blank(header[width:]):
        return [*header[:width], *[""] * (width - len(header))]
    labels = [row[0] for row in rows]
    # Among commas, a cell too many could also be the half of a number such as 30,5.
    are_names = is_quoted or (dialect.delimiter != "," and all(map(str.isdigit, labels)))
    if width == len(header) + 1 and are_names and len(set(labels)) == len(labels):
        return ["", *header]
    return header


def _end_of_table(
    path: Path, start: int, dialect: Dialect, first: list[Row], width: int
) -> tuple[int, list[Notice]]:
    """The offset at which any closing notes and blank lines begin."""
    end = path.stat().st_size
    tail = max(start, end - 4096)
    lines = LINE.findall(_text_at(path, tail, end - tail))[tail > start :][-SAMPLE_ROWS:]
    last: list[Row] = []
    for line in reversed(lines):
        if line.count('"') % 2 or not (found := dialect.first_rows(line)):
            break  # the lines above may be part of one quoted cell
        last.insert(0, found[0][0])
    n_notes, warnings = find_notes(last, first, width)
    while n_notes < len(last) and width > 1 and not lines[-n_notes - 1].strip("\r\n"):
        n_notes += 1
    return end - _size("".join(lines[len(lines) - n_notes :])), warnings


def _proven_marks(names: list[str], rows: list[Row]) -> dict[str, Mark]:
    """The columns of plain decimals. As their mark is certain, nothing is lost by reading them as floats."""
    marks: dict[str, Mark] = {}
    for name, *cells in zip(names, *(row for row in rows if len(row) == len(names))):
        cells = [cell.lstrip(" ") for cell in cells if cell.lstrip(" ") not in NO_VALUE]
        for mark in MARKS:
            is_proven = any(mark in cell and not _DOUBTFUL.fullmatch(cell) for cell in cells)
            if is_proven and all(map(_DECIMAL[mark].fullmatch, cells)):
                marks[name] = mark
    return marks
