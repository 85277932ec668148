"""Most numbers that people write are short decimals. As integers they take less room, and need no sort."""

from dataclasses import dataclass

import numpy as np

MOST_DIGITS = 9
_SAMPLE = 64
_TILE = 2**15


@dataclass(frozen=True)
class Decimals:
    """The numbers are exactly `integers / 10**places`. One that is missing counts as zero."""

    integers: np.ndarray
    places: int
    missing: np.ndarray | None

    def tally(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The distinct numbers in order, and their counts; or None if they are too far apart to count."""
        present = self.integers if self.missing is None else self.integers[~self.missing]
        if not len(present) or int(present.max()) - (low := int(present.min())) > len(present):
            return None
        counts = np.bincount(np.subtract(present, low, dtype=np.intp))
        found = np.flatnonzero(counts)
        return (found + low) / 10**self.places, counts[found]


def as_decimals(values: np.ndarray, most_places: int = MOST_DIGITS) -> Decimals | None:
    """With the fewest places that hold every number, or None if that takes too many digits."""
    scales = 10.0 ** np.arange(most_places + 1)[:, None]
    sample = values[:_SAMPLE]
    with np.errstate(all="ignore"):
        may_fit = ((np.rint(sample * scales) / scales == sample) | np.isnan(sample)).all(axis=1)
        found = (_scaled(values, places) for places in np.flatnonzero(may_fit).tolist())
        return next(filter(None, found), None)


def _scaled(values: np.ndarray, places: int) -> Decimals | None:
    """A tile at a time, so that the passes stay in cache."""
    integers = np.empty(len(values), np.int32)
    has_missing = False
    for start in range(0, len(values), _TILE):
        tile = values[start : start + _TILE]
        if np.isnan(largest := max(tile.max(), -tile.min())):
            tile = np.where(np.isnan(tile), 0, tile)
            largest = np.abs(tile).max()
            has_missing = True
        whole = np.rint(tile * 10.0**places)
        if largest >= 10.0 ** (MOST_DIGITS - places) or not np.array_equal(whole / 10.0**places, tile):
            return None
        integers[start : start + _TILE] = whole
    return Decimals(integers, places, np.isnan(values) if has_missing else None)
