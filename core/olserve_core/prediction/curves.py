"""Each input column's effect on the response while the others stay typical, from the model alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import floor, isclose, log10

import msgspec
import numpy as np

from olserve_core.design import Input
from olserve_core.design.factors import label_of
from olserve_core.errors import listing
from olserve_core.formula import quote
from olserve_core.formula.syntax import quote_text
from olserve_core.model.summary import reported_columns
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options, Prediction
from olserve_core.prediction.schema import input_schema

MOST_CURVES = 60
MOST_LABELS = 10
_MOST_TRIED = 100
_POINTS = 25
_REACH = 3
"""A curve spans at most this many standard deviations on each side of the mean."""

Cell = str | float | bool | None


@dataclass(frozen=True)
class Domain:
    """What an input can be. The `tried` values of a quantity lie at `x`, and any others have `labels`."""

    column: str
    known: Input
    typical: Cell
    tried: tuple[Cell, ...]
    x: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    levels: tuple[Cell, ...] = ()
    """All its values, if they are a set."""
    items: tuple[str, ...] = ()
    """What the model looks for, if it is a list."""
    nullable: bool = False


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
    """A typical number is near its mean, and a typical level is the commonest."""
    domains, predictor = tuple(_domains(model)), model.predictor
    row = {domain.column: domain.typical for domain in domains}
    interval = Options(interval="calibrated" if model.calibration else "prediction", explain=True)
    (typical,) = predictor.predict(predictor.reader.rows([row]), interval).records()
    entangled = _entangled(model)
    curves = (_curve(model, row, domain, domain.column in entangled) for domain in _strongest(model, domains))
    drawn = sorted((c for c in curves if c.swing >= 0), key=lambda curve: -curve.swing)
    return Curves(domains, typical, tuple(drawn))


def column_spreads(model: Model) -> np.ndarray:
    """The standard deviation of each coefficient's column. Times that, coefficients can be compared."""
    return model.estimate.moments.spreads[reported_columns(model.layout)]


def _curve(model: Model, row: dict[str, Cell], domain: Domain, entangled: bool) -> Curve:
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
        n_omitted=len(domain.levels or domain.tried) - sum(map(len, groups)),
    )


def _entangled(model: Model) -> set[str]:
    """The inputs behind an exact dependency. Training never saw one of them move without the others."""
    fit = model.estimate
    parts = np.abs(fit.dependencies.expanded) * np.sqrt(fit.moments.norms)[:, None]
    involved = (parts > 1e-6 * parts.max(axis=0)).any(axis=1)
    involved[fit.aliased] = True
    return {name for term in model.layout.terms if involved[term.columns].any() for name in term.inputs}


def _strongest(model: Model, domains: tuple[Domain, ...]) -> list[Domain]:
    """Every curve costs a prediction as wide as the model, so the inputs with the least to show get none."""
    sizes = np.abs(model.estimate.coefficients) * model.estimate.moments.spreads
    strength = {domain.column: 0.0 for domain in domains}
    for term in model.layout.terms:
        for name in term.inputs:
            strength[name] += sizes[term.columns].sum()
    return sorted(domains, key=lambda domain: -strength[domain.column])[:MOST_CURVES]


def _domains(model: Model) -> Iterator[Domain]:
    properties: dict = input_schema(model.layout)["properties"]  # type: ignore[assignment]
    for name, schema in properties.items():
        known = model.blueprint.learned.inputs[name]
        levels = tuple(level for level in schema.get("enum", ()) if level is not None)
        if known.type == "boolean":
            both = (False, True)
            domain = Domain(name, known, (known.mean or 0) > 0.5, both, labels=("false", "true"), levels=both)
        elif known.type != "text":
            domain = _of_codes(name, known, levels) if levels else _of_quantity(model, name, known)
        else:
            domain = _of_levels(name, known, levels) if levels else _of_tests(model, name, known)
        yield replace(domain, nullable="null" in schema["type"])


def _of_levels(name: str, known: Input, levels: tuple[str, ...]) -> Domain:
    shares = dict(zip(known.levels or (), known.shares))
    common = tuple(sorted(levels, key=lambda level: -shares.get(level, 0))[:_MOST_TRIED])
    return Domain(name, known, common[0], common, labels=common, levels=levels)


def _of_codes(name: str, known: Input, codes: tuple[float, ...]) -> Domain:
    central = tuple(sorted(codes, key=lambda code: abs(code - (known.mean or 0)))[:_MOST_TRIED])
    labels = tuple(label_of(float(code), "number") for code in central)
    return Domain(name, known, central[0], central, labels=labels, levels=codes)


def _of_quantity(model: Model, name: str, known: Input) -> Domain:
    low, high, mean, sd = (number or 0.0 for number in (known.low, known.high, known.mean, known.sd))
    if known.type == "number" and isclose(sd**2, (mean - low) * (high - mean)):  # only two values do that
        return replace(_of_codes(name, known, tuple(sorted({low, high}))), levels=())
    whole = known.type == "date" or (low.is_integer() and high.is_integer() and high - low > 1)
    low, high = model.blueprint.learned.numbers.get(f"clip({quote(name)})", (low, high))
    centre = mean if low <= mean <= high else (low + high) / 2
    start, stop = max(low, centre - _REACH * sd), min(high, centre + _REACH * sd)
    x = np.linspace(start, stop, _POINTS)
    if known.type == "date" or (whole and stop - start >= 4):
        x = np.unique(np.floor(x) if known.type == "date" else x.round())
    centre = round(centre, 0 if whole else 2 - floor(log10(stop - start or 1)))
    cells = [label_of(day, "date") if known.type == "date" else day for day in (centre, *x.tolist())]
    return Domain(name, known, cells[0], tuple(cells[1:]), x=tuple(x.tolist()))


def _of_tests(model: Model, name: str, known: Input) -> Domain:
    """Text that the model only asks questions of: a list, or text that it compares."""
    feeds = [feed for feed in model.layout.program.feeds if feed.column == name]
    items = tuple(feed.argument for feed in feeds if feed.test == "has")
    is_counted = any(feed.test == "n_items" for feed in feeds)
    if not (items or is_counted):
        texts = (*dict.fromkeys(feed.argument for feed in feeds if feed.argument), "anything else")
        return Domain(name, known, texts[0], texts, labels=texts)
    usual = [item for item in items if _share_with(model, name, item) > 0.5]
    lists = {"typical list": usual}
    for item in items:
        others = [other for other in usual if other != item]
        lists[f"{'without' if item in usual else 'with'} {item}"] = (
            others if item in usual else [*usual, item]
        )
    if is_counted:
        lists["with 5 other items"] = [*usual, *(f"other item {n}" for n in range(5))]
    cells = tuple(msgspec.json.encode(members).decode() for members in lists.values())
    return Domain(name, known, cells[0], cells, labels=tuple(lists), items=items)


def _share_with(model: Model, name: str, item: str) -> float:
    """The share of training lists that held an item, if it has a term to itself."""
    call = f"has({quote(name)}, {quote_text(item)})"
    for term in model.layout.terms:
        if term.label in (call, f"impute({call})"):
            moments = model.estimate.moments
            return float((moments.shift + moments.means)[term.columns[-1]])
    return 0.0
