"""One caller's wait: against the baselines, by box count, and by photo size."""

from typing import Any

import httpx
import numpy as np

from benchmarks.baseline import PaperMethod
from benchmarks.calls import Call, Timing, summary, time_call
from benchmarks.scenes import Case, with_boxes
from benchmarks.vit import vit_timer
from relatum.bundle.bundle import find_bundles

MODELS = [bundle.manifest.name for bundle in find_bundles()]
"""In order of name, which puts `spatial` last."""
BOX_COUNTS = (2, 5, 10, 20, 50, 100, 300)
MEGAPIXELS = (0.3, 1, 12, 48)
NETWORKS = ("backbone", "heads", "pairs", "text")
"""Stages of `Server-Timing`."""
Figures = dict[str, Any]


def call_for(case: Case, model: str) -> Call:
    if model == "spatial":
        return Call.of(case.request(model, image_size=[1024, 768]))
    return Call.of(case.request(model), case.photo)


def crops_so_far(http: httpx.Client) -> float:
    lines = http.get("/metrics").text.splitlines()
    return next(
        float(line.split()[1]) for line in lines if line.startswith("relatum_crops_computed_total")
    )


def side_by_side(http: httpx.Client, paper: PaperMethod, cases: list[Case]) -> Figures:
    """Each case goes to the baseline and to every model in turn, so that drift hits all alike."""
    baseline, crops = [], dict.fromkeys(MODELS, 0.0)
    timings: dict[str, list[Timing]] = {model: [] for model in MODELS}
    for case in cases:
        for model in MODELS:
            before = crops_so_far(http)
            timings[model].append(time_call(http, call_for(case, model)))
            crops[model] += (crops_so_far(http) - before) / len(cases)
        baseline.append(paper.seconds(case))
    figures: Figures = {
        "mean_pairs": round(float(np.mean([case.pairs for case in cases])), 1),
        "baseline_mean_ms": round(1000 * float(np.mean(baseline))),
    }
    for model, own in timings.items():
        speed_up = sum(baseline) / sum(timing.seconds for timing in own)
        figures[model] = summary(own) | {
            "speed_up": round(speed_up, 1),
            "crops": round(crops[model], 1),
        }
    return figures


def by_boxes(http: httpx.Client, paper: PaperMethod, cases: list[Case], repeats: int) -> Figures:
    return {
        str(count): side_by_side(http, paper, with_boxes(cases, count, repeats))
        for count in BOX_COUNTS
    }


def by_megapixels(http: httpx.Client, cases: list[Case], repeats: int) -> Figures:
    figures: Figures = {}
    for size in MEGAPIXELS:
        resized = [case.resized(size) for case in with_boxes(cases, 8, repeats)]
        figures[str(size)] = {
            model: summary([time_call(http, call_for(case, model)) for case in resized])
            for model in MODELS[:-1]
        }
        for own in figures[str(size)].values():
            inside = sum(own["mean_stage_ms"].get(stage, 0) for stage in NETWORKS)
            own["percent_outside_networks"] = round(100 * (1 - inside / own["mean_ms"]), 1)
    return figures


def against_vit(http: httpx.Client, cases: list[Case], device: str) -> Figures:
    """Median milliseconds of whole requests at 20 boxes, and of the rival's trunk, in turn."""
    precisions = ("fp32", "int8" if device == "cpu" else "fp16")
    vits = {f"vit_{precision}": vit_timer(device, precision) for precision in precisions}
    models = ("cat-open", "cat-fast")
    rows = [
        [time_call(http, call_for(case, model)).seconds for model in models]
        + [vit() for vit in vits.values()]
        for case in with_boxes(cases, 20, 20)
    ]
    ms = dict(
        zip([*models, *vits], (1000 * np.median(rows, axis=0)).round(1).tolist(), strict=True)
    )
    return ms | {f"{vit} / {own}": round(ms[vit] / ms[own], 2) for own in models for vit in vits}
