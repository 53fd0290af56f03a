"""Reads the VRD data set as it was published."""

from pathlib import Path
from typing import Any

from PIL import Image

from relatum.errors import FileError
from relatum.files.text import read_json
from relatum_export.data.scenes import LabelledScene, SceneBuilder, Split


def read_vrd(folder: Path, more_photos: Path | None = None) -> Split:
    return Split(*(_read_part(folder, part, more_photos) for part in ("train", "test")))


def read_names(folder: Path) -> tuple[list[str], list[str]]:
    """The object and predicate names, in the order that the files number them."""
    return read_json(folder / "objects.json"), read_json(folder / "predicates.json")


def _read_part(folder: Path, part: str, more_photos: Path | None) -> list[LabelledScene]:
    labels, predicates = read_names(folder)
    photos = {path.stem: path for path in (folder / f"sg_{part}_images").glob("*")}
    if more_photos and more_photos.exists():  # Whoever has all of VRD needs no more.
        listed = read_json(more_photos / f"{part}.json")
        photos = {Path(name).stem: more_photos / path for name, path in listed.items()} | photos
    sizes = _listed_sizes(folder / f"{part}_image_metadata.json")
    scenes = []
    for name, rows in read_json(folder / f"annotations_{part}.json").items():
        builder, stem = SceneBuilder(), Path(name).stem
        for row in rows:
            subject, object_ = (_object(row[end], labels) for end in ("subject", "object"))
            builder.relate(subject, predicates[row["predicate"]], object_)
        width, height = sizes.get(stem) or _photo_size(photos.get(stem), name)
        # One listed size is too small for its boxes.
        right = max((item.box[2] for item in builder.objects), default=0)
        bottom = max((item.box[3] for item in builder.objects), default=0)
        scenes.append(
            LabelledScene(
                id=stem,
                image_path=str(photos[stem]) if stem in photos else None,
                image_size=[max(width, int(right)), max(height, int(bottom))],
                objects=builder.objects,
                relationships=builder.relationships,
            )
        )
    return scenes


def from_inclusive(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    """Inclusive pixels counted from 1, as edges. Areas and overlaps stay what they were."""
    return [float(x1) - 1, float(y1) - 1, float(x2), float(y2)]


def _object(entry: dict[str, Any], labels: list[str]) -> tuple[str, list[float]]:
    top, bottom, left, right = entry["bbox"]
    return labels[entry["category"]], from_inclusive(left, top, right, bottom)


def _listed_sizes(path: Path) -> dict[str, tuple[int, int]]:
    listed = read_json(path) if path.exists() else {}
    return {Path(name).stem: (size["width"], size["height"]) for name, size in listed.items()}


def _photo_size(path: Path | None, name: str) -> tuple[int, int]:
    if path is None:
        raise FileError(f"VRD's {name} has neither a photo nor a size in the metadata file.")
    with Image.open(path) as image:
        return image.size
