from fastapi import Request, Response

from olserve.evaluations import comparables
from olserve.evaluations.schemas import (
    ComparablesRequest,
    ComparablesResult,
    EvaluationBody,
    EvaluationRequest,
    EvaluationResult,
    ScoreBody,
    ScoreRequest,
    ScoreResult,
)
from olserve.evaluations.service import EVALUATE, SCORE
from olserve.feature import Feature
from olserve.web.jobs import Submit, add_job_routes, submit_options
from olserve.web.routing import AppContext, Ref, api_router
from olserve.web.threads import compute

_FORGET_SECONDS = 300

router = api_router("evaluations and scores")
Evaluation = add_job_routes(router, EVALUATE, EvaluationResult)
Score = add_job_routes(router, SCORE, ScoreResult)
FEATURE = Feature(router, jobs=[EVALUATE, SCORE], periodic=[(_FORGET_SECONDS, comparables.forget)])


@router.post("/v1/models/{ref}/evaluations", **submit_options(Evaluation))
async def create_evaluation(submit: Submit, ref: Ref, body: EvaluationBody) -> Response:
    """Measure the model's errors, interval coverage and drift on a dataset that has the response."""
    return await submit(EVALUATE, EvaluationRequest(model=ref, **body.model_dump()))


@router.post("/v1/models/{ref}/scores", **submit_options(Score))
async def create_score(submit: Submit, ref: Ref, body: ScoreBody) -> Response:
    """Price every row of a dataset into a new dataset, which also takes the `name`."""
    return await submit(SCORE, ScoreRequest(model=ref, **body.model_dump()))


@router.post("/v1/models/{ref}/comparables")
async def find_comparables(
    request: Request, context: AppContext, ref: Ref, body: ComparablesRequest
) -> ComparablesResult:
    """The training rows most like a row, in what matters to the price. It needs an admin key."""
    return await compute(request, lambda: comparables.find(context, ref, body))
