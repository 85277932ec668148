"""How a table's columns differ from those that a model was fitted on."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.design import Input
from olserve_core.design.factors import label_of
from olserve_core.design.rows import spread_over
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.metrics import defined
from olserve_core.parallel import in_threads
from olserve_core.prediction.cells import FieldReader
from olserve_core.prediction.model import Model
from olserve_core.prediction.price_scorer import calls_to
from olserve_core.prediction.results import Options
from olserve_core.table import Table

_MOST_LEVELS = 50
_EXPLAINED_CELLS = 5_000_000
_FEWEST_EXPLAINED_ROWS = 2000


@dataclass(frozen=True)
class Drift:
    """`shift` is the change of the mean, in training standard deviations. For levels, it is the share of rows
    that would have to change level to match training. It is null where there is nothing to compare."""

    column: str
    training_missing_share: float
    missing_share: float
    """A column that the data lacks is missing in every row."""
    shift: float | None = None
    training_mean: float | None = None
    mean: float | None = None
    new_levels: tuple[str, ...] = ()
    """The commonest 50."""
    new_level_share: float = 0.0
    effect: float | None = None
    """How far the change in this column moves the average row's price, in the response's units."""


def drift_of(model: Model, table: Table, options: Options) -> tuple[Drift, ...]:
    """The largest effect comes first. Columns with none, such as the response, follow by their shift."""
    inputs = list(model.blueprint.learned.inputs.items())
    found = in_threads(lambda index, _: _drift(*inputs[index], table), len(inputs))
    effects = _effects(model, table, options)
    drifts = (replace(drift, effect=effects.get(drift.column)) for drift in found)
    return tuple(sorted(drifts, key=lambda drift: (-abs(drift.effect or 0), -abs(drift.shift or 0))))


def _effects(model: Model, table: Table, options: Options) -> dict[str, float | None]:
    """Each column's mean contribution to the rows' explanations. Over the training rows, that is nothing."""
    predictor = model.predictor
    most = max(_EXPLAINED_CELLS // model.layout.program.width, _FEWEST_EXPLAINED_ROWS)
    rows = spread_over(np.arange(table.n_rows), most)
    totals = defaultdict[str, float](float)
    n_rows = 0
    base = 0.0
    with np.errstate(all="ignore"):
        for scorer, feeds in predictor.by_scorer(predictor.reader.table(table.take(rows)).feeds, options):
            for name, total in zip(scorer.explained, scorer.contributions(feeds).sum(axis=0).tolist()):
                totals[name] += total
            n_rows += len(feeds)
            base = scorer.base
        if "location" in totals and "location" not in model.layout.inputs:
            for term in calls_to("place", model.layout):
                totals.update(dict.fromkeys(term.inputs, totals["location"]))
        divisors = model.inverse.divisors(table, rows)
        inverse = model.inverse.given(None if divisors is None else float(np.nanmean(divisors)))
        unmoved, *moved = inverse(base + np.array([0, *totals.values()]) / max(n_rows, 1)).tolist()
    return {name: defined(price - unmoved) for name, price in zip(totals, moved)}


def _drift(name: str, known: Input, table: Table) -> Drift:
    if name not in table:
        return Drift(name, known.missing_share, 1.0, training_mean=known.mean)
    column = table[name]
    drift = Drift(
        name, known.missing_share, np.count_nonzero(column.missing()) / table.n_rows, training_mean=known.mean
    )
    if known.type == "text" and not known.levels:
        return drift
    values = FieldReader(known).column(column)
    usable = np.abs(values) <= MAX_MAGNITUDE
    if not usable.any():
        return drift
    counted = values if usable.all() else values[usable]
    if known.levels:
        shares = np.bincount(counted.astype(np.intp), minlength=len(known.levels) + 1) / len(counted)
        new, counts = np.unique(column.values[values == len(known.levels)], return_counts=True)
        commonest = new[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]].tolist()
        labels = tuple(
            column.levels[v] if column.type == "text" else label_of(v, column.type) for v in commonest
        )
        shift = float(np.abs(shares - [*known.shares, 0]).sum() / 2)
        return replace(drift, shift=round(shift, 4), new_levels=labels, new_level_share=float(shares[-1]))
    mean = float(counted.mean())
    return replace(
        drift, mean=mean, shift=defined((mean - (known.mean or 0)) / known.sd) if known.sd else None
    )
