"""How selection strategies behave when a model is the truth, and only its errors are drawn again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.design import Design, prepare
from olserve_core.design.source import Source
from olserve_core.errors import InputError, Notice, listing
from olserve_core.fitting import residuals
from olserve_core.fitting.summary import defined
from olserve_core.formula import Name
from olserve_core.limits import MAX_COMPARED, MAX_SIMULATED_ESTIMATES
from olserve_core.model import Model
from olserve_core.progress import Progress, portion, silent
from olserve_core.selection import Search, Strategy
from olserve_core.selection.row_criteria import judge_for
from olserve_core.selection.subspace import Space
from olserve_core.table import Column, Data, Table, as_table
from olserve_core.validation.refit import Refit, refit_seconds, select_terms
from olserve_core.validation.samples import Sample, Scope, linear_predictions
from olserve_core.validation.splits import generator, require_few
from olserve_core.validation.study import Plan, pack, run, unpack

QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)


@dataclass(frozen=True)
class Estimates:
    """One coefficient over the runs, counted as 0 when dropped. `quantiles` are of the estimates."""

    name: str
    truth: float
    bias: float
    mse: float
    quantiles: dict[str, float]


@dataclass(frozen=True)
class Behaviour:
    """A strategy's record. The full model has the method `full`, and no criterion."""

    method: str
    criterion: str | None
    term_frequency: dict[str, float]
    true_model_share: float
    mean_terms: float
    prediction_error_ratio: float
    estimated_error_ratio: float | None
    coefficients: tuple[Estimates, ...]


@dataclass(frozen=True)
class Simulation:
    runs: int
    n_obs: int
    sigma: float
    true_terms: tuple[str, ...]
    strategies: tuple[Behaviour, ...]
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class _Runs:
    """Indexed by run and strategy. `errors` holds the expected error on new responses, then the criterion's
    estimates of it for the chosen model and for the full one."""

    chosen: np.ndarray
    estimates: np.ndarray
    errors: np.ndarray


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
    def __init__(
        self, model: Model, data: Data, formula: str, strategies: Sequence[Strategy], runs: int, seed: int
    ) -> None:
        if not (1 <= len(strategies) <= MAX_COMPARED and runs >= 1 and seed >= 0):
            message = f"Give 1 to {MAX_COMPARED} strategies, 1 or more runs, and a seed of 0 or more."
            raise InputError("invalid_request", message)
        require_few(runs, "runs")
        if not model.fit.sigma:
            message = "The model fits its rows exactly, so it has no errors to draw. Use a smaller model."
            raise InputError("invalid_request", message)
        self._model, self._strategies, self._runs, self._seed = model, strategies, runs, seed
        self._sigma, self._table = model.fit.sigma, as_table(data)
        truth, self._design = _on_common_rows(model, self._table, formula)
        self._mean = linear_predictions(truth, model.solution)
        layout = self._design.layout
        if runs * (len(strategies) + 1) * layout.width > MAX_SIMULATED_ESTIMATES:
            message = (
                f"That is over {MAX_SIMULATED_ESTIMATES:,} estimates. Use fewer runs, strategies or terms."
            )
            raise InputError("too_many_resamples", message)
        for strategy in strategies:
            Search.of(layout, strategy)
        if (
            layout.width > len(self._design)
            and not Refit.of(Sample(Scope(self._design))).solution.df_residual
        ):
            message = f"The formula fits all {len(self._design):,} rows exactly. Give it fewer terms."
            raise InputError("saturated_scope", message)
        seconds = sum(refit_seconds(self._design, strategy) for strategy in (*strategies, None))
        self.plan = Plan.of(runs, runs * seconds)

    def run_chunk(self, chunk: int, progress: Progress = silent) -> bytes:
        design, response = self._with_own_response()
        numbers, layout, scope = self.plan.tasks(chunk), design.layout, Scope(design)
        weights = np.ones(len(design)) if design.weights is None else design.weights
        shape = len(numbers), len(self._strategies) + 1
        found = _Runs(
            np.zeros((*shape, len(layout.terms)), bool),
            np.zeros((*shape, layout.width)),
            np.ones((*shape, 3)),
        )
        for index, number in enumerate(numbers):
            share = portion(progress, index / len(numbers), (index + 1) / len(numbers))
            noise = generator(self._seed, number).normal(0, self._sigma, len(design)) / np.sqrt(weights)
            response[design.rows] = self._mean + noise
            sample = Sample(scope, np.ones(len(design), np.int64))
            for which, strategy in enumerate((*self._strategies, None)):
                share(0)
                terms = (
                    range(len(layout.terms))
                    if strategy is None
                    else select_terms(strategy, sample, number, share)
                )
                solution = Refit.of(sample, [layout.terms[term] for term in terms]).solution
                found.chosen[index, which, list(terms)] = True
                found.estimates[index, which] = solution.estimates
                misses = noise - residuals(design, solution)
                found.errors[index, which, 0] = self._sigma**2 + (weights * misses**2).mean()
                if strategy is not None and strategy.needs_rows:
                    found.errors[index, which, 1:] = _own_estimates(strategy, sample, terms, number, share)
        return pack(found)

    def combine(self, chunks: Iterable[bytes], progress: Progress = silent) -> Simulation:
        parts = [unpack(chunk, _Runs) for chunk in chunks]
        chosen, estimates, errors = (np.concatenate(each) for each in zip(*(vars(p).values() for p in parts)))
        layout, errors = self._design.layout, errors.mean(axis=0)
        true_keys = {term.term.key for term in self._model.layout.terms}
        is_true = np.array([term.term.key in true_keys for term in layout.terms], bool)
        truth, warnings = self._true_coefficients(is_true)
        columns, behaviours = layout.columns_of(), []
        for which, strategy in enumerate((*self._strategies, None)):
            misses = estimates[:, which] - truth
            facts = np.column_stack([truth, misses.mean(axis=0), np.square(misses).mean(axis=0)]).tolist()
            quantiles = np.quantile(estimates[:, which], QUANTILES, axis=0).T.tolist()
            found_truth = (chosen[:, which] == is_true).all(axis=1) & (is_true.sum() == len(true_keys))
            with np.errstate(all="ignore"):
                estimated = (
                    defined(errors[which, 1] / errors[which, 2]) if np.isfinite(errors[which, 2]) else None
                )
            behaviours.append(
                Behaviour(
                    method=strategy.method if strategy else "full",
                    criterion=strategy.criterion if strategy else None,
                    term_frequency=dict(
                        zip((t.label for t in layout.terms), chosen[:, which].mean(axis=0).tolist())
                    ),
                    true_model_share=float(found_truth.mean()),
                    mean_terms=float(chosen[:, which].sum(axis=1).mean()),
                    prediction_error_ratio=float(errors[which, 0] / errors[-1, 0]),
                    estimated_error_ratio=estimated if strategy and strategy.needs_rows else None,
                    coefficients=tuple(
                        Estimates(layout.names[j], *facts[j], dict(zip(map(str, QUANTILES), quantiles[j])))
                        for j in columns.tolist()
                    ),
                )
            )
        if not np.isfinite(errors).all():
            message = "A row has leverage 1 in the full model, so estimated_error_ratio is undefined for cv."
            warnings.append(Notice("undefined_cv", message))
        terms = self._model.summary.terms
        return Simulation(
            self._runs, len(self._design), self._sigma, terms, tuple(behaviours), tuple(warnings)
        )

    def _true_coefficients(self, is_true: np.ndarray) -> tuple[np.ndarray, list[Notice]]:
        """The fit of the scope's columns to the true means, however the truth codes its own."""
        design, warnings = self._with_own_response()[0], []
        terms = [term for term, wanted in zip(design.layout.terms, is_true) if wanted]
        if not (is_nested := len(terms) == len(self._model.layout.terms)):
            keys = {term.term.key for term in terms}
            lacking = listing([term.label for term in self._model.layout.terms if term.term.key not in keys])
            message = f"The formula lacks the true {lacking}. Biases are measured from its best fit."
            warnings.append(Notice("truth_outside_scope", message))
        if n_lost := self._model.fit.n_obs - len(design):
            warnings.append(
                Notice("rows_dropped", f"{n_lost:,} of the model's rows are incomplete in the formula.")
            )
        return Refit.of(Sample(Scope(design)), terms if is_nested else None).solution.estimates, warnings

    def _with_own_response(self) -> tuple[Design, np.ndarray]:
        """The scope, reading its response from an array that holds the true means, and may be overwritten."""
        table, old, values = self._table, self._design, np.zeros(self._table.n_rows)
        values[old.rows] = self._mean
        name = max(table.names, key=len) + "_"
        extended = Table(
            (*table.names, name), table.n_rows, lambda n: Column("number", values) if n == name else table[n]
        )
        formula = replace(old.layout.formula, response=Name.of(name, 1))
        design = replace(old, layout=replace(old.layout, formula=formula), source=Source(extended))
        return design.with_terms(formula.terms), values


def _on_common_rows(model: Model, table: Table, formula: str) -> tuple[Design, Design]:
    """The designs of the model and of the scope."""
    recipe, truth = model.recipe, model.design(table)
    scope, _ = prepare(formula, table, recipe.where, recipe.weights, recipe.group)
    if scope.layout.blueprint.response != model.blueprint.response:
        message = f"The formula must have the model's response, {model.blueprint.response}."
        raise InputError("different_responses", message)
    rows, in_truth, in_scope = np.intersect1d(truth.rows, scope.rows, True, return_indices=True)
    if not len(rows):
        raise InputError(
            "no_rows", "None of the model's rows is complete in the formula. Give it fewer terms."
        )
    return truth.take(in_truth), scope.take(in_scope)


def _own_estimates(
    strategy: Strategy, sample: Sample, terms: Sequence[int], seed: int, progress: Progress
) -> np.ndarray:
    """The criterion's errors for the chosen terms and for all the terms."""
    scope = sample.scope
    gram = sample.gram(scope.needs_precision)
    judge = judge_for(strategy.criterion, scope.design, gram, seed)
    assert judge is not None
    models = [terms, list(range(len(scope.design.layout.terms)))]
    return judge(Space.of(scope.search(strategy), gram), (), models, progress)
