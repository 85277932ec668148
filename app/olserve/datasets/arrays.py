"""The Arrow forms of a dataset's columns.

In an open dataset each column is one chunk, which the core uses without a copy: numbers are float64 with
NaN if missing, and text is int32 codes into levels in code-point order. The rest have nulls if missing.
"""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.spellings import ColumnType
from olserve_core.table import READING_KEY, Reading, reading_of

TEXT = pa.dictionary(pa.int32(), pa.string())
_MUCH_MEMORY = 2**24


def field_of(name: str, kind: pa.DataType, reading: Reading) -> pa.Field:
    return pa.field(name, kind, metadata={READING_KEY: msgspec.json.encode(reading)})


def type_of(kind: pa.DataType) -> ColumnType:
    if pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string()):
        return "text"
    if pa.types.is_temporal(kind):
        return "date"
    return "boolean" if kind == pa.bool_() else "number"


def in_open_form(table: pa.Table) -> pa.Table:
    arrays = [_open_form(column) for column in table.columns]
    return pa.table(arrays, schema=pa.schema(map(_open_field, table.schema, arrays)))


def without_nan(column: pa.Array) -> pa.Array:
    """Other programs expect a null where a number is missing. Zero loses its sign, as it does in storage."""
    return pa.array(column.to_numpy() + 0.0, from_pandas=True) if column.type == pa.float64() else column


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def give_back(n_bytes: int) -> None:
    """After work on that many bytes. Arrow keeps freed memory a while, which is fast but adds to the peak."""
    if n_bytes > _MUCH_MEMORY:
        pa.default_memory_pool().release_unused()


def _open_field(field: pa.Field, array: pa.Array) -> pa.Field:
    reading = reading_of(field)
    if array.type != TEXT or not (reading.levels or reading.spelling.merged):
        return field.with_type(array.type)
    is_present = set(array.dictionary.to_pylist()).__contains__
    spelling = replace(reading.spelling, merged=tuple(filter(is_present, reading.spelling.merged)))
    levels = tuple(filter(is_present, reading.levels))
    return field_of(field.name, TEXT, replace(reading, spelling=spelling, levels=levels))


def _open_form(column: pa.ChunkedArray) -> pa.Array:
    match type_of(column.type):
        case "number":
            return pa.array(contiguous(column).to_numpy(zero_copy_only=False).astype(np.float64, copy=False))
        case "text":
            text = contiguous(column.dictionary_encode().cast(TEXT).unify_dictionaries())
            used = np.zeros(len(text.dictionary), bool)
            used[text.indices.drop_null().to_numpy()] = True
            return as_levels(text.indices, text.dictionary, used)
    return contiguous(column)


def as_levels(codes: pa.Array, texts: pa.StringArray, kept: np.ndarray) -> pa.DictionaryArray:
    """With the kept texts alone, sorted and distinct: a filtered dataset holds nothing that it left out."""
    if pc.less(texts[:-1], texts[1:]).false_count:
        ranks = pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    elif kept.all():
        return pa.DictionaryArray.from_arrays(codes.cast(pa.int32()), texts, safe=False)
    else:
        ranks = np.arange(len(texts), dtype=np.int32)
    by_rank = np.full(len(texts), -1, np.int32)
    by_rank[ranks[kept]] = np.flatnonzero(kept)
    recode = pa.array(np.cumsum(by_rank >= 0, dtype=np.int32)[ranks] - 1, mask=None if kept.all() else ~kept)
    give_back(texts.nbytes)
    return pa.DictionaryArray.from_arrays(recode.take(codes), texts.take(by_rank[by_rank >= 0]), safe=False)
