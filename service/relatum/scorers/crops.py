"""CAT on crops: pixels add a capped change to the logits of boxes and labels.

The caps give each score a floor and a ceiling before any pixel is read. Each distinct window is
computed once, and only while one of its pairs can still be in the answer.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel

from relatum.arrays import Array, Floats, Indices
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.contract.limits import Limits
from relatum.encoders.image import WHOLE, FeatureMaps, WindowReader
from relatum.encoders.shared import Encoders
from relatum.question import Question
from relatum.ranking import Candidates, Scored, cut_off
from relatum.restatements import Restatements
from relatum.scene.boxes import FRAME, sides, union, within
from relatum.scene.scene import Scene
from relatum.scorers import boxes

VISUAL = "visual.onnx"
Window = Literal["union", "frame"]


class Spec(BaseModel):
    kind: str = "crops"
    window: Window
    """What the encoder sees for a pair: its union, or the whole frame."""
    caps: list[float] | None
    """The most that pixels can move each predicate's logit, either way. None is no limit."""
    has_attention: bool


def windows_of(pair_xyxy: Floats, window: Window) -> Floats:
    """What the encoder sees `[m, 4]` for pairs of boxes `[m, 2, 4]`."""
    if window == "frame":
        return np.repeat(FRAME, len(pair_xyxy), axis=0)
    return union(pair_xyxy[:, 0], pair_xyxy[:, 1])


def finest_window(scene: Scene, window: Window) -> Floats:
    """No union is narrower than the second narrowest box, nor lower than the second lowest."""
    if window == "frame" or len(scene.xyxy) < 2:
        return WHOLE
    return np.asarray(np.sort(sides(scene.xyxy), axis=0)[1])


def head_inputs(scene: Scene, pairs: Indices, windows: Floats) -> dict[str, Array]:
    """What the visual graph takes beside the maps, for pairs `[m, 2]` and their windows."""
    subject, object_ = scene.labels[pairs.T]
    inside = within(scene.xyxy[pairs], windows[:, None])
    return {"boxes": inside, "subject": subject, "object": object_}


class Scorer:
    needs_image = True

    def __init__(self, bundle: Bundle, encoders: Encoders, limits: Limits) -> None:
        self._spec = spec = Spec(**bundle.manifest.scorer.model_dump())
        self.has_attention = spec.has_attention
        self._boxes = boxes.Scorer(bundle, encoders, limits)
        self._head = bundle.session(VISUAL, encoders.runtime)
        self._max_crops = limits.max_crops
        self._reach: Floats | None = None
        """The most that pixels can move each predicate's log odds."""
        if spec.caps is not None:
            if len(spec.caps) != len(bundle.manifest.predicates):
                raise bundle.damaged("its predicates and caps differ in length")
            # Under a softmax the other logits can move the opposite way. The rest is for rounding.
            others = max(spec.caps) if bundle.manifest.link == "softmax" else 0
            self._reach = np.array(spec.caps) + others + 1e-4

    def finest_window(self, scene: Scene) -> Floats:
        return finest_window(scene, self._spec.window)

    def candidates(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> Candidates:
        assert maps is not None
        with budget.stage("pairs"):
            weighed = self._boxes.weigh(scene)
        kept, bounds, highest_cut = self._shortlist(scene, weighed, question, budget)
        weighed = replace(weighed, pairs=weighed.pairs[kept], weights=weighed.weights[kept])
        pair_windows = windows_of(scene.xyxy[weighed.pairs], self._spec.window)
        windows, window_of = np.unique(pair_windows, axis=0, return_inverse=True)
        reader = WindowReader(maps, windows, window_of, self._max_crops)
        # Scores only fall from their ceilings, so these windows are needed whatever happens.
        reader.check(len(np.unique(window_of[bounds >= highest_cut])))

        def score(waiting: Indices) -> Scored:
            rows, feature_maps, map_rows = reader.read(waiting)
            with budget.stage("heads"):
                inputs = head_inputs(scene, weighed.pairs[rows], pair_windows[rows])
                change, *attention = self._head.run(maps=feature_maps, map_rows=map_rows, **inputs)
                scored = self._boxes.score(scene, weighed, rows, question, change)
            if question.attention:
                return scored._replace(attention=attention[0][:, question.columns])
            return scored

        return Candidates(weighed.pairs, bounds, score)

    def _shortlist(
        self, scene: Scene, weighed: boxes.WeighedPairs, question: Question, budget: Budget
    ) -> tuple[Indices, Floats, float]:
        """The rows that can reach the answer, their ceilings, and the highest possible cut-off."""
        reach = np.array(100.0) if self._reach is None else self._reach
        floors, ceilings = (
            self._boxes.shifted(scene, weighed, question, budget, shift)
            for shift in (-reach, reach)
        )
        restatements = Restatements.of(scene, question.meanings) if question.meanings else None
        lowest_cut = max(cut_off(floors, question, restatements), np.finfo(float).tiny)
        bounds, waiting = (
            np.zeros(len(weighed.pairs)),
            np.flatnonzero(weighed.weights >= lowest_cut),
        )
        highest_cut = cut_off(ceilings, question) if len(waiting) > self._max_crops else np.inf
        while waiting.size:
            rows, scores, _ = ceilings.score(waiting)
            bounds[rows], waiting = scores.max(axis=1), waiting[len(rows) :]
        kept = np.flatnonzero(bounds >= lowest_cut)
        return kept, bounds[kept], highest_cut
