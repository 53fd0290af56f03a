"""Whether answers follow the pixels, and how well words that were never trained are understood."""

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from PIL import Image

from relatum.contract import Pattern
from relatum.predictor import Predictor
from relatum.scene.predicates import PredicateIndex, parse_predicate
from relatum_export.data.scenes import LabelledScene, Relationship
from relatum_export.evaluation.tasks import Figures
from relatum_export.metrics.measures import calibration_error, percent
from relatum_export.progress import progress

VERBS = """carry catch climb cut drink drive eat feed fix fly hit hug jump kick lead lean open pet
play point pull push read ride serve ski sleep surf swing talk throw touch type wash"""
"""Everyday verbs that a photo can show. Each is asked for as this one word."""
ROWS_A_VERB, LEAST_ROWS = 25, 3
Staging = Callable[[LabelledScene], tuple[dict[str, Any], bytes | None]]
"""From a scene to the fields of a request that differ, and the photo to send."""


def _scores(
    predictor: Predictor,
    scene: LabelledScene,
    photo: bytes | None,
    predicates: Sequence[str],
    **fields: Any,
) -> dict[tuple[int, str, int], float]:
    """Every triplet's score. One with a predicate that the model refuses has 0."""
    model = predictor.models[predictor.default]
    if not model.vocabulary.any_words:
        index = PredicateIndex(model.manifest.predicates)
        predicates = [name for name in predicates if index.column(name) >= 0]
    if not predicates:
        return defaultdict(float)
    every = {"predicates": [*predicates], "predicates_per_pair": len(predicates), "top_k": 10_000}
    response = predictor.predict(scene.request(**every | fields, distinct=False), photo)
    found = {(t.subject.index, t.predicate, t.object.index): t.score for t in response.triplets}
    return defaultdict(float, found)


def _jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def _as_it_is(scene: LabelledScene) -> tuple[dict[str, Any], bytes | None]:
    return {}, scene.image()


def _grey(scene: LabelledScene) -> tuple[dict[str, Any], bytes | None]:
    return {}, _jpeg(Image.new("RGB", (224, 224), "grey"))


def _small_in_a_large_frame(scene: LabelledScene) -> tuple[dict[str, Any], bytes | None]:
    """The photo at a sixth of the width of a grey frame, 2,400 by 1,800 pixels."""
    read, frame = scene.scene(), Image.new("RGB", (2400, 1800), "grey")
    size, corner = (400, round(400 * read.size[1] / read.size[0])), (1500, 300)
    frame.paste(Image.open(str(scene.image_path)).convert("RGB").resize(size), corner)
    boxes = (read.xyxy * (size * 2) + corner * 2).tolist()
    objects = [
        item.model_copy(update={"box": box}) for item, box in zip(scene.objects, boxes, strict=True)
    ]
    moved = {"objects": objects, "box_format": "xyxy", "normalized": False}
    return moved | {"image_size": [*frame.size]}, _jpeg(frame)


def by_verb(
    scenes: Sequence[LabelledScene], verbs: Collection[str]
) -> dict[str, list[tuple[LabelledScene, Relationship]]]:
    """The pairs that have a photo and just one of these verbs, as a predicate's first word."""
    found = defaultdict[str, list[tuple[LabelledScene, Relationship]]](list)
    for scene in scenes:
        written = defaultdict[tuple[int, int], dict[str, Relationship]](dict)
        for row in scene.relationships:
            if (verb := parse_predicate(row.predicate)[0].split()[0]) in verbs:
                written[row.subject, row.object][verb] = row
        if written and scene.image_path and len(scene.scene().xyxy) == len(scene.objects):
            for ((verb, row),) in (own.items() for own in written.values() if len(own) == 1):
                found[verb].append((scene, row))
    return found


def verb_choice(
    predictor: Predictor, scenes: Sequence[LabelledScene], staged: bool = True
) -> Figures:
    """How often a pair's own verb is the best of `VERBS`, as a mean over verbs.

    If `staged`, also on a grey photo, and on one that is small in a large frame.
    """
    verbs = VERBS.split()
    rows = [
        (verb, *one)
        for verb, own in by_verb(scenes, verbs).items()
        if len(own) >= LEAST_ROWS
        for one in own[:ROWS_A_VERB]
    ]
    if not rows:
        return {}
    manifest = predictor.models[predictor.default].manifest
    index = PredicateIndex(manifest.predicates + manifest.more_predicates)
    is_trained = np.array([index.column(verb) >= 0 for verb in verbs])
    truth = np.array([verbs.index(verb) for verb, _, _ in rows])

    def table(staging: Staging) -> Any:
        found = []
        for _, scene, row in progress(rows, "Choosing verbs", "pair"):
            fields, photo = staging(scene)
            own = _scores(
                predictor, scene, photo, verbs, pairs=[[row.subject, row.object]], **fields
            )
            found.append([own[row.subject, verb, row.object] for verb in verbs])
        return np.array(found)

    def accuracy(scores: Any, among: Any = True) -> float:
        columns = [
            column for column in np.unique(truth) if np.broadcast_to(among, len(verbs))[column]
        ]
        hits = [(scores.argmax(axis=1)[truth == column] == column).mean() for column in columns]
        return percent(sum(hits) / max(1, len(hits)))

    scores, correct = table(_as_it_is), truth[:, None] == np.arange(len(verbs))
    figures = {"rows": len(rows), "verbs": len(set(truth)), "top_1": accuracy(scores)}
    for name, among in (("trained", is_trained), ("unseen", ~is_trained)):
        own, true = scores[:, among].ravel(), correct[:, among].ravel()
        figures[f"top_1_{name}"] = accuracy(scores, among)
        figures[f"calibration_error_{name}"] = calibration_error(own[own >= 0.1], true[own >= 0.1])
    others = {"grey": _grey, "small": _small_in_a_large_frame} if staged else {}
    return {
        "verb_choice": figures
        | {f"top_1_{name}": accuracy(table(way)) for name, way in others.items()}
    }


def swapped_photos(predictor: Predictor, scenes: Sequence[LabelledScene]) -> Figures:
    """The share of true triplets whose score halves with their boxes laid over the next photo."""
    halved, scenes = [], [scene for scene in scenes if scene.relationships and scene.image_path]
    for scene, other in zip(
        progress(scenes, "Swapping photos"), [*scenes[1:], *scenes[:1]], strict=True
    ):
        names = sorted({row.predicate for row in scene.relationships})
        own, swapped = (_scores(predictor, scene, each.image(), names) for each in (scene, other))
        keys = [(row.subject, row.predicate, row.object) for row in scene.relationships]
        halved += [swapped[key] <= own[key] / 2 for key in keys]
    return {"halved_on_another_photo": percent(sum(halved) / max(1, len(halved)))}


def finding(
    predictor: Predictor, scenes: Sequence[LabelledScene], predicates: list[str]
) -> Figures:
    """How well `find` does at the model's own thresholds, for subjects that were labelled."""
    found, true, hits = Counter[str](), Counter[str](), Counter[str]()
    for scene in progress(scenes, "Finding"):
        patterns = [Pattern(predicate=name) for name in predicates]
        request = scene.request(find=patterns, top_k=10_000, distinct=False)
        written = {(row.subject, row.predicate, row.object) for row in scene.relationships}
        guessed = {
            (triplet.subject.index, triplet.predicate, triplet.object.index)
            for triplet in predictor.predict(request, scene.image()).triplets
            if scene.objects[triplet.subject.index].attributes is not None
        }
        for counter, triplets in ((found, guessed), (true, written), (hits, guessed & written)):
            counter.update(name for _, name, _ in triplets)
    each = {
        name: {
            "rows": rows,
            "precision": percent(hits[name] / max(1, found[name])),
            "recall": percent(hits[name] / rows),
            "f1": percent(2 * hits[name] / (found[name] + rows)),
        }
        for name, rows in true.most_common()
        if rows >= min(5, max(true.values()))
    }
    mean = sum(own["f1"] for own in each.values()) / max(1, len(each))
    return {"find_mean_f1": round(mean, 2), "find": each}


def statements(
    predictor: Predictor, train: Sequence[LabelledScene], test: Sequence[LabelledScene]
) -> Figures:
    """Accuracy on true and false statements, at 0.5 and at a threshold for each predicate.

    That threshold is the median of the predicate's scores on the training scenes.
    """

    def scored(scenes: Sequence[LabelledScene]) -> tuple[Any, ...]:
        rows = []
        for scene in progress(scenes, "Judging statements"):
            stated = scene.relationships + scene.false_relationships
            pairs, names = (
                [[row.subject, row.object] for row in stated],
                {row.predicate for row in stated},
            )
            found = _scores(predictor, scene, scene.image(), sorted(names), pairs=pairs)
            rows += [
                (
                    row.predicate,
                    found[row.subject, row.predicate, row.object],
                    row in scene.relationships,
                )
                for row in stated
            ]
        return tuple(map(np.array, zip(*rows, strict=True)))

    (seen, seen_scores, _), (names, scores, true) = scored(train), scored(test)
    medians = {name: np.median(seen_scores[seen == name]) for name in set(seen.tolist())}
    thresholds = np.array([medians.get(name, np.median(seen_scores)) for name in names])
    return {
        "statement_accuracy": percent(((scores > thresholds) == true).mean()),
        "statement_accuracy_at_half": percent(((scores > 0.5) == true).mean()),
    }
