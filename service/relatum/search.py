"""`find`: every triplet that fits a pattern and passes its threshold, and who has none."""

from dataclasses import dataclass

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.contract import Found
from relatum.question import Question, Wanted
from relatum.ranking import RULED_OUT, Candidates, Scored
from relatum.scene.kinds import is_a
from relatum.scene.scene import Scene


@dataclass
class _Tally:
    thresholds: Floats
    subjects: Array
    """bool `[n]`, the objects that fit the pattern's subject."""
    objects: Array
    matched: Array
    count: int = 0


class Search:
    """One request's patterns, and the matches that its scores have given so far."""

    def __init__(self, scene: Scene, question: Question) -> None:
        self._scene = scene
        self._tallies = [self._tally(wanted) for wanted in question.patterns]

    def _tally(self, wanted: Wanted) -> _Tally:
        def fitting(kind: str | None) -> Array:
            fits = {name: kind is None or is_a(name, kind) for name in set(self._scene.names)}
            return np.array([fits[name] for name in self._scene.names], bool)

        nobody = np.zeros(len(self._scene.names), bool)
        return _Tally(wanted.thresholds, fitting(wanted.subject), fitting(wanted.object), nobody)

    def fitting_pairs(self) -> Array:
        """bool `[n, n]`. No other pair is scored."""
        return np.asarray(np.any([np.outer(t.subjects, t.objects) for t in self._tallies], axis=0))

    def matches(self, candidates: Candidates) -> Candidates:
        """The same candidates, with all else ruled out. Scoring one counts its matches."""
        least = np.full(len(candidates.pairs), np.inf)
        for tally in self._tallies:
            fits = self._fits(tally, candidates.pairs)
            least[fits] = np.minimum(least[fits], tally.thresholds.min())

        def score(waiting: Indices) -> Scored:
            scored = candidates.score(waiting)
            pairs, in_any = candidates.pairs[scored.rows], np.zeros(scored.scores.shape, bool)
            for tally in self._tallies:
                own = (scored.scores >= tally.thresholds) & self._fits(tally, pairs)[:, None]
                tally.count += int(own.sum())
                tally.matched[pairs[own.any(axis=1)]] = True
                in_any |= own
            return scored._replace(scores=np.where(in_any, scored.scores, RULED_OUT))

        return Candidates(candidates.pairs, candidates.bounds * (candidates.bounds >= least), score)

    def found(self) -> list[Found]:
        return [
            Found(count=t.count, without=self._scene.indices[t.subjects & ~t.matched].tolist())
            for t in self._tallies
        ]

    @staticmethod
    def _fits(tally: _Tally, pairs: Indices) -> Array:
        return np.asarray(tally.subjects[pairs[:, 0]] & tally.objects[pairs[:, 1]])
