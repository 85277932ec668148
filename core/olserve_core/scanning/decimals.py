"""Most numbers that people write are short decimals. As integers they take less room, and need no sort."""

from dataclasses import dataclass

import numpy as np

from olserve_core.scanning.words import kernel

MOST_DIGITS = 9
_TILE = 1024


@dataclass(frozen=True)
class Decimals:
    """The numbers are exactly `integers / 10**places`. One that is missing counts as zero."""

    integers: np.ndarray
    places: int
    missing: np.ndarray | None

    def tally(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The distinct numbers in order, and their counts; or None if they are too far apart to count."""
        present = self.integers if self.missing is None else self.integers[~self.missing]
        if not len(present) or (high := int(present.max())) - (low := int(present.min())) > len(present):
            return None
        counts = _counts(present, low, high)
        found = np.flatnonzero(counts)
        return (found + low) / 10**self.places, counts[found]


def as_decimals(values: np.ndarray, most_places: int = MOST_DIGITS) -> Decimals | None:
    frozen = np.ascontiguousarray(values).view()
    frozen.flags.writeable = False  # as mapped columns are, so that one compiled kernel serves all
    integers, places, n_missing = _scaled(frozen, most_places)
    return Decimals(integers, places, np.isnan(values) if n_missing else None) if places >= 0 else None


@kernel
def _scaled(values: np.ndarray, most_places: int) -> tuple[np.ndarray, int, int]:
    integers = np.empty(len(values), np.int32)
    for places in range(most_places + 1):
        scale, n_missing, n_unfit = 10.0**places, 0, 0
        for start in range(0, len(values), _TILE):
            for at in range(np.uint64(start), np.uint64(min(start + _TILE, len(values)))):
                whole = np.rint(values[at] * scale)
                fits = (whole / scale == values[at]) & (abs(whole) < 10.0**MOST_DIGITS)
                integers[at] = np.int32(whole if fits else 0.0)
                n_missing, n_unfit = n_missing + (whole != whole), n_unfit + (not fits)
            if n_unfit > n_missing:
                break
        else:
            return integers, places, n_missing
    return integers, -1, 0


@kernel
def _counts(integers: np.ndarray, low: int, high: int) -> np.ndarray:
    counts = np.zeros(high - low + 1, np.int32)
    for integer in integers:
        counts[np.uint64(integer - low)] += 1
    return counts
