from fastapi import Response

from olserve.feature import Feature
from olserve.selections.schemas import SelectionRequest, SelectionResult
from olserve.selections.service import SELECT
from olserve.web.jobs import Submit, add_job_routes, submit_options
from olserve.web.routing import api_router
from olserve_core.warmup import warm_up_studies

router = api_router("selections")
Selection = add_job_routes(router, SELECT, SelectionResult)
FEATURE = Feature(router, jobs=[SELECT], warm_up_later=[warm_up_studies])


@router.post("/v1/selections", **submit_options(Selection))
async def create_selection(submit: Submit, body: SelectionRequest) -> Response:
    """Choose among the terms of `formula`, and store the winner as a model called `name`."""
    return await submit(SELECT, body)
