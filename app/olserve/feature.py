"""What a feature folder hands to the service. List it in `registry.py`.

    FEATURE = Feature(router, jobs=[FIT], periodic=[(60, trim_cache)])

Where to look next: `web/routing.py` for routes and request models, `web/resources.py` for stored
resources, `jobs/definition.py` for long work, and `context.py` for per-process state.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from fastapi import APIRouter, Request, Response

from olserve.context import Context
from olserve.errors import Problem
from olserve.jobs.definition import Job
from olserve.warming import Step, warm_up


@dataclass(frozen=True)
class Feature:
    router: APIRouter = field(default_factory=APIRouter)
    fast_router: APIRouter = field(default_factory=APIRouter)
    """Routes that are matched first and called directly, as `await endpoint(request, **path_params)`.
    FastAPI only documents them (describe a body in `openapi_extra`). They take no query parameters,
    return a `Response`, may raise, and are logged only when they fail."""
    schemas: Mapping[str, object] = field(default_factory=dict)
    """JSON Schemas that `openapi_extra` refers to as `#/components/schemas/{name}`."""
    jobs: Sequence[Job] = ()
    warm_up: Sequence[Step] = ()
    """Run once, in order, in the background when an API process or a worker starts. See `warming.py`."""
    warm_up_later: Sequence[Step] = ()
    """Steps that take long to compile, and that no price needs. `olserve serve` gives them to a process of
    the lowest priority, since a process that compiles can load no other kernel meanwhile."""
    periodic: Sequence[tuple[float, Callable[[Context], object]]] = ()
    """Tasks that every API process and worker repeats, each with its period in seconds."""
    problem_page: Callable[[Request, Problem], Response] | None = None
    """What a browser gets in place of a problem's JSON."""


def warm_up_stages(features: Sequence[Feature]) -> tuple[list[Step], list[Step]]:
    first = [step for feature in features for step in feature.warm_up]
    return first, [step for feature in features for step in feature.warm_up_later]


def start_features(context: Context, features: Sequence[Feature], warm_after: float) -> None:
    context.in_background(partial(warm_up, *warm_up_stages(features)), after=warm_after)
    for feature in features:
        for period, task in feature.periodic:
            context.in_background(partial(task, context), after=period, every=period)
