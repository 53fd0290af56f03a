"""Every error leaves as `application/problem+json`."""

import logging
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from relatum.contract.problem import Problem

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    retry = {"Retry-After": "1"} if problem.status in (429, 503) else {}
    return Response(
        problem.model_dump_json(), problem.status, {**retry, **(headers or {})}, MEDIA_TYPE
    )


def problem_of(error: Exception, request_id: str) -> Problem:
    problem = Problem.of_error(error)
    if problem.status == 500:
        log.error("A request failed.", exc_info=error, extra={"fields": {"request_id": request_id}})
    return problem


async def on_routing_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = f"{error.detail}. GET /openapi.json lists the routes."
    return problem_response(Problem.of_status(error.status_code, detail), error.headers)
