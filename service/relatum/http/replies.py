"""Writes answers, within a limit on their size."""

from pydantic import BaseModel
from pydantic_core import to_json
from starlette.responses import Response as HttpResponse
from starlette.types import Receive, Scope, Send

from relatum.contract import Response
from relatum.contract.problem import Failure
from relatum.errors import LimitExceeded
from relatum.http.bodies import SMALL_BYTES, BodyMemory

JSON = "application/json"
_ROWS_AT_ONCE = 500


def as_json(model: BaseModel) -> HttpResponse:
    return HttpResponse(model.model_dump_json(), media_type=JSON)


def encode(answer: Response | Failure, limit: int, used: int = 0) -> bytes:
    """An answer as JSON, if it fits in the limit beside the bytes already `used`."""
    long = {
        name: rows
        for name in ("triplets", "attributes")
        if len(rows := getattr(answer, name, None) or ()) > _ROWS_AT_ONCE
    }
    rest = to_json(answer.model_copy(update={name: [] for name in long}) if long else answer)
    _check(size := used + len(rest), limit)
    # Each row repeats the caller's labels and ids, so a long list is measured as it is written.
    parts = []
    for name, rows in long.items():
        opening = b'"%b":[' % name.encode()  # In a caller's text, its quotes would be escaped.
        before, _, rest = rest.partition(opening)
        parts += [before, opening]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            written = to_json(rows[start : start + _ROWS_AT_ONCE])[1:-1]
            parts.append(b"," + written if start else written)
            _check(size := size + len(parts[-1]), limit)
    return b"".join([*parts, rest])


def _check(size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(
            "top_k",
            f"The answer is over {limit:,} bytes (max_answer_bytes). "
            "Lower top_k, raise min_score or split the batch.",
        )


class Reply(HttpResponse):
    """A large one counts against the memory for bodies until its caller has read it."""

    def __init__(self, content: bytes, media_type: str, memory: BodyMemory) -> None:
        memory.check_room(len(content), len(content))
        super().__init__(content, media_type=media_type)
        self._memory = memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self.body) <= SMALL_BYTES:
            return await super().__call__(scope, receive, send)
        self._memory.held.own += len(self.body)
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": self.body, "more_body": True})
            return await send({"type": "http.response.body"})  # This waits for the rest to go.
        finally:
            self._memory.held.own -= len(self.body)
