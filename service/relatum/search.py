"""`find`: every triplet that fits a pattern and passes its threshold, and who has none."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.contract import Found
from relatum.question import Question, Wanted
from relatum.ranking import RULED_OUT, Candidates, Scored
from relatum.scene.kinds import is_a
from relatum.scene.scene import Scene


@dataclass
class _Tally:
    columns: Indices
    """The question's predicates that the pattern asks for."""
    thresholds: Floats
    """For each of those."""
    subjects: Array
    """bool `[n]`, the objects that fit the pattern's subject."""
    objects: Array
    matched: Array
    count: int = 0


class Search:
    """One request's patterns, and the matches that its scores have given so far."""

    def __init__(self, scene: Scene, question: Question) -> None:
        self._scene, count = scene, len(scene.names)

        @cache
        def fitting(kind: str | None) -> Array:
            fits = {name: kind is None or is_a(name, kind) for name in set(scene.names)}
            return np.array([fits[name] for name in scene.names], bool)

        def tally(wanted: Wanted) -> _Tally:
            (columns,) = np.isfinite(wanted.thresholds).nonzero()
            ends = fitting(wanted.subject), fitting(wanted.object)
            return _Tally(columns, wanted.thresholds[columns], *ends, np.zeros(count, bool))

        self._tallies = [*map(tally, question.patterns)]
        self._by_predicate = np.min([wanted.thresholds for wanted in question.patterns], axis=0)
        """The least that a match of any pattern scores, and the same for each pair `[n, n]`."""
        self._by_pair = np.full((count, count), np.inf)
        for own in self._tallies:
            row = np.where(own.objects, own.thresholds.min(initial=np.inf), np.inf)
            self._by_pair[own.subjects] = np.minimum(self._by_pair[own.subjects], row)

    def fitting_pairs(self) -> Array:
        """bool `[n, n]`. No other pair is scored."""
        return np.asarray(np.isfinite(self._by_pair))

    def matches(self, candidates: Candidates) -> Candidates:
        """The same candidates, with all else ruled out. Scoring one counts its matches."""

        def score(waiting: Indices) -> Scored:
            scored = candidates.score(waiting)
            in_any = self._count(candidates.pairs[scored.rows], scored.scores)
            return scored._replace(scores=np.where(in_any, scored.scores, RULED_OUT))

        can_match = candidates.bounds >= self._by_pair[*candidates.pairs.T]
        return Candidates(candidates.pairs, candidates.bounds * can_match, score)

    def _count(self, pairs: Indices, scores: Floats) -> Array:
        """Tally these pairs' matches, and mark which of their scores are in any."""
        in_any = np.zeros(scores.shape, bool)
        (hopeful,) = (scores >= self._by_predicate).any(axis=1).nonzero()
        subjects, objects = pairs[hopeful].T
        for tally in self._tallies if hopeful.size else ():
            rows = hopeful[tally.subjects[subjects] & tally.objects[objects]]
            if rows.size:
                cells = (
                    rows
                    if len(tally.columns) == scores.shape[1]
                    else (rows[:, None], tally.columns)
                )
                own = scores[cells] >= tally.thresholds
                tally.count += int(np.count_nonzero(own))
                tally.matched[pairs[rows[own.any(axis=1)]]] = True
                in_any[cells] |= own
        return in_any

    def found(self) -> list[Found]:
        return [
            Found(count=t.count, without=self._scene.indices[t.subjects & ~t.matched].tolist())
            for t in self._tallies
        ]
