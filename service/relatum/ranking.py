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


def rank(candidates: Candidates, question: Question) -> list[Ranked]:
    """Best first; ties go by subject, object and predicate."""
    rows: Array = np.zeros(0, np.int64)
    scores: Array = np.zeros(0)
    maps: dict[int, Floats] = {}
    columns, needed = rows, question.min_score
    is_open = (candidates.bounds > 0) & (candidates.bounds >= needed)
    waiting = np.argsort(-candidates.bounds)
    while (waiting := waiting[is_open[waiting]]).size:
        new = candidates.score(waiting)
        chosen = _best_of_each(new.scores, question.per_pair)
        places = np.arange(len(chosen)).repeat(question.per_pair)
        rows = np.concatenate([rows, new.rows[places]])
        columns = np.concatenate([columns, chosen.ravel()])
        scores = np.concatenate([scores, new.scores[places, chosen.ravel()]])
        needed = max(needed, _kth(scores, question.top_k))
        rows, columns, scores = (part[scores >= needed] for part in (rows, columns, scores))
        if new.attention is not None:
            maps.update(zip(new.rows.tolist(), new.attention, strict=True))
            maps = {row: maps[row] for row in rows.tolist()}
        is_open &= candidates.bounds >= needed
        is_open[new.rows] = False
    subjects, objects = candidates.pairs[rows].T
    order = np.lexsort((columns, objects, subjects, -scores))[: question.top_k]
    found = (part[order].tolist() for part in (rows, subjects, columns, objects, scores))
    return [
        Ranked(
            subject, column, object_, score, maps[row][column % len(maps[row])] if maps else None
        )
        for row, subject, column, object_, score in zip(*found, strict=True)
    ]


def cut_off(candidates: Candidates, question: Question) -> float:
    """The score that a triplet needs to be in the answer."""
    ranked = rank(candidates, question)
    return ranked[-1].score if len(ranked) == question.top_k else question.min_score


def _best_of_each(scores: Floats, count: int) -> Indices:
    if count == 1:
        return np.asarray(scores.argmax(axis=1, keepdims=True))
    return np.argsort(-scores, axis=1, kind="stable")[:, :count]


def _kth(scores: Floats, k: int) -> float:
    return float(np.partition(scores, -k)[-k]) if len(scores) >= k else 0.0
