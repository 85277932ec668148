from functools import partial

import msgspec
from fastapi import Request, Response

from olserve.errors import problem
from olserve.feature import Feature
from olserve.predictions.decoding import decode_request, release
from olserve.predictions.directory import Directory
from olserve.predictions.schemas import DEMO_ROW, PredictReply, PredictRequest
from olserve.predictions.service import Fields, Served, count_rows, is_quick
from olserve.web.callers import is_admin
from olserve.web.problems import problem_reply
from olserve.web.routing import AppContext, Ref, api_router, context_of, json_reply
from olserve.web.threads import compute
from olserve_core import InputError, Model
from olserve_core.serving import input_schema, none_priced

QUICK_BYTES = 1 << 19
_FORGET_SECONDS = 60

router, fast_router = api_router("predictions"), api_router("predictions")
(_REQUEST, _REPLY), _SCHEMAS = msgspec.json.schema_components(
    (PredictRequest, PredictReply), ref_template="#/components/schemas/{name}"
)
FEATURE = Feature(
    router,
    fast_router,
    _SCHEMAS,
    periodic=[(_FORGET_SECONDS, lambda context: context.shared(Directory).forget_deleted())],
)

_BODY = {"schema": _REQUEST, "example": {"rows": [DEMO_ROW], "interval": "prediction", "explain": True}}
_encode = msgspec.json.Encoder().encode


@router.get("/v1/models/{ref}/schema")
async def get_input_schema(request: Request, context: AppContext, ref: Ref) -> dict[str, object]:
    """The JSON Schema of one input row, with levels, training ranges and a typical example.

    A predict key is shown no level or item that under five training rows had.
    """
    _, model = await context.shared(Directory).find(ref)
    return await compute(request, partial(input_schema, model, with_rare=is_admin(request)), "predictions")


@fast_router.post(
    "/v1/models/{ref}/predict",
    responses={200: {"content": {"application/json": {"schema": _REPLY}}}},
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _BODY}}},
)
async def predict(request: Request, ref: Ref) -> Response:
    """Price rows. A bad row fails alone, and values are in the units of the response column."""
    served, model = await context_of(request).shared(Directory).find(ref)
    body = await request.body()
    if len(body) >= QUICK_BYTES:
        return await compute(request, partial(_answer_large, served, model, body), "predictions")
    asked = decode_request(body, model.predictor.fields)
    fields = _fields_of(asked)
    if is_quick(model, asked, count_rows(fields)):
        return _answer(served, model, asked, fields)
    return await compute(request, partial(_answer, served, model, asked, fields), "predictions")


def _fields_of(asked: PredictRequest) -> Fields:
    fields = asked.columns if asked.rows is None else asked.rows
    if fields is None or (asked.rows is not None and asked.columns is not None):
        raise InputError("invalid_request", "Send either 'rows' or 'columns'.")
    return fields


def _answer_large(served: Served, model: Model, body: bytes) -> Response:
    asked = decode_request(body, model.predictor.fields)
    fields = _fields_of(asked)
    try:
        return _answer(served, model, asked, fields)
    finally:
        release(fields)


def _answer(served: Served, model: Model, asked: PredictRequest, fields: Fields) -> Response:
    result = served.predict(model, asked, fields)
    reply = _encode(PredictReply(served.identity, len(result.errors), result.records()))
    if result.errors and len(result.errors) == len(result.value):
        error = none_priced(result.errors[0])
        return problem_reply(problem(422, error.code, error.message, **msgspec.json.decode(reply)))
    return json_reply(reply)
