"""The OpenAPI document: the app's routes, with the contract's schemas and real examples."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from relatum.contract import Request, Response
from relatum.contract.camera import CameraSummary
from relatum.contract.problem import BatchResponse, Catalogue, Problem
from relatum.example import EXAMPLE_REQUEST, EXAMPLE_RESPONSE
from relatum.files.text import read_json
from relatum.http.preview import SIZE_HEADER
from relatum.http.problems import MEDIA_TYPE

Json = dict[str, Any]
_JSON = "application/json"
_REPLIES = (Response, BatchResponse, Catalogue, CameraSummary, Problem)
_ERRORS = {
    401: "The API key is missing or wrong.",
    404: "There is no memory of this camera.",
    408: "The upload stalled.",
    413: "The body is too large.",
    422: "The request is invalid, or past a limit.",
    429: "The queue is full. Wait for `Retry-After`.",
    503: "The device or the camera memory has failed, or the GPU's memory is full.",
    504: "The deadline passed.",
}
_TRACE = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Names the call in the server's log, and comes back in the reply.",
    "schema": {"type": "string"},
}
_BYTES = {"type": "string", "format": "binary"}


def _schema(model: type[BaseModel]) -> Json:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def _operation(content: Json, errors: tuple[int, ...], body: Json | None = None) -> Json:
    success = {"200": {"description": "The answer.", "content": content}}
    replies: Json = success if content else {"204": {"description": "Done."}}
    for status in errors:
        problem = {MEDIA_TYPE: {"schema": _schema(Problem)}}
        replies[str(status)] = {"description": _ERRORS[status], "content": problem}
    return {
        "x-responses": replies,
        "security": [{}, {"key": []}] if 401 in errors else [],
        **(
            {"parameters": [_TRACE], "requestBody": {"required": True, "content": body}}
            if body
            else {}
        ),
    }


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _picture(media_type: str) -> Json:
    """Generators that know no image types read the second."""
    return {media_type: {"schema": _BYTES}, "application/octet-stream": {"schema": _BYTES}}


_SCENE = {
    _JSON: {"schema": _schema(Request)},
    "multipart/form-data": {
        "schema": _object(image=_BYTES, request=_schema(Request)),
        "encoding": {"request": {"contentType": _JSON}},
    },
}
_PHOTO = {"multipart/form-data": {"schema": _object(image=_BYTES) | {"required": ["image"]}}}
_ITEMS = _object(items={"type": "array", "items": _schema(Request)}) | {"required": ["items"]}
_WORK = (401, 408, 413, 422, 429, 503, 504)
_HEALTH = _operation({_JSON: {"schema": _object(status={"const": "ok"})}}, (503,))
_PREVIEW = _operation(_picture("image/jpeg"), _WORK, _PHOTO)
_PREVIEW["x-responses"]["200"]["headers"] = {
    SIZE_HEADER: {
        "description": "The upright original's size, such as `4032x3024`, for `image_size`.",
        "schema": {"type": "string"},
    }
}
OPERATIONS = {
    "relationships": _operation({_JSON: {"schema": _schema(Response)}}, _WORK, _SCENE),
    "batch": _operation(
        {_JSON: {"schema": _schema(BatchResponse)}}, _WORK, {_JSON: {"schema": _ITEMS}}
    ),
    "render": _operation(_picture("image/png"), _WORK, _SCENE),
    "preview": _PREVIEW,
    "models": _operation({_JSON: {"schema": _schema(Catalogue)}}, (401,)),
    "show_camera": _operation({_JSON: {"schema": _schema(CameraSummary)}}, (401, 404, 503)),
    "forget_camera": _operation({}, (401, 404, 503)),
    "live": _HEALTH,
    "ready": _HEALTH,
    "metrics": _operation({"text/plain": {"schema": {"type": "string"}}}, (401,)),
}


def document(app: FastAPI) -> Json:
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    for operations in spec["paths"].values():
        for operation in operations.values():
            operation["responses"] = operation.pop("x-responses")  # In place of FastAPI's own.
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Request, "validation")]
    models += [(model, "serialization") for model in _REPLIES]
    schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")[1]["$defs"]
    example = read_json(EXAMPLE_REQUEST) | {
        "model": "spatial",
        "image_size": [512, 512],
        "top_k": 2,
    }
    schemas["Request"]["examples"] = [example]
    schemas["Response"]["examples"] = [read_json(EXAMPLE_RESPONSE)]
    spec["components"] = {
        "schemas": schemas,
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    # Generated clients have a `Response` class of their own, which this schema would collide with.
    renamed: Json = json.loads(json.dumps(spec).replace('/Response"', '/Answer"'))
    schemas = renamed["components"]["schemas"]
    schemas["Answer"] = schemas.pop("Response") | {"title": "Answer"}
    return renamed
