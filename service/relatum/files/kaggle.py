"""Writes a batch's results as a Kaggle submission for the Open Images challenge."""

import csv
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from relatum.contract import Response
from relatum.files.open_images import SUBMISSION_HEADER, Submission
from relatum.files.scenes import SceneEntry
from relatum.storage import replacing


def write_submission(
    path: Path, submission: Submission, scenes: Iterable[SceneEntry], answers: Iterable[Response]
) -> None:
    """A row for every scene, in the input's order. One that failed has no predictions."""
    with closing(sqlite3.connect("")) as index, replacing(path) as scratch:
        index.execute("CREATE TABLE answers (id TEXT, response TEXT)")
        rows = ((json.dumps(answer.id), answer.model_dump_json()) for answer in answers)
        index.executemany("INSERT INTO answers VALUES (?, ?)", rows)
        index.execute("CREATE INDEX by_id ON answers (id)")
        with scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(SUBMISSION_HEADER)
            for scene in scenes:
                found = index.execute(
                    "SELECT response FROM answers WHERE id = ?", [json.dumps(scene.id)]
                )
                writer.writerow(
                    submission.row(scene, [Response.model_validate_json(t) for (t,) in found])
                )
