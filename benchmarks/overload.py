"""`python -m benchmarks.overload`: ten times capacity for a minute."""

import asyncio
import json
from collections import Counter
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter

import aiohttp
import httpx
import typer

from benchmarks.calls import Call, throughput, time_call
from benchmarks.latency import Figures, call_for
from benchmarks.scenes import Case, real_cases, with_boxes
from tests.servers import Server, serving


async def _status(session: aiohttp.ClientSession, call: Call) -> int:
    async with session.post(call.path, data=call.body, headers=call.headers) as reply:
        await reply.read()
        return reply.status


async def _flood(url: str, calls: list[Call], rate: float, seconds: float) -> Figures:
    """Calls arrive on a clock, whether or not earlier ones were answered."""
    start, sent, health = perf_counter(), [], []

    async def probe(session: aiohttp.ClientSession) -> None:
        while perf_counter() - start < seconds:
            asked = perf_counter()
            async with session.get("/health/ready", raise_for_status=True):
                health.append(1000 * (perf_counter() - asked))
            await asyncio.sleep(0.25)

    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        probing = asyncio.create_task(probe(session))
        for number, call in zip(range(round(rate * seconds)), cycle(calls)):
            await asyncio.sleep(start + number / rate - perf_counter())
            sent.append(asyncio.create_task(_status(session, call)))
        *statuses, _ = await asyncio.gather(*sent, probing)
    return {
        "statuses": Counter(statuses),
        "seconds_to_drain": round(perf_counter() - start - seconds, 1),
        "health_median_ms": round(median(health), 1),
        "health_worst_ms": round(max(health), 1),
    }


def overload(server: Server, http: httpx.Client, cases: list[Case]) -> Figures:
    calls = [call_for(case, "cat-fast") for case in with_boxes(cases, 20, 10)]

    def latency() -> float:
        return round(1000 * median(time_call(http, call).seconds for call in calls), 1)

    before, capacity = latency(), throughput(server.url, calls, 8, 40)
    flood = asyncio.run(_flood(server.url, calls, 10 * capacity, 60))
    after = {"after_ms": latency(), "peak_mb": round(server.peak_megabytes())}
    return {"capacity": round(capacity, 1), "before_ms": before} | flood | after


def main(data: Path | None = None) -> None:
    cases = real_cases(data)
    with (
        serving("--only", "cat-fast", "--workers", 1) as server,
        httpx.Client(base_url=server.url, timeout=130) as http,
    ):
        print(json.dumps(overload(server, http, cases)))


if __name__ == "__main__":
    typer.run(main)
