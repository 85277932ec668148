"""From a recipe with a strategy to its winning model, and the report of how it won."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.design import Design, Dropped, Layout
from olserve_core.errors import InputError, Notice, listing
from olserve_core.estimators import estimator_for
from olserve_core.estimators.least_squares import LeastSquares
from olserve_core.moments import Moments, Sample
from olserve_core.prediction.model import Model
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe
from olserve_core.selection.choice import scores_of, winner
from olserve_core.selection.criteria import score
from olserve_core.selection.exact.leaderboard import Entry
from olserve_core.selection.exact.rounds import Ranking, rank_subsets
from olserve_core.selection.results import Report, Selected, Step, Subset, shown, subset_table, trace
from olserve_core.selection.row_criteria import cross_validation, error_estimator, shared_groups
from olserve_core.selection.search import Search
from olserve_core.selection.stepwise import steps
from olserve_core.strategy import Strategy

_MANY_LOST = 0.1
_MOST_TABLE_WORK = 1e11
"""Operations to spend on the table's `cv` column, when it is not the criterion: several seconds' worth."""

_POST_SELECTION = Notice(
    "post_selection",
    "The terms were chosen on these same rows, so R², the p-values and the intervals flatter the model. "
    "A validation repeats the selection in every resample, and gives the honest figure.",
)
_UNDEFINED = Notice(
    "undefined_score",
    "A model has no cv error if the other rows cannot predict some row or group, as when a level occurs "
    "only there. One with as many coefficients as rows has no adjusted R² either.",
)
_NEARLY_ALIASED = Notice(
    "nearly_aliased",
    "Some columns are so nearly dependent that rounding could hide a better subset, so the result is not "
    "proven. Replace a near copy by its difference from the original, and use poly() for powers.",
)
_CV_SKIPPED = Notice("cv_skipped", "cv would be slow for so many subsets and rows. Ask for the criterion cv.")
_NULL_MODEL_BETTER = Notice(
    "null_model_better", "The model with no terms scores better than any that is listed."
)
_OUT_OF_TIME = Notice(
    "time_limit",
    "The search ran out of time, so a better subset may exist: see gap. Raise time_limit, or set max_size.",
)
_EXACT_FIT = Notice(
    "exact_fit",
    "Cp is undefined if the scope fits every row exactly, and so are the AIC and BIC of a subset that does.",
)


@dataclass(frozen=True)
class Selection(Report):
    model: Model


@dataclass(frozen=True)
class _Outcome:
    terms: Sequence[int]
    size: int
    score: float
    warnings: Sequence[Notice]
    steps: tuple[Step, ...] = ()
    subsets: tuple[Subset, ...] = ()
    optimal: bool = False
    gap: float | None = None


def run_selection(recipe: Recipe, design: Design, dropped: Dropped, progress: Progress = silent) -> Selection:
    """Search the terms of the recipe's design, and fit the winner."""
    strategy = recipe.selection
    assert strategy
    if not isinstance(estimator := estimator_for(recipe, design.layout), LeastSquares):
        message = (
            f"Selection is for least squares, and not for {estimator.name}. Shrinkage does its job there."
        )
        raise InputError("not_least_squares", message)
    search = Search.of(design.layout, strategy)
    moments = Sample.of(design).solve(design.layout.columns_of(), portion(progress, 0, 0.1)).moments
    method = _rank if strategy.is_exact else _walk
    outcome = method(search, design, moments, recipe, portion(progress, 0.1, 0.95))
    if strategy.max_size is not None and outcome.size > strategy.max_size:
        message = f"The terms in keep need {outcome.size} coefficients. Raise max_size, or keep fewer."
        raise InputError("invalid_selection", message)
    if not (outcome.terms or search.intercept):
        message = (
            "No term improves on predicting zero, which leaves no model. Add an intercept, or keep a term."
        )
        raise InputError("nothing_selected", message)
    chosen = design.with_terms([design.layout.terms[t].term for t in outcome.terms])
    notices = [
        _POST_SELECTION,
        *_lost_rows(chosen, dropped),
        *_ignored_groups(strategy, design, recipe.group),
        *design.layout.formula.warnings,
    ]
    formula = chosen.layout.formula.text
    known = _moments_within(moments, design.layout, outcome.terms, chosen.layout)
    fit = estimator_for(recipe, chosen.layout).fit(
        Sample.of(chosen, known), chosen.layout.terms, portion(progress, 0.95, 1)
    )
    model = Model.of(recipe, chosen, dropped, fit, formula, notices)
    selected = Selected(model.summary.formula, model.summary.terms, shown(strategy.criterion, outcome.score))
    warnings = (*outcome.warnings, *model.warnings)
    return Selection(selected, outcome.steps, outcome.subsets, outcome.optimal, outcome.gap, warnings, model)


def _walk(search: Search, design: Design, moments: Moments, recipe: Recipe, progress: Progress) -> _Outcome:
    criterion = search.strategy.criterion
    estimate_errors = error_estimator(criterion, design, recipe.seed, recipe.group)
    labels = [term.label for term in design.layout.terms]
    path, end, warnings = trace(steps(search, moments, estimate_errors, progress), labels, criterion)
    if None in [step.score for step in path] + [move.score for step in path for move in step.candidates]:
        warnings.append(_UNDEFINED)
    return _Outcome(np.flatnonzero(end.inside).tolist(), end.size, end.score, warnings, steps=path)


def _rank(search: Search, design: Design, moments: Moments, recipe: Recipe, progress: Progress) -> _Outcome:
    strategy = search.strategy
    estimate_errors = error_estimator(strategy.criterion, design, recipe.seed, recipe.group)
    ranking = rank_subsets(search, moments, portion(progress, 0, 0.9))
    space, entries = ranking.space, ranking.entries
    scores = scores_of(ranking, estimate_errors, portion(progress, 0.9, 0.95))
    best = winner(scores)
    if np.isinf(scores[best]):
        message = f"No subset can be scored. {_UNDEFINED.message} Use aic or bic."
        raise InputError("undefined_criterion", message)
    if strategy.criterion == "cv":
        cv = scores
    else:
        cv = _cv_column(ranking, design, recipe.group, portion(progress, 0.95, 1))
    table = subset_table(ranking, design, strategy.criterion, scores, cv)
    null_is_rival = not (strategy.needs_rows or search.keep.any()) and entries[0].size > 0
    null_score = score(ranking.scoring, space.regress(()).rss, 0)
    conditions = (
        (_CV_SKIPPED, np.isnan(cv).all()),
        (_UNDEFINED, np.isinf(cv).any()),
        (_EXACT_FIT, any(None in (row.cp, row.aic, row.adj_r_squared) for row in table)),
        (_OUT_OF_TIME, ranking.gap is not None),
        (_NEARLY_ALIASED, space.is_nearly_aliased),
        (_NULL_MODEL_BETTER, null_is_rival and null_score < scores[best]),
    )
    warnings = [notice for notice, applies in conditions if applies]
    optimal = ranking.gap is None and not (strategy.needs_rows or space.is_nearly_aliased)
    gap = 0.0 if optimal else ranking.gap
    entry = entries[best]
    return _Outcome(entry.terms, entry.size, scores[best], warnings, subsets=table, optimal=optimal, gap=gap)


def _cv_column(ranking: Ranking, design: Design, group: str | None, progress: Progress) -> np.ndarray:
    """Each subset's cv, or NaN for all if that would be slow."""
    if not design.fits_in_memory:
        return np.full(len(ranking.entries), np.nan)
    design = design.sampled()
    groups = shared_groups(design, group)
    if _table_work(design, ranking.entries, groups is not None) >= _MOST_TABLE_WORK:
        return np.full(len(ranking.entries), np.nan)
    models = [entry.terms for entry in ranking.entries]
    return cross_validation(design, groups)(ranking.space, (), models, progress)


def _moments_within(moments: Moments, scope: Layout, terms: Sequence[int], chosen: Layout) -> Moments | None:
    """The winner's part of the scope's moments, unless one of its factors is coded otherwise than there."""
    columns = [0, *(column for t in terms for column in scope.terms[t].columns)]
    same = tuple(scope.names[column] for column in columns) == chosen.names
    return moments.take(np.array([*columns, scope.width - 1])) if same else None


def _table_work(design: Design, entries: Sequence[Entry], is_grouped: bool) -> float:
    """Each subset is refitted, and its leverages are then taken from the rows."""
    layout = design.layout
    cells = len(design) * (len(layout.dense) + len(layout.sparse) + 50)
    per_pair = 5 * layout.width + (5 * len(design) if is_grouped else 0)
    return sum((entry.size + 1) * (cells + entry.size * per_pair) for entry in entries)


def _ignored_groups(strategy: Strategy, design: Design, group: str | None) -> Iterator[Notice]:
    if group and not strategy.needs_rows and shared_groups(design.sampled(), group) is not None:
        yield Notice(
            "rows_taken_as_independent",
            f"The criterion {strategy.criterion} takes rows as independent, but some share a value of "
            f"{group}, so it may keep terms that only tell these groups apart. Use cv, which leaves out "
            "whole groups.",
        )


def _lost_rows(chosen: Design, dropped: Dropped) -> Iterator[Notice]:
    total = dropped.n + len(chosen)
    if dropped.n < _MANY_LOST * total:
        return
    costs = listing([f"{column} ({n:,})" for column, n in dropped.by_column.items()], 10)
    yield Notice(
        "complete_cases",
        f"Every candidate is fitted on the rows that are complete in the whole scope, which loses "
        f"{dropped.n:,} of {total:,} ({dropped.n / total:.0%}). Rows missing by column: {costs}. "
        "Leave such columns out of the formula, or fill them with impute().",
    )
