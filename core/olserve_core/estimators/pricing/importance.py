"""How much of a price model's variation each input column accounts for."""

import numpy as np

from olserve_core.estimators.estimator import Fit, Terms

_SHUFFLED_ROWS = 300


def importance_of(fit: Fit, terms: Terms, rows: np.ndarray) -> dict[str, float]:
    """Shares that sum to 1, largest first. The inputs of one term split its share evenly.

    An input has the variance of its own effect, and half the mean square by which the similarity changes
    when it is swapped among some of the `rows`. For an additive function, those are the same measure.
    """
    columns: dict[tuple[str, ...], list[int]] = {}
    for term in terms:
        columns.setdefault(term.inputs, []).extend(term.columns)
    rows = rows[:_SHUFFLED_ROWS]
    changes = np.roll(rows, len(rows) // 2, axis=0) - rows
    variances = dict.fromkeys((name for inputs in columns for name in inputs), 0.0)
    for inputs, own in columns.items():
        variance = fit.effect_variance(own)
        for similarity in fit.similarities if own else ():
            before = rows @ similarity.projection
            after = before + changes[:, own] @ similarity.projection[own]
            variance += np.mean((similarity.at(after) - similarity.at(before)) ** 2) / 2
        for name in inputs:
            variances[name] += float(variance) / len(inputs) + 1e-300
    total = sum(variances.values())
    return {name: variances[name] / total for name in sorted(variances, key=lambda name: -variances[name])}
