"""Decides which guesses are hits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from relatum.arrays import Indices
from relatum.contract import Response
from relatum.scene.boxes import iou, union
from relatum.scene.labels import tidy
from relatum_export.data.scenes import LabelledScene

Overlap = Literal["boxes", "phrase"]
"""Both boxes must match, or only their union."""
LEAST_IOU = 0.5


class Row(NamedTuple):
    """A true or a guessed triplet."""

    names: tuple[str, str, str]
    boxes: tuple[Sequence[float], Sequence[float]]
    """The subject's and the object's, `xyxy`."""
    score: float = 1.0
    pair: tuple[int, int] = (0, 0)


def _row(
    scene: LabelledScene,
    boxes: dict[int, list[float]],
    pair: tuple[int, int],
    predicate: str,
    score: float,
) -> Row:
    subject, object_ = (tidy(scene.objects[end].label) for end in pair)
    return Row((subject, predicate, object_), (boxes[pair[0]], boxes[pair[1]]), score, pair)


def _boxes(labelled: LabelledScene) -> dict[int, list[float]]:
    """As the service reads them. A box that it leaves out can match nothing."""
    scene = labelled.scene()
    return defaultdict(
        lambda: [0.0] * 4, zip(scene.indices.tolist(), scene.xyxy.tolist(), strict=True)
    )


def true_rows(scene: LabelledScene) -> list[Row]:
    boxes = _boxes(scene)
    return [
        _row(scene, boxes, (r.subject, r.object), r.predicate, 1.0) for r in scene.relationships
    ]


def guessed_rows(scene: LabelledScene, response: Response) -> list[Row]:
    """The triplets of a response to `scene`, under the scene's own labels."""
    boxes = _boxes(scene)
    return [
        _row(scene, boxes, (found.subject.index, found.object.index), found.predicate, found.score)
        for found in response.triplets
    ]


def match(
    guesses: Sequence[Row], truth: Sequence[Row], overlap: Overlap, second_best: bool = True
) -> Indices:
    """For each guess, best first, the true row that it claims, or -1.

    A guess claims the row with the same names that it overlaps most. If that row is taken, Lu
    et al. let it claim the `second_best`, and Open Images does not.
    """
    by_names = defaultdict(list)
    for number, row in enumerate(truth):
        by_names[row.names].append(number)
    true_boxes = np.array([row.boxes for row in truth]).reshape(-1, 2, 4)
    claims, taken = np.full(len(guesses), -1), np.zeros(len(truth), bool)
    for number, guess in enumerate(guesses):
        if not (rows := by_names.get(guess.names)):
            continue
        own, theirs = np.array(guess.boxes), true_boxes[rows]
        if overlap == "phrase":
            overlaps = iou(union(own[0], own[1]), union(theirs[:, 0], theirs[:, 1]))
        else:
            overlaps = iou(own, theirs).min(axis=1)
        if second_best:
            overlaps = np.where(taken[rows], -1, overlaps)
        best = rows[overlaps.argmax()]
        if overlaps.max() >= LEAST_IOU and not taken[best]:
            claims[number], taken[best] = best, True
    return claims
