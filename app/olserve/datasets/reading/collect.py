"""Gather a source's batches into whole columns."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from olserve.datasets.reading.chunks import Chunk, Numbers, chunks_of, encoded
from olserve.datasets.reading.source import Batch, Source
from olserve.datasets.threads import map_ahead
from olserve_core.spellings.numbers import Mark

_WORTH_MERGING = 2**18


@dataclass(frozen=True)
class Cells:
    """A column as codes into texts, which are distinct unless they are very many. A blank cell is ""."""

    texts: pa.StringArray
    codes: np.ndarray
    counts: np.ndarray


class Collector:
    """One column's chunks. It holds numbers until a cell turns up that needs a closer look."""

    def __init__(self) -> None:
        self.as_text = False
        self.is_respelled = False
        """Some numbers do not give back their text, which would have to be read again."""
        self.mark: Mark | None = None
        self.mark_is_proven = False
        self.n_rows = 0
        self._chunks: list[pa.Array] = []

    def add(self, chunk: Chunk) -> None:
        if isinstance(chunk, Numbers):
            self.as_text |= len({self.mark, chunk.mark} - {None}) > 1
            self.is_respelled |= chunk.is_respelled
            self.mark = self.mark or chunk.mark
            self.mark_is_proven |= chunk.mark_is_proven
            chunk = chunk.values
        else:
            self.as_text = True
        self.n_rows += len(chunk)
        self._chunks.append(chunk)

    def numbers(self) -> pa.ChunkedArray:
        widest = max((chunk.type for chunk in self._chunks), key=lambda kind: kind.bit_width)
        chunks, self._chunks = self._chunks, []
        return pa.chunked_array([chunk if chunk.type == widest else chunk.cast(widest) for chunk in chunks])

    def cells(self) -> Cells:
        chunks = [chunk if pa.types.is_dictionary(chunk.type) else encoded(chunk) for chunk in self._chunks]
        self._chunks = []
        texts = pa.concat_arrays([chunk.dictionary for chunk in chunks])
        recode = np.arange(len(texts), dtype=np.uint32)
        if len(texts) <= _WORTH_MERGING:
            merged = texts.dictionary_encode()
            texts, recode = merged.dictionary, merged.indices.to_numpy()
        recode = recode.astype(np.min_scalar_type(len(texts)), copy=False)
        starts = np.cumsum([0] + [len(chunk.dictionary) for chunk in chunks])
        codes = np.concatenate([recode[at:].take(chunk.indices) for at, chunk in zip(starts, chunks)])
        return Cells(texts, codes, np.bincount(codes, minlength=len(texts)).astype(np.int32))


def collect(
    source: Source, as_text: Collection[str], only: Collection[str] | None = None
) -> tuple[dict[str, Collector], int]:
    """The columns, and the number of blank rows left out. Batches are converted while the next is read."""
    columns: dict[str, Collector] = {}
    known_text = set(as_text)  # saves trying for numbers; a batch that learns of it late gives the same cells
    n_rows = n_blank = 0

    def convert(batch: Batch) -> tuple[Batch, dict[str, Chunk]]:
        chunks = chunks_of(batch, known_text, only) if len(batch) else {}
        known_text.update(name for name, chunk in chunks.items() if not isinstance(chunk, Numbers))
        return batch, chunks

    for batch, chunks in map_ahead(convert, _batches(source)):
        for name, chunk in chunks.items():
            if name not in columns:
                columns[name] = Collector()
                if n_rows:  # a key that earlier JSON records lacked
                    columns[name].add(Numbers(pa.nulls(n_rows, pa.int8())))
            columns[name].add(chunk)
        n_rows, n_blank = n_rows + len(batch), n_blank + batch.n_blank
    return columns, n_blank


def _batches(source: Source) -> Iterator[Batch]:
    n_left = source.n_rows
    for batch in source.batches():
        if n_left is not None:
            batch = batch.head(n_left)
            n_left -= len(batch)
        yield batch
