"""How far predictions are from the actual values. Every row counts alike, whatever its weight in the fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from olserve_core.errors import Notice
from olserve_core.fitting.summary import defined


@dataclass(frozen=True)
class Metrics:
    """`mape` and `mdape` are percentages, and skip zero responses. `bias` is predicted less actual."""

    mse: float | None
    rmse: float | None
    mae: float | None
    mape: float | None
    mdape: float | None
    bias: float | None
    r_squared: float | None

    @classmethod
    def of(cls, scores: np.ndarray) -> "Metrics":
        return cls(*map(defined, scores.tolist()))


N_SCORES = 7
MSE, RMSE, MAE, MAPE, MDAPE, BIAS, R_SQUARED = range(N_SCORES)


def measure(actual: np.ndarray, predicted: np.ndarray) -> Metrics:
    """The metrics of one prediction for each of one or more rows."""
    return Metrics.of(score(actual, predicted))


def score(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The fields of `Metrics` as an array, in which an undefined one is not finite."""
    with np.errstate(all="ignore"):
        errors = predicted - actual
        return pool(actual, np.ones(len(actual)), errors, np.abs(errors), np.square(errors))


def score_each(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """`score` of each row alone."""
    with np.errstate(all="ignore"):
        errors = predicted - actual
        sizes, shares = np.abs(errors), 100 * np.abs(errors / np.where(actual != 0, actual, np.nan))
        return np.column_stack([sizes**2, sizes, sizes, shares, shares, errors, np.nan * sizes])


def mean_and_spread(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each metric's mean and standard deviation, over the splits in which it is defined."""
    n = (~np.isnan(scores)).sum(axis=0)
    with np.errstate(all="ignore"):
        mean = np.nansum(scores, axis=0) / n
        return mean, np.sqrt(np.nansum((scores - mean) ** 2, axis=0) / np.where(np.isfinite(mean), n - 1, 0))


def pool(
    actual: np.ndarray, times: np.ndarray, errors: np.ndarray, absolute: np.ndarray, squared: np.ndarray
) -> np.ndarray:
    """As `score`, for rows that were each predicted some `times`, from each row's sums of errors."""
    if not len(actual):
        return np.full(N_SCORES, np.nan)
    percentages = np.empty(len(actual))
    sums = [np.ascontiguousarray(v, float) for v in (actual, times, errors, absolute, squared)]
    scores, n_counted = _pool(*[*sums, percentages])
    scores[MDAPE] = _median(percentages[:n_counted])
    return scores


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
def _pool(
    actual: np.ndarray,
    times: np.ndarray,
    errors: np.ndarray,
    absolute: np.ndarray,
    squared: np.ndarray,
    percentages: np.ndarray,
) -> tuple[np.ndarray, int]:
    """All but the median, for which the nonzero responses' mean `percentages` are filled in and counted."""
    n = centre = error = size = square = variance = share = n_shares = 0.0
    for r in range(len(actual)):
        n, error, size, square = n + times[r], error + errors[r], size + absolute[r], square + squared[r]
        centre += times[r] * actual[r]
    count, constant = 0, True
    for r in range(len(actual)):
        variance += times[r] * (actual[r] - centre / n) ** 2
        constant &= actual[r] == actual[0]
        if actual[r] != 0:
            percentage = 100 * absolute[r] / abs(actual[r])
            share, n_shares, percentages[count] = (
                share + percentage,
                n_shares + times[r],
                percentage / times[r],
            )
            count += 1
    r_squared = np.nan if constant else 1 - square / variance
    return np.array(
        [square / n, (square / n) ** 0.5, size / n, share / n_shares, 0.0, error / n, r_squared]
    ), count


def metric_warnings(actual: np.ndarray, metrics: Metrics) -> Iterator[Notice]:
    """Why rows were skipped, and why a metric is undefined."""
    if n_zero := int((actual == 0).sum()):
        yield Notice("zero_response", f"mape and mdape skip {n_zero:,} rows whose response is zero.")
    if metrics.mse is None:
        message = "Some prediction is infinite in the response's units, so metrics are undefined."
        yield Notice("unbounded_prediction", message)
    elif metrics.r_squared is None:
        yield Notice("constant_response", "The response is constant in the scored rows, so R² is undefined.")


def _median(values: np.ndarray) -> float:
    """Reorders the values. It is several times faster than `np.median`, which partitions more than once."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    values.partition(middle)
    return values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2
