"""Make a batch's columns compact: plain numbers as numbers, and the rest as codes into text."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from olserve.datasets.reading.source import Batch, cell_text
from olserve_core.scanning.decimals import as_decimals
from olserve_core.scanning.grid import Grid
from olserve_core.scanning.numbers import read_plain
from olserve_core.spellings.numbers import Mark
from olserve_core.spellings.words import EXACT_INTEGERS, tidy_all


@dataclass(frozen=True)
class Numbers:
    values: pa.Array
    mark: Mark | None = None
    mark_is_proven: bool = False
    is_respelled: bool = False


type Chunk = Numbers | pa.DictionaryArray


def chunks_of(batch: Batch, as_text: Collection[str], only: Collection[str] | None) -> dict[str, Chunk]:
    wanted = {name: at for at, name in enumerate(batch.names) if only is None or name in only}
    if isinstance(batch.cells, Grid):
        return _of_grid(batch.cells, wanted, as_text)
    return {name: _of_array(batch.cells[at], name in as_text) for name, at in wanted.items()}


def _of_grid(grid: Grid, wanted: dict[str, int], as_text: Collection[str]) -> dict[str, Chunk]:
    tried = {name: at for name, at in wanted.items() if name not in as_text}
    numbers = dict(zip(tried, _plain_numbers(grid, list(tried.values()))))
    return {name: numbers.get(name) or _compact(*grid.encoded(at)) for name, at in wanted.items()}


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
    found = read_plain(grid, columns)
    # Decimals stay in the array that they share, unless it would hold other columns' room for them.
    stay = all(each and each.mark for each in found)
    compact = pa.array if stay else lambda values: narrowed(values.copy())
    return [
        Numbers(compact(each.values), each.mark, each.mark_is_proven, each.is_respelled) if each else None
        for each in found
    ]


def narrowed(values: np.ndarray) -> pa.Array:
    """Floats, NaN if missing, in the smallest type that holds them exactly: a flag takes one byte."""
    if (whole := as_decimals(values, most_places=0)) is None:
        return pa.array(values)
    largest = max(whole.integers.max(initial=0), -whole.integers.min(initial=0))
    return pa.array(whole.integers.astype(np.min_scalar_type(-largest - 1), copy=False), mask=whole.missing)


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
    return _compact(codes.to_numpy(), texts)


def _compact(codes: np.ndarray, texts: pa.StringArray) -> pa.DictionaryArray:
    codes = codes.astype(np.min_scalar_type(len(texts)))
    return pa.DictionaryArray.from_arrays(codes, tidy_all(texts), safe=False)
