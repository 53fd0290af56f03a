"""The scenes that are timed."""

import io
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from relatum.example import EXAMPLE_PHOTO, EXAMPLE_REQUEST
from relatum_export.data.vrd import read_vrd


@dataclass(frozen=True)
class Case:
    photo: bytes
    objects: list[dict[str, Any]]
    """With boxes as `xyxy` fractions."""

    @property
    def pairs(self) -> int:
        return len(self.objects) * (len(self.objects) - 1)

    def request(self, model: str, **options: Any) -> dict[str, Any]:
        return {"model": model, "objects": self.objects, "normalized": True, **options}

    def resized(self, megapixels: float) -> "Case":
        with Image.open(io.BytesIO(self.photo)) as image:
            scale = (megapixels * 1e6 / (image.width * image.height)) ** 0.5
            file, size = io.BytesIO(), (round(image.width * scale), round(image.height * scale))
            image.convert("RGB").resize(size).save(file, "JPEG", quality=90)
        return replace(self, photo=file.getvalue())


def real_cases(data: Path | None) -> list[Case]:
    """VRD's full-size test photos with their true boxes; without data, the bundled example."""
    if data is None:
        objects = json.loads(EXAMPLE_REQUEST.read_bytes())["objects"]
        objects = [item | {"box": [edge / 512 for edge in item["box"]]} for item in objects]
        return [Case(EXAMPLE_PHOTO.read_bytes(), objects)]
    cases = []
    for labelled in read_vrd(data / "vrd").test:
        if labelled.image_path and labelled.relationships:
            scene = labelled.scene(with_photo=True)
            if scene.photo and max(scene.photo.size) > 256:
                pairs = zip(
                    labelled.objects, scene.xyxy.astype(float).round(4).tolist(), strict=True
                )
                cases.append(
                    Case(scene.photo.data, [{"label": o.label, "box": box} for o, box in pairs])
                )
    return cases


def with_boxes(cases: list[Case], count: int, how_many: int) -> list[Case]:
    """Photos with exactly `count` boxes: their own first, then shifted ones from other photos."""
    rng, pool = random.Random(count), [item for case in cases for item in case.objects]

    def borrowed() -> dict[str, Any]:
        item, scale = rng.choice(pool), rng.uniform(0.5, 1)
        shift = [rng.uniform(0, 1 - scale) for _ in "xy"] * 2
        return item | {
            "box": [round(v * scale + s, 4) for v, s in zip(item["box"], shift, strict=True)]
        }

    return [
        replace(case, objects=(case.objects + [borrowed() for _ in range(count)])[:count])
        for case in rng.choices(cases, k=how_many)
    ]
