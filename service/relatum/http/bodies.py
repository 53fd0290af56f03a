"""Reads request bodies, within a limit for each and a limit for all of them together."""

import asyncio
import codecs
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from relatum.contract.limits import Limits
from relatum.errors import (
    BodyTooLarge,
    Cancelled,
    DeadlineExceeded,
    InvalidRequest,
    LimitExceeded,
    Overloaded,
    quote,
    suggest,
)

BODIES_IN_MEMORY = 6
"""All the bodies held at once may take this many times `max_body_bytes`."""
_FORM_FIELDS = ("image", "request")


@dataclass(frozen=True)
class Body:
    json: bytes
    image: bytes | None = None


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # No limit, so a photo never touches the disk.


class BodyReader:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._held = 0

    @asynccontextmanager
    async def reading(self, request: Request, deadline: float) -> AsyncIterator[Body]:
        """The body, whose bytes count against the shared limit until the block ends."""
        received = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal received
            async for chunk in request.stream():
                received, self._held = received + len(chunk), self._held + len(chunk)
                self._check_size(received)
                yield chunk

        try:
            self._check_size(int(request.headers.get("content-length", 0)))
            yield await _within(deadline, request, chunks())
        finally:
            self._held -= received

    def checked(self, json: bytes) -> bytes:
        """Refuse, without parsing it, JSON with more values than any valid request has."""
        limits = self._limits
        most = limits.max_objects * (2 * limits.max_objects + 10 * limits.max_batch_items) + 100_000
        if len(json) > most and json.count(b",") > most:
            raise LimitExceeded(
                "objects",
                f"The body holds far more than {limits.max_objects} objects (max_objects) "
                f"or {limits.max_batch_items} items (max_batch_items). Split it up.",
            )
        return json.removeprefix(codecs.BOM_UTF8)

    def _check_size(self, size: int) -> None:
        limit = self._limits.max_body_bytes
        if size > limit:
            raise BodyTooLarge(
                "body",
                f"The body is over {limit:,} bytes (max_body_bytes). "
                "Send a smaller photo, with image_size set to the original's.",
            )
        if self._held > BODIES_IN_MEMORY * limit:
            raise Overloaded("Too many large bodies are in memory. Wait for Retry-After.")


async def _within(deadline: float, request: Request, chunks: AsyncGenerator[bytes, None]) -> Body:
    try:
        async with asyncio.timeout(deadline - monotonic()):
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                return await _read_form(request, chunks)
            return Body(b"".join([chunk async for chunk in chunks]))
    except TimeoutError:
        raise DeadlineExceeded("The body did not arrive before the deadline.") from None
    except ClientDisconnect:
        raise Cancelled("The caller hung up.") from None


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
