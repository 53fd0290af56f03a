"""`python -m benchmarks.throughput`: answers a second, against LitServe and by worker count.

The load comes from wrk (`apt-get install wrk`), since a Python client would take a core of its own.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any

import httpx
import typer

from benchmarks.calls import Call, time_call
from benchmarks.scenes import Case, real_cases, with_boxes
from relatum.runtime.cores import usable_cores
from tests.servers import Server, free_port, running, serving

Figures = dict[str, Any]

SCRIPT = Path(__file__).with_name("calls.lua")
FRAME = {"image_size": [1024, 768]}
CORES = usable_cores()
ROUNDS = 5
BATCHES = ["", *(f" --batch {n} --batch-timeout {s}" for n, s in ((8, 0), (8, 0.005), (32, 0.02)))]


def rate(server: Server, calls: list[Call], clients: int, seconds: int) -> float:
    """Answers a second, to clients that each wait for their last answer. None may fail."""
    with TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(calls))]
        for file, call in zip(files, calls, strict=True):
            headers = call.headers | {"Host": "localhost", "Content-Length": len(call.body)}
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            file.write_bytes(f"POST {call.path} HTTP/1.1\r\n{head}\r\n".encode() + call.body)
        options = ["-t1", f"-c{clients}", f"-d{seconds}", "--timeout=120", f"--script={SCRIPT}"]
        printed = subprocess.check_output(["wrk", *options, server.url, "--", *files])
    result = json.loads(printed.splitlines()[-1])
    if result["failures"]:
        raise RuntimeError(printed.decode())
    return float(result["answers"] / result["seconds"])


@contextmanager
def litserve(options: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "benchmarks.rival", port := free_port(), *options.split()]
    with running(command, port, "/health") as server:
        yield server


def rate_alone(server: Server, servers: Iterable[Server], calls: list[Call], clients: int) -> float:
    """The others are suspended meanwhile, since an idle LitServe polls for work."""
    with ExitStack() as stack:
        for process in (one for other in servers if other is not server for one in other.family()):
            process.suspend()
            stack.callback(process.resume)
        return rate(server, calls, clients, 2)


def best_litserve_options(calls: list[Call], clients: int) -> dict[str, int]:
    """Each of its settings that bears on speed, tried once. Best first."""
    counts, rates = sorted({1, CORES}), {}
    for workers, servers, batch, queue in product(counts, counts, BATCHES, ("", " --fast-queue")):
        options = f"--workers {workers} --api-servers {servers}{batch}{queue}"
        with litserve(f"{options} --encoded") as server:
            rate(server, calls, clients, 1)
            rates[options] = round(rate(server, calls, clients, 2))
    return dict(sorted(rates.items(), key=lambda item: -item[1]))


def against_litserve(cases: list[Case], options: str | None, clients: int = 64) -> Figures:
    """`spatial` at 20 boxes. The servers take turns, and each figure is a median."""
    calls = [Call.of(case.request("spatial", **FRAME)) for case in with_boxes(cases, 20, 16)]
    tried = {} if options else best_litserve_options(calls, clients)
    options = options or next(iter(tried))
    starts = {
        "relatum": serving("--only", "spatial", "--workers", CORES),
        "relatum_one_worker": serving("--only", "spatial", "--workers", 1),
        "litserve": litserve(options),
        "litserve_encoded": litserve(f"{options} --encoded"),
    }
    with ExitStack() as stack:
        servers = {name: stack.enter_context(start) for name, start in starts.items()}
        rounds = [
            {
                name: rate_alone(own, servers.values(), calls, clients)
                for name, own in servers.items()
            }
            for _ in range(1 + ROUNDS)
        ][1:]
    figures: Figures = {name: round(median(own[name] for own in rounds)) for name in servers}
    for name in ("litserve", "litserve_encoded"):
        figures[f"times_{name}"] = round(median(own["relatum"] / own[name] for own in rounds), 2)
    return figures | {"litserve_options": options, "tried": tried}


def by_workers(cases: list[Case], seconds: int = 15) -> Figures:
    """`cat-open` on the photos' own boxes: a lone caller's wait, and the rate under load."""
    calls = [Call.of(case.request("cat-open"), case.photo) for case in cases[:12]]
    figures = {}
    for workers in sorted({1, CORES} | {2**n for n in range(9) if 2**n < CORES}):
        queue = ("--max-queue", 32 * workers)
        with serving("--only", "cat-open", "--workers", workers, *queue) as server:
            with httpx.Client(base_url=server.url, timeout=130) as http:
                waits = [time_call(http, call).seconds for call in calls]
            sleep(2.5)  # An idle server gives memory back.
            figures[workers] = {
                "mb_at_rest": round(server.shared_megabytes()),
                "lone_caller_ms": round(1000 * median(waits)),
                "per_second": round(rate(server, calls, 2 * CORES, seconds), 1),
            }
    return figures


def large_requests(cases: list[Case]) -> Figures:
    """Milliseconds for `spatial`, with ten times the usual of each thing."""

    def scene(boxes: int, **options: Any) -> dict[str, Any]:
        return with_boxes(cases, boxes, 1)[0].request("spatial", **FRAME, **options)

    labels = [item["label"] for item in scene(200)["objects"]]
    predicates = ("on", "wear", "hold", "next to", None) * 40
    find = [{"subject": s, "predicate": p} for s, p in zip(labels, predicates, strict=True)]
    calls = {
        "20 boxes": Call.of(scene(20)),
        "200 boxes": Call.of(scene(200)),
        "500 boxes": Call.of(scene(500)),
        "200 boxes, top_k 10,000": Call.of(scene(200, top_k=10_000)),
        "the same, every predicate": Call.of(scene(200, top_k=10_000, predicates_per_pair=84)),
        "20 boxes, 200 patterns": Call.of(scene(20, find=find)),
        "200 boxes, 200 patterns": Call.of(scene(200, find=find)),
        "a batch of 64": Call.of({"items": [scene(20)] * 64}, path="/v1/relationships/batch"),
    }
    with (
        serving("--only", "spatial", "--workers", 1) as server,
        httpx.Client(base_url=server.url, timeout=130) as http,
    ):
        return {
            name: round(1000 * median(time_call(http, call).seconds for _ in range(ROUNDS)), 1)
            for name, call in calls.items()
        }


def main(
    data: Path | None = None, only: list[str] | None = None, litserve_options: str | None = None
) -> None:
    """DATA holds `vrd/`; without it, the bundled photo is used. ONLY picks parts by name.

    LITSERVE_OPTIONS, as an earlier run printed them, saves the search for its best.
    """
    cases = real_cases(data)
    parts: dict[str, Callable[[], Figures]] = {
        "litserve": lambda: against_litserve(cases, litserve_options),
        "workers": lambda: by_workers(cases),
        "large": lambda: large_requests(cases),
    }
    for name in only or parts:
        print(name, json.dumps(parts[name]()), flush=True)


if __name__ == "__main__":
    typer.run(main)
