"""Gather a source's batches into compact columns: plain numbers as numbers, the rest as codes into text."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.decimals import as_decimals
from olserve.datasets.reading.source import Batch, Source, cell_text, pool_size
from olserve_core.spellings.words import EXACT_INTEGERS, tidy_all

_WORTH_MERGING = 2**18
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,14})?$"
"""Blank, or a number that gives back the same text."""


@dataclass(frozen=True)
class Cells:
    """A column as codes into texts, which are distinct unless they are very many. A blank cell is ""."""

    texts: pa.StringArray
    codes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, texts: pa.StringArray, codes: np.ndarray) -> Cells:
        return cls(texts, codes, np.bincount(codes, minlength=len(texts)).astype(np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    def filter(self, kept: np.ndarray) -> Cells:
        used, codes = np.unique(self.codes[kept], return_inverse=True)
        return Cells.of(self.texts.take(used), codes)


type Collected = Cells | pa.ChunkedArray


def collect(source: Source, as_text: set[str], exclude: Collection[str]) -> tuple[dict[str, Collected], int]:
    """The columns, and the number of blank rows left out. An excluded column has no cells."""
    chunks, n_blank = _chunks(source, as_text, exclude)
    # Floats do not give back their text, so a column that turned out to hold more is read again.
    is_float = {name: {chunk.type == pa.float64() for chunk in chunks.get(name, ())} for name in source.marks}
    if again := {name for name, kinds in is_float.items() if len(kinds) > 1}:
        for name in again:
            chunks[name].clear()
        whole, _ = _chunks(source, again, chunks.keys() - again)
        chunks |= {name: whole.pop(name) for name in again}
    return {name: _joined(chunks.pop(name), name in as_text) for name in list(chunks)}, n_blank


def _chunks(source: Source, as_text: set[str], exclude: Collection[str]) -> tuple[dict[str, list], int]:
    """Batches are made compact while the next is read."""

    def compact(name: str, cells: pa.Array) -> pa.Array:
        if name in source.marks:
            return cells if cells.type == pa.float64() else _encoded(cells)
        return _encoded(cells) if name in as_text else _compact(cells)

    def convert(batch: Batch) -> tuple[dict[str, pa.Array | None], int, int]:
        found = {name: None if name in exclude else compact(name, c) for name, c in batch.columns.items()}
        return found, max(map(len, batch.columns.values()), default=0), batch.n_blank

    chunks: dict[str, list[pa.Array]] = {}
    n_rows = n_blank = 0
    with ThreadPoolExecutor(pool_size()) as pool:
        for found, n_new, n_skipped in pool.map(convert, source.batches(as_text), buffersize=2):
            for name, chunk in found.items() if n_new else ():
                if name not in chunks:  # earlier JSON records may have lacked the key
                    chunks[name] = [pa.nulls(n_rows, pa.int8())] if n_rows and chunk is not None else []
                chunks[name] += [] if chunk is None else [chunk]
            n_rows += n_new
            n_blank += n_skipped
    return chunks, n_blank


def _compact(cells: pa.Array) -> pa.Array:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        may_be_id = largest >= EXACT_INTEGERS and pa.types.is_integer(cells.type)
        return _encoded(cells) if may_be_id or largest == np.inf else narrowed(values)
    found = _encoded(cells)
    texts = found.dictionary
    if any(pc.match_substring_regex(some, _PLAIN_INTEGER).false_count for some in (texts[:8], texts)):
        return found
    numbers = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.float64())
    return narrowed(numbers.to_numpy(zero_copy_only=False)).take(found.indices)


def narrowed(values: np.ndarray) -> pa.Array:
    """Floats, NaN if missing, in the smallest type that holds them exactly: a flag takes one byte."""
    if (whole := as_decimals(values, most_places=0)) is None:
        return pa.array(values)
    largest = max(whole.integers.max(initial=0), -whole.integers.min(initial=0))
    return pa.array(whole.integers.astype(np.min_scalar_type(-largest - 1), copy=False), mask=whole.missing)


def _encoded(cells: pa.Array) -> pa.DictionaryArray:
    """Codes, none of them null, into tidy texts. A missing cell is the empty text."""
    found = cells.dictionary_encode()
    texts, codes = found.dictionary, found.indices
    if pa.types.is_floating(texts.type):
        texts = pa.array(map(cell_text, texts.to_pylist()), pa.string())
    texts = texts.cast(pa.string())
    if codes.null_count or texts.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(texts))
        texts = pa.concat_arrays([texts.fill_null(""), pa.array([""])])
    codes = codes.to_numpy().astype(np.min_scalar_type(len(texts)))
    return pa.DictionaryArray.from_arrays(codes, tidy_all(texts), safe=False)


def _joined(chunks: list[pa.Array], as_text: bool) -> Collected:
    if not chunks:
        return pa.chunked_array([], pa.int8())
    if not as_text and not any(pa.types.is_dictionary(chunk.type) for chunk in chunks):
        widest = max((chunk.type for chunk in chunks), key=lambda kind: kind.bit_width)
        return pa.chunked_array([chunk if chunk.type == widest else chunk.cast(widest) for chunk in chunks])
    chunks = [chunk if pa.types.is_dictionary(chunk.type) else _encoded(chunk) for chunk in chunks]
    texts = pa.concat_arrays([chunk.dictionary for chunk in chunks])
    recode = np.arange(len(texts), dtype=np.uint32)
    if len(texts) <= _WORTH_MERGING:
        merged = texts.dictionary_encode()
        texts, recode = merged.dictionary, merged.indices.to_numpy()
    recode = recode.astype(np.min_scalar_type(len(texts)), copy=False)
    starts = np.cumsum([0] + [len(chunk.dictionary) for chunk in chunks])
    return Cells.of(texts, np.concatenate([recode[at:].take(c.indices) for at, c in zip(starts, chunks)]))
