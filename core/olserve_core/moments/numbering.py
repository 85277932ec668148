"""Between a layout's columns and the narrow ones, which are numbered as if the wide ones were not there."""

import numpy as np


def within(columns: np.ndarray, block: range) -> np.ndarray:
    return (columns >= block.start) & (columns < block.stop)


def to_narrow(columns: np.ndarray, wide: range) -> np.ndarray:
    """The narrow numbers of those columns that are not wide."""
    if not wide:
        return columns
    others = columns[~within(columns, wide)]
    return others - len(wide) * (others >= wide.stop)


def from_narrow(numbers: np.ndarray, wide: range) -> np.ndarray:
    return numbers + len(wide) * (numbers >= wide.start) if wide else numbers


def narrow_columns(width: int, wide: range) -> np.ndarray:
    return from_narrow(np.arange(width - len(wide)), wide)


def split_rows(array: np.ndarray, wide: range) -> tuple[np.ndarray, np.ndarray]:
    """The wide and the narrow rows of an array that has one for each column."""
    narrow = np.concatenate([array[: wide.start], array[wide.stop :]]) if wide else array
    return array[wide.start : wide.stop], narrow


def join_rows(by_level: np.ndarray, narrow: np.ndarray, wide: range) -> np.ndarray:
    return np.concatenate([narrow[: wide.start], by_level, narrow[wide.start :]])
