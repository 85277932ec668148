"""From a file as somebody saved it to typed columns."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from olserve.datasets.reading.columns import type_columns
from olserve.datasets.reading.delimited import open_delimited
from olserve.datasets.reading.parquet import open_parquet
from olserve.datasets.reading.records import looks_like_json, open_records
from olserve.datasets.reading.source import Limits, Overrides, Source
from olserve.datasets.reading.totals import total_label
from olserve.datasets.reading.unpack import as_utf8, decompressed
from olserve.datasets.reading.workbook import open_workbook
from olserve_core.errors import Notice

__all__ = ["FileFormat", "Limits", "Overrides", "read_file"]


@dataclass(frozen=True)
class FileFormat:
    """How the file was read."""

    format: str
    encoding: str | None
    delimiter: str | None
    sheet: str | None


def read_file(path: Path, overrides: Overrides, limits: Limits) -> tuple[pa.Table, FileFormat, list[Notice]]:
    """Working copies are left beside the file, so its folder must be disposable."""
    source = _open(path, overrides, limits)
    table, warnings = type_columns(source, overrides)
    if label := total_label(table):
        message = f"The last row, '{label}', holds the sums of the others, so it was left out."
        table, warnings = type_columns(replace(source, n_rows=len(table) - 1), overrides)
        warnings.append(Notice("total_skipped", message))
    read_as = FileFormat(source.format, source.encoding, source.delimiter, source.sheet)
    return table, read_as, [*source.warnings, *warnings]


def _open(path: Path, overrides: Overrides, limits: Limits) -> Source:
    """The content decides the format: clients send any name and any content type."""
    if _start(path).startswith(b"\x1f\x8b"):
        path = decompressed(path, limits)
    if _start(path).startswith(b"PAR1\x15"):
        return open_parquet(path, limits)
    if _start(path).startswith(b"PK\x03\x04"):
        return open_workbook(path, overrides.sheet, limits)
    path, encoding = as_utf8(path, overrides.encoding)
    if looks_like_json(_start(path)):
        return open_records(path, encoding, limits)
    return open_delimited(path, overrides.delimiter, encoding, limits)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)
