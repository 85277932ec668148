"""Ridge, the lasso and the elastic net, by coordinate descent on the moments.

It minimises RSS / 2n + λ(α‖b‖₁ + (1 - α)‖b‖² / 2) on columns scaled to unit variance, down a path of λ.
Cross-validation needs no rows either: a fold's errors follow from its own moments.
"""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from olserve_core.design import Layout
from olserve_core.design.groups import group_codes
from olserve_core.errors import InputError, Notice
from olserve_core.estimators.estimator import (
    Estimator,
    Fit,
    PathPoint,
    PenaltyPath,
    Terms,
    intercept_of,
    total_squares,
)
from olserve_core.estimators.monotone import Monotone
from olserve_core.formula import Role
from olserve_core.kernels import REORDER, kernel
from olserve_core.metrics import defined
from olserve_core.moments import Moments, Root, Sample, Scope
from olserve_core.parallel import in_threads
from olserve_core.partitions import PartitionedDesign
from olserve_core.partitions.keys import Folds
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe

_N_STRENGTHS = 100
_N_FOLDS = 10
_PATH_TOLERANCE, _FINAL_TOLERANCE = 1e-9, 1e-24
"""Of a sweep's largest squared change, relative to the response's variance."""
_MOST_SWEEPS = 1000

_SHRUNK = Notice(
    "penalised",
    "The penalty shrinks the coefficients on purpose, so they have no standard errors or tests, and the "
    "model has no F test, likelihood, AIC or BIC. To choose a model, compare errors on held-out rows.",
)


class ElasticNet(Estimator):
    name = "a penalty"

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        super().__init__(recipe, layout)
        self.require_classical()
        if layout.penalties or layout.terms_in(Role.ABSORBED) or recipe.loss != "squared":
            message = (
                "penalty does not go with s(), random effects, absorbed factors or a loss. Leave one out."
            )
            raise InputError("invalid_request", message)
        assert recipe.penalty
        self._penalty = recipe.penalty
        self._monotone = Monotone(layout, recipe.monotone)

    @classmethod
    def applies(cls, recipe: Recipe, layout: Layout) -> bool:
        return recipe.penalty is not None

    def fit(self, sample: Sample, terms: Terms, progress: Progress = silent, start: Fit | None = None) -> Fit:
        rule = self._penalty.strength
        folds = self._folds(sample, portion(progress, 0, 0.4)) if isinstance(rule, str) else []
        moments = reduce(add, folds) if folds else sample.moments(False, portion(progress, 0, 0.4))
        problem = self._problem(moments, terms)
        strengths = problem.strengths()

        def follow_path(index: int, report: Progress) -> np.ndarray:
            """On all the rows, and then without each fold."""
            own = self._problem(moments - folds[index - 1], terms) if index else problem
            path = own.path(strengths, report)
            return own.mean_squares(path, folds[index - 1]) if index else path

        path, *by_fold = in_threads(follow_path, 1 + len(folds), portion(progress, 0.4, 1))
        cv_mse, cv_std_error = np.full((2, len(strengths)), np.nan)
        if isinstance(rule, str):
            weights = [fold.total_weight for fold in folds]
            cv_mse = np.average(by_fold, axis=0, weights=weights)
            cv_std_error = np.sqrt(np.average((by_fold - cv_mse) ** 2, 0, weights) / (len(folds) - 1))
            best = cv_mse.argmin()
            rule = strengths[
                best if rule == "min" else np.argmax(cv_mse <= cv_mse[best] + cv_std_error[best])
            ]
        with np.errstate(all="ignore"):
            explained = 1 - problem.mean_squares(path, moments) / problem.variance
        numbers = ([*map(defined, each.tolist())] for each in (explained, cv_mse, cv_std_error))
        points = map(PathPoint, strengths.tolist(), np.count_nonzero(path, axis=1).tolist(), *numbers)
        fit = problem.fit(float(rule), path[np.abs(strengths - rule).argmin()])
        return replace(fit, path=PenaltyPath(self._penalty.alpha, float(rule), tuple(points)))

    def reduce(self, fit: Fit, terms: Terms) -> Fit:
        """The strength stays as it is."""
        assert fit.path
        problem = self._problem(fit.moments, terms)
        return problem.fit(fit.path.strength, fit.coefficients[problem.columns] * problem.scales)

    def _problem(self, moments: Moments, terms: Terms) -> _Problem:
        moments = moments.dense()
        bounds = self._monotone.bounds(moments)
        if (np.count_nonzero(bounds, axis=1) > 1).any():
            raise InputError("not_monotone", "With a penalty, only lines and steps can be monotone. Use s().")
        return _Problem(moments, self.layout, terms, self._penalty.alpha, np.sign(bounds).sum(axis=0))

    def _folds(self, sample: Sample, progress: Progress) -> list[Moments]:
        """The moments of each fold. A row's copies, and a group's rows, stay together."""
        group = self.recipe.group
        if isinstance(design := sample.design, PartitionedDesign):
            if not design.fits_in_memory:
                return self._hashed_folds(design, progress)
            sample = Sample(Scope(design.sampled()))
        units = np.arange(len(sample.positions)) if group is None else group_codes(sample.design, group)
        n_units = int(units.max()) + 1
        _require_three(n_units)
        numbers = (np.random.default_rng(self.recipe.seed).permutation(n_units) % _N_FOLDS)[units]

        def moments_of(fold: int, _: Progress) -> Moments:
            positions = sample.positions[numbers == fold]
            return sample.scope.moments_of(positions, False, sample.counts[positions])

        return in_threads(moments_of, min(_N_FOLDS, n_units), progress)

    def _hashed_folds(self, design: PartitionedDesign, progress: Progress) -> list[Moments]:
        folds = Folds.even(_N_FOLDS, (self.recipe.seed,), self.recipe.group)
        filled = [moments for moments in design.fold_moments(folds, progress) if moments.n]
        _require_three(len(filled))
        return filled


def _require_three(n_units: int) -> None:
    if n_units < 3:
        message = "Choosing lambda needs three or more rows or groups. Give lambda as a number."
        raise InputError("invalid_request", message)


class _Problem:
    """The `columns` that vary, at unit variance: their products with each other and with the response."""

    def __init__(
        self, moments: Moments, layout: Layout, terms: Terms, alpha: float, signs: np.ndarray
    ) -> None:
        self._moments, self._layout, self._alpha = moments, layout, alpha
        columns = layout.columns_of(terms)
        self._has_constant = 0 in columns[:1]
        spreads = moments.spreads
        varies = spreads**2 * moments.total_weight > 1e-12 * moments.norms
        self.columns = columns[varies[columns] & (columns > 0)]
        self.scales = spreads[self.columns]
        self._signs = signs[self.columns]
        self._means = moments.means * self._has_constant
        used = np.append(self.columns, -1)
        means, scales = self._means[used], np.append(self.scales, 1)
        products = moments.matrix()[np.ix_(used, used)] / moments.total_weight - np.outer(means, means)
        products /= np.outer(scales, scales)
        self._products = np.ascontiguousarray(products[:-1, :-1])
        self._targets = products[:-1, -1].copy()
        self.variance = max(products[-1, -1], 0.0)

    def strengths(self) -> np.ndarray:
        """As in glmnet: evenly in the log, down from the least that keeps every coefficient at 0."""
        largest = np.abs(self._targets).max(initial=0) / max(self._alpha, 1e-3) or 1.0
        ratio = 1e-4 if self._moments.n > len(self.columns) else 1e-2
        return largest * (1 + 1e-12) * np.geomspace(1, ratio, _N_STRENGTHS)

    def path(self, strengths: np.ndarray, progress: Progress) -> np.ndarray:
        """A row of scaled coefficients for each strength."""
        if not (self._alpha or self._signs.any()):
            values, vectors = np.linalg.eigh(self._products)
            return (self._targets @ vectors / (values + strengths[:, None])) @ vectors.T
        path = np.zeros((len(strengths) + 1, len(self.columns)))
        for index, strength in enumerate(strengths.tolist()):
            progress(index / len(strengths))
            path[index + 1] = self._descend(path[index], strength, _PATH_TOLERANCE)
        return path[1:]

    def mean_squares(self, path: np.ndarray, moments: Moments) -> np.ndarray:
        """Of the errors that each row of a path makes on other rows."""
        residuals = -self._coefficients(path)
        residuals[:, -1] = 1
        return np.einsum("ij,ji->i", residuals, moments.times(residuals.T)) / moments.total_weight

    def fit(self, strength: float, start: np.ndarray) -> Fit:
        moments = self._moments
        scaled = self._solve(strength, start)
        active = np.flatnonzero(scaled)
        ridge = strength * (1 - self._alpha)
        values, vectors = np.linalg.eigh(self._products[np.ix_(active, active)])
        spanned = values + ridge > 1e-10
        values, vectors = np.maximum(values[spanned], 0), vectors[:, spanned]
        root = np.zeros((len(moments.shift), len(values) + 1))
        root[self.columns[active], :-1] = vectors / np.sqrt(values + ridge) / self.scales[active, None]
        root[0] = np.append(-self._means @ root[:, :-1], self._has_constant)
        coefficients = self._coefficients(scaled[None])[0]
        rss = max(float(self.mean_squares(scaled[None], moments)[0]) * moments.total_weight, 0.0)
        return Fit(
            moments=moments,
            coefficients=coefficients,
            intercept=intercept_of(moments, coefficients),
            root=Root(root / np.sqrt(moments.total_weight)),
            aliased=np.arange(0),
            dependencies=Root(root[:, :0]),
            edf=float(self._has_constant + (values / (values + ridge)).sum()),
            rss=rss,
            ess=total_squares(moments, self._layout) - rss,
            is_biased=self._alpha > 0,
            df_by_column=np.full(len(moments.shift), np.nan),
            warnings=(_SHRUNK,),
        )

    def _solve(self, strength: float, start: np.ndarray) -> np.ndarray:
        """Descent finds the nonzero coefficients and their signs. Given those, the rest is linear."""
        scaled = start
        for _ in range(20):
            scaled = self._descend(scaled, strength, _FINAL_TOLERANCE)
            active = np.flatnonzero(scaled)
            system = self._products[np.ix_(active, active)] + strength * (1 - self._alpha) * np.eye(
                len(active)
            )
            signs = np.sign(scaled[active])
            slopes = self._targets[active] - strength * self._alpha * signs - system @ scaled[active]
            if np.square(slopes).max(initial=0) <= 100 * _FINAL_TOLERANCE * self.variance:
                break
            step = np.linalg.lstsq(system, slopes, 1e-12)[0]
            is_kinked = (strength * self._alpha > 0) | (self._signs[active] != 0)
            crossing = is_kinked & (signs * step < 0)
            scaled[active] += step * np.min(-scaled[active][crossing] / step[crossing], initial=1)
        return self._descend(scaled, strength, _FINAL_TOLERANCE)

    def _descend(self, start: np.ndarray, strength: float, tolerance: float) -> np.ndarray:
        scaled = start.copy()
        slopes = self._targets - self._products @ scaled
        lasso, ridge = strength * self._alpha, strength * (1 - self._alpha)
        _sweep(self._products, self._signs, lasso, ridge, tolerance * self.variance, scaled, slopes)
        return scaled

    def _coefficients(self, path: np.ndarray) -> np.ndarray:
        """For the shifted columns, from each row of scaled coefficients."""
        result = np.zeros((len(path), len(self._means)))
        result[:, self.columns] = path / self.scales
        result[:, 0] = self._means[-1] - result @ self._means
        return result


@kernel(fastmath=REORDER)
def _sweep(
    products: np.ndarray,
    signs: np.ndarray,
    lasso: float,
    ridge: float,
    tolerance: float,
    b: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Minimise over each coefficient in turn until none moves. `slopes` is X'(y - Xb) / n throughout.

    A coefficient keeps its entry of `signs`, unless that is 0.
    """
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for j in range(len(b)):
            alone = slopes[j] + products[j, j] * b[j]
            shrunk = alone - min(max(alone, -lasso), lasso)
            change = (0.0 if shrunk * signs[j] < 0 else shrunk / (products[j, j] + ridge)) - b[j]
            if change != 0:
                b[j] += change
                largest = max(largest, change * change)
                for k in range(len(b)):
                    slopes[k] -= change * products[j, k]
        if largest <= tolerance:
            return
