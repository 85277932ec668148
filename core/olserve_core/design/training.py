"""From a formula and a table to a design: choosing the rows, and learning the blueprint from them."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from olserve_core.design.blueprint import Learned
from olserve_core.design.compiler import Compiler
from olserve_core.design.factors import leaves_values_out
from olserve_core.design.language import LANGUAGE, evaluate_condition, evaluate_weights
from olserve_core.design.layout import check_bases, lay_out, probes_of
from olserve_core.design.rows import Design
from olserve_core.design.scan import Spread, scan
from olserve_core.design.source import Source
from olserve_core.errors import InputError, listing, row_numbers
from olserve_core.formula import Formula, Node, names_in, parse_formula
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.progress import Progress, silent
from olserve_core.table import Data, Table, as_table

type Probes = dict[Node, tuple[int, ...]]
"""For each variable, the steps that are finite exactly when it is."""


@dataclass(frozen=True)
class Dropped:
    """Rows left out as incomplete. One row may be counted under several columns."""

    n: int
    by_column: dict[str, int]


def prepare(
    formula: str | Formula,
    data: Data,
    where: str | None = None,
    weights: str | None = None,
    group: str | None = None,
    known: Learned | None = None,
    progress: Progress = silent,
) -> tuple[Design, Dropped]:
    """The design on the complete rows that `where` keeps and that have some weight.

    As in R, transforms learn from a column's own values, and factor levels from the complete rows. What is
    `known` from an earlier call on the same table is not learned again.
    """
    table = as_table(data)
    formula = checked_formula(formula, table, weights, group)
    source, offered = Source(table), rows_where(where, table)
    compiler = Compiler(LANGUAGE, known or Learned(), source, offered)
    probes = probes_for(compiler, formula)
    given = None if weights is None else evaluate_weights(weights, table).values
    rows, dropped, spreads = complete_rows(compiler, source, probes, weights, given, progress)
    dropped = conclude(compiler, len(rows), dropped, spreads)
    compiler.rows = rows
    layout = lay_out(compiler, formula)
    return Design.of(layout, source, rows, None if given is None else given[rows], offered), dropped


def checked_formula(formula: str | Formula, table: Table, weights: str | None, group: str | None) -> Formula:
    if isinstance(formula, str):
        formula = parse_formula(formula, table.names, (weights, group, *table.index))
    if not (formula.intercept or formula.terms):
        raise InputError("invalid_formula", "The formula has no terms and no intercept. Add one.")
    check_bases(formula)
    if group is not None:
        table.require(group)
    return formula


def probes_for(compiler: Compiler, formula: Formula) -> Probes:
    compiler.number(formula.response)
    return {node: probes_of(compiler, node) for node in (formula.response, *formula.variables)}


def complete_rows(
    compiler: Compiler,
    source: Source,
    probes: Probes,
    weights: str | None,
    given: np.ndarray | None,
    progress: Progress = silent,
) -> tuple[np.ndarray, Dropped, dict[str, Spread]]:
    """Those of the compiler's rows that are complete and have some weight. `given` has every row's."""
    rows, by_column, n_dropped = compiler.rows, {}, 0
    if weights is not None and given is not None:
        _check_weights(weights, given, rows, source.table)
        by_column[weights] = n_dropped = int(np.isnan(given[rows]).sum())
        rows = rows[given[rows] > 0]
    steps = [step for steps in probes.values() for step in steps]
    complete, spreads = scan(compiler, source, steps, rows, progress)
    if not complete.all():
        incomplete = rows[~complete]
        by_column |= _blame(compiler.on(source, incomplete), source.table, probes)
        rows = rows[complete]
        n_dropped += len(incomplete)
    return rows, Dropped(n_dropped, by_column), spreads


def conclude(compiler: Compiler, n_complete: int, dropped: Dropped, spreads: dict[str, Spread]) -> Dropped:
    """Once all rows are seen, the compiler's inputs learn their spreads. The worst column is listed first."""
    counts = sorted(dropped.by_column.items(), key=lambda item: -item[1])
    by_column = {column: n for column, n in counts if n}
    if not n_complete:
        causes = listing([f"'{column}' is missing in {n:,}" for column, n in by_column.items()])
        raise InputError("no_rows", f"No row is left to fit: {causes or 'every weight is zero'}.")
    inputs = compiler.learned.inputs
    for name, spread in spreads.items():
        inputs[name] = spread.describe(inputs[name])
    return Dropped(dropped.n, by_column)


def rows_where(where: str | None, table: Table) -> np.ndarray:
    """The rows for which a condition is true, and not false or missing."""
    rows = (
        np.arange(table.n_rows)
        if where is None
        else np.flatnonzero(evaluate_condition(where, table).values == 1)
    )
    if not len(rows):
        raise none_kept(where)
    return rows


def none_kept(where: str | None) -> InputError:
    message = "The dataset has no rows." if where is None else f"No row satisfies '{where}'."
    return InputError("no_rows", message)


def _check_weights(weights: str, values: np.ndarray, rows: np.ndarray, table: Table) -> None:
    if (bad := ((values < 0) | (values > MAX_MAGNITUDE))[rows]).any():
        named = row_numbers(table.places(rows[bad]))
        message = f"The weights '{weights}' are negative, undefined or too large in {named}."
        raise InputError("invalid_weights", f"{message} Exclude such rows with where.")


def _blame(compiler: Compiler, table: Table, probes: Probes) -> dict[str, int]:
    """Count the compiler's unusable rows by missing column. One that none explains is an error."""
    rows, blamed, failed = compiler.rows, dict[str, np.ndarray](), {}
    for node, steps in probes.items():
        values = compiler.compute(*steps)
        if (lost := ~(np.abs(values) <= MAX_MAGNITUDE).all(axis=0)).any():
            failed[node] = lost
            left_out = np.isnan(values).any(axis=0)
            for name in node.columns:
                missing = table[name].take(rows).missing()
                blamed[name] = blamed.get(name, False) | (lost & missing)
                left_out &= ~missing
            if leaves_values_out(node):
                blamed[node.text] = left_out
    explained = np.logical_or.reduce([np.zeros(len(rows), bool), *blamed.values()])
    for node, lost in failed.items():
        if (lost & ~explained).any():
            _refuse(node, table.places(rows[lost & ~explained]))
    return {name: int(mask.sum()) for name, mask in blamed.items()}


def _refuse(node: Node, rows: np.ndarray) -> NoReturn:
    column = next((name.text for name in names_in(node)), "x")
    raise node.error(
        "not_finite",
        f"{node.text} is undefined, infinite or beyond {MAX_MAGNITUDE:g} in {row_numbers(rows)}. "
        f'Correct the data, or exclude such rows with a condition like "where": "{column} > 0".',
    )
