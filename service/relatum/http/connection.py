"""uvicorn's connection, with the limits that it lacks: on headers, and on unread replies."""

import asyncio
import math
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from relatum.settings import Settings

_MOST_HEADER_BYTES = 65_536
_MOST_PIPELINED = 256


class _Joining:
    """Sends an answer's headers and body in one system call. Such a reply always has a body."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.close, self.is_closing = transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines([self._head, data])
            self._head = b""
        elif data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._transport.write(data)


class Connection(HttpToolsProtocol):
    """It hangs up on a caller who stalls outside the app's sight. `bodies.py` watches uploads."""

    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings, self._header_bytes = settings, 0
        self._reading: asyncio.TimerHandle | None = None
        self._writing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._reading, self._writing)):
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES or len(self.pipeline) > _MOST_PIPELINED:
            self.transport.abort()
        elif self.cycle is None or self.cycle.response_complete:
            self._await_headers()

    def on_headers_complete(self) -> None:
        self._on_progress()
        super().on_headers_complete()
        if self.scope["method"] == "POST":
            self.cycle.transport = _Joining(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._on_progress()
        super().on_body(body)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_writing(math.inf, monotonic() + self._settings.deadline)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._writing:
            self._writing.cancel()

    def _await_headers(self) -> None:
        if self._reading is None:
            self._reading = self.loop.call_later(self._settings.max_stall, self.transport.abort)

    def _on_progress(self) -> None:
        if self._reading:
            self._reading.cancel()
        self._reading, self._header_bytes = None, 0

    def _watch_writing(self, unsent_before: float, deadline: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent >= unsent_before or monotonic() > deadline:
            self.transport.abort()
        else:
            wait = self._settings.max_stall
            self._writing = self.loop.call_later(wait, self._watch_writing, unsent, deadline)
