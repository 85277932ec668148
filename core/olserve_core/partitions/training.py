"""From a formula and a partitioned table to a design: learn the blueprint, and survey the rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import msgspec
import numpy as np

from olserve_core.design import Blueprint, Design, Dropped, Layout
from olserve_core.design.blueprint import Learned
from olserve_core.design.compiler import Compiler, Value
from olserve_core.design.layout import factor_of, lay_out
from olserve_core.design.scan import Spread
from olserve_core.design.training import checked_formula, conclude, none_kept, probes_for
from olserve_core.formula import Formula, Node
from olserve_core.moments import Moments, cross_products
from olserve_core.partitions.applying import RowRule, Stencil, compiled
from olserve_core.partitions.design import PartitionedDesign, PartitionedRows
from olserve_core.partitions.gathering import Gathered
from olserve_core.partitions.learning import Learner, Where
from olserve_core.partitions.table import PartitionedTable, merged
from olserve_core.progress import Progress, silent
from olserve_core.table import Table, spread_over

_PILOT_ROWS = 1024
_GLIMPSE_ROWS, _GLIMPSE_CELLS, _GLIMPSE_PARTS = 100_000, 500_000, 4096


@dataclass(frozen=True)
class _Survey:
    """What `prepare` finds out in memory, for some batches. `level_counts` are of the complete rows."""

    n_offered: int
    n_complete: int
    dropped: Dropped
    spreads: dict[str, Spread]
    level_counts: dict[str, np.ndarray]
    log_weights: float
    few: tuple[Gathered, ...]
    moments: Moments | None

    def __add__(self, other: _Survey) -> _Survey:
        by_column = Counter(self.dropped.by_column) + Counter(other.dropped.by_column)
        return _Survey(
            self.n_offered + other.n_offered,
            self.n_complete + other.n_complete,
            Dropped(self.dropped.n + other.dropped.n, by_column),
            {name: spread.merged(other.spreads[name]) for name, spread in self.spreads.items()},
            {name: counts + other.level_counts[name] for name, counts in self.level_counts.items()},
            self.log_weights + other.log_weights,
            _thinned(self.few + other.few),
            self.moments and other.moments and self.moments + other.moments,
        )


def prepare_partitions(
    formula: Formula,
    table: PartitionedTable,
    where: str | None,
    weights: str | None,
    carried: Sequence[str] = (),
    known: Learned | None = None,
    progress: Progress = silent,
) -> tuple[PartitionedDesign, Dropped]:
    """As `prepare`. Later passes also read the `carried` columns.

    With no factor, the layout is known before the survey, which then takes the moments in the same pass.
    """
    formula = checked_formula(formula, table, weights, None)
    learner = Learner(table, Where(), known, progress)
    weighting = None if weights is None else learner.expression(weights)
    picker = Where() if where is None else learner.narrow(where)
    variables = probes_for(learner, formula)
    factors = _factors(learner, variables)
    scope = msgspec.json.encode(Blueprint.of(formula, learner.learned))
    rule = RowRule(scope, picker, weighting, {node.text: node.position for node in variables})
    rule.cases(table.empty)  # whatever is wrong with the request is wrong with no rows too
    needed = (*learner.learned.inputs, *picker.columns, *(weighting.columns if weighting else ()), *carried)
    columns = tuple(dict.fromkeys(needed))
    table.require(*columns)
    first = None if factors else _first_rows(table, columns, rule)
    stencil = None if first is None else Stencil.of(_pilot(lay_out(learner, formula), rule, first))

    counts: list[int] = []
    work = partial(
        _survey, rule, stencil, min(_GLIMPSE_ROWS, _GLIMPSE_CELLS / len(columns)) / max(table.n_rows, 1)
    )
    survey = merged(_Survey.__add__, _counted(table.each(work, columns, progress), counts))
    if survey is None or not survey.n_offered:
        raise none_kept(where)
    dropped = conclude(learner, survey.n_complete, survey.dropped, survey.spreads)
    few = Gathered.joined(survey.few)
    rule = replace(rule, none_dropped=not dropped.n)
    pilot = _pilot(_layout(learner, formula, factors, survey), rule, first or few.table())
    rows = PartitionedRows(
        table, columns, rule, counts, few, survey.log_weights, learner.warnings(), partial(progress, 1)
    )
    return PartitionedDesign(rows, pilot, survey.moments), dropped


def _factors(compiler: Compiler, variables: Iterable[Node]) -> dict[str, Value]:
    factors = {node.text: factor_of(compiler.variable(node)) for node in variables}
    return {text: factor for text, factor in factors.items() if factor}


def _first_rows(table: PartitionedTable, columns: Sequence[str], rule: RowRule) -> Table | None:
    """Some rows to centre the columns on, if the start of the middle partition has any that are fitted."""
    if not table.partitions:
        return None
    batch = next(table.partitions[len(table.partitions) // 2].read(columns, _PILOT_ROWS))
    rows = rule(batch)
    return Gathered.of(batch, rows).table() if len(rows) else None


def _pilot(layout: Layout, rule: RowRule, rows: Table) -> Design:
    cases = rule.cases(rows)
    return Design.of(layout, cases.source, cases.rows, cases.weights, cases.offered)


def _layout(learner: Learner, formula: Formula, factors: dict[str, Value], survey: _Survey) -> Layout:
    """A factor has the levels of the complete rows."""
    learner.assume_levels(
        {
            text: tuple(level for level, n in zip(factor.levels, survey.level_counts[text]) if n)
            for text, factor in factors.items()
        }
    )
    return lay_out(learner, formula)


def _counted(surveys: Iterator[_Survey], counts: list[int]) -> Iterator[_Survey]:
    for survey in surveys:
        counts.append(survey.n_complete)
        yield survey


def _thinned(parts: tuple[Gathered, ...]) -> tuple[Gathered, ...]:
    """Every batch gives a row or more, which must not add up without end."""
    if len(parts) < _GLIMPSE_PARTS:
        return parts
    return tuple(parts[index] for index in spread_over(np.arange(len(parts)), _GLIMPSE_PARTS // 2))


def _survey(rule: RowRule, stencil: Stencil | None, share: float, batches: Iterator[Table]) -> _Survey:
    survey = merged(_Survey.__add__, (_survey_batch(rule, stencil, share, batch) for batch in batches))
    assert survey
    return survey


def _survey_batch(rule: RowRule, stencil: Stencil | None, share: float, batch: Table) -> _Survey:
    cases = rule.cases(batch)
    compiler, probes = compiled(rule.scope)
    compiler = compiler.on(cases.source, cases.rows)
    few = np.unique(spread_over(cases.rows, ceil(share * batch.n_rows)))
    return _Survey(
        n_offered=len(cases.offered),
        n_complete=len(cases.rows),
        dropped=cases.dropped,
        spreads=cases.spreads,
        level_counts={text: compiler.counts(each) for text, each in _factors(compiler, probes).items()},
        log_weights=0.0 if cases.weights is None else float(np.log(cases.weights).sum()),
        few=(Gathered.of(batch, few),) if len(few) else (),
        moments=cross_products(stencil.apply(cases)) if stencil else None,
    )
