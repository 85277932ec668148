"""Gather a source's batches into compact columns: plain numbers as numbers, the rest as codes into text."""

from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.reading.source import Source, cell_text
from olserve_core.spellings.numbers import EITHER_MARK, Mark
from olserve_core.spellings.shapes import buffers_of
from olserve_core.spellings.words import EXACT_INTEGERS, NO_VALUE, PADDING, tidy_all

_NO_VALUE = pa.array(sorted(NO_VALUE))
_PLAIN_BYTES = "".join([*NO_VALUE, "0123456789+-.,eE "]).encode()
_BLANK = pa.array([""])
_NULL_TEXT = pa.scalar(None, pa.string())
_WORTH_MERGING = 2**18
_INTEGER_TYPES = (np.int8, np.int16, np.int32)


@dataclass(frozen=True)
class Cells:
    """A column as codes into texts, which are distinct unless they are very many. A blank cell is ""."""

    texts: pa.StringArray
    codes: np.ndarray
    counts: np.ndarray


def narrowed(values: np.ndarray) -> pa.Array:
    """Floats, NaN if missing, in the smallest type that holds them exactly: a flag takes one byte."""
    if not (values[:8] % 1 > 0).any():
        missing = np.isnan(values)
        mask, whole = (missing, np.where(missing, 0, values)) if missing.any() else (None, values)
        largest = max(whole.max(initial=0), -whole.min(initial=0))
        for kind in _INTEGER_TYPES:
            if largest <= np.iinfo(kind).max:
                integers = whole.astype(kind)
                return pa.array(integers, mask=mask) if (integers == whole).all() else pa.array(values)
    return pa.array(values)


class Collector:
    """One column's chunks. They are kept as numbers until a cell turns up that needs a closer look."""

    def __init__(self, as_text: bool) -> None:
        self.as_text = as_text
        self.lost_text = False
        """Earlier chunks were kept only as numbers, so the column has to be read again."""
        self.mark: Mark | None = None
        self.mark_is_proven = False
        self.n_rows = 0
        self._only_digits = True
        """So far, the numbers can be turned back into the text that they came from."""
        self._chunks: list[pa.Array] = []

    def add(self, chunk: pa.Array, first_row: int) -> None:
        if first_row > self.n_rows:  # a key that earlier JSON records lacked
            self.add(pa.nulls(first_row - self.n_rows, pa.string()), self.n_rows)
        self.n_rows += len(chunk)
        if not self.as_text:
            if (numbers := self._plain_numbers(chunk)) is not None:
                self._chunks.append(narrowed(numbers))
                return
            self.as_text, self.lost_text = True, not self._only_digits
            self._chunks = [] if self.lost_text else [_encoded(numbers) for numbers in self._chunks]
        if not self.lost_text:
            self._chunks.append(_encoded(chunk))

    def numbers(self) -> pa.ChunkedArray:
        widest = max((chunk.type for chunk in self._chunks), key=lambda kind: kind.bit_width)
        chunks, self._chunks = self._chunks, []
        return pa.chunked_array([chunk if chunk.type == widest else chunk.cast(widest) for chunk in chunks])

    def cells(self) -> Cells:
        chunks, self._chunks = self._chunks, []
        texts = pa.concat_arrays([chunk.dictionary for chunk in chunks])
        recode = np.arange(len(texts), dtype=np.uint32)
        if len(texts) <= _WORTH_MERGING:
            merged = texts.dictionary_encode()
            texts, recode = merged.dictionary, merged.indices.to_numpy()
        recode = recode.astype(np.min_scalar_type(len(texts)), copy=False)
        starts = np.cumsum([0] + [len(chunk.dictionary) for chunk in chunks])
        codes = np.concatenate([recode[at:].take(chunk.indices) for at, chunk in zip(starts, chunks)])
        return Cells(texts, codes, np.bincount(codes, minlength=len(texts)).astype(np.int32))

    def _plain_numbers(self, chunk: pa.Array) -> np.ndarray | None:
        if pa.types.is_dictionary(chunk.type):
            return None
        floats = self._parse(chunk) if chunk.type == pa.string() else chunk.cast(pa.float64(), safe=False)
        if floats is None:
            return None
        values = floats.to_numpy(zero_copy_only=False)
        largest = max(np.fmax.reduce(values), -np.fmin.reduce(values))
        may_be_id = largest >= EXACT_INTEGERS and not pa.types.is_floating(chunk.type)
        return None if may_be_id or largest == np.inf else values

    def _parse(self, chunk: pa.StringArray) -> pa.Array | None:
        """Arrow's parser, for cells that the grammar would read in the same way."""
        data = buffers_of(chunk)[0].tobytes()
        if data[:256].translate(None, _PLAIN_BYTES):
            return None
        only_digits = self._only_digits and (data.isdigit() or not data)
        if b" " in data:
            chunk = pc.utf8_trim(chunk, PADDING)
        if b" " in data or b"N" in data or b"n" in data:
            chunk = pc.if_else(pc.is_in(chunk, _NO_VALUE), _NULL_TEXT, chunk)
            data = buffers_of(chunk.drop_null())[0].tobytes()
        marks = {mark for mark in (".", ",") if mark.encode() in data} | ({self.mark} - {None})
        if len(marks) > 1 or b"n" in data or b"N" in data or _has_zero_led(chunk):
            return None
        pointed = pc.replace_substring(chunk, ",", ".") if "," in marks else chunk
        try:
            pointed[:16].cast(pa.float64())  # a cast that fails still visits every cell, and slowly
            floats = pointed.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        self._only_digits = only_digits
        if marks and not self.mark_is_proven:
            self.mark = "," if "," in marks else "."
            n_doubtful = pc.match_substring_regex(chunk, f"^[-+]?{EITHER_MARK}$").true_count
            self.mark_is_proven = data.count(self.mark.encode()) > n_doubtful
        return floats


def _has_zero_led(chunk: pa.StringArray) -> bool:
    data, bounds = buffers_of(chunk)
    if len(data) < 2:
        return False
    first, second = (data[at:].take(bounds[:-1], mode="clip") for at in (0, 1))
    return bool(((first == ord("0")) & (second - ord("0") < 10) & (np.diff(bounds) > 1)).any())


def _encoded(chunk: pa.Array) -> pa.DictionaryArray:
    """Codes, none of them null, into texts that end with the empty one."""
    encoded = chunk.dictionary_encode()
    texts = encoded.dictionary
    if pa.types.is_floating(texts.type):
        texts = pa.array(map(cell_text, texts.to_pylist()), pa.string())
    texts = pa.concat_arrays([tidy_all(texts.cast(pa.string()).fill_null(_BLANK[0])), _BLANK])
    codes = encoded.indices
    codes = (codes.cast(pa.int32()).fill_null(len(texts) - 1) if codes.null_count else codes).to_numpy()
    return pa.DictionaryArray.from_arrays(codes.astype(np.min_scalar_type(len(texts))), texts, safe=False)


def collect(
    source: Source, as_text: Collection[str], only: Collection[str] | None = None
) -> tuple[dict[str, Collector], int]:
    """The columns, and the number of blank rows left out. One batch is converted while the next is parsed."""
    columns: dict[str, Collector] = {}
    n_rows = n_blank = 0
    n_threads = max(pa.cpu_count() - 1, 1)
    pending: list[Future[None]] = []
    with ThreadPoolExecutor(n_threads) as pool:
        for whole in source.batches():
            batch = _without_blank_rows(whole) if source.format in ("csv", "xlsx") else whole
            n_blank += len(whole) - len(batch)
            batch = batch if source.n_rows is None else batch[: source.n_rows - n_rows]
            work = [
                (columns.get(name) or columns.setdefault(name, Collector(name in as_text)), chunk)
                for name, chunk in zip(batch.schema.names, batch.columns)
                if len(batch) and (only is None or name in only)
            ]
            for task in pending:
                task.result()
            pending = [pool.submit(_add_all, work[i::n_threads], n_rows) for i in range(n_threads)]
            n_rows += len(batch)
        for task in pending:
            task.result()
    return columns, n_blank


def _add_all(work: list[tuple[Collector, pa.Array]], first_row: int) -> None:
    for collector, chunk in work:
        collector.add(chunk, first_row)


def _all_start_visibly(chunk: pa.StringArray) -> bool:
    data, bounds = buffers_of(chunk)
    return bool(np.diff(bounds).all() and (data[bounds[:-1]].view(np.int8) > ord(" ")).all())


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.column(0).type == pa.string() and _all_start_visibly(batch.column(0)):
        return batch
    blank = np.ones(len(batch), bool)
    for column in batch.columns:
        if column.type == pa.string():
            empty = pc.equal(pc.binary_length(pc.utf8_ltrim(column, PADDING)), 0).fill_null(True)
        else:
            empty = column.is_null()
        blank &= empty.to_numpy(zero_copy_only=False)
        if not blank.any():
            return batch
    return batch.filter(~blank)
