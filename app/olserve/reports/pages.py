"""What each report shows, gathered from the stored results and the core."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import msgspec
import numpy as np
from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.diagnostics.service import diagnose
from olserve.errors import Problem
from olserve.models.store import open_model
from olserve.reports.overview import Gist
from olserve.reports.rendering import render
from olserve.selections.schemas import SelectionResult
from olserve.storage.aliases import live_versions
from olserve.storage.resources import Resource
from olserve.validations import observations
from olserve.validations.schemas import ComparisonResult, SimulationResult, ValidationResult
from olserve_core import Model
from olserve_core.diagnostics import Diagnostics
from olserve_core.model.summary import Coefficient
from olserve_core.prediction.curves import column_spreads, effect_curves

_LEADING_COEFFICIENTS, _MOST_COEFFICIENTS = 12, 500
_MOST_POINTS = 2000
_REMEMBERED_MODELS = 16
_SKEWED = 10
"""Values that reach this many times their median are plotted on log scales."""


@dataclass(frozen=True)
class ScaledCoefficient:
    """`scaled` is the lower bound, estimate and upper bound for one standard deviation of its column."""

    coefficient: Coefficient
    scaled: list[float]
    is_leading: bool
    """It is in view before a long table is unfolded."""


def model(context: Context, resource: Resource) -> HTMLResponse:
    dataset, fitted = msgspec.json.decode(resource.result, type=Gist).dataset, open_model(context, resource)
    effects = effect_curves(fitted)
    return render(
        "model.html",
        resource=resource,
        dataset=dataset,
        model=fitted,
        live=live_versions(context.db, [resource]).get(resource.name),
        diagnostics=context.shared(_diagnoser)(resource) if dataset else None,
        coefficients=_coefficient_rows(fitted),
        effects=effects,
        typical=msgspec.json.encode(effects.typical).decode(),
    )


def selection(context: Context, resource: Resource) -> HTMLResponse:
    return render(
        "selection.html", resource=resource, result=SelectionResult.model_validate_json(resource.result)
    )


def validation(context: Context, resource: Resource) -> HTMLResponse:
    result = ValidationResult.model_validate_json(resource.result)
    points = np.array(observations.sample(context, resource, _MOST_POINTS))
    is_skewed = points.size and points.min() > 0 and points.max() > _SKEWED * np.median(points)
    actual, predicted = np.log10(points) if is_skewed else points
    scale = "log" if is_skewed else "number"
    return render(
        "validation.html", resource=resource, result=result, actual=actual, predicted=predicted, scale=scale
    )


def comparison(context: Context, resource: Resource) -> HTMLResponse:
    return render(
        "comparison.html", resource=resource, result=ComparisonResult.model_validate_json(resource.result)
    )


def simulation(context: Context, resource: Resource) -> HTMLResponse:
    return render(
        "simulation.html", resource=resource, result=SimulationResult.model_validate_json(resource.result)
    )


def unfinished(resource: Resource) -> HTMLResponse:
    error = resource.error and Problem.model_validate_json(resource.error)
    return render("unfinished.html", 409, resource=resource, error=error)


def _diagnoser(context: Context) -> Callable[[Resource], Diagnostics]:
    """Diagnosing is the one part of a report whose cost grows with the rows."""
    return lru_cache(_REMEMBERED_MODELS)(partial(diagnose, context))


def _coefficient_rows(fitted: Model) -> list[ScaledCoefficient]:
    """In R's order. To choose among them, the terms take turns, each giving its next largest t."""
    coefficients = fitted.summary.coefficients
    seen, turns = Counter[str](), dict[int, int]()
    for index, each in sorted(enumerate(coefficients), key=lambda pair: -abs(pair[1].t_value or 0)):
        turns[index] = seen[each.term] = seen[each.term] + 1
    chosen = sorted(turns, key=turns.__getitem__)[:_MOST_COEFFICIENTS]
    leading = set(chosen[:_LEADING_COEFFICIENTS])
    bounds = np.array([(each.conf_low, each.estimate, each.conf_high) for each in coefficients], float)
    spreads = column_spreads(fitted)[:, None]
    scaled = bounds * np.where(spreads > 0, spreads, np.nan)
    return [
        ScaledCoefficient(coefficients[index], scaled[index].tolist(), index in leading)
        for index in sorted(chosen)
    ]
