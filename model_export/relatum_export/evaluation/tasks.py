"""The tasks of the literature, each asked of the served `Predictor`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from relatum.predictor import Predictor
from relatum.scene.labels import tidy
from relatum_export.data.scenes import LabelledObject, LabelledScene
from relatum_export.metrics.matching import Row, guessed_rows, true_rows
from relatum_export.metrics.measures import (
    Scenes,
    calibration_error,
    challenge_score,
    mean_average_precision,
    mean_recall,
    outcomes,
    percent,
    recall,
)
from relatum_export.progress import progress

Figures = dict[str, Any]
Types = set[tuple[str, str, str]]
DEPTHS = (50, 100)


@dataclass(frozen=True)
class Benchmark:
    predictor: Predictor
    scenes: Sequence[LabelledScene]
    predicates: list[str]
    """The data set's own, which are all that the model may choose among."""

    @cached_property
    def truth(self) -> Scenes:
        return [true_rows(scene) for scene in self.scenes]

    def ask(
        self,
        scenes: Sequence[LabelledScene] | None = None,
        *,
        true_pairs: bool = False,
        respell: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Scenes:
        needs_image = self.predictor.describe()[0].needs_image
        options = {"top_k": max(DEPTHS), "distinct": False, "predicates": self.predicates} | options
        guesses = []
        for scene in progress(scenes or self.scenes, "Evaluating"):
            if true_pairs:
                options["pairs"] = [[row.subject, row.object] for row in scene.relationships]
            if respell:
                options["objects"] = [
                    item.model_copy(update={"label": respell.get(item.label, item.label)})
                    for item in scene.objects
                ]
            image = scene.image() if needs_image else None
            response = self.predictor.predict(scene.request(**options), image)
            guesses.append(guessed_rows(scene, response))
        return guesses

    def one_guess_a_row(self, **options: Any) -> Scenes:
        """Lu's predicate detection, where a pair with two true rows is guessed twice."""

        def repeated(guesses: Sequence[Row], truth: Sequence[Row]) -> list[Row]:
            rows = Counter(row.pair for row in truth)
            return [guess for guess in guesses for _ in range(rows[guess.pair])]

        return list(map(repeated, self.ask(true_pairs=True, **options), self.truth))

    def predicate_detection(
        self, unseen: Mapping[str, Types], respell: Mapping[str, str]
    ) -> Figures:
        """The true pairs are given. `unseen` names sets of triplet types to leave out."""
        guesses, specific = self.one_guess_a_row(), self.one_guess_a_row(specificity=0.5)
        every = self.ask(true_pairs=True, predicates_per_pair=len(self.predicates))
        figures = self._recalls("predicate", guesses) | self._recalls("predicate_k_all", every)
        for name, types in unseen.items():
            rest = [[row for row in rows if row.names not in types] for rows in self.truth]
            figures |= {
                f"{name}_r50": recall(guesses, rest, 50),
                f"{name}_rows": sum(map(len, rest)),
            }
        if respell:
            figures["respelt_r50"] = recall(self.one_guess_a_row(respell=respell), self.truth, 50)
        return figures | {
            "mean_recall_50": mean_recall(guesses, self.truth, 50),
            "specific_r50": recall(specific, self.truth, 50),
            "specific_mean_recall_50": mean_recall(specific, self.truth, 50),
        }

    def all_pairs(self) -> Figures:
        """The true boxes are given, and not which are related: what callers really do."""
        guesses = self.ask()
        _, scores, correct = outcomes([rows[:10] for rows in guesses], self.truth)
        return self._recalls("all_pairs", guesses) | {
            "all_pairs_r10": recall(guesses, self.truth, 10),
            "calibration_error": calibration_error(scores, correct),
        }

    def detection(self, detections: Mapping[str, list[LabelledObject]]) -> Figures:
        """A detector's boxes are given."""
        scenes = [s.model_copy(update={"objects": detections[str(s.id)]}) for s in self.scenes]
        figures: Figures = {}
        for suffix, per_pair in (("", 1), ("_k_all", len(self.predicates))):
            guesses = self.ask(scenes, predicates_per_pair=per_pair)
            figures |= self._recalls(f"relationship{suffix}", guesses)
            figures |= {
                f"phrase{suffix}_r{k}": recall(guesses, self.truth, k, "phrase") for k in DEPTHS
            }
        return figures

    def predicate_map(self) -> Figures:
        """Each predicate's average precision over the true pairs, which may have several."""
        guesses = self.ask(true_pairs=True, predicates_per_pair=len(self.predicates), top_k=10_000)
        return {"predicate_map": mean_average_precision(*outcomes(guesses, self.truth))}

    def every_pair_map(self) -> Figures:
        """The same over every pair whose subject was labelled, related or not."""
        guesses = self.ask(predicates_per_pair=len(self.predicates), top_k=10_000)
        scored = [{(row.pair, row.names[1]): row.score for row in rows} for rows in guesses]
        written = [{(row.pair, row.names[1]) for row in rows} for rows in self.truth]
        rows = [  # A triplet that a crowded scene has no room for counts, with a score of 0.
            (name, scores.get((pair, name), 0.0), (pair, name) in true)
            for scene, scores, true in zip(self.scenes, scored, written, strict=True)
            for pair in permutations(range(len(scene.objects)), 2)
            if scene.objects[pair[0]].attributes is not None
            for name in self.predicates
        ]
        return {"every_pair_map": mean_average_precision(*map(np.array, zip(*rows, strict=True)))}

    def challenge(self) -> Figures:
        """Open Images: the best 100 triplets of each image, any number to a pair."""
        return challenge_score(self.ask(predicates_per_pair=len(self.predicates)), self.truth)

    def _recalls(self, task: str, guesses: Scenes) -> Figures:
        return {f"{task}_r{k}": recall(guesses, self.truth, k) for k in DEPTHS}


def attribute_map(predictor: Predictor, scenes: Sequence[LabelledScene]) -> Figures:
    """Average precision over the objects whose attributes were labelled."""
    scores, written = [], []
    for scene in progress(scenes, "Evaluating attributes"):
        request = scene.request(attributes=True, min_attribute_score=0.0, pairs=[])
        found = predictor.predict(request, scene.image()).attributes or []
        for index, item in enumerate(scene.objects):
            if item.attributes is not None:
                scores.append({a.attribute: a.score for a in found if a.subject.index == index})
                written.append(set(map(tidy, item.attributes)))
    precisions = {
        name: average_precision_score(
            [name in w for w in written], [s.get(name, 0) for s in scores]
        )
        for name in sorted(set().union(*scores) & set().union(*written))
    }
    mean = float(np.mean(list(precisions.values()))) if precisions else 0.0
    return {"map": percent(mean), "ap": {name: percent(ap) for name, ap in precisions.items()}}
