"""What some resamples found for one model. Its size is rows plus splits, never their product."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from olserve_core.validation.metrics import N_SCORES, pool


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
    def empty(cls, n_rows: int, n_splits: int = 0) -> "Tally":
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

    def record(self, rows: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> None:
        """Add one held-out prediction of each of some rows."""
        with np.errstate(all="ignore"):
            absolute = np.abs(predicted - actual)
            np.add.at(self.times, rows, np.int16(1))
            np.add.at(self.predicted, rows, predicted)
            np.add.at(self.absolute, rows, absolute)
            np.add.at(self.squared, rows, np.square(absolute))

    def add(self, later: "Tally") -> None:
        for name in (
            "times",
            "folds",
            "predicted",
            "absolute",
            "squared",
            "reduced",
            "arbitrary",
            "n_saturated",
        ):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        for name in ("scores", "training", "sizes"):
            setattr(self, name, np.concatenate([getattr(self, name), getattr(later, name)]))
        self.terms = Counter(self.terms) + Counter(later.terms)

    def pooled(self, actual: np.ndarray) -> np.ndarray:
        """The scores of all the held-out predictions together."""
        held = np.flatnonzero(self.times)
        actual, times = actual[held], self.times[held].astype(float)
        return pool(
            actual, times, self.predicted[held] - times * actual, self.absolute[held], self.squared[held]
        )
