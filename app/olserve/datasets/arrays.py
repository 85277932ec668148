"""The Arrow forms of a dataset's columns.

In an open dataset each column is one chunk, which the core uses without a copy: numbers are float64 with
NaN if missing, and text is int32 codes into levels in code-point order. The rest have nulls if missing.
"""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.spellings import ColumnType
from olserve_core.table import READING_KEY, Reading

TEXT = pa.dictionary(pa.int32(), pa.string())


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
    return pa.table(arrays, schema=pa.schema(f.with_type(a.type) for f, a in zip(table.schema, arrays)))


def without_nan(column: pa.Array) -> pa.Array:
    """Other programs expect a null where a number is missing."""
    return pa.array(column.to_numpy(), from_pandas=True) if column.type == pa.float64() else column


def contiguous(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _open_form(column: pa.ChunkedArray) -> pa.Array:
    match type_of(column.type):
        case "number":
            return pa.array(contiguous(column).to_numpy(zero_copy_only=False).astype(np.float64, copy=False))
        case "text":
            return _in_order(contiguous(column.dictionary_encode().cast(TEXT).unify_dictionaries()))
    return contiguous(column)


def _in_order(text: pa.DictionaryArray) -> pa.DictionaryArray:
    """With sorted, distinct levels that all have rows: a filtered dataset keeps nothing that it left out."""
    used = np.zeros(len(text.dictionary), bool)
    used[text.indices.drop_null().to_numpy()] = True
    kept = np.flatnonzero(used)
    kept = kept[pc.sort_indices(text.dictionary.take(kept)).to_numpy()]
    levels, is_new = text.dictionary.take(kept), np.ones(len(kept), bool)
    is_new[1:] = pc.not_equal(levels[1:], levels[:-1])
    recode = np.zeros(len(used), np.int32)
    recode[kept] = np.cumsum(is_new, dtype=np.int32) - 1
    levels = levels if is_new.all() else levels.filter(is_new)
    return pa.DictionaryArray.from_arrays(pa.array(recode).take(text.indices), levels, safe=False)
