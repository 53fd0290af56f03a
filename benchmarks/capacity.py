"""Throughput: of each model, through HTTP and through `relatum batch`."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from benchmarks.calls import throughput
from benchmarks.latency import MODELS, Figures, call_for
from benchmarks.scenes import Case, with_boxes
from tests.servers import RELATUM

CLIENTS = 16
CALLS = dict.fromkeys(MODELS, 48) | {"cat": 16, "cat-fast": 96, "spatial": 8000}


def of_each_model(url: str, cases: list[Case], scale: int) -> Figures:
    """Scenes a second at 20 boxes, from a load generator and from the batch command."""
    figures: Figures = {}
    scenes = with_boxes(cases, 20, 16)
    for model, calls in CALLS.items():
        count = calls * (1 if model == "spatial" else scale)
        direct = throughput(url, [call_for(case, model) for case in scenes], CLIENTS, count)
        batch = _batch_rate(url, scenes, model, count)
        figures[model] = {
            "http": round(direct, 2),
            "batch": round(batch, 2),
            "ratio": round(batch / direct, 2),
        }
    return figures


def _batch_rate(url: str, scenes: list[Case], model: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for number, case in enumerate(scenes):
            Path(folder, f"{number}.jpg").write_bytes(case.photo)
            frame = (
                {"image_size": [1024, 768]}
                if model == "spatial"
                else {"image_path": f"{number}.jpg"}
            )
            lines.append(json.dumps(case.request(model, **frame)) + "\n")
        Path(folder, "scenes.jsonl").write_text("".join(lines * (count // len(lines))))
        command = [*RELATUM, "batch", "scenes.jsonl", "--url", url, "--out", "results.jsonl"]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return count / float(re.findall(r"in ([\d.]+) s", done.stderr)[0])
