"""CSV and its relatives: find the layout from the first rows, then read blocks of whole rows."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from olserve.datasets.reading.dialect import Dialect, find_dialect
from olserve.datasets.reading.header import SAMPLE_ROWS, Row, find_header, is_blank, is_prose, name_columns
from olserve.datasets.reading.source import LONGEST_ROW, Batch, Limits, Source, unreadable
from olserve.datasets.reading.unpack import BLOCK_BYTES, line_at, not_text
from olserve.errors import TooLarge
from olserve_core.scanning.rows import (
    BAD_QUOTE,
    BLANK,
    SPACE_BEFORE_QUOTE,
    SPANS_LINES,
    TEXT_AFTER_QUOTE,
    Rows,
    room_for,
)

_SAMPLE_BYTES = 2**21
_BATCH_BYTES = 2**21
_SEP_LINE = re.compile(rb'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_QUOTE_FAULT = (
    "has a quoted cell that does not end at a delimiter, so the file is cut off or has a stray quote. "
    'Close the cell, and write a quote inside it as "".'
)


@dataclass(frozen=True)
class _Body:
    """The rows under the header."""

    path: Path
    dialect: Dialect
    names: list[str]
    offset: int
    is_padded: bool
    """A space follows each of the header's delimiters."""


def open_delimited(path: Path, delimiter: str | None, encoding: str, limits: Limits) -> Source:
    with path.open("rb") as file:
        sample = file.read(BLOCK_BYTES)
        while sample.count(b"\n") < 10 * SAMPLE_ROWS and len(sample) < _SAMPLE_BYTES and file.peek(1):
            sample += file.read(len(sample))
    _refuse_binary(sample[:4096])
    text = sample.removeprefix(codecs.BOM_UTF8)
    if declared := _SEP_LINE.match(text):
        delimiter, text = delimiter or declared[1].decode(errors="replace"), text[declared.end() :]
    if delimiter and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'):
        raise unreadable(f"{delimiter!r} cannot be the delimiter. Use one ASCII character, or `tab`.")
    dialect = find_dialect(text, delimiter)
    top, used = dialect.first_rows(text)
    limits.check_shape(0, int(top.widths[used].max(initial=0)))
    rows: list[Row] = [()] * (used.max(initial=-1) + 1)
    for row in used:
        rows[row] = top.cells(row)
    position, warnings = find_header(rows)
    bounds = (top.bounds[: position + 2] + len(sample) - len(text)).tolist()
    if (is_bad := top.flags[: position + 1] & BAD_QUOTE).any():
        raise unreadable(f"Line {line_at(path, bounds[is_bad.argmax()])} {_QUOTE_FAULT}")
    offset = min(bounds[-1], len(sample))
    if offset >= _SAMPLE_BYTES:
        message = f"The header does not end within {_SAMPLE_BYTES:,} bytes. Is this a table?"
        raise TooLarge("too_large", message)
    _check_utf8(path, np.frombuffer(sample, np.uint8, offset), is_whole=True)
    header = name_columns(_fit_to_rows(rows[position], rows[position + 1 :]))
    body = _Body(path, dialect, header.names, offset, is_prose(rows[position]))
    warnings += header.warnings
    return Source(
        "csv", lambda: _batches(body), warnings, encoding, dialect.delimiter, unnamed=header.unnamed
    )


def _refuse_binary(start: bytes) -> None:
    if len(_CONTROL.findall(start)) > max(2, len(start) // 20) or start.startswith(b"%PDF"):
        raise unreadable(
            "Line 1 begins binary data, not a table. Send CSV, xlsx, Parquet or JSON. "
            "For UTF-16 without a byte-order mark, add ?encoding=utf-16-le."
        )


def _check_utf8(path: Path, data: np.ndarray, is_whole: bool) -> None:
    """A block's last character may be cut short, and is read again with the next block."""
    size = len(data) if is_whole else len(data) - 1 - (data[:-5:-1] >> 6 != 2).argmax()
    bounds = pa.py_buffer(np.array([0, size], np.int32))
    try:
        pa.StringArray.from_buffers(1, bounds, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        raise not_text(path, "utf-8") from None


def _fit_to_rows(header: Row, rows: list[Row]) -> Row:
    """Allow a delimiter after the last cell on the header alone, or on the data rows alone."""
    rows = [row for row in rows if not is_blank(row)]
    width = len(rows[0]) if rows else len(header)
    if all(len(row) == width and is_blank(row[len(header) :]) for row in rows) and is_blank(header[width:]):
        return [*header[:width], *[""] * (width - len(header))]
    return header


def _batches(body: _Body) -> Iterator[Batch]:
    """Each block starts at the row that the one before cut short."""
    at, width, end = body.offset, len(body.names), body.path.stat().st_size
    # A block costs time for each column, but several are in memory at once.
    room = max(_BATCH_BYTES, 2**11 * width, min(2**17 * width, end // (32 if width < 256 else 6), 2**24))
    with body.path.open("rb") as file:
        while at < end:
            file.seek(at)
            data = room_for(size := min(room, end - at))
            file.readinto(data.data[:size])
            _check_utf8(body.path, data[:size], is_whole=at + size == end)
            rows = body.dialect.split(data, size, is_last=at + size == end)
            if not len(rows.grid):
                if room >= LONGEST_ROW:
                    fault = f"has a row of over {LONGEST_ROW:,} bytes, or a stray quote."
                    raise TooLarge("too_large", f"Line {line_at(body.path, at)} {fault}")
                room = min(4 * room, LONGEST_ROW)
                continue
            _check(body, rows, at)
            blank = rows.flags & BLANK > 0
            yield Batch(body.names, rows.grid[~blank], int((rows.widths[blank] == width).sum()))
            at += int(rows.bounds[-1])


def _check(body: _Body, rows: Rows, at: int) -> None:
    """Raise for the first row that is not whole. The rows were read from byte `at` on."""
    width, delimiter = len(body.names), body.dialect.delimiter
    is_ragged = (rows.widths != width) & (rows.flags & BLANK == 0)
    is_suspect = rows.flags & BAD_QUOTE > 0
    if delimiter == "\t" or not body.is_padded:
        doubtful = SPANS_LINES if delimiter == "\t" else SPANS_LINES | SPACE_BEFORE_QUOTE
        is_suspect |= rows.flags & doubtful == doubtful
    for row in np.flatnonzero(is_ragged | is_suspect).tolist():
        if rows.flags[row] & BAD_QUOTE or (is_ragged[row] and rows.flags[row] & TEXT_AFTER_QUOTE):
            fault = _QUOTE_FAULT
        elif is_ragged[row]:
            start = delimiter.join(rows.cells(row, 80))[:80]
            fault = (
                f"has {rows.widths[row]} cell(s), but the header has {width}: {start!r}. Complete or remove "
                f"the line, and quote any cell with {delimiter!r} in it. "
                "If that is not the delimiter, set ?delimiter=."
            )
        elif _holds_whole_rows(rows.cells(row), delimiter):
            fault = "has a quote that takes in the rows after it. Remove or double it."
        else:
            continue
        raise unreadable(f"Line {line_at(body.path, at + int(rows.bounds[row]))} {fault}")


def _holds_whole_rows(row: Row, delimiter: str) -> bool:
    """Two stray quotes can pass for one long cell: after a space, or among tabs, where many do not quote."""
    lines = delimiter.join(row).split("\n")
    return len(lines) > 1 and len(row) > 1 and all(line.count(delimiter) == len(row) - 1 for line in lines)
