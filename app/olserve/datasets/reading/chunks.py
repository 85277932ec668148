"""Make a batch's columns compact: plain numbers as numbers, and the rest as codes into text."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from olserve.datasets.reading.source import Batch, cell_text
from olserve_core.scanning.grid import Grid
from olserve_core.scanning.numbers import read_plain
from olserve_core.spellings.numbers import Mark
from olserve_core.spellings.words import EXACT_INTEGERS

_INTEGER_TYPES = (np.int8, np.int16, np.int32)


@dataclass(frozen=True)
class Numbers:
    values: pa.Array
    mark: Mark | None = None
    mark_is_proven: bool = False
    give_text: bool = True
    """The cells can be written again from their values."""


Chunk: TypeAlias = Numbers | pa.DictionaryArray


def chunks_of(batch: Batch, as_text: Collection[str], only: Collection[str] | None) -> dict[str, Chunk]:
    wanted = {name: at for at, name in enumerate(batch.names) if only is None or name in only}
    if isinstance(batch.cells, Grid):
        return _of_grid(batch.cells, wanted, as_text)
    return {name: _of_array(batch.cells[at], name in as_text) for name, at in wanted.items()}


def _of_grid(grid: Grid, wanted: dict[str, int], as_text: Collection[str]) -> dict[str, Chunk]:
    tried = {name: at for name, at in wanted.items() if name not in as_text}
    numbers = dict(zip(tried, _plain_numbers(grid, list(tried.values()))))
    return {name: numbers.get(name) or encoded(grid.texts(at)) for name, at in wanted.items()}


def _of_array(cells: pa.Array, as_text: bool) -> Chunk:
    if as_text or pa.types.is_dictionary(cells.type):
        return encoded(cells)
    if cells.type == pa.string():
        return _plain_numbers(Grid.of(cells), [0])[0] or encoded(cells)
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    largest = max(np.fmax.reduce(values), -np.fmin.reduce(values))
    may_be_id = largest >= EXACT_INTEGERS and not pa.types.is_floating(cells.type)
    return encoded(cells) if may_be_id or largest == np.inf else Numbers(narrowed(values))


def _plain_numbers(grid: Grid, columns: list[int]) -> list[Numbers | None]:
    return [
        Numbers(narrowed(each.values.copy()), each.mark, each.mark_is_proven, each.only_digits)
        if each
        else None
        for each in read_plain(grid, columns)
    ]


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


def encoded(cells: pa.Array) -> pa.DictionaryArray:
    """Codes, none of them null, into texts. A missing cell is the empty text."""
    found = cells.dictionary_encode()
    texts, codes = found.dictionary, found.indices
    if pa.types.is_floating(texts.type):
        texts = pa.array(map(cell_text, texts.to_pylist()), pa.string())
    texts = texts.cast(pa.string())
    if codes.null_count or texts.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(texts))
        texts = pa.concat_arrays([texts.fill_null(""), pa.array([""])])
    return pa.DictionaryArray.from_arrays(
        codes.to_numpy().astype(np.min_scalar_type(len(texts))), texts, safe=False
    )
