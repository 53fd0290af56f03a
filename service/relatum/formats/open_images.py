"""Open Images' class ids, and the Kaggle submission file of its relationship challenge."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from relatum.contract import BoxFormat, Entity, Response
from relatum.errors import FileError, quote
from relatum.formats.text import open_text
from relatum.scene.boxes import to_xyxy
from relatum.scene.labels import tidy

IS = "is"
SUBMISSION_HEADER = ("ImageId", "PredictionString")
_PREDICATES = {
    "at": "at",
    "on": "on",
    "under": "under",
    "hold": "holds",
    "holds": "holds",
    "wear": "wears",
    "wears": "wears",
    "hit": "hits",
    "hits": "hits",
    "plays": "plays",
    "inside": "inside_of",
    "inside_of": "inside_of",
    "interacts_with": "interacts_with",
}
"""The challenge's spelling of each predicate that it has."""


def read_class_names(folder: Path) -> dict[str, str]:
    """Each class's and attribute's name by its id, such as `/m/04yx4`."""
    names = {}
    for pattern in ("*classes-vrd.csv", "*attributes-description.csv"):
        paths = sorted(folder.glob(pattern))
        if not paths:
            raise FileError(f"{folder} has no file like {pattern}. Name the challenge's folder.")
        with open_text(paths[0]) as file:
            for row in filter(any, reader := csv.reader(file)):
                if len(row) < 2:
                    raise FileError(f"{paths[0]}, line {reader.line_num}: expected id,name.")
                names[row[0].strip()] = tidy(row[1].removeprefix("(made of)"))
    return names


class Submission:
    """Turns responses into the rows of a submission: pair relations, then "is" relations."""

    def __init__(self, folder: Path) -> None:
        self._ids = {name: key for key, name in read_class_names(folder).items()}

    def row(self, response: Response, box_format: BoxFormat, normalized: bool) -> tuple[str, str]:
        """The box convention is that of the request. What the challenge lacks is left out."""
        if not str(response.id).isalnum():
            raise FileError(f"The id {quote(str(response.id))} is not an Open Images ImageID.")
        scale = 1 if normalized else np.array(response.image_size * 2)

        def box(entity: Entity) -> str:
            xyxy = (to_xyxy(np.array(entity.box), box_format) / scale).clip(0, 1)
            return " ".join(f"{value:.6f}" for value in xyxy)

        predictions = (
            f"{score:.6f} {first} {box(subject)} {second} {box(object_)} {predicate}"
            for score, subject, object_, name, predicate in self._relations(response)
            if (first := self._ids.get(tidy(subject.label)))
            and (second := self._ids.get(tidy(name)))
        )
        return str(response.id), " ".join(predictions)

    def _relations(self, response: Response) -> Iterator[tuple[float, Entity, Entity, str, str]]:
        for found in response.triplets:
            if predicate := _PREDICATES.get(found.predicate):
                yield found.score, found.subject, found.object, found.object.label, predicate
        for state in response.attributes or []:
            yield state.score, state.subject, state.subject, state.attribute, IS
