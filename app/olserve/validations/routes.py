import msgspec
from fastapi import Response

from olserve.feature import Feature
from olserve.storage.resources import resolve
from olserve.validations import observations, service
from olserve.validations.schemas import ComparisonResult, SimulationResult, ValidationResult
from olserve.web.jobs import add_job_routes
from olserve.web.paging import Page, Paging, page_reply
from olserve.web.routing import AppContext, Ref, api_router
from olserve_core.validation.validating import Observation

router = api_router("validations")
add_job_routes(router, service.VALIDATE, ValidationResult)
add_job_routes(router, service.COMPARE, ComparisonResult)
add_job_routes(router, service.SIMULATE, SimulationResult)
FEATURE = Feature(router, jobs=[service.VALIDATE, service.COMPARE, service.SIMULATE])


@router.get("/v1/validations/{ref}/observations", response_model=Page[Observation])
def list_held_out_predictions(context: AppContext, ref: Ref, page: Paging) -> Response:
    """Each row that was held out, in order. For the bootstrap, `predicted` is the out-of-bag mean."""
    validation = resolve(context.db, "validation", ref)
    start, stop, following = page.window(observations.count(validation))
    return page_reply(msgspec.json.encode(observations.read(context, validation, start, stop)), following)
