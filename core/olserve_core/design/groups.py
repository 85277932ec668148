"""Which of a design's rows belong together."""

import numpy as np

from olserve_core.design.rows import Design
from olserve_core.table import Column


def group_codes(design: Design, column: str) -> np.ndarray:
    """Number each row's group from 0, with no gaps, in the order of the column's values.

    A row whose value is missing is a group of its own. Such groups come last.
    """
    return codes_in(design.source.table[column], design.rows)


def codes_in(given: Column, rows: np.ndarray) -> np.ndarray:
    """As `group_codes`, for some rows of a column."""
    values, missing = given.values[rows], given.missing()[rows]
    present = values[~missing]
    if given.type == "text":
        known = (np.cumsum(np.bincount(present) > 0) - 1)[present]
    else:
        known = np.unique(present, return_inverse=True)[1]
    codes = np.empty(len(values), np.int64)
    codes[~missing] = known
    codes[missing] = known.max(initial=-1) + 1 + np.arange(missing.sum())
    return codes
