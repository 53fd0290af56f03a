"""Reads request bodies, within a limit for each and a limit for all of them together."""

import asyncio
import codecs
import io
import math
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from time import monotonic

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from relatum.errors import (
    BodyTooLarge,
    Cancelled,
    DeadlineExceeded,
    InvalidRequest,
    LimitExceeded,
    Overloaded,
    Stalled,
    quote,
    suggest,
)
from relatum.http.board import Count
from relatum.settings import Settings

SMALL_BYTES = 65_536
"""No more than a connection's own buffers hold, so there is always room for such a body."""
_LEAST_PROGRESS = 16_384
"""An upload has stalled if it brings less than this in `max_stall` seconds."""
_TIMER_SLACK = 0.01
_FORM_FIELDS = ("image", "request")
_PARSING_COST = {b"[": 5, b"{": 5, b":": 6, b",": 1}
"""The memory that a list, an object, a key and a value take once parsed, in 64 bytes."""
_COSTLESS = bytes(set(range(256)) - set(b"".join(_PARSING_COST)))


@dataclass(frozen=True)
class Body:
    json: bytes
    image: bytes | None = None
    most_work: float = math.inf
    """It is being tried where only this much may be done."""


class BodyMemory:
    """The bytes of all requests and replies in flight. Only the event loop changes `held`."""

    def __init__(self, held: Count, *limits: int) -> None:
        self.held, self._largest = held, max(limits)

    def check_room(self, size: int, to_come: int) -> None:
        """Large bodies may fill only two thirds, so that they cannot shut ordinary photos out."""
        room = (4 if size > self._largest / 8 else 6) * self._largest
        if size > SMALL_BYTES and self.held.total + to_come > room:
            raise Overloaded("Too many large bodies are in memory. Wait for Retry-After.")


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # No limit, so a photo never touches the disk.


class BodyReader:
    def __init__(self, settings: Settings, memory: BodyMemory) -> None:
        self._settings, self._memory = settings, memory
        every_pair = _cost(b"[0,1],") * settings.max_objects**2
        one_object = _cost(b"{index:,label:,box:[,,,],score:,id:},")
        full_batch = one_object * settings.max_objects * settings.max_batch_items
        self._most_cost = max(every_pair, full_batch) + 100_000

    @asynccontextmanager
    async def reading(self, request: Request, deadline: float) -> AsyncIterator[Body]:
        """The body, whose bytes count against the shared memory until the block ends."""
        declared, received = int(request.headers.get("content-length", 0)), 0

        def patience() -> float:
            return min(self._settings.max_stall, deadline - monotonic())

        async def chunks(timeout: asyncio.Timeout) -> AsyncGenerator[bytes, None]:
            nonlocal received
            async for chunk in request.stream():
                self._check_size(max(declared, received + len(chunk)), len(chunk))
                if received % _LEAST_PROGRESS + len(chunk) >= _LEAST_PROGRESS:
                    timeout.reschedule(asyncio.get_running_loop().time() + patience())
                received += len(chunk)
                self._memory.held.own += len(chunk)
                yield chunk

        self._check_size(declared, declared)
        try:
            with _explaining(deadline):
                async with asyncio.timeout(patience()) as timeout:
                    body = await _read(request, chunks(timeout))
            yield body
        finally:
            self._memory.held.own -= received

    def checked(self, json: bytes) -> bytes:
        """Refuse JSON that would take more memory to parse than any valid request does."""
        if len(json) > SMALL_BYTES and _cost(json) > self._most_cost:
            raise LimitExceeded(
                "objects",
                f"The body holds far more than {self._settings.max_objects} objects (max_objects) "
                f"or {self._settings.max_batch_items} items (max_batch_items). Split it up.",
            )
        return json.removeprefix(codecs.BOM_UTF8)

    def _check_size(self, size: int, to_come: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise BodyTooLarge(
                "body",
                f"The body is over {limit:,} bytes (max_body_bytes). "
                "Send a smaller photo, with image_size set to the original's.",
            )
        self._memory.check_room(size, to_come)


def _cost(json: bytes) -> int:
    marks = json.translate(None, _COSTLESS)
    return sum(cost * marks.count(mark) for mark, cost in _PARSING_COST.items())


@contextmanager
def _explaining(deadline: float) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        if monotonic() + _TIMER_SLACK >= deadline:
            raise DeadlineExceeded("The body did not arrive before the deadline.") from None
        raise Stalled("The upload stalled (max_stall). Send it again.") from None
    except ClientDisconnect:
        raise Cancelled("The caller hung up.") from None


async def _read(request: Request, chunks: AsyncGenerator[bytes, None]) -> Body:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        return await _read_form(request, chunks)
    whole = io.BytesIO()  # It hands over its buffer, where joining the chunks would copy them.
    async for chunk in chunks:
        whole.write(chunk)
    return Body(whole.getvalue())


async def _read_form(request: Request, chunks: AsyncGenerator[bytes, None]) -> Body:
    parser = _InMemoryParser(
        request.headers, chunks, max_files=4, max_fields=4, max_part_size=2**62
    )
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError, LookupError):
        message = "The multipart form is malformed. Send an `image` file and a `request` field."
        raise InvalidRequest("body", message) from None
    parts: dict[str, bytes] = {}
    for name, value in form.multi_items():
        if name not in _FORM_FIELDS:
            message = f"No such form field. {suggest(name, _FORM_FIELDS)} Options go in `request`."
            raise InvalidRequest(quote(name)[1:-1], message)
        if name in parts:
            raise InvalidRequest(name, "The form has this field twice. Send one.")
        if name == "image" and not isinstance(value, UploadFile):
            raise InvalidRequest(name, "Send the photo as a file; with curl, -F image=@photo.jpg.")
        parts[name] = (
            value.encode(errors="replace") if isinstance(value, str) else value.file.read()
        )
    await form.close()
    return Body(parts.get("request", b"{}"), parts.get("image"))
