"""A typical row, and how far each input moves the price from there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.prediction.domains import N_DRAWS, Cell, Domain
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options, Predictions, Unknown

type Row = dict[str, Cell]

_MOST_MEASURED = 100
_MOST_REPAIRS = 4
_MOST_CELLS_TRIED = 50_000
_ERROR_COST = 100


@dataclass(frozen=True)
class Effect:
    """On the model's scale: each of a domain's draws less their mean, and their standard deviation."""

    domain: Domain
    deviations: np.ndarray
    sd: float


def typical_row(model: Model, domains: Sequence[Domain]) -> Row:
    """Each input's typical value, with a few changed if those draw a warning together.

    They do if training never had that pair of levels, or if one column is the sum of others.
    """
    typical = {domain.column: domain.typical for domain in domains}
    row = typical
    (n_faults,) = _count_faults(model, [row])
    for _ in range(_MOST_REPAIRS):
        if not n_faults:
            break
        means = {domain.column: domain.known.mean for domain in domains if _is_amount(domain)}
        most = _MOST_CELLS_TRIED // len(domains) ** 2 + 2
        changes = sorted(
            ((rank, domain.column, cell) for domain in domains for rank, cell in _others(domain)[:most]),
            key=lambda change: change[0],
        )[: _MOST_CELLS_TRIED // len(domains)]
        rows = [*(row | {name: cell} for _, name, cell in changes), row | means]
        counts = _count_faults(model, rows)
        if min(counts) >= n_faults:
            break
        n_faults = min(counts)
        row = rows[counts.index(n_faults)]
    return row


def effects_at(model: Model, row: Row, domains: Sequence[Domain], unknown: Unknown = "error") -> list[Effect]:
    """The largest first. Each input is varied alone, and only the hundred likeliest to matter."""
    predictor = model.predictor
    ranked = by_coefficients(model, domains)
    measured = [domain for domain in ranked[:_MOST_MEASURED] if len(domain.draws) > 1]
    draws = [{each.column: each.draws[n % len(each.draws)] for each in measured} for n in range(N_DRAWS)]
    drawn = predictor.reader.rows(draws).feeds
    cells = predictor.reader.rows([row] * N_DRAWS)
    columns = np.array([feed.column for feed in model.layout.program.feeds], object)
    effects = {domain.column: Effect(domain, np.zeros(len(domain.draws)), 0.0) for domain in ranked}
    for domain in measured:
        feeds = np.where(columns == domain.column, drawn, cells.feeds)
        result = predictor.predict(replace(cells, feeds=feeds), Options(unknown=unknown))
        linear = on_model_scale(result)[: len(domain.draws)]
        weights = np.where(np.isfinite(linear), domain.weights, 0)
        if weights.sum() > 0:
            deviations = np.nan_to_num(linear - np.average(np.nan_to_num(linear), weights=weights))
            sd = np.average(deviations**2, weights=weights) ** 0.5
            effects[domain.column] = Effect(domain, deviations, float(sd))
    return sorted(effects.values(), key=lambda effect: -effect.sd)


def by_coefficients(model: Model, domains: Sequence[Domain]) -> list[Domain]:
    """A rough order of effect that costs no prediction."""
    sizes = np.abs(model.estimate.coefficients) * model.estimate.moments.spreads
    strength = {name: np.inf for offset in model.layout.formula.offsets for name in offset.columns}
    for term in model.layout.terms:
        size = sizes[term.columns.start : term.columns.stop].sum()
        for name in term.inputs:
            strength[name] = strength.get(name, 0) + size
    return sorted(domains, key=lambda domain: -strength.get(domain.column, 0))


def on_model_scale(result: Predictions) -> np.ndarray:
    return result.value if result.linear is None else result.linear


def _is_amount(domain: Domain) -> bool:
    return bool(domain.x) and domain.known.type == "number"


def _others(domain: Domain) -> list[tuple[int, Cell]]:
    """Ranked from the likeliest."""
    if not domain.x:
        return list(enumerate(domain.tried))
    middle = len(domain.x) // 2
    return sorted(((abs(n - middle), cell) for n, cell in enumerate(domain.tried)), key=lambda each: each[0])


def _count_faults(model: Model, rows: Sequence[Row]) -> list[int]:
    result = model.predictor.predict(model.predictor.reader.rows(rows), Options(unknown="error"))
    return [
        _ERROR_COST if row in result.errors else len(result.warnings.get(row, ())) for row in range(len(rows))
    ]
