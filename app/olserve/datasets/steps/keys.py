"""Number the distinct combinations of key columns."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from olserve_core.spellings.words import as_text
from olserve_core.table import Column


def group_numbers(keys: Iterable[Column], n_rows: int) -> tuple[np.ndarray, int]:
    """Each row's group, in the order of the keys with missing ones last, and the number of groups."""
    groups, n_groups = np.zeros(n_rows, np.int64), 1
    for key in keys:
        if key.type == "text":
            ranks, n_ranks = _level_ranks(key.values)
        else:  # adding zero makes -0 and 0 one key
            ranks, n_ranks = _ranks(np.where(key.missing(), np.inf, key.values + 0.0))
        groups, n_groups = _ranks(groups * n_ranks + ranks) if n_groups > 1 else (ranks, n_ranks)
    return groups, n_groups


def _level_ranks(codes: np.ndarray) -> tuple[np.ndarray, int]:
    """Codes are in order already, and a missing cell's -1 indexes the last place."""
    used = np.zeros(codes.max(initial=-1) + 2, bool)
    used[codes] = True
    return (np.cumsum(used) - 1).take(codes), int(used.sum())


def _ranks(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Hashing first leaves only the distinct values to sort."""
    encoded = pa.array(values).dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    ranks = np.empty(len(distinct), np.int64)
    ranks[np.argsort(distinct)] = np.arange(len(distinct))
    return ranks[encoded.indices.to_numpy()], len(distinct)


def numbers_as_text(numbers: pa.Array) -> pa.DictionaryArray:
    """An id column is numbers in a file whose ids are all short, and text in another."""
    encoded = pa.array(numbers.to_numpy() + 0.0, from_pandas=True).dictionary_encode()
    levels = pa.array(map(as_text, encoded.dictionary.to_pylist()), pa.string())
    return pa.DictionaryArray.from_arrays(encoded.indices, levels)
