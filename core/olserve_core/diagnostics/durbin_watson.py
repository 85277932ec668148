"""The Durbin-Watson test, with the p-value of lmtest's `dwtest`: exact on few rows, and else normal.

The statistic is e'Ae / e'e, where A = D'D and D takes the differences of consecutive rows.
"""

import numpy as np
from scipy import special

from olserve_core.diagnostics.rows import Influence
from olserve_core.moments.coordinates import Parts, squared_lengths

_FEWEST_FOR_NORMAL = 100
_STEP = 0.1


def durbin_watson(rows: Influence) -> tuple[float, float]:
    """The statistic, and the chance of a lower one from independent normal errors."""
    steps = np.diff(rows.pearson)
    statistic = float(steps @ steps / (rows.pearson @ rows.pearson))
    if rows.fit.df_residual < 2:
        return statistic, np.nan
    if len(rows) < _FEWEST_FOR_NORMAL:
        return statistic, _chance_negative(_eigenvalues(rows) - statistic)
    mean, variance = _moments(rows)
    return statistic, float(special.ndtr((statistic - mean) / np.sqrt(variance))) if variance > 0 else np.nan


def _eigenvalues(rows: Influence) -> np.ndarray:
    """Of A, within the space of the residuals."""
    q = rows.design.times(rows.fit.root.expanded, rows.fit.moments.shift)
    whole = np.linalg.qr(q if rows.scale is None else q * rows.scale[:, None], mode="complete")[0]
    steps = np.diff(whole[:, q.shape[1] :], axis=0)
    return np.linalg.eigvalsh(steps.T @ steps)


def _chance_negative(weights: np.ndarray) -> float:
    """P(Σ weight × χ²₁ < 0), by inverting the moment generating function M.

    The path s = c + it passes near the saddle point, which keeps the digits of a tiny probability. In log t,
    the trapezoid rule converges geometrically.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)

    def log_integrand(s: np.ndarray) -> np.ndarray:
        """log(M(s) / -s)."""
        return -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - np.log(-s)

    candidates = special.expit(np.linspace(-8, 8, 33)) / (2 * weights.min())
    c = candidates[log_integrand(candidates).argmin()]
    t = -c * np.exp(np.arange(-35, 35, _STEP))
    return float(np.clip(np.exp(log_integrand(c + 1j * t)).real @ t * _STEP / np.pi, 0, 1))


def _moments(rows: Influence) -> tuple[float, float]:
    """The statistic's mean and variance, from Q'AQ and the sum of the squares of AQ."""
    coordinates, n, df = rows.coordinates, len(rows), rows.fit.df_residual
    curvatures = np.empty(n)

    def steps_of(block: slice) -> Parts:
        """Rows of DQ. Repeating the two end rows makes their differences the rows of AQ."""
        positions = np.arange(block.start - 1, block.stop + 1).clip(0, n - 1)
        steps = [part[1:] - part[:-1] for part in coordinates.rows(positions, rows.scale)]
        curvatures[block] = squared_lengths([part[1:] - part[:-1] for part in steps])
        return [part[1:] for part in steps]

    qaq = coordinates.products(steps_of)
    first = 2 * (n - 1) - np.trace(qaq.axes) - qaq.levels.trace()
    squares = np.vdot(qaq.axes, qaq.axes) + 2 * np.vdot(qaq.mixed, qaq.mixed) + qaq.levels.power(2).sum()
    second = 2 * (3 * n - 4) - 2 * curvatures.sum() + squares
    return first / df, 2 * (second - first**2 / df) / (df * (df + 2))
