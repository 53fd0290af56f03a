"""Exact top-k for any scorer: the same triplets as scoring every pair, for a part of the work.

Work goes to the pair with the highest bound, and stops when the k-th best score beats every
bound that is left.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.question import Question
from relatum.restatements import Restatements

RULED_OUT = -1.0
"""The score of a triplet that is never returned."""
_SPARE_TRIPLETS = 200
"""Holding this many more than are needed costs less than weeding them out."""


class Scored(NamedTuple):
    rows: Indices
    """`[k]`, of the candidates."""
    scores: Floats
    """`[k, the question's predicates]`."""
    attention: Floats | None = None
    """`[k, the question's predicates or 1, cells, cells]`, if the question asks for it."""


@dataclass(frozen=True)
class Candidates:
    """All that ranking knows of a scorer."""

    pairs: Indices
    """`[m, 2]`, each subject's and object's position in the scene."""
    bounds: Floats
    """`[m]`, cheap to get. No score of the pair is higher. At 0, the pair is left out."""
    score: Callable[[Indices], Scored]
    """Given the rows that can still matter, highest bound first, it scores one or more exactly:
    as a rule the first, with any that are cheap to score along with it."""


class Ranked(NamedTuple):
    subject: int
    predicate: int
    """Its place in the question."""
    object: int
    score: float
    attention: Floats | None


class _Triplets(NamedTuple):
    rows: Array
    predicates: Array
    scores: Array

    def select(self, places: Array | list[int] | slice) -> "_Triplets":
        return _Triplets(self.rows[places], self.predicates[places], self.scores[places])


_NONE = _Triplets(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


def rank(
    candidates: Candidates, question: Question, restatements: Restatements | None = None
) -> list[Ranked]:
    """Best first; ties go by subject, object and predicate."""
    standings = _settle(candidates, question, restatements)
    best, maps = standings.best, standings.maps
    columns = best.rows, *candidates.pairs[best.rows].T, best.predicates, best.scores
    return [
        Ranked(subject, place, object_, score, maps[row][place % len(maps[row])] if maps else None)
        for row, subject, object_, place, score in zip(*(c.tolist() for c in columns), strict=True)
    ]


def cut_off(
    candidates: Candidates, question: Question, restatements: Restatements | None = None
) -> float:
    """A score that every triplet of the answer reaches, even if these scores are only floors."""
    if question.patterns:
        return question.min_score
    standings = _settle(candidates, question, restatements)
    standings.trim()
    return float(standings.sure)


class _Standings:
    """The triplets scored so far. They are put in order only when that can save some scoring."""

    def __init__(
        self, pairs: Indices, question: Question, restatements: Restatements | None
    ) -> None:
        self._pairs, self._question, self._restatements = pairs, question, restatements
        self.best = _NONE
        self._held = [_NONE]
        """Those that `best` was chosen from, and then those added since."""
        self._count, self._room = 0, 2 * question.top_k + _SPARE_TRIPLETS
        self.maps: dict[int, Floats] = {}
        """The attention maps of the rows that are held."""
        self.needed = question.min_score
        """A pair whose bound is lower need not be scored, as things stand."""
        self.sure = question.min_score
        """A triplet that scores less cannot be in the answer, whatever is scored later."""

    def add(self, new: Scored) -> None:
        question, more = self._question, _best_of_each(new, self._question.per_pair, self.sure)
        if not len(more.rows):
            return
        if new.attention is not None:
            self.maps.update(zip(new.rows.tolist(), new.attention, strict=True))
        self._held.append(more)
        self._count += len(more.rows)
        # `find` counts every match, so the best ones never let it stop early.
        can_matter = not question.patterns and more.scores.max() >= self.needed
        if can_matter and self._count >= question.top_k:
            self.choose()
        if max(self._count, len(self.maps)) > self._room:
            self.trim()

    def choose(self) -> None:
        """Bring `best` and `needed` up to date."""
        if len(self._held) == 1:
            return
        question, held = (
            self._question,
            _Triplets(*map(np.concatenate, zip(*self._held, strict=True))),
        )
        for count in (4 * question.top_k + _SPARE_TRIPLETS, len(held.rows)):
            self.best = self._fresh(self._in_order(held, count))
            if (is_full := len(self.best.rows) == question.top_k) or count >= len(held.rows):
                break
        self._held = [held]
        self.needed = (
            self.best.scores[-1] if is_full and not question.patterns else question.min_score
        )

    def _in_order(self, held: _Triplets, count: int) -> _Triplets:
        """The best `count`, and any that tie with them."""
        if count < len(held.rows):
            held = held.select(held.scores >= np.partition(held.scores, -count)[-count])
        subjects, objects = self._pairs[held.rows].T
        return held.select(np.lexsort((held.predicates, objects, subjects, -held.scores)))

    def _fresh(self, ordered: _Triplets) -> _Triplets:
        if self._restatements is None:
            return ordered.select(slice(self._question.top_k))
        pairs, top_k = self._pairs[ordered.rows], self._question.top_k
        return ordered.select(
            np.array(self._restatements.fresh(pairs, ordered.predicates, top_k), int)
        )

    def trim(self) -> None:
        """Raise `sure`, and let go of what is below it."""
        self.choose()
        (held,), top_k = self._held, self._question.top_k
        leaders = held.scores
        if restatements := self._restatements:
            if restatements.has_twins:
                held = self._in_order(held, len(held.rows))
                held = held.select(restatements.firsts(self._pairs[held.rows], held.predicates))
            # A later triplet may restate several of the best, but never the best of another group.
            leaders = restatements.leaders(self._pairs[held.rows], held.scores)
        if len(leaders) >= top_k:
            self.sure = np.partition(leaders, -top_k)[-top_k]
        self._held = [held := held.select(held.scores >= self.sure)]
        self._count = len(held.rows)
        self._room = 2 * max(self._count, top_k) + _SPARE_TRIPLETS
        if self.maps:
            self.maps = {row: self.maps[row] for row in held.rows.tolist()}


def _settle(
    candidates: Candidates, question: Question, restatements: Restatements | None
) -> _Standings:
    standings, falling = _Standings(candidates.pairs, question, restatements), -candidates.bounds
    order, is_open = falling.argsort(), falling < 0
    falling = falling[order]
    while True:
        ahead = order[: falling.searchsorted(-standings.needed, "right")]
        if not (waiting := ahead[is_open[ahead]]).size:
            standings.choose()
            return standings
        new = candidates.score(waiting)
        is_open[new.rows] = False
        standings.add(new)


def _best_of_each(new: Scored, per_pair: int, least: float) -> _Triplets:
    """Each pair's best predicates, if they score enough."""
    scores = new.scores
    if per_pair == 1:
        best = _Triplets(new.rows, scores.argmax(axis=1), scores.max(axis=1))
        return best.select(best.scores >= least)
    is_chosen = scores >= least
    (crowded,) = (is_chosen.sum(axis=1) > per_pair).nonzero()
    worst = np.argsort(-scores[crowded], axis=1, kind="stable")[:, per_pair:]
    is_chosen[crowded[:, None], worst] = False
    places, predicates = is_chosen.nonzero()
    return _Triplets(new.rows[places], predicates, scores[places, predicates])
