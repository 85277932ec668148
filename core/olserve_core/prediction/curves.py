"""Each input column's effect on the response while the others stay typical, from the model alone."""

from dataclasses import dataclass, replace

import numpy as np

from olserve_core.errors import listing
from olserve_core.model.summary import reported_columns
from olserve_core.prediction.domains import Domain, domains_of
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options, Prediction
from olserve_core.prediction.typical import Row, by_coefficients, typical_row

MOST_CURVES = 60
MOST_LABELS = 10


@dataclass(frozen=True)
class Curve:
    """Values and confidence bounds at the domain's `x`, NaN where the model has none, or at `labels`.

    Levels that the model treats alike share a label, and `n_omitted` of the rarer ones have none.
    """

    domain: Domain
    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    if_missing: float | None
    labels: tuple[str, ...] = ()
    n_omitted: int = 0

    @property
    def swing(self) -> float:
        values = np.array([*self.value, self.if_missing], float)
        values = values[np.isfinite(values)]
        return float(np.ptp(values)) if len(values) > 1 else -1


@dataclass(frozen=True)
class Curves:
    """`typical` is the explained prediction for the row of typical values. The widest swing comes first."""

    domains: tuple[Domain, ...]
    typical: Prediction
    curves: tuple[Curve, ...]


def effect_curves(model: Model) -> Curves:
    """A typical number is near its median, and a typical level is the commonest."""
    predictor = model.predictor
    domains = domains_of(model)
    row = typical_row(model, domains)
    domains = tuple(replace(domain, typical=row[domain.column]) for domain in domains)
    interval = Options(interval="calibrated" if model.calibration else "prediction", explain=True)
    (typical,) = predictor.predict(predictor.reader.rows([row]), interval).records()
    entangled = _entangled(model)
    strongest = by_coefficients(model, domains)[:MOST_CURVES]  # each costs a prediction as wide as the model
    curves = (_curve(model, row, domain, domain.column in entangled) for domain in strongest if domain.tried)
    drawn = sorted((c for c in curves if c.swing >= 0), key=lambda curve: -curve.swing)
    return Curves(domains, typical, tuple(drawn))


def column_spreads(model: Model) -> np.ndarray:
    """The standard deviation of each coefficient's column. Times that, coefficients can be compared."""
    return model.estimate.moments.spreads[reported_columns(model.layout)]


def _curve(model: Model, row: Row, domain: Domain, entangled: bool) -> Curve:
    cells = [*domain.tried, *[None] * domain.nullable]
    options = Options(interval="confidence", level=model.recipe.level, unknown="error")
    rows = model.predictor.reader.rows([row | {domain.column: cell} for cell in cells])
    found = model.predictor.predict(rows, options)
    numbers = np.array([found.value, found.lower, found.upper])
    for index, notices in found.warnings.items():
        if entangled and any(notice.code == "not_estimable" for notice in notices):
            numbers[:, index] = np.nan
    if_missing = numbers[0, -1].item() if domain.nullable and np.isfinite(numbers[0, -1]) else None
    value, lower, upper = numbers[:, : len(domain.tried)]
    curve = Curve(domain, value, lower, upper, if_missing)
    return curve if domain.x else _labelled(curve)


def _labelled(curve: Curve) -> Curve:
    domain, alike = curve.domain, dict[str, list[int]]()
    for index in np.flatnonzero(np.isfinite(curve.value)).tolist():
        alike.setdefault(f"{curve.value[index]:.12g} {curve.upper[index]:.12g}", []).append(index)
    groups = list(alike.values())[:MOST_LABELS]
    firsts = [group[0] for group in groups]
    return Curve(
        domain,
        curve.value[firsts],
        curve.lower[firsts],
        curve.upper[firsts],
        if_missing=curve.if_missing,
        labels=tuple(
            listing([domain.labels[index] for index in group], 2 if len(group) == 2 else 1)
            for group in groups
        ),
        n_omitted=(domain.n_levels or len(domain.tried)) - sum(map(len, groups)),
    )


def _entangled(model: Model) -> set[str]:
    """The inputs behind an exact dependency. Training never saw one of them move without the others."""
    fit = model.estimate
    parts = np.abs(fit.dependencies.expanded) * np.sqrt(fit.moments.norms)[:, None]
    involved = (parts > 1e-6 * parts.max(axis=0)).any(axis=1)
    involved[fit.aliased] = True
    return {name for term in model.layout.terms if involved[term.columns].any() for name in term.inputs}
