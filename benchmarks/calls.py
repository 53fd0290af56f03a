"""Times calls over HTTP."""

import asyncio
import json
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter
from typing import Any

import aiohttp
import httpx
import numpy as np

PATH = "/v1/relationships"


@dataclass(frozen=True)
class Call:
    """A request, encoded beforehand so that only the server is timed."""

    body: bytes
    headers: dict[str, str]
    path: str = PATH

    @classmethod
    def of(cls, request: dict[str, Any], photo: bytes | None = None, path: str = PATH) -> "Call":
        if photo is None:
            return cls(json.dumps(request).encode(), {"Content-Type": "application/json"}, path)
        form = httpx.Request(
            "POST", path, data={"request": json.dumps(request)}, files={"image": photo}
        )
        return cls(form.read(), {"Content-Type": form.headers["Content-Type"]}, path)


@dataclass(frozen=True)
class Timing:
    seconds: float
    stages: dict[str, float]
    """Milliseconds, from the `Server-Timing` header."""


def time_call(http: httpx.Client, call: Call) -> Timing:
    start = perf_counter()
    reply = http.post(call.path, content=call.body, headers=call.headers)
    seconds = perf_counter() - start
    parts = (
        part.split(";dur=")
        for part in reply.raise_for_status().headers["server-timing"].split(", ")
    )
    return Timing(seconds, {name: float(value) for name, value in parts})


def summary(timings: list[Timing]) -> dict[str, Any]:
    milliseconds = [1000 * timing.seconds for timing in timings]
    stages = dict.fromkeys(name for timing in timings for name in timing.stages if name != "total")
    return {
        "calls": len(timings),
        "p50_ms": round(float(np.percentile(milliseconds, 50)), 1),
        "p99_ms": round(float(np.percentile(milliseconds, 99)), 1),
        "mean_ms": round(float(np.mean(milliseconds)), 1),
        "mean_stage_ms": {
            name: round(float(np.mean([timing.stages.get(name, 0) for timing in timings])), 2)
            for name in stages
        },
    }


def throughput(url: str, calls: list[Call], clients: int, count: int) -> float:
    """Answers a second over `count` calls, from clients that each wait for their last answer."""

    async def client(session: aiohttp.ClientSession) -> None:
        for _, call in queue:
            async with session.post(call.path, data=call.body, headers=call.headers) as reply:
                await reply.read()

    async def run() -> float:
        async with aiohttp.ClientSession(url, raise_for_status=True) as session:
            start = perf_counter()
            await asyncio.gather(*(client(session) for _ in range(clients)))
            return count / (perf_counter() - start)

    queue = zip(range(count), cycle(calls))
    return asyncio.run(run())
