"""Each predicate's figures on a recipe's test scenes, beside two baselines."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console

from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.model import Model
from relatum.scene.labels import tidy
from relatum_export.data.scenes import LabelledScene, Split
from relatum_export.data.truth import FALSE, TRUE, UNKNOWN, truth_table
from relatum_export.evaluation.table import LEAST_EXAMPLES, Rows, ap_of, at_threshold, print_table
from relatum_export.evaluation.tasks import Figures
from relatum_export.progress import progress
from relatum_export.recipe import Source

_MODELS = {"ap": "for the model", "ap_no_pixels": "with no pixels", "ap_frequency": "by labels"}

Judged = tuple[LabelledScene, Indices, Array]
"""A scene, the pairs `[m, 2]` that it says anything of, and their truth `[m, predicates]`."""


def by_predicate(
    model: Model, no_pixels: Model | None, source: Source, split: Split, all_pairs: bool
) -> Rows:
    """Scores are those of `find`. Without `all_pairs`, only the pairs that are listed count."""
    written = {row.predicate for scene in split.train for row in scene.relationships}
    names = [name for name in model.manifest.predicates if name in written]
    scenes = [scene for scene in split.test if scene.image_path or not model.scorer.needs_image]
    if not names or not (test := list(_judged(scenes, names, source, all_pairs))):
        return {}
    scorers: dict[str, Callable[[LabelledScene, Indices], Floats]] = {
        "ap_frequency": _frequency(_judged(split.train, names, source, all_pairs), len(names))
    }
    # Among listed pairs alone, P(related) would only blur a comparison with the frequencies.
    vouched = not (all_pairs and (source.complete or source.teaches_related))
    if no_pixels:
        scorers["ap_no_pixels"] = partial(_served, no_pixels, names, vouched)
    scorers["ap"] = partial(_served, model, names, vouched)
    scores = {
        key: np.vstack([score(scene, pairs) for scene, pairs, _ in progress(test, "Evaluating")])
        for key, score in scorers.items()
    }
    truth, manifest = np.vstack([truth for _, _, truth in test]), model.manifest
    return {
        name: _row(
            {key: table[:, column] for key, table in scores.items()},
            truth[:, column],
            manifest.thresholds.get(name, manifest.other_threshold),
        )
        for column, name in enumerate(names)
    }


def _judged(
    scenes: list[LabelledScene], names: list[str], source: Source, all_pairs: bool
) -> Iterator[Judged]:
    columns = {name: column for column, name in enumerate(names)}
    for scene in scenes:
        complete = [
            all_pairs
            and (item.attributes is not None if source.complete else source.teaches_related)
            for item in scene.objects
        ]
        truth = truth_table(scene, columns, complete)
        if len(pairs := np.argwhere((truth != UNKNOWN).any(axis=2))):
            yield scene, pairs, truth[*pairs.T]


def _label_pairs(scene: LabelledScene, pairs: Indices) -> list[tuple[str, str]]:
    labels = [tidy(item.label) for item in scene.objects]
    return [(labels[subject], labels[object_]) for subject, object_ in pairs.tolist()]


def _frequency(train: Iterator[Judged], count: int) -> Callable[[LabelledScene, Indices], Floats]:
    """How often each predicate held for the same two labels. A rare pair gets the overall rate."""
    counts = defaultdict[tuple[str, str], Floats](lambda: np.zeros((2, count), np.float32))
    for scene, pairs, truth in train:
        tallies = np.stack([truth == TRUE, truth != UNKNOWN], axis=1)
        for labels, tally in zip(_label_pairs(scene, pairs), tallies, strict=True):
            counts[labels] += tally
    all_hits, all_tries = np.sum([*counts.values()], axis=0)

    def score(scene: LabelledScene, pairs: Indices) -> Floats:
        hits, tries = np.stack([counts[labels] for labels in _label_pairs(scene, pairs)], axis=1)
        return np.asarray((hits + all_hits / all_tries) / (tries + 1))

    return score


def _served(
    model: Model, names: list[str], vouched: bool, labelled: LabelledScene, pairs: Indices
) -> Floats:
    """`[m, names]`, straight from the scorer, since a response of every triplet would be huge."""
    scene = labelled.scene(model.vocabulary, with_photo=model.scorer.needs_image)
    count, budget = len(labelled.objects), Budget()
    scores, allowed = np.zeros((count, count, len(names))), np.zeros((count, count), bool)
    allowed[*pairs.T] = True
    allowed = allowed[np.ix_(scene.indices, scene.indices)]
    scene = replace(scene, allowed=allowed, pairs=np.argwhere(allowed) if vouched else None)
    if len(scene.candidate_pairs):
        every = {"predicates_per_pair": len(names), "top_k": 10_000, "distinct": False}
        question = model.question(labelled.request(predicates=names, **every), scene.photo)
        found = model.scorer.candidates(scene, model.feature_maps(scene, budget), question, budget)
        waiting = np.flatnonzero(found.bounds > 0)
        while waiting.size:
            rows, own, _ = found.score(waiting)
            scores[*scene.indices[found.pairs[rows]].T] = own
            waiting = np.setdiff1d(waiting, rows)
    return np.asarray(scores[*pairs.T])


def _row(scores: dict[str, Floats], truth: Array, threshold: float) -> Figures:
    known, true = truth != UNKNOWN, truth[truth != UNKNOWN] == TRUE
    row: Figures = {"true": int(true.sum()), "false": int((truth == FALSE).sum())}
    if not true.any():
        return row | dict.fromkeys([*scores, "precision", "recall"]) | {"threshold": threshold}
    row |= {key: ap_of(own[known], true) for key, own in scores.items()}
    return row | at_threshold(scores["ap"][known], true, threshold)


def print_by_predicate(tables: dict[str, Rows]) -> None:
    """It goes to standard error, so that the JSON on standard output can still be piped."""
    console = Console(stderr=True)
    for source, rows in tables.items():
        console.print(f"\nBy predicate, on {source}:", highlight=False, markup=False)
        notes = {name: _note(row) for name, row in rows.items()}
        legend = [
            "AP is average precision, on scenes that were left out of training.",
            "by labels: from how often the predicate held for the same two labels.",
        ]
        if told := [row for row in rows.values() if row["ap"] is not None]:
            means = (
                f"{np.mean([row[key] for row in told]):.1f} {name}"
                for key, name in _MODELS.items()
                if key in told[0]
            )
            legend.insert(0, f"Mean AP is {', '.join(means)}.")
        if "worse" in notes.values():
            legend.append("worse: the model does worse than a baseline beside it.")
        if "too few" in notes.values():
            legend.append(
                f"too few: telling how well takes {LEAST_EXAMPLES} true and "
                f"{LEAST_EXAMPLES} false test examples."
            )
        print_table(console, rows, notes, "\n".join(legend))


def _note(row: Mapping[str, Any]) -> str:
    if min(row["true"], row["false"]) < LEAST_EXAMPLES:
        return "too few"
    return "worse" if row["ap"] < max(row["ap_frequency"], row.get("ap_no_pixels", 0)) else ""
