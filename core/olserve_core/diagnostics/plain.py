"""Which models have the diagnostics of plain least squares."""

from olserve_core.errors import InputError
from olserve_core.formula import Role
from olserve_core.model import FittedModel
from olserve_core.moments import Solution, solve


def is_plain(model: FittedModel) -> bool:
    return model.estimate.is_least_squares and not model.layout.terms_in(Role.ABSORBED)


def kind_of(model: FittedModel) -> str:
    """Of a model that is not plain, for a message."""
    return "absorbed factors" if model.estimate.is_least_squares else model.estimator.name


def solution_of(model: FittedModel, wanted: str, dense: bool = False) -> Solution:
    """The triangular factor behind a plain model. If `dense`, a wide factor's levels are in it too."""
    if not is_plain(model):
        message = (
            f"Only plain least squares has {wanted}, and this model has {kind_of(model)}. To judge its "
            "terms, compare its errors on held-out rows with those of a model without them."
        )
        raise InputError("not_least_squares", message)
    moments = model.estimate.moments
    return solve(moments.dense() if dense else moments, model.layout.columns_of())
