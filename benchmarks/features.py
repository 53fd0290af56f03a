"""What the optional parts cost: attributes, camera memory, pictures and the detector."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np

from benchmarks.calls import PATH, Call, summary, time_call
from benchmarks.latency import Figures
from benchmarks.scenes import Case, with_boxes
from relatum.cameras.entries import BOXES_KEPT, CAPACITY, ENTRY
from relatum.cameras.refiner import open_store
from tests.servers import serving


def added_cost(http: httpx.Client, cases: list[Case], model: str, **option: object) -> Figures:
    """At 20 boxes, with and without an option, in turn."""
    both = [
        [
            time_call(http, Call.of(case.request(model, **extra), case.photo)).seconds
            for extra in ({}, option)
        ]
        for case in with_boxes(cases, 20, 30)
    ]
    without, with_it = 1000 * np.median(both, axis=0)
    return {
        "without_ms": round(without, 1),
        "with_ms": round(with_it, 1),
        "percent": round(100 * (with_it / without - 1), 1),
    }


def pictures(http: httpx.Client, cases: list[Case]) -> Figures:
    scenes = [case.resized(1) for case in with_boxes(cases, 20, 10)]
    return summary(
        [
            time_call(http, Call.of(c.request("spatial", top_k=20), c.photo, f"{PATH}/render"))
            for c in scenes
        ]
    )


def detector(cases: list[Case], device: str) -> Figures:
    with (
        serving("--device", device, "--detector", "--workers", 1) as server,
        httpx.Client(base_url=server.url, timeout=120) as http,
    ):
        timings = [time_call(http, Call.of({}, case.photo)) for case in cases[:12]]
        return summary(timings) | {"peak_mb": round(server.peak_megabytes())}


def camera_memory(bundle: Path, cases: list[Case], device: str) -> Figures:
    """With both banks full of the served model's own entries."""
    camera, name = (
        {"id": "gate", "time": "2027-01-05T08:30:00Z"},
        json.loads((bundle / "manifest.json").read_bytes())["name"],
    )
    with tempfile.TemporaryDirectory() as folder:
        location = str(Path(folder, "cameras.db"))
        with (
            serving("--device", device, "--models", bundle, "--memory", location) as server,
            httpx.Client(base_url=server.url) as http,
            closing(open_store(location, 1)) as store,
        ):
            (case,) = with_boxes(cases, 20, 1)
            time_call(http, Call.of(case.request(name, camera=camera), case.photo))
            real = {term: np.array(store.read("gate", term), ENTRY) for term in CAPACITY}
            for number in range(CAPACITY["long"] // BOXES_KEPT["long"]):
                for entries in real.values():
                    entries["frame"], entries["time"] = number, entries["time"] - 1
                store.write("gate", real)
            figures = added_cost(http, cases, name, camera=camera)
            return figures | {"entries": len(store.read("gate", "long"))}
