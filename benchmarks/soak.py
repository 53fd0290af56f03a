"""`python -m benchmarks.soak`: half an hour of good and bad calls, to every model that is served.

It fails on a status that a call should not get, and if the server's memory grows.
"""

import io
import json
import random
import string
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Any, NamedTuple

import httpx
import typer
from PIL import Image

from benchmarks.calls import PATH, Call
from benchmarks.scenes import Case, real_cases, with_boxes
from tests.servers import serving

ANY_WORDS = "cat-open"
CALLERS = 4
SAMPLES = 30
MOST_GROWTH_MB = 50
HUNG_UP = 0


class Kind(NamedTuple):
    weight: int
    statuses: tuple[int, ...]
    call: Callable[[], Call]
    patience: float = 130


class Mix:
    """Makes calls. No phrase that it makes up is likely to come twice."""

    def __init__(self, models: list[dict[str, Any]], cases: list[Case]) -> None:
        self._rng, self._models = random.Random(0), models
        self._scenes = [case for boxes in (2, 4, 8, 20) for case in with_boxes(cases, boxes, 10)]
        self._large = [cases[0].resized(12).photo, _blank("PNG"), _blank("WEBP")]
        nested = b'{"pairs":[%b]}' % b",".join([b"[" * 100 + b"]" * 100] * 20_000)
        self.kinds = {
            "photo": Kind(200, (200,), self.photo),
            "large photo": Kind(5, (200,), lambda: self.photo(self._rng.choice(self._large))),
            "picture": Kind(20, (200,), lambda: replace(self.photo(), path=f"{PATH}/render")),
            "batch": Kind(20, (200,), self.batch),
            "hang-up": Kind(20, (200, HUNG_UP), self.photo, patience=0.02),
            "half a photo": Kind(20, (422,), lambda: self.photo(cases[0].photo[:5000])),
            "misspelt": Kind(50, (422,), lambda: self.photo(topk=1)),
            "costly JSON": Kind(5, (422,), lambda: Call(nested, {})),
        }
        if blind := [model for model in models if not model["needs_image"]]:
            self.kinds["boxes"] = Kind(660, (200,), lambda: Call.of(self.request(blind)[0]))

    def phrase(self) -> str:
        words = (self._rng.choices(string.ascii_lowercase, k=6) for _ in range(2))
        return " ".join(map("".join, words))

    def request(self, models: list[dict[str, Any]]) -> tuple[dict[str, Any], bytes]:
        model, case = self._rng.choice(models), self._rng.choice(self._scenes)
        objects = [*case.objects, case.objects[0] | {"label": self.phrase()}]
        request = case.request(model["name"], objects=objects, image_size=[800, 600], top_k=3)
        if self._rng.random() < 0.2:
            request |= {
                "attributes": bool(model["attributes"]),
                "attention": model["has_attention"],
            }
        if model["name"] == ANY_WORDS:
            request["predicates"] = ["holding", self.phrase(), self.phrase()]
        return request, case.photo

    def photo(self, photo: bytes | None = None, **fields: Any) -> Call:
        request, own = self.request(self._models)
        return Call.of(request | fields, photo or own)

    def batch(self) -> Call:
        """The items for a model that needs a photo fail, and the others are answered."""
        items = [self.request(self._models)[0] for _ in range(8)]
        return Call.of({"items": items}, path=f"{PATH}/batch")

    def choose(self) -> tuple[str, Kind]:
        weights = [kind.weight for kind in self.kinds.values()]
        return self._rng.choices(list(self.kinds.items()), weights)[0]


def _blank(kind: str) -> bytes:
    file = io.BytesIO()
    Image.new("RGBA", (8000, 6000), "grey").save(file, kind, method=0, compress_level=1)
    return file.getvalue()


def _keep_calling(url: str, mix: Mix, end: float) -> Counter[tuple[str, int]]:
    statuses = Counter[tuple[str, int]]()
    with httpx.Client(base_url=url) as http:
        while monotonic() < end:
            (name, kind), status = mix.choose(), HUNG_UP
            call = kind.call()
            with suppress(httpx.TimeoutException):
                status = http.post(
                    call.path, content=call.body, headers=call.headers, timeout=kind.patience
                ).status_code
            statuses[name, status] += 1
    return statuses


def main(data: Path | None = None, minutes: float = 30, only: str | None = None) -> None:
    """DATA holds `vrd/`; without it, the bundled photo is used. ONLY names the models to serve."""
    with (
        serving("--workers", 1, *(["--only", only] if only else [])) as server,
        ThreadPoolExecutor() as threads,
    ):
        models = httpx.get(f"{server.url}/v1/models").json()["models"]
        mix, megabytes = Mix(models, real_cases(data)), []
        end = monotonic() + 60 * minutes
        callers = [threads.submit(_keep_calling, server.url, mix, end) for _ in range(CALLERS)]
        for _ in range(SAMPLES):  # Each is a median, since a large photo is a brief peak.
            readings = []
            for _ in range(20):
                wait(callers, timeout=60 * minutes / SAMPLES / 20)
                readings.append(server.megabytes())
            megabytes.append(round(median(readings)))
        statuses = sum((caller.result() for caller in callers), Counter())
        peak, errors = server.peak_megabytes(), server.log.read_text().count('"level": "error"')
    by_kind: dict[str, dict[int, int]] = defaultdict(dict)
    for (name, status), count in sorted(statuses.items()):
        by_kind[name][status] = count
    third = SAMPLES // 3  # Caches fill during the first.
    growth = median(megabytes[-third:]) - median(megabytes[third:-third])
    figures = {
        "models": [model["name"] for model in models],
        "calls": statuses.total(),
        "statuses": by_kind,
        "errors_logged": errors,
        "mb": megabytes,
        "growth_mb": growth,
        "peak_mb": round(peak),
    }
    print(json.dumps(figures))
    is_wrong = any(status not in mix.kinds[name].statuses for name, status in statuses)
    sys.exit(is_wrong or errors > 0 or growth > MOST_GROWTH_MB)


if __name__ == "__main__":
    typer.run(main)
