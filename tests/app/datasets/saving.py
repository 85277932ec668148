"""The flats, and ways to save a table."""

import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.tables import flats

FLATS = flats()
COLUMNS = FLATS.to_dict("list")
CSV = FLATS.to_csv(index=False)
ROWS = [list(FLATS), *FLATS.to_numpy().tolist()]
PLAIN_FIT = {"(Intercept)": 8.368215861, "area": 2.219657330}


def parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def arrow(columns, new_writer=pa.ipc.new_file, compression=None):
    table = pa.table(columns)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new_writer(buffer := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
