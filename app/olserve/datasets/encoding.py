"""A part of a dataset as the Parquet file that the database holds."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from olserve.datasets.arrays import contiguous, in_open_form, type_of
from olserve.datasets.decimals import MOST_DIGITS, Decimals
from olserve.datasets.schemas import ColumnProfile

_PIECE_ROWS = 2**15


def to_parquet(
    part: pa.Table, decimals: Sequence[Decimals | None], profiles: Sequence[ColumnProfile]
) -> memoryview:
    """Long numbers hardly compress, so time is spent only on text, short decimals and values that repeat."""
    arrays = [_as_array(each) if each else column for each, column in zip(decimals, part.columns)]
    fields = [f.with_type(a.type).with_nullable(a.null_count > 0) for f, a in zip(part.schema, arrays)]
    short = [field.name for field, each in zip(fields, decimals) if each]
    texts = [field.name for field in fields if type_of(field.type) == "text"]
    repeating = [
        column.name
        for column, each in zip(profiles, decimals)
        if not each
        and 4 * column.n_distinct < part.num_rows
        and (column.type == "text" or column.n_distinct < 2**17)
    ]
    # Text that hardly repeats is written in pieces, where a dictionary would take two more copies of it.
    in_pieces = part.num_rows > _PIECE_ROWS and not set(texts) <= set(repeating)
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table(arrays, schema=pa.schema(fields)),
        sink,
        row_group_size=_PIECE_ROWS if in_pieces else max(part.num_rows, 1),
        use_dictionary=repeating if in_pieces else texts + repeating,
        column_encoding=dict.fromkeys(short, "DELTA_BINARY_PACKED"),
        compression=dict.fromkeys(texts, "zstd"),
        store_decimal_as_integer=True,
        write_statistics=False,
    )
    return memoryview(sink.getvalue())


def from_parquet(content: bytes) -> pa.Table:
    stored = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    arrays = [_as_floats(contiguous(c)) if pa.types.is_decimal(c.type) else c for c in stored.columns]
    fields = [f.with_type(a.type).with_nullable(True) for f, a in zip(stored.schema, arrays)]
    return in_open_form(pa.table(arrays, schema=pa.schema(fields)))


def _as_array(decimals: Decimals) -> pa.Array:
    return pa.array(decimals.integers, mask=decimals.missing).view(pa.decimal32(MOST_DIGITS, decimals.places))


def _as_floats(decimals: pa.Array) -> pa.Array:
    """Arrow's own cast is not correctly rounded."""
    return pa.array(decimals.view(pa.int32()).to_numpy(zero_copy_only=False) / 10**decimals.type.scale)
