"""The Open Inference Protocol (V2) over REST. Each input tensor is one column, matched by name."""

from functools import partial
from importlib.metadata import version
from math import prod
from typing import Any

import msgspec
from fastapi import Request, Response
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from olserve.feature import Feature
from olserve.predictions.decoding import check_size, decode_column, release, without_nan
from olserve.predictions.directory import Directory
from olserve.predictions.schemas import DEMO_ROW
from olserve.predictions.service import Served
from olserve.web.routing import AppContext, api_router, context_of, decode_json, json_reply
from olserve.web.status import ready
from olserve.web.threads import compute
from olserve_core import InputError, Model
from olserve_core.errors import listing
from olserve_core.results import Options
from olserve_core.serving import none_priced

_DATATYPES = {"number": "FP64", "boolean": "BOOL", "date": "BYTES", "text": "BYTES"}
_EXAMPLE = [
    {
        "name": name,
        "datatype": {int: "FP64", bool: "BOOL", str: "BYTES"}[type(cell)],
        "shape": [1],
        "data": [cell],
    }
    for name, cell in DEMO_ROW.items()
]


class TensorMetadata(Struct):
    name: str
    datatype: str
    shape: list[int]


class Tensor(TensorMetadata):
    data: list[Any]


class RequestedOutput(Struct):
    name: str


class InferenceRequest(Struct):
    """`parameters` takes `interval`, `level` and `unknown`, as the native route does."""

    inputs: list[Tensor]
    id: str | None = None
    parameters: Options = field(default_factory=Options)
    outputs: list[RequestedOutput] = []


class _RawTensor(TensorMetadata):
    data: Raw


class _Outline(InferenceRequest):
    """Each tensor is decoded by itself, so that a large request lets others through."""

    inputs: list[_RawTensor]  # type: ignore[assignment]


class InferenceResponse(Struct, omit_defaults=True):
    """A row that failed has null numbers and a message in the `error` tensor."""

    model_name: str
    model_version: str
    outputs: list[Tensor]
    id: str | None = None


class ModelMetadata(Struct):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(Struct):
    name: str
    ready: bool


_REFERENCES, _SCHEMAS = msgspec.json.schema_components(
    (InferenceRequest, InferenceResponse, ModelMetadata, ModelReady),
    ref_template="#/components/schemas/{name}",
)
_REQUEST, _RESPONSE, _METADATA, _READY = (
    {"content": {"application/json": {"schema": ref}}} for ref in _REFERENCES
)
_decoder = msgspec.json.Decoder(_Outline)

router = api_router("open inference protocol")
FEATURE = Feature(router, schemas=_SCHEMAS)
_BODY = {
    "required": True,
    "content": {
        "application/json": _REQUEST["content"]["application/json"] | {"example": {"inputs": _EXAMPLE}}
    },
}


@router.get("/v2")
async def server_metadata() -> dict[str, object]:
    return {"name": "olserve", "version": version("olserve"), "extensions": []}


@router.get("/v2/health/live", openapi_extra={"security": []})
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready", openapi_extra={"security": []})
async def server_ready(context: AppContext) -> dict[str, bool]:
    await ready(context)
    return {"ready": True}


async def model_metadata(request: Request) -> Response:
    served, model = await _find(request)
    known, outputs = (
        model.blueprint.learned.inputs,
        ["value", "lower", "upper", *["mean", "linear"] * bool(model.inverse.steps)],
    )
    metadata = ModelMetadata(
        *_name_and_versions(served),
        "olserve",
        [TensorMetadata(name, _DATATYPES[known[name].type], [-1]) for name in model.layout.inputs],
        [TensorMetadata(name, "FP64", [-1]) for name in outputs]
        + [TensorMetadata(name, "BYTES", [-1]) for name in ("warnings", "error")],
    )
    return json_reply(msgspec.json.encode(metadata))


async def model_ready(request: Request) -> Response:
    served, _ = await _find(request)
    return json_reply(msgspec.json.encode(ModelReady(_name_and_versions(served)[0], True)))


async def infer(request: Request) -> Response:
    if "inference-header-content-length" in request.headers:
        raise InputError("invalid_request", "Tensors must be JSON. Send them with binary_data=False.")
    served, model = await _find(request)
    return json_reply(
        await compute(request, partial(_infer, served, model, await request.body()), "predictions")
    )


def _infer(served: Served, model: Model, body: bytes) -> bytes:
    check_size(body)
    asked: _Outline = decode_json(without_nan(body), _decoder)
    columns = {tensor.name: _column(tensor) for tensor in asked.inputs}
    if len(columns) < len(asked.inputs):
        raise InputError("invalid_request", "Two input tensors have the same name.")
    result = served.predict(model, _options(model, asked), columns)
    release(columns)
    rows = range(len(result.value))
    if result.errors and len(result.errors) == len(rows):
        raise none_priced(result.errors[0])
    tensors = {
        name: Tensor(name, "FP64", [len(rows)], values.tolist()) for name, values in result.numbers().items()
    }
    tensors |= {
        name: Tensor(name, "BYTES", [len(rows)], [texts.get(row, "") for row in rows])
        for name, texts in result.notes().items()
    }
    if unknown := [output.name for output in asked.outputs if output.name not in tensors]:
        raise InputError(
            "invalid_request",
            f"There is no output {listing(unknown)}. There are {', '.join(tensors)}.",
        )
    name, versions = _name_and_versions(served)
    outputs = [tensors[output.name] for output in asked.outputs] or list(tensors.values())
    return msgspec.json.encode(InferenceResponse(name, "".join(versions), outputs, asked.id))


def _options(model: Model, asked: InferenceRequest) -> Options:
    """Asking for a bound is asking for an interval."""
    wants_bound = any(output.name in ("lower", "upper") for output in asked.outputs)
    if wants_bound and asked.parameters.interval == "none":
        return replace(asked.parameters, interval="calibrated" if model.calibration else "prediction")
    return asked.parameters


def _column(tensor: _RawTensor) -> list[object]:
    data = decode_column(tensor.name, tensor.data)
    if len(tensor.shape) == 2:
        data = [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in data]
    if len(tensor.shape) > 2 or prod(tensor.shape) != len(data) or prod(tensor.shape[1:]) != 1:
        message = f"Input '{tensor.name[:100]}' must be one column, of shape [n] or [n, 1], with n values."
        raise InputError("invalid_request", message)
    return data


async def _find(request: Request) -> tuple[Served, Model]:
    return await context_of(request).shared(Directory).find("@".join(request.path_params.values()))


def _name_and_versions(served: Served) -> tuple[str, list[str]]:
    identity = served.identity
    return identity.name or identity.id, [] if identity.version is None else [str(identity.version)]


def _add_routes(prefix: str, *parameters: str) -> None:
    declared = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in parameters
    ]
    for method, suffix, endpoint, reply, extra in (
        ("GET", "", model_metadata, _METADATA, {}),
        ("GET", "/ready", model_ready, _READY, {}),
        ("POST", "/infer", infer, _RESPONSE, {"requestBody": _BODY}),
    ):
        router.add_api_route(
            prefix + suffix,
            endpoint,
            methods=[method],
            name=f"{endpoint.__name__}_by_{parameters[-1]}",
            responses={200: reply},
            openapi_extra={"parameters": declared, **extra},
        )


_add_routes("/v2/models/{name}", "name")
_add_routes("/v2/models/{name}/versions/{version}", "name", "version")
