"""One sheet of a workbook."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotLoaded,
    MergedCellsNotSupported,
    PasswordError,
    SheetVisibleEnum,
)

from olserve.datasets.reading.header import SAMPLE_ROWS, Row, find_header, find_notes, is_blank, name_columns
from olserve.datasets.reading.sheets import Survey, survey
from olserve.datasets.reading.source import (
    CELLS_PER_BATCH,
    Batch,
    Limits,
    Overrides,
    Source,
    array_of,
    unreadable,
)
from olserve.datasets.reading.unpack import ARCHIVE_ERRORS
from olserve.errors import TooLarge
from olserve_core.errors import InputError, Notice, listing
from olserve_core.spellings.words import as_text, tidy

_MOST_CELLS = 10**8
"""Calamine's own limit."""


def open_workbook(path: Path, format: str, overrides: Overrides, limits: Limits) -> Source:
    try:
        found = survey(path, format, limits)
        with path.open("rb") as file:
            sheet, others = _choose_sheet(CalamineWorkbook.from_filelike(file), overrides.sheet, found)
    except PasswordError:
        raise unreadable("The workbook has a password. Save it without one.") from None
    except (CalamineError, KeyError, SyntaxError, *ARCHIVE_ERRORS) as error:
        if "Cell limit" in str(error):
            limits.check_bytes(8 * _MOST_CELLS)
            raise TooLarge(
                "too_large", f"A sheet spans over {_MOST_CELLS:,} cells. Send it as CSV."
            ) from None
        raise unreadable(f"The file is not a whole {format} workbook. Save the workbook again.") from None
    limits.check_shape(sheet.height, sheet.width)
    if cell := found.unsaved.get(sheet.name):
        raise unreadable(
            f"Sheet '{sheet.name}' has formulas with no saved values, as in cell {cell}. "
            "Open the workbook in a spreadsheet program, let it recalculate, and save it."
        )
    n_above = overrides.skip or 0
    top = list(map(_texts, islice(_rows(sheet), n_above, n_above + SAMPLE_ROWS)))
    cells, n_rows_above, warnings = find_header(top, may_have_title=overrides.skip is None)
    header = name_columns(cells)
    first = [row for row in top[n_rows_above:] if not is_blank(row)]
    warnings += header.warnings
    if others:
        message = f"Only sheet '{sheet.name}' was read. Choose another with ?sheet=: {listing(others)}."
        warnings.append(Notice("other_sheets", message))

    def batches(as_text: object) -> Iterator[Batch]:
        """The last rows are held back, until it is known whether they are notes."""
        rows = islice(_rows(sheet), n_above + n_rows_above, None)
        held: list[list[object]] = []
        while more := list(islice(rows, max(CELLS_PER_BATCH // sheet.width, 256))):
            held += more
            yield _batch(header.names, held[:-SAMPLE_ROWS])
            del held[:-SAMPLE_ROWS]
        n_notes, notes = find_notes(list(map(_texts, held)), first, sheet.width)
        warnings.extend(notes)
        yield _batch(header.names, held[: len(held) - n_notes])

    return Source(format, batches, warnings, sheet=sheet.name, optional=header.unnamed)


def _batch(names: list[str], rows: list[list[object]]) -> Batch:
    filled = [row for row in rows if any(map(_is_filled, row))]
    return Batch(dict(zip(names, map(array_of, zip(*filled)))), len(rows) - len(filled))


def _rows(sheet: CalamineSheet) -> Iterator[list[object]]:
    """From the sheet's first row, all of one length. A cell that is merged down its rows is in each."""
    if not sheet.start:
        return
    try:
        merged = deque(sorted(sheet.merged_cell_ranges))
    except MergedCellsNotLoaded, MergedCellsNotSupported:
        merged = deque()
    spreading: dict[int, tuple[int, object]] = {}
    rows: Iterator[list] = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    for number, row in enumerate(rows):
        while merged and merged[0][0][0] <= number:
            (_, left), (bottom, _) = merged.popleft()
            if 0 <= (column := left - sheet.start[1]) < len(row):
                spreading[column] = (bottom, row[column])
        for column, (bottom, cell) in spreading.items():
            if number <= bottom:
                row[column] = cell
        if CellError in map(type, row):  # an error such as #DIV/0! stays the text that the sheet shows
            row = [cell.value if isinstance(cell, CellError) else cell for cell in row]
        yield row


def _texts(row: Sequence[object]) -> Row:
    return ["" if cell is None else as_text(cell) for cell in row]


def _is_filled(cell: object) -> bool:
    return bool(tidy(cell)) if isinstance(cell, str) else cell is not None


def _choose_sheet(book: CalamineWorkbook, name: str | None, found: Survey) -> tuple[CalamineSheet, list[str]]:
    """The named sheet, or else the first visible one with a table; and the others, if none was named."""

    def load(name: str) -> CalamineSheet:
        return book.get_sheet_by_name(name, load_merged_cells=found.has_merged_cells)

    if name is not None:
        if name not in book.sheet_names:
            message = f"There is no sheet '{name}'. The workbook has: {listing(book.sheet_names, 20)}."
            raise InputError("unknown_sheet", message)
        return load(name), []
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    for fewest_columns in (2, 1):  # a cover sheet or notes fill one column
        for sheet in map(load, visible):
            if sheet.width >= fewest_columns and (sheet.height > 1 or sheet.name in found.unsaved):
                return sheet, [other for other in visible if other != sheet.name]
    raise unreadable("The workbook has no table. Send a sheet with a header and at least one row.")
