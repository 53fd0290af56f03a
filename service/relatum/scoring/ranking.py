"""Exact top-k: the same triplets as scoring every pair, for a fraction of the work.

A pair's weight bounds its scores before any predicate is scored, and its logits bound them
again before any pixel is read. Work goes to the highest bound first, and stops when the
k-th best score that is certain beats every bound that is left.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from relatum.arrays import Floats
from relatum.scoring.options import Options
from relatum.scoring.pairs import Candidates
from relatum.scoring.shortlist import Shortlist, best_per_pair, cut_off, score_range

MOST_PAIRS_AT_ONCE = 8192


@dataclass(frozen=True)
class Ranked:
    subject: int
    predicate: int
    object: int
    score: float
    attention: Floats | None


def shortlist(
    candidates: Candidates,
    logits_of: Callable[[slice], Floats],
    options: Options,
    caps: Floats | None,
) -> Shortlist:
    """The pairs that can reach the top k if pixels move each logit within `caps`."""
    found: Shortlist | None = None
    start, hopeful = 0, len(candidates.weights)
    size = max(16, 2 * options.top_k // options.per_pair)
    while start < hopeful:
        rows = slice(start, min(hopeful, start + min(size, MOST_PAIRS_AT_ONCE)))
        weights, logits = candidates.weights[rows], logits_of(rows)
        more = Shortlist(
            candidates.ends[rows], weights, logits, *score_range(weights, logits, options, caps)
        )
        found = found.joined(more) if found else more
        needed = cut_off(best_per_pair(found.floors, options), options)
        found = found.select(found.ceilings.max(axis=1) >= needed)
        start, size = rows.stop, 2 * size
        hopeful = int(np.count_nonzero(candidates.weights >= needed))
    assert found is not None
    return found


def best_triplets(found: Shortlist, options: Options) -> list[Ranked]:
    """Best first; ties go by subject, object and predicate.

    A pair that was never settled has floors below the k-th score, so it cannot appear.
    """
    chosen = np.argsort(-found.floors, axis=1, kind="stable")[:, : options.per_pair]
    rows = np.repeat(np.arange(len(chosen)), options.per_pair)
    scores = found.floors[rows, chosen.ravel()]
    predicates, (subjects, objects) = options.allowed[chosen.ravel()], found.ends[rows].T
    order = np.lexsort((predicates, objects, subjects, -scores))[: options.top_k]
    order = order[scores[order] >= options.min_score]
    columns = (column[order].tolist() for column in (rows, subjects, predicates, objects, scores))
    maps = found.attention
    return [
        Ranked(subject, predicate, object_, score, maps[row][predicate] if row in maps else None)
        for row, subject, predicate, object_, score in zip(*columns, strict=True)
    ]
