"""`python -m benchmarks.overload`: ten times capacity for a minute, then 10,000 mixed requests."""

import asyncio
import json
import random
from collections import Counter
from itertools import count, cycle
from pathlib import Path
from statistics import median
from time import perf_counter

import aiohttp
import httpx
import typer

from benchmarks.calls import PATH, Call, throughput, time_call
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


def soak(server: Server, http: httpx.Client, cases: list[Case]) -> Figures:
    """Mostly `spatial`, with photos, pictures, batches and bad requests among them."""
    rng, statuses, megabytes, names = random.Random(0), Counter[int](), [], count()
    scenes = [case for boxes in (2, 8, 20, 60) for case in with_boxes(cases, boxes, 10)]

    def plain(case: Case) -> Figures:
        unheard_of = case.objects[0] | {"label": f"thing {next(names)}"}
        return case.request("spatial", image_size=[800, 600], objects=[unheard_of, *case.objects])

    kinds = {
        850: lambda case: Call.of(plain(case)),
        70: lambda case: Call.of(plain(case) | {"topk": 1}),
        30: lambda case: Call.of(case.request("cat"), case.photo[:5000]),
        25: lambda case: Call.of({"items": [plain(case)] * 4}, path=f"{PATH}/batch"),
        15: lambda case: Call.of(case.request("cat-fast", attributes=True), case.photo),
        7: lambda case: Call.of(plain(case), case.photo, f"{PATH}/render"),
        3: lambda case: Call.of(case.request("cat", top_k=2), case.photo),
    }
    for number, kind in enumerate(
        rng.choices(list(kinds.values()), list(kinds), k=10_000), start=1
    ):
        call = kind(rng.choice(scenes))
        statuses[http.post(call.path, content=call.body, headers=call.headers).status_code] += 1
        if number % 1000 == 0:
            megabytes.append(round(server.megabytes()))
    return {"statuses": statuses, "mb_after_each_1000": megabytes}


def main(data: Path | None = None) -> None:
    cases = real_cases(data)
    with serving() as server, httpx.Client(base_url=server.url, timeout=130) as http:
        print("overload", json.dumps(overload(server, http, cases)), flush=True)
        print("soak", json.dumps(soak(server, http, cases)))


if __name__ == "__main__":
    typer.run(main)
