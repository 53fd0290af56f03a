"""Scores from boxes and labels alone. A net, a table or trees: each is the same two graphs."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.contract.limits import Limits
from relatum.encoders.image import WHOLE, FeatureMaps
from relatum.encoders.shared import Encoders
from relatum.logits import IMPOSSIBLE, sigmoid, softmax
from relatum.question import Question
from relatum.ranking import RULED_OUT, Candidates, Scored
from relatum.runtime.session import Session
from relatum.scene.scene import Scene

PAIRS, PREDICATES = "pairs.onnx", "predicates.onnx"
MOST_PAIRS_AT_ONCE = 8192
_MANY_OBJECTS = 150
_CROWDED = threading.Lock()
"""Memory grows with the square of the objects, so crowded scenes take turns."""


@dataclass(frozen=True)
class WeighedPairs:
    pairs: Indices
    """`[m, 2]`, each subject's and object's position in the scene."""
    weights: Floats
    """`[m]`, the confidences times P(related)."""
    features: Floats
    """`[n, n, features]`, which only the bundle's own graphs interpret."""


def weigh_pairs(graph: Session, scene: Scene, power: float, **inputs: Array) -> WeighedPairs:
    """Run a `pairs.onnx`. P(related) is 1 for pairs that the caller vouches for."""
    with _CROWDED if len(scene.xyxy) > _MANY_OBJECTS else nullcontext():
        features, related = graph.run(**scene.graph_inputs(), **inputs)
    pairs = scene.candidate_pairs
    weights = np.multiply(*(scene.confidences**power)[pairs.T])
    return WeighedPairs(
        pairs, weights * (related[*pairs.T] if scene.pairs is None else 1), features
    )


class Scorer:
    needs_image = has_attention = False

    def __init__(self, bundle: Bundle, encoders: Encoders, limits: Limits) -> None:
        self._manifest, self._rarity = bundle.manifest, np.array(bundle.manifest.rarity)
        self._pairs = bundle.session(PAIRS, encoders.runtime)
        self._predicates = bundle.session(PREDICATES, encoders.runtime)

    def finest_window(self, scene: Scene) -> Floats:
        return WHOLE

    def candidates(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> Candidates:
        with budget.stage("pairs"):
            return self.shifted(scene, self.weigh(scene), question, budget)

    def weigh(self, scene: Scene) -> WeighedPairs:
        return weigh_pairs(self._pairs, scene, self._manifest.confidence_power)

    def shifted(
        self,
        scene: Scene,
        weighed: WeighedPairs,
        question: Question,
        budget: Budget,
        log_odds: Floats | None = None,
    ) -> Candidates:
        """The candidates, with `log_odds` added to the predicates'. Rounds double in size."""
        size = max(16, question.top_k // question.per_pair)

        def score(waiting: Indices) -> Scored:
            nonlocal size
            size = min(2 * size, MOST_PAIRS_AT_ONCE)
            with budget.stage("pairs"):
                return self.score(scene, weighed, waiting[:size], question, log_odds=log_odds)

        return Candidates(weighed.pairs, weighed.weights, score)

    def score(
        self,
        scene: Scene,
        weighed: WeighedPairs,
        rows: Indices,
        question: Question,
        change: Floats | float = 0.0,
        log_odds: Floats | None = None,
    ) -> Scored:
        """`change` is added to the logits, and `log_odds` to the odds that come of them."""
        subject, object_ = weighed.pairs[rows].T
        (logits,) = self._predicates.run(
            features=weighed.features[subject, object_],
            subject=scene.labels[subject],
            object=scene.labels[object_],
        )
        link = sigmoid if self._manifest.link == "sigmoid" else softmax
        chances = link(logits + change + question.specificity * self._rarity)
        if log_odds is not None:
            chances = chances / (chances + (1 - chances) * np.exp(-log_odds))
        scores = np.where(logits > IMPOSSIBLE / 2, weighed.weights[rows, None] * chances, RULED_OUT)
        return Scored(rows, scores[:, question.columns])
