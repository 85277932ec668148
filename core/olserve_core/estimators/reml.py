"""Least squares with a ridge penalty on each of some blocks, and the penalties that REML chooses.

The coefficients minimise P = ‖y - Xb‖² + Σ λₖ‖bₖ‖². With H = X'X + Λ, qₖ columns in block k and p free ones,
REML minimises the deviance log|H| - Σ qₖ log λₖ + (n - p) log P. Its slope in log λₖ is λₖ‖bₖ‖²/σ² - γₖ,
where γₖ = qₖ - λₖ tr(H⁻¹)ₖₖ is the block's effective degrees of freedom and σ² = P / (n - p).

So at the optimum each log(γₖσ² / λₖ‖bₖ‖²) is 0. Adding that to log λₖ is the update of Fellner and Schall.
Here it is solved by Newton's method, which takes a handful of steps, even to a variance of zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from olserve_core.moments import Moments, Root
from olserve_core.moments.levels import Elimination
from olserve_core.moments.numbering import to_narrow, within
from olserve_core.moments.solution import with_levels
from olserve_core.progress import Progress, silent

_NO_FREEDOM = 1e-7
"""A block with fewer degrees of freedom, and pulled towards fewer still, has a variance of zero."""
_LONGEST_STEP = 4.0
_LEAST_PENALTY = 1e-11
"""Relative to the block's cross-products. Data with no noise would take it to 0."""
_MOST_STEPS = 100


class Problem:
    """`columns` are those of the fit, less any aliased ones, and `blocks` the penalised among them."""

    def __init__(self, moments: Moments, columns: np.ndarray, blocks: Sequence[range], n_free: int) -> None:
        wide = moments.wide
        self.moments = moments
        self.df = max(moments.n - n_free, 1)
        self.sizes = np.array([len(block) for block in blocks], float)
        self.kept = to_narrow(columns, wide)
        self.wide_block = next((k for k, block in enumerate(blocks) if block == wide), None)
        narrow = columns[~within(columns, wide)]
        self.members = np.array([within(narrow, block) for block in blocks], float).reshape(-1, len(narrow))
        """Blocks × kept columns: 1 where the column is in the block."""
        self._levels = columns[within(columns, wide)]
        spreads = moments.spreads**2 * moments.total_weight
        self.scales = np.array([_typical(spreads[block.start : block.stop]) for block in blocks])
        """For each block, a penalty that would about halve its coefficients."""

    def at(self, penalties: np.ndarray) -> Ridge:
        if self.wide_block is None:
            narrow, elimination = self._unpenalised
        else:
            narrow, elimination = self.moments.eliminate(self._levels, penalties[self.wide_block])
        products = narrow.matrix()
        system = products[np.ix_(self.kept, self.kept)]
        system[np.diag_indices_from(system)] += penalties @ self.members
        factor = linalg.cholesky(system.T, overwrite_a=True, check_finite=False)
        effects = linalg.solve_triangular(factor, products[self.kept, -1], trans="T", check_finite=False)
        penalised_rss = max(products[-1, -1] - effects @ effects, 1e-14 * narrow.norms[-1], 1e-300)
        return Ridge(self, penalties, elimination, factor, effects, penalised_rss)

    def optimise(
        self, start: np.ndarray | None = None, tolerance: float = 1e-6, progress: Progress = silent
    ) -> Ridge:
        """The fit at REML's penalties, whose logs are right to about the `tolerance`."""
        ridge = self.at(self.scales if start is None else start)
        for count in range(_MOST_STEPS if len(self.sizes) else 0):
            progress(1 - 0.8**count)
            moving = ridge.moving
            if np.abs(ridge.pulls[moving]).max(initial=0) < tolerance:
                break
            trials = (self._improved(ridge, moving, step) for step in _steps(ridge, moving))
            better = next(filter(None, trials), None)
            if better is None:
                break
            ridge = better
        return ridge

    def _improved(self, ridge: Ridge, moving: np.ndarray, step: np.ndarray) -> Ridge | None:
        penalties = ridge.penalties.copy()
        penalties[moving] *= np.exp(step.clip(-_LONGEST_STEP, _LONGEST_STEP))
        try:
            trial = self.at(np.maximum(penalties, _LEAST_PENALTY * self.scales))
        except np.linalg.LinAlgError:
            return None
        rounding = 1e-14 * self.df * self.moments.norms[-1] / ridge.penalised_rss + 1e-9
        return trial if trial.deviance <= ridge.deviance + rounding else None

    @cached_property
    def _unpenalised(self) -> tuple[Moments, Elimination | None]:
        return self.moments.eliminate(self._levels) if len(self._levels) else (self.moments.narrow(), None)


@dataclass(frozen=True)
class Ridge:
    """The fit at some penalties. `factor` is R, with R'R the kept columns' part of H once any levels are
    eliminated, and `effects` is R times the coefficients."""

    problem: Problem
    penalties: np.ndarray
    elimination: Elimination | None
    factor: np.ndarray
    effects: np.ndarray
    penalised_rss: float

    @cached_property
    def inverse(self) -> np.ndarray:
        return linalg.lapack.dtrtri(self.factor)[0] if len(self.factor) else self.factor

    @cached_property
    def coefficients(self) -> np.ndarray:
        return self.coefficients_for(self.effects)

    def coefficients_for(self, effects: np.ndarray) -> np.ndarray:
        narrow = self._on_narrow(linalg.solve_triangular(self.factor, effects, check_finite=False))
        return with_levels(narrow, self.problem.moments.wide, self.elimination)

    @property
    def root(self) -> Root:
        variances = 1 / self.elimination.totals if self.elimination else None
        return Root(self._on_narrow(self.inverse), self.problem.moments.wide, self.elimination, variances)

    @property
    def variance(self) -> float:
        return self.penalised_rss / self.problem.df

    @cached_property
    def deviance(self) -> float:
        problem = self.problem
        log_determinant = 2 * np.log(self.factor.diagonal()).sum()
        if self.elimination and problem.wide_block is not None:
            log_determinant += np.log(self.elimination.totals).sum()
        return (
            log_determinant - problem.sizes @ np.log(self.penalties) + problem.df * np.log(self.penalised_rss)
        )

    def charges_of(self, coefficients: np.ndarray) -> np.ndarray:
        """λₖ‖bₖ‖² for each block."""
        problem, wide = self.problem, self.problem.moments.wide
        squares = np.square(coefficients)
        lengths = problem.members @ np.delete(squares, slice(wide.start, wide.stop))[problem.kept]
        if problem.wide_block is not None:
            lengths[problem.wide_block] = squares[wide.start : wide.stop].sum()
        return self.penalties * lengths

    @cached_property
    def charges(self) -> np.ndarray:
        return np.maximum(self.charges_of(self.coefficients), 1e-40 * self.variance)

    @cached_property
    def freedom(self) -> np.ndarray:
        """γₖ for each block."""
        return np.maximum(self.problem.sizes - self.penalties * self._traces, 1e-14)

    @cached_property
    def pulls(self) -> np.ndarray:
        """log(γₖσ² / λₖ‖bₖ‖²), which is positive where the penalty should rise."""
        return np.log(self.freedom * self.variance / self.charges)

    @property
    def is_zero(self) -> np.ndarray:
        """Which blocks are shrunk to nothing, or have nothing to add to the free columns."""
        return (self.freedom < _NO_FREEDOM) & (self.pulls > 0) | (self.freedom < 1e-3 * _NO_FREEDOM)

    @property
    def moving(self) -> np.ndarray:
        """Which penalties are at neither end of their range."""
        is_least = (self.penalties <= 1.01 * _LEAST_PENALTY * self.problem.scales) & (self.pulls < 0)
        return ~(self.is_zero | is_least)

    @cached_property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of `freedom` and of `charges`, with a column for each log λ."""
        problem, covariance = self.problem, self._covariance
        overlaps = problem.members @ np.square(covariance) @ problem.members.T
        by_block = problem.members * linalg.solve_triangular(self.factor, self.effects, check_finite=False)
        own = np.zeros(len(problem.sizes))
        if self.elimination and (k := problem.wide_block) is not None:
            totals, wide = self.elimination.totals, problem.moments.wide
            spread = self._spread_links
            overlaps[k] = overlaps[:, k] = problem.members @ np.einsum("ij,ji->i", spread, covariance)
            overlaps[k, k] = (totals**-2).sum() + 2 * np.vdot(covariance, self._links_squared(3))
            overlaps[k, k] += np.vdot(spread, spread.T)
            levels = self.coefficients[wide.start : wide.stop]
            by_block[k] = -self.elimination.sums.combined((levels / totals)[None])[0, problem.kept]
            own[k] = levels @ (levels / totals)
        pairs = np.outer(self.penalties, self.penalties)
        of_freedom = pairs * overlaps - np.diag(self.penalties * self._traces)
        of_charges = np.diag(self.charges) - 2 * pairs * (by_block @ covariance @ by_block.T + np.diag(own))
        return of_freedom, of_charges

    def satterthwaite(self) -> np.ndarray:
        """Degrees of freedom for each kept column's t test, which allow for the penalties being estimated."""
        problem, moving, covariance = self.problem, self.moving, self._covariance
        of_freedom, of_charges = self.slopes
        shares = self.charges / self.penalised_rss
        hessian = (of_charges - np.outer(self.charges, shares)) / self.variance - of_freedom
        squares = problem.members @ np.square(covariance)
        if problem.wide_block is not None:
            squares[problem.wide_block] = np.einsum("ij,ji->i", self._spread_links, covariance)
        gradients = (shares[:, None] - self.penalties[:, None] * squares / covariance.diagonal())[moving]
        solved = np.linalg.lstsq(hessian[np.ix_(moving, moving)], gradients)[0]
        return 1 / (1 / problem.df + np.maximum(np.einsum("kj,kj->j", gradients, solved), 0))

    @cached_property
    def _covariance(self) -> np.ndarray:
        """The kept columns' part of H⁻¹."""
        return self.inverse @ self.inverse.T

    @cached_property
    def _traces(self) -> np.ndarray:
        """Of each block's part of H⁻¹."""
        problem = self.problem
        traces = problem.members @ np.einsum("ij,ij->i", self.inverse, self.inverse)
        if self.elimination and problem.wide_block is not None:
            traces[problem.wide_block] = (1 / self.elimination.totals).sum() + np.trace(self._spread_links)
        return traces

    @cached_property
    def _spread_links(self) -> np.ndarray:
        """H⁻¹K'K, for the links K."""
        return self._covariance @ self._links_squared(2)

    def _links_squared(self, power: int) -> np.ndarray:
        """C'W⁻ᵖC on the kept columns."""
        assert self.elimination
        kept = self.problem.kept
        return self.elimination.sums.products(self.elimination.totals**-power)[np.ix_(kept, kept)]

    def _on_narrow(self, rows: np.ndarray) -> np.ndarray:
        """With a row for every narrow column, where it had one for each that is kept."""
        moments = self.problem.moments
        result = np.zeros((len(moments.shift) - len(moments.wide), *rows.shape[1:]))
        result[self.problem.kept] = rows
        return result


def _steps(ridge: Ridge, moving: np.ndarray) -> list[np.ndarray]:
    """Changes of the log penalties to try in turn: Newton's, and then ever safer ones."""
    of_freedom, of_charges = ridge.slopes
    jacobian = of_freedom / ridge.freedom[:, None] - of_charges / ridge.charges[:, None]
    jacobian = (jacobian + ridge.charges / ridge.penalised_rss)[np.ix_(moving, moving)]
    # On the way to a variance of zero the pull levels off, and may even grow. Then take a long step along it.
    np.fill_diagonal(jacobian, np.minimum(jacobian.diagonal(), -0.01))
    pulls = ridge.pulls[moving]
    newton = np.linalg.lstsq(jacobian, -pulls)[0].clip(-_LONGEST_STEP, _LONGEST_STEP)
    apart = (pulls / -jacobian.diagonal()).clip(-_LONGEST_STEP, _LONGEST_STEP)
    return [newton, newton / 3, apart / 2, pulls, pulls / 4]


def _typical(squares: np.ndarray) -> float:
    positive = squares[squares > 0]
    return float(np.exp(np.log(positive).mean())) if len(positive) else 1.0
