"""Turns what a caller sent into a checked model, or into one short, helpful error."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from relatum.contract.request import Request
from relatum.errors import InvalidRequest, quote, suggest

M = TypeVar("M", bound=BaseModel)

_MOST_FAULTS = 1000
_ADVICE = {
    "label": "Send the class name, such as 'person', not its number.",
    "score": "A score is a confidence from 0 to 1; divide a percentage by 100.",
    "box": "A box is four finite numbers.",
    "image_size": "Send [width, height] in whole pixels.",
    "pairs": "Send [[subject, object], ...] as indices into objects.",
    "time": "Send a time with its zone, such as 2027-01-05T08:30:00Z.",
    "id": "An id is text or a whole number; a camera's is text.",
}


def parse_request(data: bytes | str | Mapping[str, Any]) -> Request:
    """Read a request from JSON text or from a decoded mapping."""
    return parse(Request, data)


def parse(model: type[M], data: object) -> M:
    try:
        if isinstance(data, bytes | str):
            return model.model_validate_json(data)
        return model.model_validate(data)
    except ValidationError as error:
        if error.error_count() > _MOST_FAULTS:  # Listing them would take a kilobyte each.
            message = f"It has {error.error_count():,} unknown or wrong fields. Send a request."
            raise InvalidRequest("body", message) from None
        details = error.errors(include_url=False, include_input=False, include_context=False)
        # A misspelt field also makes the right one missing; the misspelling is the cause.
        cause = min(details, key=lambda detail: detail["type"] != "extra_forbidden")
        raise _explain(model, cause) from None


def _explain(model: type[BaseModel], detail: ErrorDetails) -> InvalidRequest:
    path, name, owner = "", "", model
    for step in detail["loc"]:
        if isinstance(step, int):
            path += f"[{step}]"
        elif step in owner.model_fields:
            path, name = f"{path}.{step}", step
            owner = _model_within(owner.model_fields[step].annotation) or owner
        elif detail["type"] == "extra_forbidden":
            field = f"{path}.{quote(step)[1:-1]}".lstrip(".")
            return InvalidRequest(field, f"No such field. {suggest(step, owner.model_fields)}")
    return InvalidRequest(
        path.lstrip(".") or "body", f"{detail['msg'][:200]}. {_ADVICE.get(name, '')}".strip()
    )


def _model_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)
