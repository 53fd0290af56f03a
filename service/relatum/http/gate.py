"""What every request passes through: an id, the key check, a deadline, a log line, metrics."""

import hmac
import logging
import os
import re
from time import monotonic

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from relatum.budget import Budget
from relatum.contract.problem import Problem
from relatum.http.metrics import Metrics
from relatum.http.problems import problem_of, problem_response

log = logging.getLogger("relatum.access")

_SAFE_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_OPEN = re.compile(r"/|/docs|/health/(live|ready)|/(playground(/\w+)?|docs)/[\w.-]+")
_NO_KEY = Problem.of_status(401, "Send the API key, as `Authorization: Bearer KEY`.")


class Gate:
    def __init__(self, app: ASGIApp, key: str | None, deadline: float, metrics: Metrics) -> None:
        self._app, self._metrics, self._deadline = app, metrics, deadline
        self._key = key.encode() if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, headers, status = monotonic(), Headers(scope=scope), 0
        sent_id = headers.get("x-request-id", "")
        request_id = sent_id if _SAFE_ID.fullmatch(sent_id) else os.urandom(8).hex()
        budget = scope["budget"] = Budget(start + self._deadline, request_id)

        async def stamp(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_stamps(request_id, budget, start)]
            await send(message)

        try:
            allowed = self._allows(scope, headers)
            app = (
                self._app if allowed else problem_response(_NO_KEY, {"WWW-Authenticate": "Bearer"})
            )
            await app(scope, receive, stamp)
        except Exception as error:
            if status:
                raise
            await problem_response(problem_of(error, request_id))(scope, receive, stamp)
        finally:
            self._record(scope, request_id, status, budget, monotonic() - start)
        return None

    def _allows(self, scope: Scope, headers: Headers) -> bool:
        if self._key is None or _OPEN.fullmatch(
            scope["path"].removeprefix(scope.get("root_path", ""))
        ):
            return True
        scheme, _, key = headers.get("authorization", "").partition(" ")
        return (
            hmac.compare_digest(key.strip().encode("latin-1"), self._key)
            and scheme.lower() == "bearer"
        )

    def _record(
        self, scope: Scope, request_id: str, status: int, budget: Budget, seconds: float
    ) -> None:
        """Only the route's pattern is recorded, so nothing that a caller wrote gets in."""
        route = getattr(scope.get("route"), "path_format", "other")
        self._metrics.record(route, status, budget, seconds)
        if status != 200 or not route.startswith(("/health/", "/metrics")):
            fields = {"request_id": request_id, "method": scope["method"], "route": route}
            cost = {
                "status": status,
                "ms": round(1000 * seconds, 2),
                "crops": budget.crops_computed,
            }
            log.info("request", extra={"fields": fields | cost})


def _stamps(request_id: str, budget: Budget, start: float) -> list[tuple[bytes, bytes]]:
    stages = [*budget.seconds.items(), ("total", monotonic() - start)]
    timing = ", ".join([f"{name};dur={1000 * seconds:.2f}" for name, seconds in stages])
    return [
        (b"x-request-id", request_id.encode()),
        (b"server-timing", timing.encode()),
        (b"x-content-type-options", b"nosniff"),
    ]
