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
    """Those scored so far that may yet be in the answer, best first."""

    rows: Array
    predicates: Array
    scores: Array

    def select(self, places: Array | list[int] | slice) -> "_Triplets":
        return _Triplets(*(column[places] for column in self))


def rank(
    candidates: Candidates, question: Question, restatements: Restatements | None = None
) -> list[Ranked]:
    """Best first; ties go by subject, object and predicate."""
    best, maps, _ = _settle(candidates, question, restatements)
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
    return _settle(candidates, question, restatements)[2]


def _settle(
    candidates: Candidates, question: Question, restatements: Restatements | None
) -> tuple[_Triplets, dict[int, Floats], float]:
    """The answer, its rows' attention maps, and a score below which nothing could join it."""
    pairs, bounds, top_k = candidates.pairs, candidates.bounds, question.top_k
    held = best = _Triplets(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    maps: dict[int, Floats] = {}
    needed = sure = question.min_score
    order, is_open = np.argsort(-bounds), bounds > 0
    falling = -bounds[order]
    while (
        waiting := (ahead := order[: falling.searchsorted(-needed, "right")])[is_open[ahead]]
    ).size:
        new = candidates.score(waiting)
        is_open[new.rows] = False
        held = _merged(held, new, pairs, question.per_pair, sure)
        if restatements is None:
            best = held = held.select(slice(top_k))
            sure = best.scores[-1] if len(best.scores) == top_k else sure
        else:
            held = held.select(restatements.firsts(pairs[held.rows], held.predicates))
            best = held.select(restatements.fresh(pairs[held.rows], held.predicates, top_k))
            # A later triplet may restate several of the best, but never the best of another group.
            leaders = np.unique(restatements.groups(pairs[held.rows]), return_index=True)[1]
            sure = held.scores[np.sort(leaders)[top_k - 1]] if len(leaders) >= top_k else sure
            held = held.select(held.scores >= sure)
        # `find` counts every match, so it needs more than the best.
        is_full = len(best.scores) == top_k and not question.patterns
        needed = best.scores[-1] if is_full else question.min_score
        if new.attention is not None:
            maps.update(zip(new.rows.tolist(), new.attention, strict=True))
            maps = {row: maps[row] for row in held.rows.tolist()}
    return best, maps, float(sure)


def _merged(held: _Triplets, new: Scored, pairs: Indices, per_pair: int, least: float) -> _Triplets:
    """With each new pair's best predicates added, if they score enough."""
    if per_pair == 1:
        chosen = new.scores.argmax(axis=1, keepdims=True)
    else:
        chosen = np.argsort(-new.scores, axis=1, kind="stable")[:, :per_pair]
    places = np.arange(len(chosen)).repeat(per_pair)
    more = _Triplets(new.rows[places], chosen.ravel(), new.scores[places, chosen.ravel()])
    both = _Triplets(
        *map(np.concatenate, zip(held, more.select(more.scores >= least), strict=True))
    )
    subjects, objects = pairs[both.rows].T
    return both.select(np.lexsort((both.predicates, objects, subjects, -both.scores)))
