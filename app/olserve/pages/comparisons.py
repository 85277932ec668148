"""A comparison's page, which says which model to use, and whether its lead is real."""

from dataclasses import dataclass

from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.pages.overview import entries_of
from olserve.pages.rendering import Visit
from olserve.storage.resources import Resource, resolve
from olserve.validations.schemas import ComparisonResult, RankedModel

METRICS = {"mape": "mean percentage error", "mae": "mean absolute error", "mse": "mean squared error"}
CHANCE = 2
"""A difference within this many standard errors may be luck."""


@dataclass(frozen=True)
class Advice:
    """The model to use, and the metric in which it clearly leads. With no `metric`, those `tied` will do."""

    choice: RankedModel
    metric: str | None
    tied: list[RankedModel]


def report(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    result = ComparisonResult.model_validate_json(resource.result)
    models = [resolve(context.db, "model", each.model.id) for each in result.ranking]
    return visit.render(
        "comparison.html",
        resource=resource,
        result=result,
        metric=result.metric,
        entries={entry.resource.id: entry for entry in entries_of(context.db, models)},
        advice=advise(result.ranking, result.metric),
        metrics=METRICS,
        deficit=deficit,
        chance=CHANCE,
    )


def deficit(model: RankedModel, metric: str) -> float:
    """By how many standard errors it trails the first in the ranking. It is negative if it leads."""
    difference = getattr(model.differences, metric)
    if difference.estimate is None:
        return float("inf") if getattr(model.metrics, metric) is None and metric == "mse" else 0.0
    return difference.estimate / difference.std_error if difference.std_error else 0.0


def advise(ranking: list[RankedModel], metric: str) -> Advice:
    """Where the ranking's own metric leaves a tie, another may break it, unless a third disagrees."""
    first, *others = ranking
    tied = [each for each in others if deficit(each, metric) <= CHANCE]
    if not tied:
        return Advice(first, metric, [])
    leads = [
        (deficit(each, other), other, each)
        for each in tied
        for other in METRICS
        if deficit(each, other) < -CHANCE and all(deficit(each, third) <= CHANCE for third in METRICS)
    ]
    if leads:
        _, other, leader = min(leads, key=lambda lead: (lead[1] != "mae", lead[0]))
        return Advice(leader, other, [each for each in (first, *tied) if each is not leader])
    is_beaten = any(deficit(each, other) < -CHANCE for each in tied for other in METRICS)
    clear = (other for other in ("mae", *METRICS) if all(deficit(each, other) > CHANCE for each in tied))
    return Advice(first, None if is_beaten else next(clear, None), tied)
