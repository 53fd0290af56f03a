"""A user's scenes as the base model sees them: a row for each pair that anything is known of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.contract import Request
from relatum.errors import FileError
from relatum.model import Model
from relatum.question import Question
from relatum.scene.labels import tidy
from relatum.scene.predicates import PredicateIndex, parse_predicate
from relatum.scene.scene import Scene
from relatum.scorers.any_words import Reading, Scorer
from relatum_export.data.scenes import LabelledScene

UNKNOWN, FALSE, TRUE = -1, 0, 1
UNLISTED_KEPT = {True: 60, False: 6}
"""The likeliest unlisted pairs that are read of a scene, if it is complete and if not."""


@dataclass(frozen=True)
class Examples:
    predicates: list[str]
    """Spelt as the base model spells them where it has them, and else as first written."""
    scenes: Indices
    """`[m]`, each row's place among the scenes."""
    pairs: Indices
    """`[m, 2]`, the subject's and the object's indices there."""
    truth: Array
    """`[m, predicates]`: `TRUE`, `FALSE` or `UNKNOWN`."""
    weights: Floats
    logits: Floats
    regions: Floats
    words: Floats


def read_examples(model: Model, scenes: Sequence[LabelledScene], complete: bool) -> Examples:
    """If `complete`, a pair that isn't listed has none of the predicates. Else it is unknown."""
    spelling = _spellings(model, scenes)
    predicates = list(dict.fromkeys(spelling.values()))
    request = Request(predicates=predicates, objects=[])
    parts = []
    for number, labelled in enumerate(
        tqdm(scenes, "Reading photos", unit="photo", disable=None, leave=False)
    ):
        scene = labelled.scene(model.vocabulary, with_photo=True)
        if scene.photo is None:
            raise FileError(f"The scene {labelled.id!r} has no image_path. Teaching needs photos.")
        question = model.question(request, scene.photo)
        truth = _truth(labelled, spelling, question.predicates, complete)
        is_listed = np.zeros(truth.shape[:2], bool)
        for row in labelled.relationships + labelled.false_relationships:
            is_listed[row.subject, row.object] = True
        truth, is_listed = (
            table[np.ix_(scene.indices, scene.indices)] for table in (truth, is_listed)
        )
        for pairs, seen in _readings(model, scene, question, is_listed, complete):
            own = (
                truth[*pairs.T],
                seen.weights,
                seen.logits,
                seen.seen["regions"],
                seen.seen["words"],
            )
            parts.append((np.full(len(pairs), number), scene.indices[pairs], *own))
    if not parts:
        raise FileError("No scene has a relationship between two boxes that have any area.")
    return Examples(question.predicates, *map(np.concatenate, zip(*parts, strict=True)))


def _spellings(model: Model, scenes: Sequence[LabelledScene]) -> dict[str, str]:
    names = model.manifest.predicates + model.manifest.more_predicates
    index, first, spelling = PredicateIndex(names), dict[str, str](), {}
    for row in (row for scene in scenes for row in scene.relationships + scene.false_relationships):
        column, plain = index.column(row.predicate), parse_predicate(row.predicate)[0]
        spelling[row.predicate] = (
            names[column] if column >= 0 else first.setdefault(plain, tidy(row.predicate))
        )
    if not spelling:
        raise FileError("No scene has any relationships or false_relationships to learn from.")
    return spelling


def _truth(
    labelled: LabelledScene, spelling: dict[str, str], predicates: list[str], complete: bool
) -> Array:
    """`[objects, objects, predicates]`."""
    count = len(labelled.objects)
    truth = np.full((count, count, len(predicates)), FALSE if complete else UNKNOWN, np.int8)
    for row in labelled.relationships:
        truth[row.subject, row.object] = FALSE
    for value, rows in ((TRUE, labelled.relationships), (FALSE, labelled.false_relationships)):
        for row in rows:
            place = row.subject, row.object, predicates.index(spelling[row.predicate])
            if truth[place] == TRUE and value == FALSE:
                raise FileError(
                    f"The scene {labelled.id!r} has {row.predicate!r} of objects {row.subject} "
                    f"and {row.object} as both true and false. Remove one."
                )
            truth[place] = value
    return truth


def _readings(
    model: Model, scene: Scene, question: Question, is_listed: Array, complete: bool
) -> list[tuple[Indices, Reading]]:
    """The listed pairs, and the likeliest others, as they would be served."""
    assert isinstance(model.scorer, Scorer)
    if len(scene.xyxy) < 2:
        return []
    budget, found = Budget(), []
    weighed, read = model.scorer.reader(scene, model.feature_maps(scene, budget), question, budget)
    listed = is_listed[*weighed.pairs.T]
    others = np.argsort(-weighed.weights)
    waiting = np.union1d(np.flatnonzero(listed), others[~listed[others]][: UNLISTED_KEPT[complete]])
    while waiting.size:
        seen = read(waiting)
        found.append((weighed.pairs[seen.rows], seen))
        waiting = np.setdiff1d(waiting, seen.rows)
    return found
