"""A user's scenes as the base model sees them: a row for each pair that anything is known of."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from relatum import __version__
from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.contract import Request
from relatum.encoders.shared import Encoders
from relatum.encoders.text import Words, label_phrase
from relatum.errors import FileError, RelatumError
from relatum.model import Model
from relatum.predictor import Predictor
from relatum.question import UNSEEN, Question
from relatum.scene.labels import tidy
from relatum.scene.predicates import PredicateIndex, parse_predicate
from relatum.scene.scene import Scene
from relatum.scorers.any_words import Scorer
from relatum.settings import Settings, cache_folder
from relatum.storage import digest, replacing
from relatum_export.data.scenes import LabelledScene, report
from relatum_export.data.truth import FALSE, TRUE, truth_table
from relatum_export.progress import progress
from relatum_export.teaching.term import inputs_of

UNLISTED_KEPT, FEWEST_KEPT, UNLISTED_IN_ALL = 60, 6, 20_000
"""How many of a complete scene's likeliest unlisted pairs are read: fewer, in a large set."""


@dataclass(frozen=True)
class Examples:
    predicates: list[str]
    """Spelt as the base model spells them where it has them, and else as first written."""
    is_new: Array
    """For each, whether the base model was never trained on it."""
    thresholds: list[float | None]
    """For each, the base model's own threshold, if it has one."""
    complete: bool
    other_labels: Floats
    """`[labels, width]`, the vectors of the base model's own labels."""
    scenes: Indices
    """`[m]`, each row's place among the scenes."""
    photos: Indices
    """`[m]`, equal for rows from one photo, even in different scenes or under different names."""
    pairs: Indices
    """`[m, 2]`, the subject's and the object's indices in their scene."""
    truth: Array
    """`[m, predicates]`: `TRUE`, `FALSE` or `UNKNOWN`."""
    denied: Array
    """`[m, predicates]`, true for those of `false_relationships`."""
    weights: Floats
    """`[m]`, every factor of a score but P(predicate | pair)."""
    logits: Floats
    inputs: Floats
    """`[m, inputs]`, of the taught term."""


def read_examples(
    base: Bundle, encoders: Encoders, scenes: Sequence[LabelledScene], complete: bool = False
) -> Examples:
    """If `complete`, a pair that isn't listed has none of the predicates. Else it is unknown."""
    settings = Settings(
        models=[base.folder],
        only=[],
        default_model=None,
        detector=False,
        max_crops=10**6,
        max_new_phrases=10**6,
    )
    spelling = _spellings(base, scenes)
    report([fault for scene in scenes for fault in _faults(scene, spelling)])
    with Predictor(settings, encoders) as predictor:
        model = predictor.models[base.manifest.name]
        request = Request(predicates=list(dict.fromkeys(spelling.values())), objects=[])
        question = model.question(request, scenes[0].scene(with_photo=True).photo)
        places = {name: place for place, name in enumerate(question.predicates)}
        columns = {written: places[name] for written, name in spelling.items()}
        parts = [*_rows(model, scenes, question, columns, complete)]
    if not any((truth >= FALSE).any() for _, _, _, truth, *_ in parts):
        raise FileError("No scene has a relationship between two boxes that have any area.")
    labels = [label_phrase(name) for name in model.vocabulary.trained if name]
    return Examples(
        question.predicates,
        question.columns == UNSEEN,
        [*map(base.manifest.thresholds.get, question.predicates)],
        complete,
        Words(base, encoders, settings.max_new_phrases).vectors(labels, Budget()),
        *map(np.concatenate, zip(*parts, strict=True)),
    )


def _spellings(base: Bundle, scenes: Sequence[LabelledScene]) -> dict[str, str]:
    names = base.manifest.predicates + base.manifest.more_predicates
    index, first, spelling = PredicateIndex(names), dict[str, str](), {}
    for row in (row for scene in scenes for row in scene.relationships + scene.false_relationships):
        column, plain = index.column(row.predicate), parse_predicate(row.predicate)[0]
        spelling[row.predicate] = (
            names[column] if column >= 0 else first.setdefault(plain, tidy(row.predicate))
        )
    if not spelling:
        raise FileError("No scene has any relationships or false_relationships to learn from.")
    return spelling


def _faults(labelled: LabelledScene, spelling: Mapping[str, str]) -> Iterator[str]:
    """They are all found before the first photo is read."""
    if not labelled.image_path:
        yield f"The scene {labelled.id!r} has no image_path. Teaching needs photos."
    true = {(row.subject, spelling[row.predicate], row.object) for row in labelled.relationships}
    for row in labelled.false_relationships:
        if (row.subject, spelling[row.predicate], row.object) in true:
            yield (
                f"The scene {labelled.id!r} has {row.predicate!r} of objects {row.subject} "
                f"and {row.object} as both true and false. Remove one."
            )


def _rows(
    model: Model,
    scenes: Sequence[LabelledScene],
    question: Question,
    columns: Mapping[str, int],
    complete: bool,
) -> Iterator[tuple[Array, ...]]:
    """The fields of `Examples` from `scenes` on, a few rows at a time."""
    photos, kept = dict[bytes, int](), _unlisted_kept(scenes, columns, complete)
    for number, labelled in enumerate(progress(scenes, "Reading photos", "photo")):
        scene = labelled.scene(model.vocabulary, with_photo=True)
        assert scene.photo is not None
        photo = hashlib.sha256(scene.photo.data).digest()
        rows = labelled.relationships + labelled.false_relationships
        listed = sorted({(row.subject, row.object) for row in rows})
        # A second run reads only the scenes that changed, unless it has another predicate.
        same = __version__, model.info.checksum, model.info.precision, question.predicates
        key = digest(*same, photo, labelled.request(id=None).model_dump_json(), listed, kept)
        path = cache_folder() / "features/pairs" / f"{key}.safetensors"
        if not path.exists():
            try:
                read = _read(model, scene, question, listed, kept)
            except RelatumError as error:
                raise FileError(f"The scene {labelled.id!r}: {error}") from None
            with replacing(path) as scratch:
                scratch.write_bytes(save(read))
        if read := load(path.read_bytes()):
            pairs, truth = read["pairs"], truth_table(labelled, columns, complete)
            places = np.full((len(pairs), 2), [number, photos.setdefault(photo, len(photos))])
            denied = truth_table(labelled.model_copy(update={"relationships": []}), columns, False)
            known = truth[*pairs.T], denied[*pairs.T] == FALSE
            yield *places.T, pairs, *known, read["weights"], read["logits"], read["inputs"]


def _unlisted_kept(
    scenes: Sequence[LabelledScene], columns: Mapping[str, int], complete: bool
) -> int:
    """Unknown pairs are of use only to a predicate whose examples are all true, or all false."""
    if complete:
        return int(np.clip(UNLISTED_IN_ALL // len(scenes), FEWEST_KEPT, UNLISTED_KEPT))
    tables = (truth_table(labelled, columns, complete) for labelled in scenes)
    sides = [[(table == side).any(axis=(0, 1)) for side in (TRUE, FALSE)] for table in tables]
    return 0 if np.any(sides, axis=0).all() else FEWEST_KEPT


def _read(
    model: Model, scene: Scene, question: Question, listed: list[tuple[int, int]], unlisted: int
) -> dict[str, Array]:
    """The listed pairs, and the likeliest `unlisted` others, as they would be served."""
    assert isinstance(model.scorer, Scorer)
    if len(scene.xyxy) < 2:
        return {}
    budget, parts = Budget(), []
    weighed, read = model.scorer.reader(scene, model.feature_maps(scene, budget), question, budget)
    pairs, wanted = scene.indices[weighed.pairs], set(listed)
    is_listed = np.array([(subject, object_) in wanted for subject, object_ in pairs.tolist()])
    others = np.argsort(-weighed.weights)
    waiting = np.union1d(np.flatnonzero(is_listed), others[~is_listed[others]][:unlisted])
    if not waiting.size:
        return {}
    while waiting.size:
        own = read(waiting)
        parts.append((pairs[own.rows], own.weights, own.logits, inputs_of(**own.seen)))
        waiting = np.setdiff1d(waiting, own.rows)
    names = "pairs", "weights", "logits", "inputs"
    return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
