"""What the reports of evaluations, scores, selections, validations and simulations show."""

from collections import Counter
from dataclasses import astuple

import numpy as np
from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.evaluations.schemas import EvaluationResult, ScoreResult
from olserve.models.store import open_model
from olserve.pages.datasets import records
from olserve.pages.distributions import scaled
from olserve.pages.formats import CRITERIA
from olserve.pages.models import unit_of
from olserve.pages.overview import entry_of
from olserve.pages.rendering import Visit
from olserve.selections.schemas import SelectionResult
from olserve.storage.resources import Reference, Resource, resolve
from olserve.validations import observations
from olserve.validations.schemas import SimulationResult, ValidationResult
from olserve_core.results import Behaviour, Fold, Metrics
from olserve_core.serving import mean_and_spread

_MOST_POINTS = 2000
_FIRST_ROWS = 10
_FIRST_INPUTS = 6


def evaluation(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    result = EvaluationResult.model_validate_json(resource.result)
    return visit.render("evaluation.html", resource=resource, result=result, **_about(context, result.model))


def score(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    result = ScoreResult.model_validate_json(resource.result)
    about = _about(context, result.model)
    dataset = resolve(context.db, "dataset", result.dataset.id)
    added = [name for name in result.columns if name.endswith(("value", "lower", "upper", "error"))]
    first = records(context, dataset, 1, _FIRST_ROWS)
    inputs = [name for name in about["model"].layout.inputs if first and name in first[0]][:_FIRST_INPUTS]
    return visit.render(
        "score.html", resource=resource, result=result, added=added, inputs=inputs, records=first, **about
    )


def selection(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    result = SelectionResult.model_validate_json(resource.result)
    return visit.render("selection.html", resource=resource, result=result, **_about(context, result.model))


def validation(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    result = ValidationResult.model_validate_json(resource.result)
    held_out = observations.sample(context, resource, _MOST_POINTS)
    points, scale = scaled(np.array([(row.actual, row.predicted) for row in held_out], float).reshape(-1, 2))
    folds = np.array([row.fold for row in held_out], object)
    is_one_round = all(fold.repeat == 1 for fold in result.folds) and result.method in ("kfold", "time")
    return visit.render(
        "validation.html",
        resource=resource,
        result=result,
        held_out=held_out,
        points=points.T,
        scale=scale,
        by_fold=[(fold, points[folds == fold.fold].T) for fold in result.folds[:20] if is_one_round],
        optimism_spread=optimism_spread(result.folds),
        **_about(context, result.model),
    )


def simulation(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    result = SimulationResult.model_validate_json(resource.result)
    return visit.render(
        "simulation.html", resource=resource, result=result, labels=_labels(result.strategies)
    )


def optimism_spread(folds: list[Fold]) -> Metrics | None:
    """Each metric's standard deviation of training less test, over the splits that record both."""
    pairs = np.array([(astuple(f.apparent), astuple(f.metrics)) for f in folds if f.apparent], float)
    return Metrics.of(mean_and_spread(pairs[:, 0] - pairs[:, 1])[1]) if len(pairs) > 1 else None


def _about(context: Context, reference: Reference) -> dict:
    """What a study's page says of its model."""
    resource = resolve(context.db, "model", reference.id)
    model = open_model(context, resource)
    return {
        "model": model,
        "entry": entry_of(context.db, resource),
        "response": model.inverse.column or model.blueprint.response,
        "unit": unit_of(model),
    }


def _labels(strategies: list[Behaviour]) -> list[str]:
    """Strategies that are still alike, as in a result that recorded no options, get their places."""
    labels = list(map(_label, strategies))
    counts = Counter(labels)
    return [f"{label} (no. {place})" if counts[label] > 1 else label for place, label in enumerate(labels, 1)]


def _label(strategy: Behaviour) -> str:
    if strategy.criterion is None:
        return "full model"
    parts = [f"{strategy.method.replace('_', ' ')} {CRITERIA[strategy.criterion]}"]
    if strategy.keep:
        parts.append(f"keeping {' + '.join(strategy.keep)}")
    if strategy.max_size is not None:
        parts.append(f"size at most {strategy.max_size}")
    if (strategy.top or 1) > 1:
        parts.append(f"top {strategy.top}")
    return ", ".join(parts)
