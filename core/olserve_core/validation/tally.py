"""What some resamples found for one model. Its size is rows plus splits, never their product."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.kernels import kernel
from olserve_core.metrics import N_SCORES, pool
from olserve_core.ratios import Ratios, ratio_statistics

_BY_ROW = "times", "folds", "predicted", "absolute", "squared", "reduced", "arbitrary"


@dataclass
class Tally:
    """By row: the `times` it was held out, its fold if there is one repeat, the sums of its predictions
    and of their absolute and squared errors, and whether any was reduced or arbitrary.

    By split: `scores` on the test rows and on the `training` rows, and the `sizes` n_train, n_test and
    n_reduced. `terms` counts the splits that chose each term.
    """

    times: np.ndarray
    folds: np.ndarray
    predicted: np.ndarray
    absolute: np.ndarray
    squared: np.ndarray
    reduced: np.ndarray
    arbitrary: np.ndarray
    scores: np.ndarray
    training: np.ndarray
    sizes: np.ndarray
    terms: dict[str, int]
    n_saturated: int = 0

    @classmethod
    def empty(cls, n_rows: int, n_splits: int = 0) -> Tally:
        return cls(
            times=np.zeros(n_rows, np.int16),
            folds=np.zeros(n_rows, np.int32),
            predicted=np.zeros(n_rows),
            absolute=np.zeros(n_rows),
            squared=np.zeros(n_rows),
            reduced=np.zeros(n_rows, bool),
            arbitrary=np.zeros(n_rows, bool),
            scores=np.full((n_splits, N_SCORES), np.nan),
            training=np.full((n_splits, N_SCORES), np.nan),
            sizes=np.zeros((n_splits, 3), np.int64),
            terms={},
        )

    def record(self, rows: np.ndarray, actual: np.ndarray, predicted: np.ndarray, fold: int = 0) -> None:
        """Add one held-out prediction of each of some rows."""
        _record(
            rows, actual, predicted, fold, self.times, self.folds, self.predicted, self.absolute, self.squared
        )

    def add(self, later: Tally) -> None:
        with np.errstate(all="ignore"):
            for name in _BY_ROW:
                np.add(getattr(self, name), getattr(later, name), out=getattr(self, name))
        for name in ("scores", "training", "sizes"):
            setattr(self, name, np.concatenate([getattr(self, name), getattr(later, name)]))
        self.terms = Counter(self.terms) + Counter(later.terms)
        self.n_saturated += later.n_saturated

    def pooled(self, actual: np.ndarray) -> np.ndarray:
        """The scores of all the held-out predictions together."""
        return pool(actual, self.predicted, self.times, self.absolute, self.squared)

    def ratios(self, actual: np.ndarray) -> Ratios:
        """Of the mean prediction of each row that was held out."""
        held = slice(None) if self.times.all() else self.times > 0
        return ratio_statistics(actual[held], self.predicted[held] / self.times[held])

    def take(self, rows: np.ndarray) -> Tally:
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})


@kernel()
def _record(
    rows: np.ndarray,
    actual: np.ndarray,
    predicted: np.ndarray,
    fold: int,
    times: np.ndarray,
    folds: np.ndarray,
    sums: np.ndarray,
    absolute: np.ndarray,
    squared: np.ndarray,
) -> None:
    for index, row in enumerate(rows):
        error, folds[row] = predicted[index] - actual[index], fold
        times[row] += 1
        sums[row] += predicted[index]
        absolute[row] += abs(error)
        squared[row] += error * error
