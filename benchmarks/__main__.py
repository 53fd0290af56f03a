"""`python -m benchmarks`: every speed figure, side by side in one run."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import httpx
import typer

from benchmarks import capacity, features, gpu, interfaces, latency
from benchmarks.baseline import PaperMethod
from benchmarks.plot import plot_latency
from benchmarks.scenes import real_cases
from relatum.runtime.session import Device
from tests.servers import serving


def main(
    data: Path | None = None,
    device: Device = "cpu",
    out: Path = Path("runs/benchmark"),
    camera_bundle: Path | None = None,
    only: list[str] | None = None,
) -> None:
    """DATA holds `vrd/`; without it, the bundled photo is used. ONLY picks parts by name."""
    cases, paper, repeats = real_cases(data), PaperMethod(device), 30 if device == "cuda" else 5
    crowded = [case for case in cases if len(case.objects) >= 12]
    paper.seconds(cases[0])  # Its first pass is slower.
    out.mkdir(parents=True, exist_ok=True)
    with (
        serving("--device", device, "--workers", 1) as server,
        httpx.Client(base_url=server.url, timeout=130) as http,
    ):
        parts: dict[str, Callable[[], object]] = {
            "start": lambda: {
                "seconds": round(server.seconds_to_ready, 2),
                "mb": round(server.megabytes()),
                "cores": os.cpu_count(),
            },
            "photos": lambda: latency.side_by_side(http, paper, cases),
            "crowded": lambda: crowded and latency.side_by_side(http, paper, crowded),
            "vit": lambda: latency.against_vit(http, cases, device),
            "boxes": lambda: latency.by_boxes(http, paper, cases, repeats),
            "megapixels": lambda: latency.by_megapixels(http, cases, repeats),
            "peak_mb": lambda: round(server.peak_megabytes()),
            "throughput": lambda: capacity.of_each_model(server.url, cases, repeats // 5),
            "attributes": lambda: features.added_cost(http, cases, "cat-open", attributes=True),
            "pictures": lambda: features.pictures(http, cases),
            "detector": lambda: features.detector(cases, device),
            "memory": lambda: (
                camera_bundle and features.camera_memory(camera_bundle, cases, device)
            ),
            "predict": lambda: interfaces.starts(cases, device),
            "interfaces": lambda: interfaces.every_feature(http, cases, device),
        }
        if device == "cuda":
            parts = {"gap_to_cpu": lambda: gpu.check_against_cpu(http, cases)} | parts
            parts["backbone"] = lambda: {
                model: gpu.backbone_share(server.url, http, cases, model) for model in gpu.TERAFLOP
            }
        figures = {}
        for name in only or parts:
            figures[name] = parts[name]()
            print(name, json.dumps(figures[name]), flush=True)
    (out / "figures.json").write_text(json.dumps(figures, indent=1))
    if isinstance(by_boxes := figures.get("boxes"), dict):
        plot_latency(by_boxes, out / "latency.png")


if __name__ == "__main__":
    typer.run(main)
