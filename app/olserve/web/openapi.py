"""The OpenAPI schema, and a page for it that needs no network."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from olserve.errors import Problem
from olserve.web.problems import MEDIA_TYPE

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
# Declaring 4XX also keeps FastAPI from describing its own form of 422.
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request cannot be served as it is. Nothing was stored.", "content": _PROBLEM},
    "5XX": {
        "description": "The database is unreachable (503) or the disk is full (507).",
        "content": _PROBLEM,
    },
}
_LOCATION = {"description": "The path of the resource.", "schema": {"type": "string"}}
_RETRY_AFTER = {"description": "With 429 and 503: the seconds to wait.", "schema": {"type": "integer"}}
_DEMO_NAMES = {"/v1/datasets/": "synthetic-listings", "/v1/models/": "demo", "/v2/models/": "demo"}
_HEADERS = {
    "201": {"Location": _LOCATION},
    "202": {"Location": _LOCATION},
    "4XX": {"Retry-After": _RETRY_AFTER},
    "5XX": {"Retry-After": _RETRY_AFTER},
}


def add_docs(app: FastAPI, schemas: Mapping[str, object]) -> None:
    generate = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        document = deepcopy(generate())
        components = document.setdefault("components", {})
        components["schemas"] = {
            "Problem": Problem.model_json_schema(),
            **deepcopy(schemas),
            **components["schemas"],
        }
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        _declare_headers(document)
        _suggest_the_demo(document)
        _spell_out_types(document)
        _make_defaults_optional(document)
        return document

    app.openapi = openapi  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        page = get_swagger_ui_html(
            openapi_url="openapi.json",
            title="olserve",
            swagger_js_url="docs/swagger-ui-bundle.js",
            swagger_css_url="docs/swagger-ui.css",
            swagger_favicon_url="data:,",
            swagger_ui_parameters={"validatorUrl": None},
        )
        page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
        return page

    app.mount("/docs", StaticFiles(packages=[("fastapi_swagger", "resources")]))


def _declare_headers(document: dict[str, Any]) -> None:
    for operation in _operations(document):
        for status, reply in operation["responses"].items():
            if status in _HEADERS:
                reply["headers"] = _HEADERS[status]


def _suggest_the_demo(document: dict[str, Any]) -> None:
    """The examples of bodies are for `olserve serve --demo`, and so are those of paths, but for deleting."""
    for path, operations in document["paths"].items():
        example = next((name for start, name in _DEMO_NAMES.items() if path.startswith(start)), None)
        for method, operation in operations.items():
            in_path = [each for each in operation.get("parameters", ()) if each["in"] == "path"]
            if example and method != "delete":
                for parameter, value in zip(in_path, (example, "1" if "{version}" in path else "live")):
                    parameter["example"] = value


def _spell_out_types(document: dict[str, Any]) -> None:
    """Generators take a bare object for an empty one, and bare numbers for those of 32 bits."""
    for schema in _objects(document):
        match schema:
            case {"type": "number"}:
                schema.setdefault("format", "double")
            case {"type": "integer"}:
                schema.setdefault("format", "int64")
            case {"type": "object"} if "properties" not in schema:
                schema.setdefault("additionalProperties", True)
            case {"type": "array"} if "prefixItems" not in schema:
                schema.setdefault("items", {})
            case {"enum": [*choices]} if all(isinstance(choice, str) for choice in choices):
                schema.setdefault("type", "string")


def _make_defaults_optional(document: dict[str, Any]) -> None:
    """Generators make a request's field required if it has a `default`, so its description gives that."""
    unvisited = dict(document["components"]["schemas"])
    waiting = [operation.get("requestBody") for operation in _operations(document)]
    while waiting:
        for schema in _objects(waiting.pop()):
            if "$ref" in schema:
                waiting.append(unvisited.pop(schema["$ref"].rpartition("/")[2], None))
            for field in schema.get("properties", {}).values():
                if (default := field.pop("default", None)) is not None:
                    field["description"] = (
                        f"{field.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()
                    )


def _operations(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [operation for path in document["paths"].values() for operation in path.values()]


def _objects(node: object) -> Iterator[dict[str, Any]]:
    """Every JSON object within, but for those in examples."""
    if isinstance(node, dict):
        yield node
        node = [value for key, value in node.items() if key not in ("example", "examples")]
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)
