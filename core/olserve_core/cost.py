"""Guesses at how long work will take, right to within a factor of a few. They follow from shapes alone."""

from dataclasses import dataclass
from math import prod

import numpy as np

from olserve_core.design import Design, Layout
from olserve_core.design.bases import written_size
from olserve_core.design.factors import makes_factor
from olserve_core.design.layout import check_bases
from olserve_core.estimators.pricing.estimator import is_price_formula
from olserve_core.formula import Node, Role
from olserve_core.moments.precision import is_small
from olserve_core.recipe import Recipe
from olserve_core.strategy import BOOT_RESAMPLES, Strategy
from olserve_core.table import Data, Table, as_table

_PRODUCTS_PER_SECOND = 1e10
_CELLS_PER_SECOND = 3e8
_GUESSED_LEVELS = 500
_PRECISE_COST = 5


@dataclass(frozen=True)
class FitCost:
    n_terms: int
    width: float
    seconds: float


def fit_cost(recipe: Recipe, data: Data) -> FitCost:
    """Made before any row is read. A malformed or plainly too wide formula raises its error here."""
    table = as_table(data)
    formula = recipe.parse(table)
    check_bases(formula)
    shapes = {node.text: _shape(node, table) for node in formula.variables}
    entries = 2 + sum(prod(shapes[node.text][0] for node in term.variables) for term in formula.terms)
    sizes = [prod(shapes[node.text][1] for node in term.variables) for term in formula.terms]
    factors = [
        size
        for size, term in zip(sizes, formula.terms)
        if len(term.variables) == 1 or term.role != Role.FIXED
    ]
    narrow = 2 + sum(sizes) - max(factors, default=0)
    calls = sum(len(node.functions) for node in (formula.response, *formula.variables))
    calls += (recipe.where or "").count("(")
    by_row = entries**2 / 2 / _PRODUCTS_PER_SECOND + (entries + 8 * calls) / _CELLS_PER_SECOND
    once = table.n_rows * by_row + narrow**3 / _PRODUCTS_PER_SECOND + sum(sizes) * 5e-6
    if is_price_formula(formula):
        seconds = _price_seconds(table.n_rows, len(formula.terms)) * (1 + 3 * recipe.calibrate)
        return FitCost(len(formula.terms), 2 + sum(sizes), seconds)
    is_penalised = any("s" in node.functions for node in formula.variables) or Role.RANDOM in [
        t.role for t in formula.terms
    ]
    passes = (1 + 4 * (recipe.covariance != "classical") + 4 * recipe.calibrate) * _passes(
        recipe, is_penalised
    )
    return FitCost(len(formula.terms), 2 + sum(sizes), passes * once)


def automatic_seconds(data: Data) -> float:
    table = as_table(data)
    return 4 * _price_seconds(table.n_rows, len(table.names))


def _price_seconds(n_rows: int, n_terms: int) -> float:
    """One fit of a price model. Its similarity is learned from a sample, with a bounded number of centres."""
    return 0.02 + 2e-4 * min(n_rows, 5000) + (1e-5 + 3e-7 * n_terms) * n_rows + 1e-4 * n_terms**2


def is_quick_selection(recipe: Recipe, strategy: Strategy, data: Data) -> bool:
    """Whether it plainly takes well under a second. A formula that cannot be parsed raises here."""
    cost = fit_cost(recipe, data)
    if recipe.group and (strategy.needs_rows or strategy.method == "all_subsets" or strategy.top > 1):
        return False  # cv by group takes a pass over the rows for each model
    if not (strategy.is_exact or strategy.needs_rows):
        return cost.n_terms <= 100 and cost.seconds < 0.1
    if strategy.method == "best_subset" and strategy.top == 1 and cost.width <= 100:
        return cost.n_terms <= 28 and cost.seconds < 0.05  # a search for one winner prunes the most
    is_small_table = strategy.top <= 20 and cost.width <= 500 and strategy.criterion != "boot"
    return cost.n_terms <= 16 and cost.seconds < 0.002 and is_small_table


def refit_seconds(recipe: Recipe, design: Design, share: float = 1, precise: bool = False) -> float:
    """One run of a recipe on a sample, and its predictions. A subtraction reads a `share` of the rows."""
    layout, strategy = design.layout, recipe.selection
    if is_price_formula(layout.formula):
        return _price_seconds(len(design), len(layout.terms))
    n_dense, n_sparse = len(layout.dense), len(layout.sparse)
    products = n_dense**2 + 20 * n_sparse * (n_dense + n_sparse)
    one_pass = len(design) * (2e-8 + 3e-9 * layout.program.width + 3e-11 * products)
    narrow = layout.width - len(layout.wide) * (not precise)
    solving = (1 + n_sparse) * 1e-10 * narrow**3 + 1e-7 * len(layout.wide)
    passes = _passes(recipe, bool(layout.penalties))
    seconds = passes * (3e-4 + (share if passes == 1 else 1) * one_pass + solving)
    if strategy:
        n_terms = len(layout.terms)
        seconds += min(5e-3 * 1.25 ** np.clip(n_terms - 15, 0, 99), strategy.time_limit) * strategy.is_exact
        by_cv = n_terms**2 if recipe.group else n_terms
        seconds += {"cv": by_cv, "boot": BOOT_RESAMPLES}.get(strategy.criterion, 0) * (3e-4 + one_pass)
        seconds += 1e-10 * (layout.width if strategy.is_exact or strategy.needs_rows else narrow) ** 3
    return seconds * (_PRECISE_COST if precise and not is_small(design) else 1)


def row_seconds(layout: Layout) -> float:
    """Pricing one row that draws no warning."""
    if is_price_formula(layout.formula):
        return 2e-5 + 3e-8 * layout.program.width
    narrow = layout.width - len(layout.wide)
    return (
        1e-7 + 1e-8 * layout.program.width + 5e-11 * (len(layout.dense) + narrow * bool(layout.wide)) * narrow
    )


def _passes(recipe: Recipe, is_penalised: bool) -> float:
    """How many fits by least squares the recipe's own is worth."""
    by_loss = 1 if recipe.loss == "squared" else 20
    return by_loss * (10 if recipe.penalty else 5 if is_penalised else 1)


def _shape(node: Node, table: Table) -> tuple[float, float]:
    """A variable's entries in a row, and its columns."""
    names = node.columns
    if node.functions[:1] == ("s",):
        return (size := 10 * len(names) ** 4), size
    if (size := written_size(node)) > 1:
        return size, size
    unknown = min(table.n_rows, _GUESSED_LEVELS) if makes_factor(node) else 1
    return 1, max([len(table[name].levels) or unknown for name in names], default=1)
