"""Errors as RFC 9457 problems, and the other replies that are not a `Response`."""

from http import HTTPStatus
from typing import Any

from pydantic import BaseModel, Field

from relatum import errors
from relatum.contract.fields import Input, Name, omitted_when_unset
from relatum.contract.limits import Limits
from relatum.contract.response import ModelInfo, Response

_KINDS: dict[type[Exception], tuple[int, str]] = {
    errors.BodyTooLarge: (413, "body_too_large"),
    errors.LimitExceeded: (422, "limit_exceeded"),
    errors.InvalidRequest: (422, "invalid_request"),
    errors.FileError: (422, "invalid_file"),
    errors.Overloaded: (429, "overloaded"),
    errors.Stalled: (408, "upload_stalled"),
    errors.Cancelled: (408, "cancelled"),
    errors.DeadlineExceeded: (504, "deadline_exceeded"),
    errors.DeviceError: (503, "device_failed"),
    errors.OutOfMemory: (503, "gpu_memory_full"),
    errors.StoreError: (503, "memory_unavailable"),
}
"""The most specific first."""


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="What is wrong, and how to fix the call.")
    code: str = Field(description="A stable name for the kind of problem.")
    field: str | None = omitted_when_unset("The path of the field at fault.")

    @classmethod
    def of_status(cls, status: int, detail: str, code: str | None = None) -> "Problem":
        known = HTTPStatus(status)
        return cls(
            title=known.phrase, status=status, detail=detail, code=code or known.name.lower()
        )

    @classmethod
    def of_error(cls, error: Exception) -> "Problem":
        """An unexpected error's text may hold anything, so it stays in the log."""
        for kind, (status, code) in _KINDS.items():
            if isinstance(error, kind):
                problem = cls.of_status(status, str(error), code)
                problem.field = error.field if isinstance(error, errors.InvalidRequest) else None
                return problem
        return cls.of_status(500, "The server failed. Its log has the cause, by request id.")


class Failure(BaseModel):
    """A batch item that could not be answered."""

    id: Name | None
    error: Problem


class BatchRequest(Input):
    items: list[Any] = Field(description="Requests. Each is checked on its own.")


class BatchResponse(BaseModel):
    items: list[Response | Failure] = Field(description="In the order of the requests.")


class Catalogue(BaseModel):
    models: list[ModelInfo]
    default: str = Field(description="The model of a request that names none.")
    detector: bool = Field(description="Whether a request may leave out `objects`.")
    limits: Limits


def id_of(item: object) -> str | int | None:
    """The id of a request that may be invalid, if it has one that is safe to echo."""
    value = item.get("id") if isinstance(item, dict) else None
    if isinstance(value, str):
        return value[:1024].encode(errors="replace").decode()
    return value if type(value) is int else None
