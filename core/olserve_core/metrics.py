"""How far predictions are from the actual values. Every row counts alike, whatever its weight in the fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from olserve_core.errors import Notice
from olserve_core.kernels import kernel
from olserve_core.ratios import Ratios, median_in_place, ratio_statistics


def defined(value: float) -> float | None:
    """A number as JSON can hold it."""
    return float(value) if isfinite(value) else None


@dataclass(frozen=True)
class Metrics:
    """`mape` and `mdape` are percentages, and skip zero responses. `bias` is predicted less actual.

    The last four are the assessors' ratio statistics. They need a positive response, and a fold has none.
    """

    mse: float | None
    rmse: float | None
    mae: float | None
    mape: float | None
    mdape: float | None
    bias: float | None
    r_squared: float | None
    median_ratio: float | None = None
    cod: float | None = None
    prd: float | None = None
    prb: float | None = None

    @classmethod
    def of(cls, scores: np.ndarray) -> Metrics:
        return cls(*map(defined, scores.tolist()))

    def with_ratios(self, ratios: Ratios) -> Metrics:
        return replace(self, **{name: defined(value) for name, value in ratios._asdict().items()})


N_SCORES = 7
MSE, RMSE, MAE, MAPE, MDAPE, BIAS, R_SQUARED = range(N_SCORES)
_ONCE_EACH = np.empty(0, np.int16), np.empty(0), np.empty(0)


def measure(actual: np.ndarray, predicted: np.ndarray, mean: np.ndarray | None = None) -> Metrics:
    """The metrics of one prediction for each of one or more rows.

    Squared errors reward a mean, and absolute ones a median. So where `predicted` is a median, as it is for a
    log response, `mse`, `rmse`, `bias` and `r_squared` are of the rows' `mean`.
    """
    return Metrics.of(score(actual, predicted, mean)).with_ratios(ratio_statistics(actual, predicted))


def score(actual: np.ndarray, predicted: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """The fields of `Metrics` as an array, in which an undefined one is not finite."""
    if mean is None or mean is predicted:
        return pool(actual, predicted, *_ONCE_EACH)
    with np.errstate(all="ignore"):
        once = np.ones(len(actual), np.int16)
        return pool(actual, mean, once, np.abs(predicted - actual), np.square(mean - actual))


def score_each(actual: np.ndarray, predicted: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """`score` of each row alone."""
    with np.errstate(all="ignore"):
        errors = mean - actual
        sizes = np.abs(predicted - actual)
        shares = 100 * sizes / np.abs(np.where(actual != 0, actual, np.nan))
        return np.column_stack([errors**2, np.abs(errors), sizes, shares, shares, errors, np.nan * sizes])


def mean_and_spread(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each metric's mean and standard deviation, over the splits in which it is defined."""
    n = (~np.isnan(scores)).sum(axis=0)
    with np.errstate(all="ignore"):
        mean = np.nansum(scores, axis=0) / n
        return mean, np.sqrt(np.nansum((scores - mean) ** 2, axis=0) / np.where(np.isfinite(mean), n - 1, 0))


def pool(
    actual: np.ndarray, predicted: np.ndarray, times: np.ndarray, absolute: np.ndarray, squared: np.ndarray
) -> np.ndarray:
    """As `score`, from each row's sums of its means and of its errors, over some `times` or none."""
    percentages = np.empty(len(actual))
    actual, predicted = _plain(actual), _plain(predicted)
    scores, n_counted = _pool(actual, predicted, times, absolute, squared, percentages)
    scores[MDAPE] = median_in_place(percentages[:n_counted])
    return scores


@kernel(fastmath={"reassoc"})
def _pool(
    actual: np.ndarray,
    predicted: np.ndarray,
    times: np.ndarray,
    absolute: np.ndarray,
    squared: np.ndarray,
    percentages: np.ndarray,
) -> tuple[np.ndarray, int]:
    """All but the median, for which the nonzero responses' mean `percentages` are filled in and counted.

    With no `times`, each row was predicted once.
    """
    once, first = len(times) == 0, 0
    while not once and first < len(times) and times[first] == 0:
        first += 1
    n = offset = error = size = square = share = n_shares = variance = 0.0
    origin = actual[first] if first < len(actual) else 0.0
    for r in range(len(actual)):
        count = 1.0 if once else float(times[r])
        miss = _difference(predicted[r], count * actual[r])
        distance = abs(miss) if once else absolute[r]
        n, offset = n + count, offset + count * _difference(actual[r], origin)
        error, size, square = error + miss, size + distance, square + (miss * miss if once else squared[r])
        counts, percentage = (actual[r] != 0) & (count > 0), 100 * distance / abs(actual[r])
        share, n_shares = share + (percentage if counts else 0.0), n_shares + (count if counts else 0.0)
        percentages[r] = (percentage if once else percentage / count) if counts else -1.0
    n_counted, centre = 0, origin + offset / n
    for r in range(len(actual)):
        deviation = _difference(actual[r], centre)
        variance += (1.0 if once else times[r]) * deviation * deviation
        n_counted += percentages[r] != -1
    if n_counted < len(actual):
        _drop_skipped(percentages)
    r_squared = 1 - square / variance if variance > 0 else np.nan
    scores = square / n, (square / n) ** 0.5, size / n, share / n_shares, 0.0, error / n, r_squared
    return np.array(scores), n_counted


@kernel(fastmath=False)
def _difference(a: float, b: float) -> float:
    """Taken as written, where the caller's sums may be reordered."""
    return a - b


@kernel()
def _drop_skipped(percentages: np.ndarray) -> None:
    kept = 0
    for percentage in percentages:
        percentages[kept] = percentage
        kept += percentage != -1


def metric_warnings(actual: np.ndarray, metrics: Metrics) -> Iterator[Notice]:
    """Why rows were skipped, and why a metric is undefined."""
    if n_zero := np.count_nonzero(actual == 0):
        yield Notice("zero_response", f"mape and mdape skip {n_zero:,} rows whose response is zero.")
    if metrics.mse is None:
        message = "Some prediction is infinite in the response's units, so metrics are undefined."
        yield Notice("unbounded_prediction", message)
    elif metrics.r_squared is None:
        yield Notice("constant_response", "The response is constant in the scored rows, so R² is undefined.")


def _plain(values: np.ndarray) -> np.ndarray:
    """As the one kind of array that the kernel is compiled for."""
    return np.ascontiguousarray(values, float) if values.flags.writeable else np.array(values, float)
