"""One of several workers: a whole server, which takes its share of one port's connections."""

import asyncio
import os
import socket
from functools import partial
from multiprocessing.connection import Connection as Pipe
from typing import Any

import uvicorn

from relatum.http.board import Board
from relatum.http.connection import Connection
from relatum.http.server import configure
from relatum.predictor import Predictor

_GIVE_WAY_SECONDS = 0.002
"""How long a new connection is left for an idler worker."""
_RETRY_SECONDS = 0.5


class Worker(uvicorn.Server):
    """Left to the kernel, one worker often gets most of the callers, and keeps them."""

    def __init__(
        self, predictor: Predictor, board: Board, listener: socket.socket, supervisor: Pipe
    ) -> None:
        super().__init__(configure(predictor, board))
        self._predictor, self._board = predictor, board
        self._listener, self._supervisor = listener, supervisor
        self._greeting: set[asyncio.Task[Any]] = set()
        self.config.workers = len(board.pid.each)  # On Windows this picks a loop with `add_reader`.

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])
        self._loop, self._board.pid.own = asyncio.get_running_loop(), os.getpid()
        self._supervisor.send((self._predictor.runtime.device, self._predictor.describe()))
        self._supervisor.recv()  # The port is open.
        self._listener.setblocking(False)
        self._listen()

    async def on_tick(self, counter: int) -> bool:
        board = self._board
        board.ticks.own += 1
        board.unhealthy.own = not self._predictor.healthy
        self._count_connections()
        if board.load()[0] > board.least_load()[0] + 1:
            self._hand_over_a_caller()
        self.should_exit |= self._supervisor.poll()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._board.pid.own = 0
        self._loop.remove_reader(self._listener)
        self._listener.close()
        await asyncio.gather(*self._greeting, return_exceptions=True)
        await super().shutdown()

    def _listen(self) -> None:
        if not self.should_exit:
            self._loop.add_reader(self._listener, self._on_caller)

    def _on_caller(self) -> None:
        self._count_connections()
        if self._board.load() <= self._board.least_load():
            self._accept()
        else:
            self._pause(_GIVE_WAY_SECONDS)

    def _pause(self, seconds: float) -> None:
        self._loop.remove_reader(self._listener)
        self._loop.call_later(seconds, self._resume)

    def _resume(self) -> None:
        if not self.should_exit:
            self._listen()
            self._accept()

    def _accept(self) -> None:
        try:
            caller, _ = self._listener.accept()
        except (BlockingIOError, ConnectionError):  # Another worker has it, or it has left.
            return None
        except OSError:  # No more files can be opened for now.
            return self._pause(_RETRY_SECONDS)
        connection = partial(
            Connection,
            self._predictor.settings,
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        task = self._loop.create_task(self._loop.connect_accepted_socket(connection, caller))
        self._greeting.add(task)
        task.add_done_callback(self._greeting.discard)
        return self._count_connections()

    def _count_connections(self) -> None:
        self._board.connections.own = len(self.server_state.connections) + len(self._greeting)

    def _hand_over_a_caller(self) -> None:
        """Its reply will say `Connection: close`, so its next call goes to the idlest worker."""
        for connection in self.server_state.connections:
            assert isinstance(connection, Connection)
            if (call := connection.cycle) and not call.response_started:
                call.keep_alive = False
                return
