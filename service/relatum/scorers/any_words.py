"""CAT on a trunk that was trained with text, for labels and predicates in any words.

Boxes and labels give each pair a generous ceiling on P(related), which pixels can only lower.
A window is computed only while one of its pairs can still be in the answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import BACKBONE
from relatum.contract.limits import Limits
from relatum.encoders.image import WHOLE, FeatureMaps, WindowReader
from relatum.encoders.regions import RegionEncoder
from relatum.encoders.shared import Encoders
from relatum.encoders.text import Phrase, Words, label_phrase, predicate_phrase, unit
from relatum.logits import sigmoid
from relatum.question import UNSEEN, Question
from relatum.ranking import Candidates, Scored
from relatum.scene.boxes import within
from relatum.scene.scene import Scene
from relatum.scene.windows import finest_of, plan_windows
from relatum.scorers.boxes import PAIRS, WeighedPairs, weigh_pairs

HEAD, TAUGHT = "head.onnx", "taught.onnx"
FIRST_ROUND, LONGEST_ROUND = 48, 128
"""Pairs that are scored before ranking looks again at which ones can still matter."""

SURE_LOGIT = 5.0


class Spec(BaseModel):
    kind: str = "any_words"
    trained: list[str] | None = None
    """The head's own predicates, in its order, where teaching has changed the manifest's."""
    taught: list[str] = []
    """Those whose logits `taught.onnx` revises, in its order."""
    phrases: dict[str, Phrase] = {}
    """Predicates as the text encoder reads them. With these, a start loads no dictionary."""


class Reading(NamedTuple):
    """What the head makes of some of the candidates."""

    rows: Indices
    weights: Floats
    """`[k]`, every factor of a score but P(predicate | pair)."""
    logits: Floats
    """`[k, the question's predicates]`, before any teaching."""
    seen: dict[str, Floats]
    """The `regions`, `words` and `features` that the head read, which `taught.onnx` reads too."""
    attention: Floats


class Scorer:
    needs_image = has_attention = True

    def __init__(self, bundle: Bundle, encoders: Encoders, limits: Limits) -> None:
        manifest, spec = bundle.manifest, Spec(**bundle.manifest.scorer.model_dump())
        self._power, self._max_crops = manifest.confidence_power, limits.max_crops
        self._words = Words(bundle, encoders, limits.max_new_phrases)
        self._regions = encoders.get(RegionEncoder, bundle, BACKBONE)
        self._pairs = bundle.session(PAIRS, encoders.runtime)
        self._head = bundle.session(HEAD, encoders.runtime)
        self._taught = bundle.session(TAUGHT, encoders.runtime) if spec.taught else None
        self._kinds = [label_phrase(name) if name else None for name in bundle.vocabulary().trained]
        names = manifest.predicates + manifest.more_predicates
        self._phrases = [spec.phrases.get(name) or predicate_phrase(name) for name in names]
        # These three end with an entry for `UNSEEN`, which counts as a rare predicate.
        self._head_columns = _places(names, spec.trained or names)
        self._taught_columns = _places(names, spec.taught)
        self._rarity = np.append(manifest.rarity, unseen_rarity(manifest.rarity))

    def finest_window(self, scene: Scene) -> Floats:
        return WHOLE

    def candidates(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> Candidates:
        weighed, read = self.reader(scene, maps, question, budget)
        offsets = question.specificity * self._rarity[question.columns]
        taught = self._taught_columns[question.columns]

        def score(waiting: Indices) -> Scored:
            rows, weights, logits, seen, attention = read(waiting)
            if self._taught and (own := taught >= 0).any():
                with budget.stage("heads"):
                    (changes,) = self._taught.run(**seen)
                    logits[:, own] = revised(logits[:, own], changes[:, taught[own]])
            scores = weights[:, None] * sigmoid(logits + offsets)
            return Scored(rows, scores, attention[:, None] if question.attention else None)

        return Candidates(weighed.pairs, weighed.weights, score)

    def reader(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> tuple[WeighedPairs, Callable[[Indices], Reading]]:
        """The pairs with their ceilings, and a way to read the next few of those waiting."""
        assert maps is not None and scene.photo is not None
        words, asked = self._read_words(scene, question, budget)
        with budget.stage("pairs"):
            weighed = weigh_pairs(self._pairs, scene, self._power, words=words)
            windows, window_of = plan_windows(scene.xyxy, scene.size, scene.photo.size)
        window_of, size = window_of[*weighed.pairs.T], FIRST_ROUND
        reader = WindowReader(maps, windows, window_of, self._max_crops, finest_of(windows))

        def read(waiting: Indices) -> Reading:
            nonlocal size
            rows, feature_maps, map_rows = reader.read(waiting, size)
            size, pairs = min(2 * size, LONGEST_ROUND), weighed.pairs[rows]
            with budget.stage("heads"):
                boxes = within(scene.xyxy[pairs], windows[window_of[rows], None])
                seen = {
                    "regions": self._regions.encode(feature_maps, map_rows, boxes),
                    "words": words[pairs],
                    "features": weighed.features[*pairs.T],
                }
                logits, related, present, attention = self._head.run(
                    maps=feature_maps,
                    map_rows=map_rows,
                    boxes=boxes,
                    labels=scene.labels[pairs],
                    **seen,
                    **asked,
                )
            shares = (present * related if scene.pairs is None else present).clip(max=1)
            weights = weighed.weights[rows] * shares
            return Reading(rows, weights, logits, seen, attention)

        return weighed, read

    def _read_words(
        self, scene: Scene, question: Question, budget: Budget
    ) -> tuple[Floats, dict[str, Array]]:
        """The labels' vectors `[n, width]`, and what the head takes of the question."""
        labels = [label_phrase(name) if name else None for name in scene.names]
        predicates = [
            predicate_phrase(text) if column == UNSEEN else self._phrases[column]
            for text, column in zip(question.predicates, question.columns.tolist(), strict=True)
        ]
        fields = dict[Phrase, str].fromkeys(
            predicates, "find" if question.patterns else "predicates"
        )
        for label, index in zip(labels, scene.indices.tolist(), strict=True):
            if label:
                fields.setdefault(label, f"objects[{index}].label")
        self._words.check(fields)
        vectors, columns = (
            self._words.vectors(predicates, budget),
            self._head_columns[question.columns],
        )
        # The nets have met few labels, so a new one is read beside the trained one of its kind.
        kinds = [
            self._kinds[row] or label
            for row, label in zip(scene.labels.tolist(), labels, strict=True)
        ]
        words, familiar = (self._words.vectors(phrases, budget) for phrases in (labels, kinds))
        is_new = [label != kind for label, kind in zip(labels, kinds, strict=True)]
        words[is_new] = unit(words[is_new] + familiar[is_new])
        return words, asked_inputs(predicates, vectors, columns)


def _places(names: list[str], among: list[str]) -> Indices:
    places = {name: place for place, name in enumerate(among)}
    return np.array([*(places.get(name, UNSEEN) for name in names), UNSEEN])


def unseen_rarity(rarity: list[float]) -> float:
    return float(np.quantile(rarity, 0.75))


def revised(logits: Floats, changes: Floats) -> Floats:
    """Taught logits. The old ones are softened first, so that examples can overrule them."""
    return np.asarray(SURE_LOGIT * np.tanh(logits / SURE_LOGIT) + changes)


def asked_inputs(phrases: list[Phrase], vectors: Floats, columns: Indices) -> dict[str, Array]:
    """Each predicate's vector, its column counted from 1 or else 0, and whether it is a verb."""
    verbs = np.array([kind == "verb" for kind, _ in phrases], np.float32)
    return {"phrases": vectors, "columns": columns + 1, "verbs": verbs}
