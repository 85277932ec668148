"""Gather a source's batches into compact columns: plain numbers as numbers, the rest as codes into text."""

import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.arrays import contiguous, give_back
from olserve.datasets.decimals import as_decimals
from olserve.datasets.reading.source import Batch, Source, cell_text, plain_text, pool_size
from olserve_core.spellings.words import EXACT_INTEGERS, tidy_all

_MANY_ROWS = 2**13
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

    def n_rows(self, which: np.ndarray) -> int:
        """Those that hold some of the texts."""
        return int(self.counts[which].sum())

    def filter(self, kept: np.ndarray) -> Cells:
        used, codes = np.unique(self.codes[kept], return_inverse=True)
        return Cells.of(self.texts.take(used), codes)


type Collected = Cells | pa.ChunkedArray
type Converter = Callable[[pa.Array], pa.Array | None]
"""From a batch's cells to their values, or to None if the column cannot be read that way after all."""


def collect(
    source: Source,
    as_text: set[str],
    exclude: Collection[str],
    converter_for: Callable[[str, Cells], Converter | None],
) -> tuple[dict[str, Collected], int]:
    """The columns, and the number of blank rows left out. An excluded column has no cells.

    Text that hardly repeats is too large to keep, so its first batch is offered to `converter_for`.
    """

    def choose(name: str, first: pa.Array) -> Converter:
        if name in as_text:
            return partial(_encoded, spell=plain_text)
        if first.type == pa.float64():
            return _finite if name in source.marks else _compact
        may_be_large = len(first) > _MANY_ROWS and 2 * len((some := first[:1000]).unique()) > len(some)
        return (may_be_large and converter_for(name, as_cells(first))) or _compact

    chunks, n_blank = _chunks(source.batches(as_text), exclude, choose)
    # Values do not give back their text, so a column that turned out to hold more is read again.
    if again := {name for name, column in chunks.items() if any(chunk is None for chunk in column)}:
        chunks |= {name: [] for name in again}
        whole, _ = _chunks(source.batches(again), chunks.keys() - again, lambda name, first: _compact)
        chunks |= {name: whole.pop(name) for name in again}
    give_back(sum(chunk.nbytes for column in chunks.values() for chunk in column))
    return {name: _joined(chunks.pop(name)) for name in list(chunks)}, n_blank


def _chunks(
    batches: Iterable[Batch], exclude: Collection[str], choose: Callable[[str, pa.Array], Converter]
) -> tuple[dict[str, list], int]:
    """Each column gets a converter by its first cells. Batches are converted while the next is read."""
    converters: dict[str, Converter] = {}

    def planned(batch: Batch) -> Batch:
        for name in batch.columns.keys() - converters.keys() - set(exclude):
            converters[name] = choose(name, contiguous(batch.columns[name]))
        return batch

    def convert(batch: Batch) -> tuple[dict[str, list], int, int]:
        found = {
            name: [] if name in exclude else [converters[name](contiguous(cells))]
            for name, cells in batch.columns.items()
        }
        return found, max(map(len, batch.columns.values()), default=0), batch.n_blank

    chunks: dict[str, list] = {}
    n_rows = n_blank = 0
    with ThreadPoolExecutor(pool_size()) as pool:
        for found, n_new, n_skipped in pool.map(convert, map(planned, batches), buffersize=2):
            for name, new in found.items() if n_new else ():
                if name not in chunks:  # earlier JSON records may have lacked the key
                    chunks[name] = [converters[name](pa.nulls(n_rows, pa.int8()))] if n_rows and new else []
                chunks[name] += new
            n_rows += n_new
            n_blank += n_skipped
    return chunks, n_blank


def _finite(cells: pa.Array) -> pa.Array | None:
    is_plain = cells.type == pa.float64() and not np.isinf(cells.to_numpy(zero_copy_only=False)).any()
    return cells if is_plain else None


def as_cells(texts: pa.Array) -> Cells:
    found = _encoded(texts)
    return Cells.of(found.dictionary, found.indices.to_numpy())


def _compact(cells: pa.Array) -> pa.Array:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        may_be_id = largest >= EXACT_INTEGERS and pa.types.is_integer(cells.type)
        return _encoded(cells) if may_be_id or largest == np.inf else narrowed(values)
    found = _encoded(cells)
    texts = found.dictionary
    may_be_plain = all(re.match(_PLAIN_INTEGER, text) for text in texts[:3].to_pylist())
    if not may_be_plain or pc.match_substring_regex(texts, _PLAIN_INTEGER).false_count:
        return found
    numbers = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.float64())
    return narrowed(numbers.to_numpy(zero_copy_only=False)).take(found.indices)


def narrowed(values: np.ndarray) -> pa.Array:
    """Floats, NaN if missing, in the smallest type that holds them exactly: a flag takes one byte."""
    if (whole := as_decimals(values, most_places=0)) is None:
        return pa.array(values)
    largest = max(whole.integers.max(initial=0), -whole.integers.min(initial=0))
    return pa.array(whole.integers.astype(np.min_scalar_type(-largest - 1), copy=False), mask=whole.missing)


def _encoded(cells: pa.Array, spell: Callable[[object], str | None] = cell_text) -> pa.DictionaryArray:
    """Codes, none of them null, into tidy texts. A missing cell is the empty text."""
    found = cells.dictionary_encode()
    texts, codes = found.dictionary, found.indices
    if pa.types.is_floating(texts.type):
        texts = pa.array(map(spell, texts.to_pylist()), pa.string())
    texts = texts.cast(pa.string())
    if codes.null_count or texts.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(texts))
        texts = pa.concat_arrays([texts.fill_null(""), pa.array([""])])
    codes = codes.to_numpy().astype(np.min_scalar_type(len(texts)))
    return pa.DictionaryArray.from_arrays(codes, tidy_all(texts), safe=False)


def _joined(chunks: list[pa.Array]) -> Collected:
    if not chunks:
        return pa.chunked_array([], pa.int8())
    if not any(pa.types.is_dictionary(chunk.type) for chunk in chunks):
        widest = max((chunk.type for chunk in chunks), key=lambda kind: kind.bit_width)
        return pa.chunked_array([chunk if chunk.type == widest else chunk.cast(widest) for chunk in chunks])
    chunks[:] = [chunk if pa.types.is_dictionary(chunk.type) else _encoded(chunk) for chunk in chunks]
    texts = pa.concat_arrays([chunk.dictionary for chunk in chunks])
    recode = np.arange(len(texts), dtype=np.uint32)
    if len(texts) <= _WORTH_MERGING:
        merged = texts.dictionary_encode()
        texts, recode = merged.dictionary, merged.indices.to_numpy()
    recode = recode.astype(np.min_scalar_type(len(texts)), copy=False)
    starts = np.cumsum([0] + [len(chunk.dictionary) for chunk in chunks])
    codes = np.concatenate([recode[at:].take(chunk.indices) for at, chunk in zip(starts, chunks)])
    chunks.clear()
    give_back(texts.nbytes)
    return Cells.of(texts, codes)
