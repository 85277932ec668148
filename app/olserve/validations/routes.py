import msgspec
from fastapi import Response

from olserve.feature import Feature
from olserve.storage.resources import resolve
from olserve.validations import observations, service
from olserve.validations.schemas import (
    ComparisonRequest,
    ComparisonResult,
    SimulationRequest,
    SimulationResult,
    ValidationRequest,
    ValidationResult,
)
from olserve.web.jobs import Submit, add_job_routes, submit_options
from olserve.web.paging import Page, Paging, page_reply
from olserve.web.routing import AppContext, Ref, api_router
from olserve_core.results import Observation

router = api_router("validations")
Validation = add_job_routes(router, service.VALIDATE, ValidationResult)
Comparison = add_job_routes(router, service.COMPARE, ComparisonResult)
Simulation = add_job_routes(router, service.SIMULATE, SimulationResult)
FEATURE = Feature(router, jobs=[service.VALIDATE, service.COMPARE, service.SIMULATE])


@router.post("/v1/validations", **submit_options(Validation))
async def create_validation(submit: Submit, body: ValidationRequest) -> Response:
    """Measure a model's errors on rows that it did not see, following its whole recipe in every resample."""
    return await submit(service.VALIDATE, body)


@router.post("/v1/comparisons", **submit_options(Comparison))
async def create_comparison(submit: Submit, body: ComparisonRequest) -> Response:
    """Rank models of one column, on the same rows and splits, or on a new `dataset`."""
    return await submit(service.COMPARE, body)


@router.post("/v1/simulations", **submit_options(Simulation))
async def create_simulation(submit: Submit, body: SimulationRequest) -> Response:
    """Treat `model` as the truth, redraw its errors, and select from `formula` by each strategy."""
    return await submit(service.SIMULATE, body)


@router.get("/v1/validations/{ref}/observations", response_model=Page[Observation])
def list_held_out_predictions(context: AppContext, ref: Ref, page: Paging) -> Response:
    """Each row that was held out, in order. For the bootstrap, `predicted` is the out-of-bag mean."""
    validation = resolve(context.db, "validation", ref)
    start, stop, following = page.window(observations.count(validation))
    return page_reply(msgspec.json.encode(observations.read(context, validation, start, stop)), following)
