"""What some resamples found for one model. Its size is rows plus splits, never their product."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.kernels import kernel
from olserve_core.metrics import N_SCORES, pool
from olserve_core.ratios import Ratios, ratio_statistics

_BY_ROW = "times", "folds", "predicted", "means", "absolute", "squared", "reduced", "arbitrary"


@dataclass
class Tally:
    """By row: the `times` it was held out, its fold if there is one repeat, the sums of its predicted values
    and means, of the values' absolute errors and of the means' squared errors,
    and whether any was reduced or arbitrary.

    By split: `scores` on the test rows and on the `training` rows, and the `sizes` n_train, n_test and
    n_reduced. `terms` counts the splits that chose each term.
    """

    times: np.ndarray
    folds: np.ndarray
    predicted: np.ndarray
    means: np.ndarray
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
            means=np.zeros(n_rows),
            absolute=np.zeros(n_rows),
            squared=np.zeros(n_rows),
            reduced=np.zeros(n_rows, bool),
            arbitrary=np.zeros(n_rows, bool),
            scores=np.full((n_splits, N_SCORES), np.nan),
            training=np.full((n_splits, N_SCORES), np.nan),
            sizes=np.zeros((n_splits, 3), np.int64),
            terms={},
        )

    def record(
        self, rows: np.ndarray, actual: np.ndarray, predicted: np.ndarray, mean: np.ndarray, fold: int = 0
    ) -> None:
        """Add one held-out prediction of each of some rows."""
        sums = self.predicted, self.means, self.absolute, self.squared
        _record(rows, actual, predicted, mean, fold, self.times, self.folds, sums)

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
        return pool(actual, self.means, self.times, self.absolute, self.squared)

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
    mean: np.ndarray,
    fold: int,
    times: np.ndarray,
    folds: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    values, means, absolute, squared = sums
    for index, row in enumerate(rows):
        folds[row] = fold
        times[row] += 1
        values[row] += predicted[index]
        means[row] += mean[index]
        absolute[row] += abs(predicted[index] - actual[index])
        squared[row] += (mean[index] - actual[index]) ** 2
