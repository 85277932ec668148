"""CSV and its relatives. Arrow parses the rows; Python's reader finds the layout and names a faulty line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from olserve.datasets.reading.header import SAMPLE_ROWS, Row, find_header, is_blank, is_prose, name_columns
from olserve.datasets.reading.source import Limits, Source, unreadable
from olserve.datasets.reading.unpack import BLOCK_BYTES, not_text
from olserve.errors import TooLarge
from olserve_core.spellings.words import PADDING

DELIMITERS = "\t;|,"
"""In order of precedence: a comma is the likeliest to be part of a value."""

LONGEST_ROW = 2**26
_SAMPLE_BYTES = 2**21
_UNPADDED = "-unpadded"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1e]")

csv.field_size_limit(LONGEST_ROW)


@dataclass(frozen=True)
class _Body:
    """The rows under the header."""

    path: Path
    delimiter: str
    names: list[str]
    offset: int
    first_line: int


def open_delimited(path: Path, delimiter: str | None, encoding: str, limits: Limits) -> Source:
    with path.open("rb") as file:
        start = file.read(BLOCK_BYTES)
        if start.count(b"\n") < 10 * SAMPLE_ROWS:
            start += file.read(_SAMPLE_BYTES - BLOCK_BYTES)
    sample = start.decode(errors="surrogateescape")
    _refuse_binary(sample[:4096])
    text = sample.removeprefix("\ufeff")
    if declared := _SEP_LINE.match(text):
        delimiter, text = delimiter or declared[1], text[declared.end() :]
    if delimiter and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'):
        raise unreadable(f"{delimiter!r} cannot be the delimiter. Use one ASCII character, or `tab`.")
    lines = io.StringIO(text, newline="")
    delimiter = delimiter or _find_delimiter(lines)
    rows, ends = _first_rows(lines, delimiter)
    if not path.name.endswith(_UNPADDED) and _has_padded_quotes(path, lines, delimiter, rows):
        return open_delimited(_without_padding(path, delimiter), delimiter, encoding, limits)
    limits.check_shape(0, max(map(len, rows), default=0))
    position, warnings = find_header(rows)
    above = sample[: len(sample) - len(text) + ends[position + 1]]
    offset = len(above.encode(errors="surrogateescape"))
    if offset == _SAMPLE_BYTES:
        raise TooLarge(
            "too_large", f"The header does not end within {_SAMPLE_BYTES:,} bytes. Is this a table?"
        )
    if re.search("[\udc80-\udcff]", above):
        raise not_text(path, "utf-8")
    header = name_columns(_fit_to_rows(rows[position], rows[position + 1 :]))
    body = _Body(path, delimiter, header.names, offset, len(re.findall(r"\r\n|\r|\n", above)) + 1)
    warnings += header.warnings
    return Source("csv", lambda: _batches(body), warnings, encoding, delimiter, unnamed=header.unnamed)


def _refuse_binary(start: str) -> None:
    if len(_CONTROL.findall(start)) > max(2, len(start) // 20) or start.startswith("%PDF"):
        raise unreadable(
            "Line 1 begins binary data, not a table. Send CSV, xlsx, Parquet or JSON. "
            "For UTF-16 without a byte-order mark, add ?encoding=utf-16-le."
        )


def _first_rows(lines: io.StringIO, delimiter: str, padded: bool = False) -> tuple[list[Row], list[int]]:
    """The first rows, and the offsets that delimit them."""
    lines.seek(0)
    rows: list[Row] = []
    ends, n_used = [0], 0
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=padded):
        rows.append(row)
        ends.append(lines.tell())
        n_used += not is_blank(row)
        if n_used == SAMPLE_ROWS:
            break
    return rows, ends


def _find_delimiter(lines: io.StringIO) -> str:
    """The one that splits the most rows into the same number of cells. The first row counts for more."""
    scores = {}
    for delimiter in DELIMITERS:
        widths = _widths(lines, delimiter)
        for width, count in Counter(widths[:1] + widths).most_common(2):
            if width > 1 and (width == widths[0] or 3 * count > len(widths)):
                scores[delimiter] = count + (width == widths[0])
                break
    if scores:
        return max(scores, key=scores.__getitem__)
    by_spaces = set(_widths(lines, " "))
    return " " if len(by_spaces) == 1 and by_spaces.pop() > 2 else ","


def _widths(lines: io.StringIO, delimiter: str) -> list[int]:
    widths = [len(row) for row in _first_rows(lines, delimiter, padded=True)[0] if not is_blank(row)]
    lines.seek(0)
    return widths[1:] if is_prose(lines.readline().split(delimiter)) and len(widths) > 2 else widths


def _has_padded_quotes(path: Path, lines: io.StringIO, delimiter: str, rows: list[Row]) -> bool:
    """Arrow takes a quote after a space for text, so it would split `1, "a, b"` into three cells."""
    if rows and all(map(is_prose, rows[-3:])):  # every cell is padded, and the first quote may come late
        opening = f'{delimiter} "'.encode()
        with path.open("rb") as file:
            return any(opening in line for line in file)
    if f'{delimiter} "' not in lines.getvalue():
        return False
    unpadded, _ = _first_rows(lines, delimiter, padded=True)
    return any([c.strip() for c in a] != [c.strip() for c in b] for a, b in zip(rows, unpadded))


def _without_padding(path: Path, delimiter: str) -> Path:
    target = path.with_name(path.name + _UNPADDED)
    after_quote = re.compile(rf'(?<!")" +(?=[\r\n{re.escape(delimiter)}]|$)')
    old = path.open(encoding="utf-8-sig", errors="surrogateescape", newline="")
    with old, target.open("w", encoding="utf-8", errors="surrogateescape", newline="") as new:
        lines = old if delimiter == " " else (after_quote.sub('"', line) for line in old)
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            csv.writer(new, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
        except csv.Error:
            raise unreadable(_QUOTE_FAULT.format(line=rows.line_num)) from None
    return target


def _fit_to_rows(header: Row, rows: list[Row]) -> Row:
    """Allow a delimiter after the last cell on the header alone, or on the data rows alone."""
    rows = [row for row in rows if not is_blank(row)]
    width = len(rows[0]) if rows else len(header)
    if all(len(row) == width and is_blank(row[len(header) :]) for row in rows) and is_blank(header[width:]):
        return [*header[:width], *[""] * (width - len(header))]
    return header


def _batches(body: _Body) -> Iterator[pa.RecordBatch]:
    size = body.path.stat().st_size - body.offset
    # Arrow reads some 32 blocks ahead, so they are a small part of the file; but each costs time per column.
    block_size = min(max(size // 96, 2**14 * len(body.names), 2**21), LONGEST_ROW)
    n_done, suspect = 0, _ends_in_open_quote(body.path)
    while size:
        try:
            for batch, n_read in _parse(body, block_size):
                if n_read > n_done:  # rows that a smaller block size has delivered are not delivered again
                    yield batch.slice(max(len(batch) - (n_read - n_done), 0))
                    suspect = suspect or any(map(_has_line_break, batch.columns))
                    n_done = n_read
            break
        except pa.ArrowInvalid:
            _check_lines(body)
            if block_size >= min(size, LONGEST_ROW):
                raise TooLarge("too_large", f"A row is longer than {LONGEST_ROW:,} bytes.") from None
            block_size = LONGEST_ROW
    # Arrow lets a quote that is never closed swallow the rows after it.
    if suspect:
        _check_lines(body)


def _parse(body: _Body, block_size: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Batches of text, each with the number of rows read so far."""
    blank = PADDING + body.delimiter
    with pa.OSFile(str(body.path)) as file:
        reader = pyarrow.csv.open_csv(
            file.get_stream(body.offset, file.size() - body.offset),
            pyarrow.csv.ReadOptions(column_names=body.names, block_size=block_size, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=body.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank + '"') else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(body.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        n_read = 0
        for batch in reader:
            n_read += len(batch)
            yield batch, n_read


def _has_line_break(cells: pa.Array) -> bool:
    data = cells.buffers()[2].to_pybytes()
    return b"\n" in data or b"\r" in data


def _ends_in_open_quote(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**16, 0))
        last_line = file.read().rpartition(b"\n")[2]
    return last_line.count(b'"') % 2 == 1 or len(last_line) == 2**16


_QUOTE_FAULT = (
    "Line {line} has a quoted cell that does not end at a delimiter, so the file is cut off or has a "
    'stray quote. Close the cell, and write a quote inside it as "".'
)


def _holds_whole_rows(row: Row) -> bool:
    """Many writers of tab-separated files do not quote, so two stray quotes can pass for one long cell."""
    lines = "\t".join(row).split("\n")
    return len(lines) > 1 and len(row) > 1 and all(line.count("\t") == len(row) - 1 for line in lines)


def _check_lines(body: _Body) -> None:
    """Raise for the first line that is not a whole row."""
    line, width = body.first_line, len(body.names)
    with body.path.open("rb") as file:
        file.seek(body.offset)
        rows = csv.reader(io.TextIOWrapper(file, "utf-8", newline=""), delimiter=body.delimiter, strict=True)
        try:
            for row in rows:
                if len(row) != width and not is_blank(row):
                    raise unreadable(
                        f"Line {line} has {len(row)} cell(s), but the header has {width}: "
                        f"{body.delimiter.join(row)[:80]!r}. Complete or remove the line, and quote any cell "
                        f"with {body.delimiter!r} in it. If that is not the delimiter, set ?delimiter=."
                    )
                if body.delimiter == "\t" and _holds_whole_rows(row):
                    raise unreadable(
                        f"A quote on line {line} takes in the rows after it. Remove or double it."
                    )
                line = body.first_line + rows.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                message = f"Line {line} has a cell of over {LONGEST_ROW:,} characters, or a stray quote."
                raise TooLarge("too_large", message) from None
            raise unreadable(_QUOTE_FAULT.format(line=line)) from None
        except UnicodeError:
            raise not_text(body.path, "utf-8") from None
