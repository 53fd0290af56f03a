"""Reads replies, and decides which failures are worth another try."""

import random
from typing import Any

import httpx
from pydantic import ValidationError
from tenacity import RetryCallState, retry_if_exception, stop_after_attempt

from relatum.contract.problem import Problem
from relatum.errors import RelatumError

PASSING_STATUSES = (429, 502, 503)
LONGEST_WAIT = 15.0


class Unreachable(RelatumError):
    """The server could not be reached, or dropped the connection."""


class ApiError(RelatumError):
    """The server refused the call. `problem` says why."""

    def __init__(self, problem: Problem, retry_after: float = 0.0) -> None:
        super().__init__(problem.detail)
        self.problem = problem
        self.retry_after = retry_after


def checked(reply: httpx.Response) -> bytes:
    if reply.is_success:
        return reply.content
    try:
        problem = Problem.model_validate_json(reply.content)
    except ValidationError:  # From a proxy, or from something else on that port.
        detail = f"The reply was HTTP {reply.status_code}, and not from Relatum. Check the URL."
        problem = Problem(
            title=reply.reason_phrase, status=reply.status_code, detail=detail, code="foreign_reply"
        )
    seconds = reply.headers.get("Retry-After", "")
    raise ApiError(problem, float(seconds) if seconds.isdigit() else 0.0)


def unreachable(url: httpx.URL, error: httpx.TransportError) -> Unreachable:
    address = url.copy_with(userinfo=b"")
    return Unreachable(f"No answer from {address} ({type(error).__name__}). Is the server running?")


def is_passing(error: BaseException) -> bool:
    """Whether the same call may well succeed later. A proxy's 500 is a replica that died."""
    if not isinstance(error, ApiError):
        return isinstance(error, Unreachable)
    problem = error.problem
    return problem.status in PASSING_STATUSES or (
        problem.code == "foreign_reply" and problem.status >= 500
    )


def retry_policy(retries: int) -> dict[str, Any]:
    return {
        "retry": retry_if_exception(is_passing),
        "stop": stop_after_attempt(retries + 1),
        "wait": _back_off,
        "reraise": True,
    }


def _back_off(state: RetryCallState) -> float:
    """Doubling from a quarter of a second, with jitter, and no sooner than the server asks."""
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, ApiError) else 0.0
    doubling = min(LONGEST_WAIT, 0.125 * 2.0 ** min(state.attempt_number, 10))
    return max(min(asked, 60), doubling) * random.uniform(1, 1.3)
