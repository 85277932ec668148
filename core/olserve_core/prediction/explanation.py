"""A value as a base and one contribution for each input column."""

import numpy as np

from olserve_core.design.response import Inverse
from olserve_core.prediction.results import Contribution, Explanation
from olserve_core.prediction.scorer import Scorer


def explain(scorer: Scorer, inverse: Inverse, feeds: np.ndarray) -> list[Explanation]:
    shares = scorer.contributions(feeds)
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")
    shares = np.take_along_axis(shares, order, axis=1)
    with np.errstate(all="ignore"):
        base, up, down = inverse(scorer.base + np.array([0.0, 1.0, -1.0])).tolist()
        multiplies = bool(inverse.steps) and up != base and abs(up * down - base * base) < 1e-12 * base * base
        if multiplies:
            shares = inverse(scorer.base + shares) / base
        elif inverse.steps:  # the change in the response's units, split as it is on the model's scale
            total = shares.sum(axis=1, keepdims=True)
            shares *= np.where(total == 0, 1, (inverse(scorer.base + total) - base) / total)
    names = np.array(scorer.explained, object)[order].tolist()
    if multiplies:
        return [
            Explanation(base, "multiply", [Contribution(c, multiplier=s) for c, s in zip(*row)])
            for row in zip(names, shares.tolist())
        ]
    return [Explanation(base, "add", list(map(Contribution, *row))) for row in zip(names, shares.tolist())]
