"""What only a GPU run measures: whether its answers are the CPU's, and how busy the card is."""

from time import perf_counter

import httpx

from benchmarks.baseline import fp16_teraflops
from benchmarks.calls import PATH, Call, throughput
from benchmarks.latency import MODELS, Figures, crops_so_far
from benchmarks.scenes import Case, with_boxes
from relatum.predictor import Predictor

TOLERANCE = 0.01
TERAFLOP = {"cat": 0.0307, "cat-open": 0.0352}
"""One 224x224 crop through VGG-16's convolutions, and through SigLIP's image trunk."""


def check_against_cpu(http: httpx.Client, cases: list[Case]) -> Figures:
    """The largest difference between the served scores and fp32's on the CPU, rank by rank."""
    gaps = dict.fromkeys(MODELS, 0.0)
    with Predictor(device="cpu", precision="fp32") as cpu:
        for case, model in ((case, model) for case in cases[:10] for model in MODELS):
            call = Call.of(request := case.request(model), case.photo)
            served = http.post(PATH, content=call.body, headers=call.headers).json()["triplets"]
            for found, exact in zip(served, cpu.predict(request, case.photo).triplets, strict=True):
                gaps[model] = max(gaps[model], abs(found["score"] - exact.score))
    if max(gaps.values()) > TOLERANCE:
        raise SystemExit(
            f"The served scores differ from the CPU's by more than {TOLERANCE}: {gaps}"
        )
    return gaps


def backbone_share(url: str, http: httpx.Client, cases: list[Case], model: str) -> Figures:
    """Useful backbone work a second under load, against the card's rate on a matrix product."""
    calls = [
        Call.of(case.request(model, top_k=200), case.photo) for case in with_boxes(cases, 20, 16)
    ]
    crops, start = crops_so_far(http), perf_counter()
    throughput(url, calls, clients=16, count=160)
    rate = (crops_so_far(http) - crops) * TERAFLOP[model] / (perf_counter() - start)
    peak = fp16_teraflops()
    return {
        "teraflops": round(rate, 1),
        "card_teraflops": round(peak, 1),
        "share": round(rate / peak, 2),
    }
