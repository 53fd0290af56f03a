"""Reads the CSV files of the Open Images Visual Relationship challenge."""

from collections import defaultdict
from pathlib import Path

from relatum.errors import FileError
from relatum.files.open_images import IS, one_file, read_class_names, read_valid_triplets
from relatum.files.text import csv_rows
from relatum_export.data.scenes import LabelledScene, SceneBuilder, Split, report

FRAME = [1000, 1000]
"""The files give fractions and no sizes."""
_EDGES = ("XMin", "YMin", "XMax", "YMax")


def read_open_images(folder: Path) -> Split:
    """Pair rows become relationships, and "is" rows become their object's attributes."""
    names = read_class_names(folder)
    train, test = (one_file(folder, f"*{part}-vrd*.csv") for part in ("train", "validation"))
    return Split(_read_rows(train, names), _read_rows(test, names))


def valid_triplets(folder: Path) -> list[tuple[str, str, str]]:
    """The (subject, predicate, object) combinations that the challenge allows for pairs."""
    names = read_class_names(folder)
    try:
        return [
            (names[first], predicate, names[second])
            for first, second, predicate in read_valid_triplets(folder)
            if predicate != IS
        ]
    except KeyError as error:
        raise FileError(f"{folder}: a valid triplet has the unknown class {error}.") from None


def _read_rows(path: Path, names: dict[str, str]) -> list[LabelledScene]:
    boxes = (f"{edge}{end}" for end in "12" for edge in _EDGES)
    columns = ("ImageID", "LabelName1", "LabelName2", "RelationshipLabel", *boxes)
    builders: dict[str, SceneBuilder] = defaultdict(SceneBuilder)
    faults = []
    for number, row in csv_rows(path, columns):
        try:
            _add(builders[row["ImageID"]], row, names)
        except KeyError as error:
            faults.append(f"{path}, line {number}: no class has the id {error}.")
        except ValueError as error:
            faults.append(f"{path}, line {number}: {error}.")
    report(faults if builders else [f"{path} holds no rows."])
    return [
        LabelledScene(
            id=name,
            image_size=FRAME,
            normalized=True,
            objects=builder.objects,
            relationships=builder.relationships,
        )
        for name, builder in builders.items()
    ]


def _add(builder: SceneBuilder, row: dict[str, str], names: dict[str, str]) -> None:
    first, second = ((names[row[f"LabelName{end}"]], _box(row, end)) for end in "12")
    if not row["RelationshipLabel"]:
        raise ValueError("RelationshipLabel is empty")
    if row["RelationshipLabel"] == IS:
        item = builder.objects[builder.place(*first)]
        item.attributes = [*(item.attributes or []), second[0]]
    else:
        builder.relate(first, row["RelationshipLabel"], second)


def _box(row: dict[str, str], end: str) -> list[float]:
    left, top, right, bottom = box = [float(row[f"{edge}{end}"]) for edge in _EDGES]
    if not (0 <= left <= right <= 1 and 0 <= top <= bottom <= 1):
        raise ValueError(f"box {end} is not in fractions from 0 to 1, each minimum first")
    return box
