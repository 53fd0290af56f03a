"""The pairs that can still reach the top k, and what is known of their scores."""

from dataclasses import dataclass, field

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.scoring.links import IMPOSSIBLE, SETTLED, probability_range
from relatum.scoring.options import Options


@dataclass
class Shortlist:
    """Pairs, with a floor and a ceiling on each score. The two meet once a pair is settled."""

    ends: Indices
    """`[m, 2]`."""
    weights: Floats
    """`[m]`."""
    logits: Floats
    """`[m, predicates]`, from boxes and labels."""
    floors: Floats
    """`[m, allowed predicates]`; -1 for a triplet that is ruled out."""
    ceilings: Floats
    attention: dict[int, Floats] = field(default_factory=dict, init=False)
    """For settled rows, on request: `[predicates, cells, cells]`."""

    def arrays(self) -> tuple[Array, ...]:
        return self.ends, self.weights, self.logits, self.floors, self.ceilings

    def select(self, rows: Array) -> "Shortlist":
        return Shortlist(*(array[rows] for array in self.arrays()))

    def joined(self, other: "Shortlist") -> "Shortlist":
        both = zip(self.arrays(), other.arrays(), strict=True)
        return Shortlist(*map(np.concatenate, both))

    def settle(self, rows: Indices, change: Floats, options: Options) -> None:
        """Add what the pixels say to these rows' logits, which fixes their scores."""
        scores, _ = score_range(self.weights[rows], self.logits[rows] + change, options, SETTLED)
        self.floors[rows] = self.ceilings[rows] = scores


def score_range(
    weights: Floats, logits: Floats, options: Options, caps: Floats | None
) -> tuple[Floats, Floats]:
    """Floors and ceilings `[m, allowed]`, given that each logit may yet move within `caps`."""
    possible = logits[:, options.allowed] > IMPOSSIBLE / 2

    def scores(chance: Floats) -> Floats:
        return np.where(possible, weights[:, None] * chance[:, options.allowed], -1.0)

    low, high = probability_range(logits + options.offsets, options.link, caps)
    floors = scores(low)
    return floors, floors if high is low else scores(high)


def best_per_pair(scores: Floats, options: Options) -> Floats:
    """Each pair's `per_pair` highest scores, in no order."""
    if options.per_pair == 1:
        return np.asarray(scores.max(axis=1, keepdims=True))
    return np.partition(scores, -options.per_pair, axis=1)[:, -options.per_pair :]


def cut_off(best: Floats, options: Options) -> float:
    """The score that a triplet needs to be returned, if the pairs' best scores are these."""
    if best.size < options.top_k:
        return options.min_score
    kth = np.partition(best, -options.top_k, axis=None)[-options.top_k]
    return max(options.min_score, float(kth))
