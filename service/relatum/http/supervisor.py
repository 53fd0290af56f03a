"""Starts several workers on one port, replaces any that dies, and stops them all.

uvicorn's own supervisor starts all at once, so each would download the weights and report the same
failure. It also keeps the port open while they drain, and leaves them running if it is killed.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection as Pipe
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from relatum.contract import ModelInfo
from relatum.errors import DeviceError, RelatumError, SetupError
from relatum.http.board import Board
from relatum.http.logs import log_as_json, log_models
from relatum.http.sizing import gpus_for, threads_of
from relatum.runtime.session import Device
from relatum.runtime.watch import STUCK_SECONDS
from relatum.settings import Settings

log = logging.getLogger(__name__)

_SPAWN = multiprocessing.get_context("spawn")
_ROUND_SECONDS = 0.1
_BACKLOG = 2048
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
"""A container with a read-only root can still write here."""


class _Stop(Exception):
    """A signal asked the server to stop."""


@dataclass
class _Child:
    process: BaseProcess
    pipe: Pipe
    board: Board
    is_ready: bool = False
    ticks: int = 0
    still_rounds: int = 0
    """Counted and not timed, so that a machine that was suspended kills nobody on waking."""


def supervise(settings: Settings, workers: int) -> None:
    """On SIGTERM or Ctrl+C, stop listening, let the workers finish their calls, and return."""
    with _bound(settings) as listener, _scratch() as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or each starts one for every core.
        supervisor = _Supervisor(settings, workers, listener)
        try:
            with suppress(_Stop):
                supervisor.run()
        finally:
            supervisor.stop()


def _scratch() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="relatum-", dir=_IN_MEMORY)
    except OSError:
        raise SetupError(
            "Workers keep their counts in /dev/shm or the temporary folder, and neither can be "
            "written to. Set TMPDIR to a folder that can, or set workers to 1."
        ) from None


def _bound(settings: Settings) -> socket.socket:
    """It refuses callers until it is told to listen."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    # On Windows the option would let two servers have one port.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        place = f"{settings.host}, port {settings.port}"
        raise SetupError(f"Cannot listen on {place}: {error.strerror}.") from None
    return listener


class _Supervisor:
    def __init__(self, settings: Settings, workers: int, listener: socket.socket) -> None:
        self._settings, self._workers, self._listener = settings, workers, listener
        self._memory = _SPAWN.RawArray("q", Board.size(workers) // 8)
        self._children: dict[int, _Child] = {}
        self._served: tuple[Device, list[ModelInfo]] | None = None
        self._is_open = self._is_stopping = False
        self._gpus: list[str] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_is_stopping", True))

    def run(self) -> None:
        # The first goes alone: it chooses the device, fills the cache, and meets any fault once.
        self._start_and_wait([0])
        assert self._served
        device, models = self._served
        log_models(models)
        self._settings = self._settings.model_copy(update={"device": device})
        self._gpus = gpus_for(self._workers) if device == "cuda" else []
        self._start_and_wait([*range(1, self._workers)])
        self._listener.listen(_BACKLOG)
        self._is_open = True
        for child in self._children.values():
            _tell(child, "open")
        host, port = self._listener.getsockname()[:2]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        log.info("Running on http://%s with %d workers.", address, self._workers)
        while True:
            self._watch()

    def stop(self) -> None:
        self._listener.close()
        for child in self._children.values():
            if self._is_open and child.is_ready:
                _tell(child, "stop")
            else:
                child.process.kill()
        deadline = monotonic() + self._settings.seconds_to_drain + 2
        for child in self._children.values():
            child.process.join(max(0, deadline - monotonic()))
            child.process.kill()
            child.process.join()

    def _start_and_wait(self, numbers: list[int]) -> None:
        for number in numbers:
            self._start(number)
        while not all(child.is_ready for child in self._children.values()):
            self._watch()

    def _start(self, number: int) -> None:
        threads = threads_of(self._settings, number, self._workers)
        settings = self._settings.model_copy(update={"threads": threads})
        gpu = self._gpus[number] if self._gpus else None
        board, (pipe, far_end) = Board.on(self._memory, number), _SPAWN.Pipe()
        board.clear()
        arguments = settings, gpu, self._memory, number, self._listener, far_end
        process = _SPAWN.Process(target=_work, args=arguments, name=f"worker-{number}")
        process.start()
        far_end.close()
        self._children[number] = _Child(process, pipe, board)

    def _watch(self) -> None:
        """One round."""
        heard = wait([child.pipe for child in self._children.values()], _ROUND_SECONDS)
        if self._is_stopping:
            raise _Stop
        for number, child in list(self._children.items()):
            if child.pipe not in heard:
                self._check_pulse(child)
                continue
            try:
                report = child.pipe.recv()
            except (EOFError, ConnectionError):
                self._replace(number, child)
            else:
                self._admit(child, report)

    def _check_pulse(self, child: _Child) -> None:
        is_still = child.board.ticks.own == child.ticks and child.board.pid.own and self._is_open
        child.ticks = child.board.ticks.own
        child.still_rounds = child.still_rounds + 1 if is_still else 0
        if child.still_rounds > STUCK_SECONDS / _ROUND_SECONDS:
            log.error("Worker %d has hung, and is killed.", child.process.pid)
            child.process.kill()

    def _admit(self, child: _Child, report: str | tuple[Device, list[ModelInfo]]) -> None:
        if isinstance(report, str):
            raise SetupError(report)
        self._served = self._served or report
        if report != self._served:
            raise SetupError("A model's files have changed since the server started. Restart it.")
        child.is_ready = True
        if self._is_open:
            _tell(child, "open")

    def _replace(self, number: int, child: _Child) -> None:
        """One that never started would only fail again."""
        child.process.join(5)
        child.process.kill()
        child.pipe.close()
        code = child.process.exitcode
        if not (child.is_ready and self._is_open):
            raise SetupError(
                f"A worker ended with code {code} as it started. "
                "If memory ran out, which gives -9, use fewer workers."
            )
        log.error("Worker %d ended with code %s, and is replaced.", child.process.pid, code)
        self._start(number)


def _tell(child: _Child, word: str) -> None:
    with suppress(OSError):  # It has died, which the next round finds.
        child.pipe.send(word)


def _work(
    settings: Settings,
    gpu: str | None,
    memory: Any,
    number: int,
    listener: socket.socket,
    supervisor: Pipe,
) -> None:
    """A worker's whole life, in its own process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until it serves, Ctrl+C is the supervisor's.
    threading.Thread(target=_end_with_the_supervisor, daemon=True).start()
    if visible := gpu or os.environ.get("CUDA_VISIBLE_DEVICES"):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[0]
    log_as_json()
    from relatum.http.app import warm_predictor
    from relatum.http.worker import Worker

    try:
        predictor = warm_predictor(settings)
    except (RelatumError, OSError) as error:
        advice = f" That is GPU {gpu}. Each worker takes one, so lower workers."
        supervisor.send(str(error) + (advice if gpu and isinstance(error, DeviceError) else ""))
        sys.exit(1)
    Worker(predictor, Board.on(memory, number), listener, supervisor).run()


def _end_with_the_supervisor() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    shutil.rmtree(os.environ["PROMETHEUS_MULTIPROC_DIR"], ignore_errors=True)
    os._exit(1)
