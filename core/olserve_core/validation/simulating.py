"""How selection strategies behave when a model is the truth, and only its errors are drawn again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from olserve_core.cost import refit_seconds
from olserve_core.design import Layout
from olserve_core.design.splits import generator, require_few
from olserve_core.errors import InputError, Notice
from olserve_core.limits import MAX_COMPARED, MAX_SIMULATED_ESTIMATES
from olserve_core.model.summary import t_quantile
from olserve_core.moments import Sample, Scope
from olserve_core.parallel import single_threaded_blas
from olserve_core.prediction.model import Model
from olserve_core.procedures import Procedure, Refit
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe
from olserve_core.selection import Strategy
from olserve_core.selection.row_criteria import error_estimator
from olserve_core.selection.subspace import Space
from olserve_core.table import Data, as_table
from olserve_core.validation.study import Plan, run
from olserve_core.validation.truth import Truth

_Runs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)


@dataclass(frozen=True)
class Estimates:
    """One coefficient over the runs, counted as 0 when dropped. `quantiles` are of the estimates.

    `coverage` is how often its confidence interval held the truth, among the runs that estimated it.
    """

    name: str
    truth: float
    bias: float
    mse: float
    quantiles: dict[str, float]
    coverage: float | None = None


@dataclass(frozen=True)
class Behaviour:
    """A strategy's record. The full model has the method `full`, and no criterion or other option."""

    method: str
    criterion: str | None
    term_frequency: dict[str, float]
    true_model_share: float
    mean_terms: float
    prediction_error_ratio: float
    estimated_error_ratio: float | None
    coefficients: tuple[Estimates, ...]
    keep: tuple[str, ...] = ()
    max_size: int | None = None
    top: int | None = None
    time_limit: float | None = None


@dataclass(frozen=True)
class Simulation:
    runs: int
    n_obs: int
    sigma: float
    true_terms: tuple[str, ...]
    strategies: tuple[Behaviour, ...]
    warnings: tuple[Notice, ...]


def simulate(
    model: Model,
    data: Data,
    formula: str,
    strategies: Sequence[Strategy],
    runs: int = 200,
    seed: int = 0,
    progress: Progress = silent,
) -> Simulation:
    """Select from the terms of `formula` again and again, on the model's fitted values plus normal errors."""
    return run(SimulationStudy(model, data, formula, strategies, runs, seed), progress)


class SimulationStudy:
    """A chunk gives four arrays by strategy and run: the terms chosen, the estimates, their intervals' half
    widths, and three errors.

    Those are the expected error on new responses, and the criterion's estimates of it for the chosen model
    and for the full one. The last strategy, None, is the full model.
    """

    chunk_type: Any = _Runs

    def __init__(
        self, model: Model, data: Data, formula: str, strategies: Sequence[Strategy], runs: int, seed: int
    ) -> None:
        if not (1 <= len(strategies) <= MAX_COMPARED and runs >= 1 and seed >= 0):
            message = f"Give 1 to {MAX_COMPARED} strategies, 1 or more runs, and a seed of 0 or more."
            raise InputError("invalid_request", message)
        require_few(runs, "runs")
        self._model, self._truth = model, Truth(model, as_table(data), formula)
        self._strategies, self._runs, self._seed = (*strategies, None), runs, seed
        design = self._truth.design
        if runs * len(self._strategies) * design.layout.width > MAX_SIMULATED_ESTIMATES:
            message = (
                f"That is over {MAX_SIMULATED_ESTIMATES:,} estimates. Use fewer runs, strategies or terms."
            )
            raise InputError("too_many_resamples", message)
        self._recipes = [
            Recipe(formula, group=model.recipe.group, selection=each) for each in self._strategies
        ]
        for recipe in self._recipes:
            Procedure(recipe, design.layout)
        seconds = [refit_seconds(recipe, design) for recipe in self._recipes]
        self.plan = Plan.of(runs, runs * sum(seconds), seconds[-1])

    @single_threaded_blas()
    def run_chunk(self, numbers: range, progress: Progress = silent) -> _Runs:
        truth, (design, response) = self._truth, self._truth.with_own_response()
        terms = design.layout.terms
        scope = Scope(design)
        weights = np.ones(len(design)) if design.weights is None else design.weights
        procedures = [Procedure(recipe, design.layout) for recipe in self._recipes]
        shape = len(self._strategies), len(numbers)
        chosen, errors = np.zeros((*shape, len(terms)), bool), np.ones((*shape, 3))
        estimates = np.zeros((*shape, design.layout.width))
        margins = np.full(estimates.shape, np.nan)
        for index, number in enumerate(numbers):
            share = portion(progress, index / len(numbers), (index + 1) / len(numbers))
            noise = generator(self._seed, number).normal(0, truth.sigma, len(design)) / np.sqrt(weights)
            response[design.rows] = truth.mean + noise
            sample = Sample(scope, np.ones(len(design), np.int64))
            for which, procedure in enumerate(procedures):
                share(0)
                refit = procedure(sample, share, seed=number)
                chosen[which, index] = np.isin(
                    [term.label for term in terms], [term.label for term in refit.terms]
                )
                estimates[which, index] = refit.fit.estimates
                if refit.fit.is_least_squares:
                    columns, own = _margins(refit, self._model.recipe.level)
                    margins[which, index, columns] = own
                misses = noise - design.residuals(refit.fit.coefficients, refit.fit.moments.shift)
                errors[which, index, 0] = truth.sigma**2 + (weights * misses**2).mean()
                if procedure.search and procedure.search.strategy.needs_rows:
                    errors[which, index, 1:] = _own_estimates(procedure, refit, number, share)
        return chosen, estimates, margins, errors

    def combine(self, chunks: Iterable[_Runs], progress: Progress = silent) -> Simulation:
        chosen, estimates, margins, errors = (np.concatenate(each, axis=1) for each in zip(*chunks))
        truth, layout, coefficients = self._truth, self._truth.design.layout, self._truth.coefficients()
        expected, estimated, estimated_in_full = errors.mean(axis=1).T.tolist()
        labels, warnings = [term.label for term in layout.terms], list(truth.warnings())
        behaviours = tuple(
            Behaviour(
                method=strategy.method if strategy else "full",
                criterion=strategy.criterion if strategy else None,
                term_frequency=dict(zip(labels, chosen[at].mean(axis=0).tolist())),
                true_model_share=float(
                    (chosen[at] == truth.has_term).all(axis=1).mean() * (not truth.lacking)
                ),
                mean_terms=float(chosen[at].sum(axis=1).mean()),
                prediction_error_ratio=expected[at] / expected[-1],
                estimated_error_ratio=estimated[at] / estimated_in_full[at]
                if strategy and strategy.needs_rows and isfinite(estimated_in_full[at])
                else None,
                coefficients=tuple(_summarise(layout, estimates[at], margins[at], coefficients)),
                keep=strategy.keep if strategy else (),
                max_size=strategy.max_size if strategy else None,
                top=strategy.top if strategy else None,
                time_limit=strategy.time_limit if strategy else None,
            )
            for at, strategy in enumerate(self._strategies)
        )
        if not np.isfinite(estimated_in_full).all():
            message = "A row has leverage 1 in the full model, so estimated_error_ratio is undefined for cv."
            warnings.append(Notice("undefined_cv", message))
        true_terms = self._model.summary.terms
        return Simulation(self._runs, len(truth.design), truth.sigma, true_terms, behaviours, tuple(warnings))


def _margins(refit: Refit, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns that have an estimate, and half the width of their confidence intervals."""
    fit = refit.fit
    columns = np.setdiff1d(refit.estimator.layout.columns_of(refit.terms), fit.aliased, True)
    return columns, t_quantile(level, fit.df_test) * np.sqrt(fit.variances(fit.unshifting(columns)))


def _summarise(
    layout: Layout, estimates: np.ndarray, margins: np.ndarray, truth: np.ndarray
) -> Iterator[Estimates]:
    biases, squares = (estimates - truth).mean(axis=0), np.square(estimates - truth).mean(axis=0)
    quantiles = np.quantile(estimates, QUANTILES, axis=0).T.tolist()
    n_covered = (np.abs(estimates - truth) <= margins).sum(axis=0).tolist()
    n_kept = np.isfinite(margins).sum(axis=0).tolist()
    for j in layout.columns_of().tolist():
        by_level = dict(zip(map(str, QUANTILES), quantiles[j]))
        coverage = n_covered[j] / n_kept[j] if n_kept[j] else None
        yield Estimates(
            layout.names[j], float(truth[j]), float(biases[j]), float(squares[j]), by_level, coverage
        )


def _own_estimates(procedure: Procedure, refit: Refit, seed: int, progress: Progress) -> np.ndarray:
    """The criterion's errors for the chosen terms and for all the terms."""
    search, scope = procedure.search, refit.sample.scope
    assert search
    estimate_errors = error_estimator(search.strategy.criterion, scope.design, seed, procedure.recipe.group)
    assert estimate_errors
    terms = scope.design.layout.terms
    models = [[terms.index(term) for term in refit.terms], list(range(len(terms)))]
    return estimate_errors(
        Space.of(search, refit.sample.moments(scope.needs_precision)), (), models, progress
    )
