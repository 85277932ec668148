"""Fitting and importing models."""

from pathlib import Path

import olserve_core
from olserve.context import Context
from olserve.datasets.store import is_linked, open_dataset
from olserve.jobs.definition import Admission, Job
from olserve.links.store import open_data
from olserve.models.schemas import FitRequest
from olserve.models.store import model_draft
from olserve.storage.catalog import Draft
from olserve.storage.resources import resolve
from olserve_core.progress import Progress
from olserve_core.serving import automatic_seconds, fit_cost, recipe_of

_SMALL_SECONDS = 0.5


def admit(context: Context, request: FitRequest) -> Admission:
    dataset = resolve(context.db, "dataset", request.dataset)
    recipe = recipe_of(request.formula or "", **request.recipe_options())
    small = False
    if not is_linked(dataset):
        data = open_dataset(context, dataset)
        seconds = fit_cost(recipe, data).seconds if request.target is None else automatic_seconds(data)
        small = seconds < _SMALL_SECONDS
    return Admission(request.model_copy(update={"dataset": dataset.id}), [dataset.id], small)


def fit(context: Context, request: FitRequest, progress: Progress) -> Draft:
    dataset = resolve(context.db, "dataset", request.dataset)
    data, options = open_data(context, dataset), request.recipe_options()
    if request.target is None:
        model = olserve_core.fit(request.formula or "", data, progress=progress, **options)
    else:
        options |= request.model_dump(
            include={"predictors", "exclude", "time", "interactions"}, exclude_none=True
        )
        model = olserve_core.fit_automatic(request.target, data, progress=progress, **options)
    return model_draft(model, dataset)


def imported(path: Path) -> Draft:
    return model_draft(olserve_core.load_model(path.read_bytes()), None)


FIT = Job("model", FitRequest, admit, fit)
