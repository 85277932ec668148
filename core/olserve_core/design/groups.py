"""Which of a design's rows belong together."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from olserve_core.design.rows import Design
from olserve_core.errors import Notice
from olserve_core.table import Column, Table


def group_codes(design: Design, column: str) -> np.ndarray:
    """Number each row's group from 0, with no gaps, in the order of the column's values.

    A row whose value is missing is a group of its own. Such groups come last.
    """
    return codes_in(design.source.table[column], design.rows)


def missing_group_warnings(table: Table, rows: np.ndarray, columns: Iterable[str | None]) -> Iterator[Notice]:
    for name in dict.fromkeys(filter(None, columns)):
        if n_missing := int(table[name].missing()[rows].sum()):
            yield missing_group_notice(name, n_missing)


def missing_group_notice(name: str, n_missing: int) -> Notice:
    message = f"'{name}' is missing in {n_missing:,} rows, and each of them is a cluster of its own."
    return Notice("missing_clusters", message)


def codes_in(given: Column, rows: np.ndarray) -> np.ndarray:
    """As `group_codes`, for some rows of a column."""
    column = given.take(rows)
    missing = column.missing()
    present = column.values[~missing] if missing.any() else column.values
    if given.type == "text":
        known = (np.cumsum(np.bincount(present) > 0) - 1).take(present)
    else:
        encoded = pa.array(present + 0.0).dictionary_encode()  # adding 0 turns -0 into 0
        known = np.argsort(np.argsort(encoded.dictionary.to_numpy())).take(encoded.indices.to_numpy())
    if len(known) == len(rows):
        return known
    codes = np.empty(len(rows), np.int64)
    codes[~missing] = known
    codes[missing] = known.max(initial=-1) + 1 + np.arange(missing.sum())
    return codes
