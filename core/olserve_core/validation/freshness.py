"""Whether data can rank models as they are: it must be new to them, and in their units."""

from collections.abc import Sequence

import numpy as np

from olserve_core.errors import InputError, listing
from olserve_core.prediction.model import Model
from olserve_core.table import Table


def not_new(model: str) -> InputError:
    return InputError(
        "not_new_data",
        f"{model} was fitted on rows of this dataset, where the most overfitted model would win. Leave out "
        "dataset to compare by cross-validation, or send a dataset of rows that no model has seen.",
    )


def require_new(model: Model, table: Table, name: str) -> None:
    """A copy of the training rows has their number, and leaves their residual sum of squares."""
    if table.n_rows < model.fit.n_obs:
        return
    try:
        design = model.design(table)
    except InputError:  # it lacks something that training had
        return
    if len(design) != model.fit.n_obs or design.layout.names != model.layout.names:
        return
    fit = model.estimate
    squares = np.square(fit.residuals(design))
    rss = squares.sum() if design.weights is None else squares @ design.weights
    if np.isclose(rss, fit.rss, rtol=1e-6, atol=0):
        raise not_new(name)


def require_one_unit(models: Sequence[Model]) -> None:
    responses = (model.blueprint.learned.inputs.get(model.inverse.column or "") for model in models)
    units = dict.fromkeys(known.spelling.unit for known in responses if known and known.spelling.unit)
    if len(units) > 1:
        message = (
            f"The models predict in different units: {listing(units)}. Convert one's data, and refit it."
        )
        raise InputError("different_responses", message)
