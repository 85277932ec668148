"""Penalties for very many blocks at once.

REML alone would shrink most weak blocks to nothing and trust the few that noise favours. So each block's
variance is drawn towards the typical one of its kind, as if that had been seen in one more coefficient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from olserve_core.design import Layout, TermColumns
from olserve_core.estimators.estimator import Terms
from olserve_core.estimators.monotone import Monotone
from olserve_core.estimators.penalised import bounded
from olserve_core.estimators.reml import Problem, Ridge
from olserve_core.moments import Moments

_PRIOR_COEFFICIENTS = 2.0
_FIRST_PENALTY = 10.0
_PENALTY_RANGE = 1e-6, 1e9
_LARGEST_EFFECT = 2.0
"""A block whose effect varies more than so many times the response is cancelling a near copy's.
A penalty never falls so far in one round that it could come to that."""
_JITTER = 1e-5
"""Added to each sum of squares, as a share of it, so that single precision leaves the products definite."""


@dataclass(frozen=True)
class Blocks:
    """The `columns` of a fit, of which the `ranges` are penalised. Each range has a kind, as a number."""

    columns: np.ndarray
    ranges: Sequence[range]
    kinds: np.ndarray

    @classmethod
    def of(cls, layout: Layout, terms: Terms) -> Blocks:
        ranges = [block for term in terms for block in term.penalties]
        kinds = np.unique(
            [kind_of(layout, term, block) for term in terms for block in term.penalties], return_inverse=True
        )[1]
        return cls(layout.columns_of(terms), ranges, kinds)

    def problem(self, moments: Moments) -> Problem:
        n_free = len(self.columns) - sum(map(len, self.ranges))
        return Problem(moments, self.columns, self.ranges, n_free)

    def settle(self, moments: Moments, start: np.ndarray | None, n_rounds: int) -> Ridge:
        """The fit after some rounds of Fellner and Schall's update, which is all that prediction needs."""
        problem = self.problem(moments)
        if start is None:
            start = np.full(
                len(self.ranges), min(moments.n / 100, _FIRST_PENALTY) * moments.total_weight / moments.n
            )
        ridge = problem.at(start)
        for _ in range(n_rounds if self.ranges else 0):
            ridge = problem.at(self._updated(ridge))
        return ridge

    def _updated(self, ridge: Ridge) -> np.ndarray:
        squares, freedom = ridge.charges / ridge.penalties, ridge.freedom
        evidence = np.minimum(freedom, 1)
        logs = np.log(np.maximum(squares / freedom / ridge.variance, 1 / _PENALTY_RANGE[1]))
        typical = np.exp(np.bincount(self.kinds, evidence * logs) / np.bincount(self.kinds, evidence))
        prior = _PRIOR_COEFFICIENTS * typical[self.kinds]
        penalties = (freedom + _PRIOR_COEFFICIENTS) / (squares / ridge.variance + prior)
        moments = ridge.problem.moments
        effects = [_sum_of_squares(moments, block, ridge.coefficients) for block in self.ranges]
        excess = np.array(effects) / (_LARGEST_EFFECT * moments.matrix()[-1, -1])
        return np.maximum(penalties, ridge.penalties * excess**0.5).clip(*_PENALTY_RANGE)


def _sum_of_squares(moments: Moments, block: range, coefficients: np.ndarray) -> float:
    """Of a block's effect, about its mean."""
    own, products = slice(block.start, block.stop), moments.matrix()
    total = products[0, own] @ coefficients[own]
    return max(coefficients[own] @ products[own, own] @ coefficients[own] - total**2 / products[0, 0], 0)


def kind_of(layout: Layout, term: TermColumns, block: range) -> str:
    """The first word in the brackets of its first column's name. The levels of a factor have none."""
    return layout.names[block.start].removeprefix(term.label).strip("[]").partition(" ")[0]


def single_precision(products: np.ndarray, shift: np.ndarray, n: int) -> Moments:
    """Moments that take half the room, and in which no column is a combination of the others."""
    products = products.astype(np.float32)
    others = np.arange(1, len(products))
    products[others, others] *= 1 + _JITTER
    products[others, others] += 1e-20
    return Moments.of(products.astype(float), shift, n)


def rounded(values: np.ndarray) -> np.ndarray:
    """To the digits of single precision, which a stored model keeps in half the room."""
    return values.astype(np.float32).astype(float)


def moments_of(rows: np.ndarray, weights: np.ndarray) -> Moments:
    """Of shifted rows in single precision, with the response last."""
    scaled = rows * np.sqrt(weights, dtype=np.float32)[:, None]
    return single_precision(scaled.T @ scaled, np.zeros(rows.shape[1]), len(rows))


def regressed(ridge: Ridge, products: np.ndarray) -> np.ndarray:
    """The coefficients that a ridge would give other responses, from every column's products with them."""
    kept = ridge.problem.kept
    result = np.zeros(products.shape)
    result[kept] = linalg.cho_solve((ridge.factor, False), products[kept], check_finite=False)
    return result


def within_bounds(ridge: Ridge, coefficients: np.ndarray, monotone: Monotone) -> np.ndarray:
    """The coefficients nearest to these, as the ridge measures it, that keep the monotone directions."""
    moments, kept = ridge.problem.moments, ridge.problem.kept
    bounds = monotone.bounds(moments)
    if not len(bounds):
        return coefficients
    effects, _ = bounded(replace(ridge, effects=ridge.factor @ coefficients[kept]), bounds[:, kept])
    return monotone.snapped(ridge.coefficients_for(effects), moments)
