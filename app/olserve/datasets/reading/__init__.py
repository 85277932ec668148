"""From a file as somebody saved it to typed columns."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from olserve.datasets.reading.columnar import open_arrow, open_parquet
from olserve.datasets.reading.columns import type_columns
from olserve.datasets.reading.delimited import open_delimited
from olserve.datasets.reading.formats import format_of, looks_like_json, refuse_markup
from olserve.datasets.reading.records import open_records
from olserve.datasets.reading.source import Limits, Overrides, Source, unreadable
from olserve.datasets.reading.text import as_utf8, offset_of_line, start_of
from olserve.datasets.reading.unpack import unpacked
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
    source = _open(unpacked(path, limits), overrides, limits)
    table, warnings = type_columns(source, overrides)
    read_as = FileFormat(source.format, source.encoding, source.delimiter, source.sheet)
    return table, read_as, [*source.warnings, *warnings]


def _open(path: Path, overrides: Overrides, limits: Limits) -> Source:
    format = format_of(start_of(path), overrides.encoding)
    if format in ("parquet", "arrow"):
        if overrides.skip:
            raise unreadable(f"A {format} file has no lines to skip. Leave out ?skip=.")
        return open_parquet(path, limits) if format == "parquet" else open_arrow(path, limits)
    if format != "text":
        return open_workbook(path, format, overrides, limits)
    path, encoding = as_utf8(path, overrides.encoding)
    offset = offset_of_line(path, overrides.skip or 0)
    start = start_of(path, offset)
    if looks_like_json(start):
        return open_records(path, offset, encoding, limits)
    refuse_markup(start)
    return open_delimited(path, offset, encoding, overrides, limits)
