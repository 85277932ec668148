"""The ratio statistics of property assessors (IAAO, Standard on Ratio Studies), with no trimming."""

from typing import NamedTuple

import numpy as np


class Ratios(NamedTuple):
    """Of each row's prediction over its actual value. An undefined one is not finite."""

    median_ratio: float = np.nan
    cod: float = np.nan
    """The coefficient of dispersion: the mean distance from the median, as a percentage of it."""
    prd: float = np.nan
    """The price-related differential: the mean ratio over the ratio of the totals."""
    prb: float = np.nan
    """The price-related bias: how much ratios change, as a share of the median, when the value doubles."""


@np.errstate(all="ignore")
def ratio_statistics(actual: np.ndarray, predicted: np.ndarray) -> Ratios:
    """They are defined only if every actual value is positive."""
    if not (len(actual) and actual.min() > 0):
        return Ratios()
    ratios = predicted / actual
    mean = ratios.mean()
    if not np.isfinite(mean):
        return Ratios()
    work = ratios.copy()
    median = median_in_place(work)
    if median <= 0:
        return Ratios(median)
    ratios -= median
    cod = 100 * np.abs(ratios, out=work).mean() / median
    # The value is taken midway between the price and the prediction, so that neither's errors tilt the slope.
    np.divide(predicted, median, out=work)
    work += actual
    doublings = np.log2(work, out=work)
    doublings -= doublings[0]  # so that a constant is exactly 0
    doublings -= doublings.mean()
    slope = np.einsum("i,i->", doublings, ratios) / np.einsum("i,i->", doublings, doublings)
    return Ratios(median, cod, mean * actual.sum() / predicted.sum(), slope / median)


def median_in_place(values: np.ndarray) -> float:
    """Reorders the values. It is several times faster than `np.median`, which partitions more than once."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    values.partition(middle)
    return values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2
