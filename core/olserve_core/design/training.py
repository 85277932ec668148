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
from olserve_core.design.scan import scan
from olserve_core.design.source import Source
from olserve_core.errors import InputError, listing, row_numbers
from olserve_core.formula import Formula, Node, names_in, parse_formula
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.progress import Progress, silent
from olserve_core.table import Data, Table, as_table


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
    if isinstance(formula, str):
        formula = parse_formula(formula, table.names, (weights, group, *table.index))
    if not (formula.intercept or formula.terms):
        raise InputError("invalid_formula", "The formula has no terms and no intercept. Add one.")
    check_bases(formula)
    if group is not None:
        table.require(group)
    source, offered = Source(table), rows_where(where, table)
    compiler = Compiler(LANGUAGE, known or Learned(), source, offered)
    compiler.number(formula.response)
    probes = {node: probes_of(compiler, node) for node in (formula.response, *formula.variables)}
    rows, by_column, n_dropped = compiler.rows, {}, 0
    given = None
    if weights is not None:
        given = _weights(table, weights, rows)
        by_column[weights] = n_dropped = int(np.isnan(given[rows]).sum())
        rows = rows[given[rows] > 0]
    complete = scan(compiler, source, [step for steps in probes.values() for step in steps], rows, progress)
    if not complete.all():
        compiler.rows = rows[~complete]
        by_column |= _blame(compiler, table, probes)
        rows, n_dropped = rows[complete], n_dropped + len(compiler.rows)
    dropped = Dropped(
        n_dropped, dict(sorted(((c, n) for c, n in by_column.items() if n), key=lambda i: -i[1]))
    )
    if not len(rows):
        causes = listing([f"'{column}' is missing in {n:,}" for column, n in dropped.by_column.items()])
        raise InputError("no_rows", f"No row is left to fit: {causes or 'every weight is zero'}.")
    compiler.rows = rows
    layout = lay_out(compiler, formula)
    return Design.of(layout, source, rows, None if given is None else given[rows], offered), dropped


def rows_where(where: str | None, table: Table) -> np.ndarray:
    """The rows for which a condition is true, and not false or missing."""
    rows = (
        np.arange(table.n_rows)
        if where is None
        else np.flatnonzero(evaluate_condition(where, table).values == 1)
    )
    if not len(rows):
        raise InputError(
            "no_rows", "The dataset has no rows." if where is None else f"No row satisfies '{where}'."
        )
    return rows


def _weights(table: Table, weights: str, rows: np.ndarray) -> np.ndarray:
    """The weight of every row of the table. Those of the `rows` are checked."""
    values = evaluate_weights(weights, table).values
    if (bad := ((values < 0) | (values > MAX_MAGNITUDE))[rows]).any():
        message = f"The weights '{weights}' are negative, undefined or too large in {row_numbers(rows[bad])}."
        raise InputError("invalid_weights", f"{message} Exclude such rows with where.")
    return values


def _blame(compiler: Compiler, table: Table, probes: dict[Node, tuple[int, ...]]) -> dict[str, int]:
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
            _refuse(node, rows[lost & ~explained])
    return {name: int(mask.sum()) for name, mask in blamed.items()}


def _refuse(node: Node, rows: np.ndarray) -> NoReturn:
    column = next((name.text for name in names_in(node)), "x")
    raise node.error(
        "not_finite",
        f"{node.text} is undefined, infinite or beyond {MAX_MAGNITUDE:g} in {row_numbers(rows)}. "
        f'Correct the data, or exclude such rows with a condition like "where": "{column} > 0".',
    )
