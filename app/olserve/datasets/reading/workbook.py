"""One sheet of an xlsx workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from olserve.datasets.reading.header import SAMPLE_ROWS, find_header, name_columns
from olserve.datasets.reading.source import CELLS_PER_BATCH, Batch, Limits, Source, array_of, unreadable
from olserve_core.errors import InputError, Notice, listing
from olserve_core.spellings.words import as_text, tidy

_FILLED_CELL = re.compile(rb'r="([A-Z]{1,3})([0-9]{1,10})"[^<>/]{0,200}>')


def open_workbook(path: Path, sheet_name: str | None, limits: Limits) -> Source:
    try:
        _check_size(path, limits)
        with path.open("rb") as file:
            sheet, others = _choose_sheet(CalamineWorkbook.from_filelike(file), sheet_name)
    except CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError:
        raise unreadable(
            "The file is a zip archive, but not a whole xlsx workbook. "
            "Save the workbook again, or unzip the table and send that."
        ) from None
    limits.check_shape(sheet.height, sheet.width)
    top = [
        ["" if cell is None else as_text(cell) for cell in row] for row in islice(_rows(sheet), SAMPLE_ROWS)
    ]
    position, warnings = find_header(top)
    header = name_columns(top[position])
    if others:
        message = f"Only sheet '{sheet.name}' was read. Choose another with ?sheet=: {listing(others)}."
        warnings.append(Notice("other_sheets", message))

    def batches() -> Iterator[Batch]:
        rows = islice(_rows(sheet), position + 1, None)
        while group := list(islice(rows, max(CELLS_PER_BATCH // sheet.width, 256))):
            filled = [row for row in group if any(map(_is_filled, row))]
            yield Batch(header.names, [array_of(cells) for cells in zip(*filled)], len(group) - len(filled))

    return Source("xlsx", batches, warnings + header.warnings, sheet=sheet.name, unnamed=header.unnamed)


def _rows(sheet: CalamineSheet) -> Iterator[Sequence[object]]:
    """Rows of equal length. An error such as #DIV/0! stays the text that the sheet shows."""
    if sheet.height:
        for row in sheet.iter_rows(preserve_errors=True, empty_as_none=True):
            has_error = CellError in map(type, row)
            yield [cell.value if isinstance(cell, CellError) else cell for cell in row] if has_error else row


def _is_filled(cell: object) -> bool:
    return bool(tidy(cell)) if isinstance(cell, str) else cell is not None


def _choose_sheet(book: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, list[str]]:
    """The named sheet, or else the first visible one with a table; and the others, if none was named."""
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if name is not None:
        if name not in book.sheet_names:
            message = f"There is no sheet '{name}'. The workbook has: {listing(book.sheet_names, 20)}."
            raise InputError("unknown_sheet", message)
        return load(name), []
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    for fewest_columns in (2, 1):  # a cover sheet or notes fill one column
        for sheet in map(load, visible):
            if sheet.height > 1 and sheet.width >= fewest_columns:
                return sheet, [other for other in visible if other != sheet.name]
    raise unreadable("The workbook has no table. Send a sheet with a header and at least one row.")


def _check_size(path: Path, limits: Limits) -> None:
    """Calamine allocates the whole rectangle that the cells span, and aborts the process if it cannot."""
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as content:  # reading to the end also verifies the declared size
                limits.check_shape(*_extent(content))


def _extent(xml: IO[bytes]) -> tuple[int, int]:
    n_rows, letters, block = 0, {b""}, b""
    while more := xml.read(2**17):
        block = block[-256:] + more
        if cells := _FILLED_CELL.findall(block):
            columns, rows = zip(*cells)
            letters.update(columns)
            n_rows = max(n_rows, *map(int, set(rows)))
    last = max(letters, key=lambda column: (len(column), column))
    return n_rows, sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last)))
