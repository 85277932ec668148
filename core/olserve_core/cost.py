"""A quick guess at how long a fit will take, made before any row is read."""

from dataclasses import dataclass
from math import prod

from olserve_core.design.bases import written_size
from olserve_core.design.factors import makes_factor
from olserve_core.design.layout import check_bases
from olserve_core.formula import Node, parse_formula
from olserve_core.recipe import Recipe
from olserve_core.table import Data, Table, as_table

_PRODUCTS_PER_SECOND = 1e10
_CELLS_PER_SECOND = 3e8
_GUESSED_LEVELS = 500


@dataclass(frozen=True)
class FitCost:
    """The columns and seconds are right to within a factor of a few."""

    n_terms: int
    width: float
    seconds: float


def fit_cost(recipe: Recipe, data: Data) -> FitCost:
    """A malformed or plainly too wide formula raises its error here."""
    table = as_table(data)
    formula = parse_formula(recipe.formula, table.names, (recipe.weights, recipe.group, *table.index))
    check_bases(formula)
    shapes = {node.text: _shape(node, table) for node in formula.variables}
    entries, width = 2.0, 2.0
    for term in formula.terms:
        entries += prod(shapes[node.text][0] for node in term.variables)
        width += prod(shapes[node.text][1] for node in term.variables)
    calls = sum(len(node.functions) for node in (formula.response, *formula.variables))
    calls += (recipe.where or "").count("(")
    passes = 1 + 4 * (recipe.covariance != "classical") + 4 * recipe.calibrate
    by_row = entries**2 / 2 / _PRODUCTS_PER_SECOND + (entries + 8 * calls) / _CELLS_PER_SECOND
    seconds = passes * (table.n_rows * by_row + width**3 / _PRODUCTS_PER_SECOND)
    return FitCost(len(formula.terms), width, seconds)


def automatic_seconds(data: Data) -> float:
    table = as_table(data)
    return len(table.names) * (0.02 + 5e-6 * table.n_rows)


def _shape(node: Node, table: Table) -> tuple[float, float]:
    """A variable's entries in a row, and its columns."""
    if (size := written_size(node)) > 1:
        return size, size
    names = node.columns
    if makes_factor(node):
        return 1, max(
            [len(table[name].levels) or min(table.n_rows, _GUESSED_LEVELS) for name in names], default=1
        )
    return 1, max([len(table[name].levels) or 1 for name in names], default=1)
