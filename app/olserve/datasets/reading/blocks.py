"""Read the rows under a CSV header with Polars, a block at a time.

Polars pads a short row, takes only standard quoting, and cannot name a faulty line. So a block that is not
plainly regular first goes through Python's `csv`, which writes it out as regular CSV or names the fault.
"""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
lazy import polars as pl

from olserve.datasets.reading.dialect import Dialect
from olserve.datasets.reading.header import Row, is_blank
from olserve.datasets.reading.source import LONGEST_ROW, Batch, batch_of, unreadable
from olserve.datasets.reading.text import line_at, not_text
from olserve.errors import TooLarge
from olserve_core.errors import InputError
from olserve_core.spellings.numbers import Mark
from olserve_core.spellings.words import MISSING, NO_VALUE, PADDING

QUOTE_FAULT = (
    "has a quoted cell that does not end at a delimiter, so the file is cut off or has a stray quote. "
    'Close the cell, and write a quote inside it as "".'
)
_BLOCK_BYTES = 2**22
_MOST_LINES_OF_A_CELL = 200


@dataclass(frozen=True)
class Body:
    """The rows under the header, from byte `start` to `end`."""

    path: Path
    start: int
    end: int
    dialect: Dialect
    names: list[str]
    is_padded: bool
    """A space follows each of the header's delimiters."""
    keeps_na: bool
    marks: Mapping[str, Mark]


def batches(body: Body, as_text: Collection[str]) -> Iterator[Batch]:
    positions = {name: str(position) for position, name in enumerate(body.names)}
    marks = {positions[name]: mark for name, mark in body.marks.items() if name not in as_text}
    # A block costs time for each column, but several are in memory at once.
    width = len(body.names)
    size = max(min(_BLOCK_BYTES, 2**19 * width), min(2**13 * width, body.end // 8))
    at = body.start
    with body.path.open("rb") as file:
        while at < body.end:
            block = _block(file, at, size, body.end)
            frame = _if_regular(body, block, marks)
            n_blank = 0
            if frame is None:
                block, at, n_blank = _rewritten(body, at, min(at + size, body.end))
                frame = _parse(body, block, marks) if block.strip() else pl.DataFrame()
            else:
                at += len(block) - 1
            texts = {column.name for column in frame if column.dtype == pl.String}
            marks = {name: mark for name, mark in marks.items() if name not in texts}
            yield batch_of(body.names, frame, n_blank)


def _block(file: BinaryIO, at: int, size: int, end: int) -> bytes:
    """From the line end before `at` to one outside quotes, if that is near.

    With a line end first, no text is taken for the signature of a compressed file.
    """
    file.seek(at + size)
    stop = min(at + size + len(file.readline(size)), end)
    file.seek(at - 1)
    pieces = [file.read(stop - at + 1)]
    n_quotes = np.count_nonzero(np.frombuffer(pieces[0], np.uint8) == ord('"')) if b'"' in pieces[0] else 0
    while n_quotes % 2 and len(pieces) < _MOST_LINES_OF_A_CELL:
        pieces.append(file.readline(min(2**16, end - file.tell())))
        n_quotes += pieces[-1].count(b'"')
    if file.tell() == end and not pieces[-1].endswith(b"\n"):
        pieces.append(b"\n")
    return b"".join(pieces)


def _if_regular(body: Body, block: bytes, marks: Mapping[str, Mark]) -> pl.DataFrame | None:
    """The block's rows, if its quotes and line ends are standard, and no row is short, long or blank."""
    delimiter = body.dialect.delimiter
    if body.dialect.in_runs or not (block.startswith(b"\n") and block.endswith(b"\n")):
        return None
    data = np.frombuffer(block, np.uint8)
    if b"\r" in block and (data[np.flatnonzero(data == ord("\r")) + 1] != ord("\n")).any():
        return None
    quotes = np.flatnonzero(data == ord('"')) if b'"' in block else np.empty(0, int)
    outside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if len(quotes) % 2 or outside.tobytes().translate(None, f'{delimiter}"\r\n'.encode()):
        return None
    try:
        frame = _parse(body, block, marks)
    except pl.exceptions.PolarsError:
        return None
    if len(quotes) and delimiter == "\t" and block.count(b"\n") != len(frame) + 1:
        return None  # see `_holds_whole_rows`
    if frame.to_series(-1).has_nulls() and _n_delimiters(data, delimiter) != len(frame) * (frame.width - 1):
        return None
    return None if _has_blank_row(frame) else frame


def _n_delimiters(data: np.ndarray, delimiter: str) -> int:
    """Those outside quotes."""
    is_quote = data == ord('"')
    is_delimiter = data == ord(delimiter)
    if not is_quote.any():
        return int(np.count_nonzero(is_delimiter))
    is_quote = is_quote.compress(is_quote | is_delimiter)
    return int(np.count_nonzero(~is_quote & ~np.logical_xor.accumulate(is_quote)))


def _has_blank_row(frame: pl.DataFrame) -> bool:
    """Trimming is slow, so it is left for rows in which no cell starts with a printable ASCII character."""
    is_empty = pl.Series([True])
    for column in frame:
        is_padding = (column < "!") | (column > "~") if column.dtype == pl.String else column.is_null()
        is_empty = is_padding.fill_null(True) & is_empty
        if not is_empty.any():
            return False
    texts = frame.filter(is_empty).select(pl.all().cast(pl.String).str.strip_chars(PADDING).fill_null(""))
    return bool(texts.select(pl.all_horizontal(pl.all() == "").any()).item())


def _parse(body: Body, block: bytes, marks: Mapping[str, Mark]) -> pl.DataFrame:
    """The columns at the positions in `marks` as floats, if all their cells in this block are plain."""

    def read(floats: Collection[str]) -> pl.DataFrame:
        return pl.read_csv(
            block,
            has_header=False,
            skip_lines=1,
            separator=body.dialect.delimiter,
            quote_char='"' if b'"' in block else None,
            schema={name: pl.Float64 if name in floats else pl.String for name in positions},
            null_values=None if body.keeps_na or b"N" not in block else sorted(MISSING - {""}),
            decimal_comma=has_commas and bool(floats),
        )

    positions = list(map(str, range(len(body.names))))
    has_commas = "," in marks.values()
    # Beside decimal commas, Polars would take the point of 1.234 for a decimal one too.
    if not (has_commas and (b"." in block or body.dialect.delimiter == ",")):
        with suppress(pl.exceptions.ComputeError):
            return read(marks)
    return pl.DataFrame([_as_floats(column, marks.get(column.name)) for column in read(())])


def _as_floats(column: pl.Series, mark: Mark | None) -> pl.Series:
    if mark is None or (mark == "," and column.str.contains(".", literal=True).any()):
        return column
    texts = column.str.strip_chars(PADDING)
    numbers = texts.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    return numbers if texts.filter(numbers.is_null()).is_in(list(NO_VALUE)).all() else column


def _rewritten(body: Body, start: int, stop: int) -> tuple[bytes, int, int]:
    """The rows that begin before `stop` as a regular block, the offset after them, and how many are blank."""
    try:
        return _rewrite(body, body.dialect, start, stop)
    except UnicodeError:
        raise not_text(body.path, "utf-8") from None
    except InputError as fault:
        with suppress(InputError, UnicodeError):
            return _rewrite(body, replace(body.dialect, has_escapes=True), start, stop)
        raise fault


def _rewrite(body: Body, dialect: Dialect, at: int, stop: int) -> tuple[bytes, int, int]:
    def fault(what: str) -> InputError:
        return unreadable(f"Line {line_at(body.path, at)} {what}")

    def lines() -> Iterator[str]:
        while line := file.readline(LONGEST_ROW):
            if len(line) == LONGEST_ROW:
                message = f"Line {line_at(body.path, at)} has a row of over {LONGEST_ROW:,} bytes."
                raise TooLarge("too_large", message)
            yield line

    regular = io.StringIO()
    writer = csv.writer(regular, delimiter=dialect.delimiter, lineterminator="\n")
    n_blank = 0
    with body.path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.seek(at)
        try:
            for cells, text in dialect.rows(lines()):
                if is_blank(cells):
                    n_blank += max(len(cells), 1) == len(body.names)
                elif what := _row_fault(body, cells, text):
                    raise fault(what)
                else:
                    writer.writerow(cells)
                at += len(text.encode())
                if at >= stop:
                    break
        except csv.Error:
            raise fault(QUOTE_FAULT) from None
    return b"\n" + regular.getvalue().encode(), at, n_blank


def _row_fault(body: Body, cells: Row, text: str) -> str | None:
    delimiter = body.dialect.delimiter
    if len(cells) != len(body.names):
        shown = text.strip()[:80].encode(errors="replace").decode()
        return (
            f"has {len(cells)} cell(s), but the header has {len(body.names)}: {shown!r}. Complete or remove "
            f"the line, and quote any cell with {delimiter!r} in it. "
            "If that is not the delimiter, set ?delimiter=. To leave out lines above the header, set ?skip=."
        )
    may_be_stray = delimiter == "\t" or (not body.is_padded and f'{delimiter} "' in text)
    if may_be_stray and _holds_whole_rows(cells, delimiter):
        return "has a quote that takes in the rows after it. Remove or double it."
    return None


def _holds_whole_rows(row: Row, delimiter: str) -> bool:
    """Two stray quotes can pass for one long cell: after a space, or among tabs, where many do not quote."""
    lines = delimiter.join(row).split("\n")
    return len(lines) > 1 and len(row) > 1 and all(line.count(delimiter) == len(row) - 1 for line in lines)
