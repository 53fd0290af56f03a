"""Starts real servers on loopback, for benchmarks and tests."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

RELATUM = (sys.executable, "-m", "relatum")


@dataclass
class Server:
    url: str
    process: subprocess.Popen[bytes]
    log: Path
    seconds_to_ready: float = 0.0

    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def shared_megabytes(self) -> float:
        """With its workers, and each page that they share counted once. Linux only."""
        return sum(one.memory_full_info().pss for one in self.family()) / 1e6

    def family(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def reset_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def peak_megabytes(self) -> float:
        """The kernel's own high-water mark, which no sampling can miss. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(
    command: Sequence[object], port: int, ready: str = "/health/ready", env: Mapping[str, str] = {}
) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | dict(env)
        )
        server = Server(f"http://127.0.0.1:{port}", process, Path(log.name))
        try:
            _wait_until_ready(server, ready)
            server.seconds_to_ready = time.perf_counter() - start
            yield server
        finally:
            _stop(server)


@contextmanager
def serving(
    *options: object, port: int | None = None, env: Mapping[str, str] = {}
) -> Iterator[Server]:
    """`relatum serve` with these options, ready to answer."""
    port = port or free_port()
    with running([*RELATUM, "serve", "--port", port, *options], port, env=env) as server:
        yield server


@contextmanager
def connected(
    server: Server, head: str | None, body: bytes = b"", path: str = "/v1/relationships"
) -> Iterator[socket.socket]:
    """A raw connection, for calls that an HTTP client won't make. With no `head`, no POST."""
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), 60) as connection:
        start = "" if head is None else f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n"
        connection.sendall(start.encode() + body)
        yield connection


def _wait_until_ready(server: Server, path: str, seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    with httpx.Client(trust_env=False) as client:
        while server.process.poll() is None and time.monotonic() < deadline:
            try:
                if client.get(server.url + path).is_success:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.03)
    raise RuntimeError(f"The server did not start:\n{server.log.read_text()[-4000:]}")


def _stop(server: Server) -> None:
    if server.process.poll() is not None:
        return
    family = server.family()
    server.process.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.process.wait(10)
    for survivor in family:
        with suppress(psutil.NoSuchProcess):
            survivor.kill()
    server.process.wait()
