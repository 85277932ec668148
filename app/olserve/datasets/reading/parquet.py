"""Parquet, whose numbers stay numbers. Its other columns are typed from their text, as in any format."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from olserve.datasets.reading.header import name_columns
from olserve.datasets.reading.source import Batch, Limits, Source, array_of, unreadable

_CELLS_PER_BATCH = 2_000_000
_DAMAGED = "The Parquet file is cut off or damaged. Write it again."


def open_parquet(path: Path, limits: Limits) -> Source:
    try:
        metadata = pq.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()
        header = name_columns(schema.names)
    except pa.ArrowException, OSError, UnicodeError:
        raise unreadable(_DAMAGED) from None
    limits.check_shape(metadata.num_rows, len(schema))
    limits.check_bytes(sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)))
    # As dictionaries, a long text that fills a million rows takes the room of one.
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string(), pa.binary())]

    def batches() -> Iterator[Batch]:
        try:
            with pq.ParquetFile(path, read_dictionary=texts, pre_buffer=False, buffer_size=2**16) as file:
                for batch in file.iter_batches(max(_CELLS_PER_BATCH // max(len(schema), 1), 4096)):
                    columns = [_cells(name, column) for name, column in zip(header.names, batch.columns)]
                    yield Batch(header.names, columns)
        except pa.ArrowException, OSError, UnicodeError:
            raise unreadable(_DAMAGED) from None

    return Source("parquet", batches, header.warnings)


def _cells(name: str, column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    if pa.types.is_dictionary(kind):
        cells = _cells(name, column.dictionary)
        is_text = cells.type == pa.string()
        return (
            pa.DictionaryArray.from_arrays(column.indices, cells) if is_text else cells.take(column.indices)
        )
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return array_of(column.to_pylist())
    if pa.types.is_decimal(kind) and kind.scale > 0:
        column = column.cast(pa.string())  # through text, because the direct cast is not correctly rounded
        return column.cast(pa.float64())
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp(kind.unit))  # UTC
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise unreadable(f"Column '{name}' holds {kind}, which is not text. Leave it out.") from None
