"""Open Images' class ids, and the Kaggle submission file of its relationship challenge."""

import csv
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from relatum.contract import Entity, Response
from relatum.errors import FileError, quote
from relatum.files.scenes import SceneEntry
from relatum.files.text import csv_rows, open_text, rewriting
from relatum.scene.boxes import to_xyxy
from relatum.scene.labels import spellings, tidy

IS = "is"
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


def one_file(folder: Path, pattern: str) -> Path:
    found = sorted(folder.glob(pattern))
    if len(found) != 1:
        raise FileError(f"{folder} should hold one file like {pattern}, and holds {len(found)}.")
    return found[0]


def read_valid_triplets(folder: Path) -> list[tuple[str, str, str]]:
    """The subject's id, the object's or attribute's id and the predicate of each valid triplet."""
    columns = ("LabelName1", "LabelName2", "RelationshipLabel")
    rows = csv_rows(one_file(folder, "*relationship-triplets.csv"), columns)
    return [(row[columns[0]], row[columns[1]], row[columns[2]]) for _, row in rows]


def read_class_names(folder: Path) -> dict[str, str]:
    """Each class's and attribute's name by its id, such as `/m/04yx4`."""
    names = {}
    for pattern in ("*classes-vrd.csv", "*attributes-description.csv"):
        with open_text(path := one_file(folder, pattern)) as file:
            reader = csv.reader(file)
            for row in (row for row in reader if "".join(row).strip()):
                key, name, *_ = [cell.strip() for cell in (*row, "")]
                if not (key.startswith("/") and name):
                    raise FileError(
                        f"{path}, line {reader.line_num}: expected an id, a comma and a name, "
                        "such as /m/04yx4,Man."
                    )
                names[key] = tidy(name.removeprefix("(made of)"))
    return names


class Submission:
    """Turns responses into the rows of a submission: pair relations, then "is" relations."""

    def __init__(self, folder: Path) -> None:
        self._ids = {name: key for key, name in read_class_names(folder).items()}
        self._valid = set(read_valid_triplets(folder))

    def write(self, path: Path, scenes: Iterable[SceneEntry], answers: Iterable[Response]) -> None:
        """A row for every scene, in the input's order. One that failed has no predictions."""
        with closing(sqlite3.connect("")) as index, rewriting(path) as file:
            index.execute("CREATE TABLE answers (id TEXT, response TEXT)")
            rows = ((json.dumps(answer.id), answer.model_dump_json()) for answer in answers)
            index.executemany("INSERT INTO answers VALUES (?, ?)", rows)
            index.execute("CREATE INDEX by_id ON answers (id)")
            writer = csv.writer(file)
            writer.writerow(("ImageId", "PredictionString"))
            for scene in scenes:
                query = "SELECT response FROM answers WHERE id = ?"
                found = index.execute(query, [json.dumps(scene.id)])
                writer.writerow(
                    self._row(scene, [Response.model_validate_json(t) for (t,) in found])
                )

    def _row(self, scene: SceneEntry, answers: Iterable[Response]) -> tuple[str, str]:
        """Triplets that are not valid in the challenge are left out."""
        name = str(scene.id).removesuffix(".jpg")
        if not re.fullmatch(r"\w[\w-]*", name):
            raise FileError(f"{scene.where}: {quote(name)} is not an Open Images ImageID.")
        return name, " ".join(
            found for answer in answers for found in self._predictions(scene, answer)
        )

    def _predictions(self, scene: SceneEntry, answer: Response) -> Iterator[str]:
        scale = 1 if scene.fields.get("normalized") else np.array(answer.image_size * 2)

        def box(entity: Entity) -> str:
            xyxy = to_xyxy(np.array(entity.box), scene.fields.get("box_format", "xyxy")) / scale
            return " ".join(f"{value:.6f}" for value in xyxy.clip(0, 1))

        for score, subject, object_, name, predicate in self._relations(answer):
            first, second = self._id(subject.label or ""), self._id(name)
            if first and second and (first, second, predicate) in self._valid:
                yield f"{score:.6f} {first} {box(subject)} {second} {box(object_)} {predicate}"

    def _id(self, label: str) -> str | None:
        return next(filter(None, map(self._ids.get, spellings(label))), None)

    def _relations(self, response: Response) -> Iterator[tuple[float, Entity, Entity, str, str]]:
        for found in response.triplets:
            if predicate := _PREDICATES.get(found.predicate):
                yield found.score, found.subject, found.object, found.object.label or "", predicate
        for state in response.attributes or []:
            yield state.score, state.subject, state.subject, state.attribute, IS
