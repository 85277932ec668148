"""Whether a model's prices are too high or too low, by enough to matter and by more than chance."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr, stdtr

from olserve_core.errors import Notice

MATERIAL_SHARE = 0.05
_SIGNIFICANCE = 0.01


def bias_warnings(actual: np.ndarray, value: np.ndarray, is_median: bool) -> Iterator[Notice]:
    """A value that `is_median`, as a log model's is, is judged by the median error. Others, by the mean."""
    errors = value - actual
    is_positive = actual.min() > 0
    scale = actual.mean() if is_positive else actual.std()
    with np.errstate(all="ignore"):
        if is_median:
            share = np.median(errors / (actual if is_positive else scale))
            n_high = np.count_nonzero(errors > 0)
            n_low = np.count_nonzero(errors < 0)
            p_value = 2 * bdtr(min(n_high, n_low), n_high + n_low, 0.5)
        else:
            share = errors.mean() / scale
            t_value = errors.mean() / errors.std() * np.sqrt(len(errors) - 1)
            p_value = 2 * stdtr(len(errors) - 1, -abs(t_value))
    if MATERIAL_SHARE < abs(share) < np.inf and p_value < _SIGNIFICANCE:
        size = f"{abs(share):.1%}" if is_positive else f"{abs(share) * scale:.4g}"
        yield Notice(
            "material_bias",
            f"The predictions are {size} too {'high' if share > 0 else 'low'} "
            f"{'for the median row' if is_median else 'on average'}. Fit again with these or newer rows.",
        )
