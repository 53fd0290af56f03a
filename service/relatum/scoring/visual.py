"""What pixels add. Each distinct window is computed once, and only while it can matter."""

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.bundle.bundle import Bundle
from relatum.errors import LimitExceeded
from relatum.job import Job
from relatum.runtime.session import Runtime, Tensor
from relatum.scene.boxes import within
from relatum.scene.scene import Scene
from relatum.scoring.options import Options
from relatum.scoring.shortlist import Shortlist, best_per_pair, cut_off
from relatum.scoring.view import View, windows_of

VISUAL = "visual.onnx"
MOST_PAIRS_AT_ONCE = 128


def head_inputs(scene: Scene, ends: Indices, windows: Floats) -> dict[str, Array]:
    """What the visual graph takes beside the maps, for pairs `[m, 2]` and their windows."""
    subject, object_ = scene.labels[ends.T]
    return {
        "boxes": within(scene.xyxy[ends], windows[:, None]),
        "subject": subject,
        "object": object_,
    }


class VisualScorer:
    def __init__(self, bundle: Bundle, runtime: Runtime, max_crops: int) -> None:
        assert bundle.manifest.visual is not None
        self.spec = bundle.manifest.visual
        self.caps = None if self.spec.caps is None else np.array(self.spec.caps)
        self.head = bundle.session(VISUAL, runtime)
        self._max_crops = max_crops

    def settle(
        self, found: Shortlist, scene: Scene, view: View, options: Options, job: Job
    ) -> None:
        """Read pixels until no unsettled pair's ceiling reaches the cut-off."""
        pair_windows = windows_of(scene.xyxy[found.ends], self.spec.window)
        windows, window_of = np.unique(pair_windows, axis=0, return_inverse=True)
        best = best_per_pair(found.floors, options)
        hope = found.ceilings.max(axis=1)  # Below zero once a pair is settled.
        # Scores only fall from their ceilings, so these windows are needed whatever happens.
        certain = hope >= cut_off(best_per_pair(found.ceilings, options), options)
        self._check(len(np.unique(window_of[certain])))
        used = 0
        while (open_rows := np.flatnonzero(hope >= cut_off(best, options))).size:
            self._check(used + 1)
            open_rows = open_rows[np.argsort(-hope[open_rows], kind="stable")]
            size = min(view.round_size, self._max_crops - used)
            chosen = np.sort(_first_distinct(window_of[open_rows], size))
            maps, used = view.maps(windows[chosen]), used + len(chosen)
            rows = open_rows[np.isin(window_of[open_rows], chosen)]
            while rows.size:
                some, rows = rows[:MOST_PAIRS_AT_ONCE], rows[MOST_PAIRS_AT_ONCE:]
                with job.stage("heads"):
                    inputs = head_inputs(scene, found.ends[some], pair_windows[some])
                    self._score(
                        found, some, maps, chosen.searchsorted(window_of[some]), inputs, options
                    )
                best[some], hope[some] = best_per_pair(found.floors[some], options), -1
                rows = rows[hope[rows] >= cut_off(best, options)] if rows.size else rows

    def _score(
        self,
        found: Shortlist,
        rows: Indices,
        maps: Tensor,
        map_rows: Indices,
        inputs: dict[str, Array],
        options: Options,
    ) -> None:
        change, *attention = self.head.run(maps=maps, map_rows=map_rows, **inputs)
        found.settle(rows, change, options)
        if options.attention:
            found.attention.update(zip(rows.tolist(), attention[0], strict=True))

    def _check(self, crops: int) -> None:
        if crops > self._max_crops:
            raise LimitExceeded(
                "model",
                f"The exact answer needs more than {self._max_crops} crops (max_crops). "
                "Use the model 'cat-fast', lower top_k or raise min_score.",
            )


def _first_distinct(values: Indices, count: int) -> Indices:
    _, firsts = np.unique(values, return_index=True)
    return values[np.sort(firsts)[:count]]
