"""What a link records of its files, and reading some row groups of one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from olserve.datasets.reading.columnar import faults_named, flattened, leaves_of, text_columns
from olserve.links.cells import LinkedColumn
from olserve.links.sources import Source, Stamp
from olserve_core.errors import InputError
from olserve_core.table import Column, Table

_PARTITION_ROWS = 1_000_000
_BATCH_CELLS = 2_000_000
_MOST_BATCH_ROWS = 500_000
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class LinkedFile:
    path: str
    stamp: Stamp
    group_rows: tuple[int, ...]


@dataclass(frozen=True)
class Manifest:
    """A linked dataset, as it is stored. The place of its `source` is looked up whenever it is read."""

    source: str
    files: tuple[LinkedFile, ...]
    columns: tuple[LinkedColumn, ...]

    def partitions(self, source: Source) -> Iterator[FilePartition]:
        """Small row groups of a file go together."""
        columns = {column.name: column for column in self.columns}
        first_row = 0
        for file in self.files:
            groups, n_rows = [], 0
            for group, size in enumerate(file.group_rows):
                groups.append(group)
                n_rows += size
                if n_rows and (n_rows >= _PARTITION_ROWS or group == len(file.group_rows) - 1):
                    yield FilePartition(source, file.path, file.stamp, groups, first_row, n_rows, columns)
                    first_row += n_rows
                    groups, n_rows = [], 0


@dataclass(frozen=True)
class FilePartition:
    source: Source
    path: str
    stamp: Stamp
    row_groups: Sequence[int]
    first_row: int
    n_rows: int
    columns: Mapping[str, LinkedColumn]

    def read(self, names: Collection[str], batch_rows: int | None = None) -> Iterator[Table]:
        """The file is checked at once, even if no batch is then asked for, and again after each batch."""
        self.source.require_unchanged(self.path, self.stamp)
        with self.source.faults_named(), self.source.open(self.path) as stream:
            if self.source.stamp(self.path, stream) != self.stamp:
                raise self.source.changed(self.path)
        return self._batches(names, batch_rows)

    def _batches(self, names: Collection[str], batch_rows: int | None) -> Iterator[Table]:
        size = batch_rows or min(max(_BATCH_CELLS // max(len(names), 1), 4096), _MOST_BATCH_ROWS)
        first_row = self.first_row
        fields = [self.columns[name].field for name in names]
        with opened(self.source, self.path) as (file, _):
            for n_rows, cells in batches_of(file, self.row_groups, fields, size):
                self.source.require_unchanged(self.path, self.stamp)
                yield self._table(names, cells, n_rows, first_row)
                first_row += n_rows

    def _table(
        self, names: Collection[str], cells: dict[str, pa.Array], n_rows: int, first_row: int
    ) -> Table:
        def load(name: str) -> Column:
            column = self.columns[name]
            try:
                if column.field in cells:
                    return column.read(cells[column.field])
                value = pa.array([hive_keys(self.path).get(column.field)], pa.string())
                return replace(one := column.read(value), values=np.repeat(one.values, n_rows))
            except InputError as error:
                raise InputError(
                    error.code, f"In column '{name}' of '{self.path}', {error.message}"
                ) from None
            except pa.ArrowException, ValueError:
                message = f"Column '{name}' of '{self.path}' holds neither numbers, dates nor text."
                raise InputError("invalid_value", message) from None

        table = Table(names, n_rows, load)
        table.origin = first_row
        return table


@contextmanager
def opened(source: Source, path: str) -> Iterator[tuple[pq.ParquetFile, Stamp]]:
    """A fault is put down to a change of the file, if there was one."""
    with source.faults_named():
        stream = source.open(path)
        stamp = source.stamp(path, stream)
    options = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True, "pre_buffer": False}
    try:
        with stream, faults_named("Parquet"):
            footer = pq.ParquetFile(stream, **options)
            texts = text_columns(footer)
            size = 1 << 22 if source.is_remote else 1 << 16
            options |= {"metadata": footer.metadata, "read_dictionary": texts, "buffer_size": size}
            yield pq.ParquetFile(stream, **options), stamp
    except InputError as error:
        source.require_unchanged(path, stamp)
        raise InputError(error.code, f"'{path}': {error.message}") from None


def batches_of(
    file: pq.ParquetFile, groups: Sequence[int], fields: Collection[str], size: int
) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Each batch's length, and its cells of those fields that the file has."""
    wanted = set(fields)
    tops = [top.name for top in file.schema_arrow if any(leaf.name in wanted for leaf in leaves_of([top]))]
    for batch in file.iter_batches(size, groups, tops, use_threads=False):
        names = (leaf.name for leaf in leaves_of(batch.schema))
        yield len(batch), dict(zip(names, flattened(batch.columns)))


def hive_keys(path: str) -> dict[str, str | None]:
    """The columns that folders such as `city=Oslo` give to every row of a file."""
    pairs = (part.split("=", 1) for part in PurePosixPath(path).parent.parts if "=" in part[1:])
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
