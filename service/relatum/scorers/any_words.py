"""CAT on a trunk that was trained with text, for labels and predicates in any words.

Boxes and labels give each pair a generous ceiling on P(related), which pixels can only lower.
A window is computed only while one of its pairs can still be in the answer.
"""

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import BACKBONE
from relatum.contract.limits import Limits
from relatum.encoders.image import WHOLE, FeatureMaps, WindowReader
from relatum.encoders.regions import RegionEncoder
from relatum.encoders.shared import Encoders
from relatum.encoders.text import Phrase, Words, label_phrase, predicate_phrase
from relatum.logits import sigmoid
from relatum.question import UNSEEN, Question
from relatum.ranking import Candidates, Scored
from relatum.scene.boxes import within
from relatum.scene.scene import Scene
from relatum.scene.windows import finest_of, plan_windows
from relatum.scorers.boxes import PAIRS, weigh_pairs

HEAD = "head.onnx"
FIRST_ROUND, LONGEST_ROUND = 16, 128
"""Pairs that are scored before ranking looks again at which ones can still matter."""


class Scorer:
    needs_image = has_attention = True

    def __init__(self, bundle: Bundle, encoders: Encoders, limits: Limits) -> None:
        self._manifest = manifest = bundle.manifest
        self._max_crops = limits.max_crops
        self._words = Words(bundle, encoders, limits.max_new_phrases)
        self._regions = encoders.get(RegionEncoder, bundle, BACKBONE)
        self._pairs = bundle.session(PAIRS, encoders.runtime)
        self._head = bundle.session(HEAD, encoders.runtime)
        self._trained = [*map(predicate_phrase, manifest.predicates + manifest.more_predicates)]
        # The last is for `UNSEEN`, which is as rare as the rarer trained predicates.
        self._rarity = np.append(manifest.rarity, np.quantile(manifest.rarity, 0.75))

    def finest_window(self, scene: Scene) -> Floats:
        return WHOLE

    def candidates(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> Candidates:
        assert maps is not None and scene.photo is not None
        words, asked = self._read_words(scene, question, budget)
        with budget.stage("pairs"):
            weighed = weigh_pairs(self._pairs, scene, self._manifest.confidence_power, words=words)
            windows, window_of = plan_windows(scene.xyxy, scene.size, scene.photo.size)
        window_of = window_of[*weighed.pairs.T]
        reader = WindowReader(maps, windows, window_of, self._max_crops, finest_of(windows))
        offsets, size = question.specificity * self._rarity[question.columns], FIRST_ROUND

        def score(waiting: Indices) -> Scored:
            nonlocal size
            size = min(2 * size, LONGEST_ROUND)
            rows, feature_maps, map_rows = reader.read(waiting, size)
            with budget.stage("heads"):
                pairs = weighed.pairs[rows]
                boxes = within(scene.xyxy[pairs], windows[window_of[rows], None])
                logits, related, present, attention = self._head.run(
                    maps=feature_maps,
                    map_rows=map_rows,
                    boxes=boxes,
                    regions=self._regions.encode(feature_maps, map_rows, boxes),
                    features=weighed.features[*pairs.T],
                    words=words[pairs],
                    labels=scene.labels[pairs],
                    **asked,
                )
            shares = (present * related if scene.pairs is None else present).clip(max=1)
            scores = (weighed.weights[rows] * shares)[:, None] * sigmoid(logits + offsets)
            return Scored(rows, scores, attention[:, None] if question.attention else None)

        return Candidates(weighed.pairs, weighed.weights, score)

    def _read_words(
        self, scene: Scene, question: Question, budget: Budget
    ) -> tuple[Floats, dict[str, Array]]:
        """The labels' vectors `[n, width]`, and what the head takes of the question."""
        labels = [label_phrase(name) if name else None for name in scene.names]
        predicates = [
            predicate_phrase(text) if column == UNSEEN else self._trained[column]
            for text, column in zip(question.predicates, question.columns.tolist(), strict=True)
        ]
        fields: dict[Phrase, str] = dict.fromkeys(predicates, "predicates")
        for label, index in zip(labels, scene.indices.tolist(), strict=True):
            if label:
                fields.setdefault(label, f"objects[{index}].label")
        self._words.check(fields)
        return self._words.vectors(labels, budget), asked_inputs(
            predicates, self._words.vectors(predicates, budget), question.columns
        )


def asked_inputs(phrases: list[Phrase], vectors: Floats, columns: Indices) -> dict[str, Array]:
    """Each predicate's vector, its column counted from 1 or else 0, and whether it is a verb."""
    verbs = np.array([kind == "verb" for kind, _ in phrases], np.float32)
    return {"phrases": vectors, "columns": columns + 1, "verbs": verbs}
