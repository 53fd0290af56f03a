"""Judges each predicate's term on photos that it was not fitted to, and keeps what helps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from relatum.arrays import Floats
from relatum.scorers.any_words import revised
from relatum_export.data.truth import FALSE, TRUE, UNKNOWN
from relatum_export.evaluation.table import LEAST_EXAMPLES, ap_of, at_threshold
from relatum_export.metrics.measures import LEAST_THRESHOLD, best_threshold
from relatum_export.teaching.examples import Examples
from relatum_export.teaching.fitting import fit_term

SHARES = (1.0, 0.5, 0.25)
"""A term that does worse whole may still help in part."""
LEAST_PHOTOS = 3
"""With its true examples in fewer, leaving a photo out leaves too little to learn from."""


@dataclass(frozen=True)
class Verdict:
    """What cross-validation says of one predicate. Figures are None with too few examples."""

    true: int
    false: int
    taught: bool = True
    share: float = 1.0
    """How much of the term is used. At 0, a taught predicate has only had its level moved."""
    ap_before: float | None = None
    ap_after: float | None = None
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None


class Lesson(NamedTuple):
    weights: Floats
    """`[inputs, predicates]`, for `inputs_of`."""
    bias: Floats
    verdicts: list[Verdict]
    held_out: Floats
    """`[m, predicates]`: each example's scores as they will be served, had it not been seen."""


def learn(examples: Examples) -> Lesson:
    term, known = fit_term(examples), examples.truth != UNKNOWN
    levels = (term.held_out * known).sum(axis=0) / known.sum(axis=0).clip(min=1)
    judged = [
        _judge(examples, column, term.held_out[:, column], level)
        for column, level in enumerate(levels.tolist())
    ]
    verdicts = [verdict for verdict, _ in judged]
    shares = np.array([verdict.share for verdict in verdicts], np.float32)
    served = np.stack([scores for _, scores in judged], axis=1)
    return Lesson(
        term.weights * shares, term.bias * shares + levels * (1 - shares), verdicts, served
    )


def _judge(
    examples: Examples, column: int, changes: Floats, level: float
) -> tuple[Verdict, Floats]:
    """One predicate's verdict, and its held-out scores. `level` is the mean of its `changes`."""
    truth, logits = examples.truth[:, column], examples.logits[:, column].astype(float)
    known, counts = truth != UNKNOWN, (int((truth == TRUE).sum()), int((truth == FALSE).sum()))

    def chances(share: float) -> Floats:
        return np.asarray(expit(revised(logits, share * changes + (1 - share) * level)))

    if min(counts) < LEAST_EXAMPLES or len(set(examples.photos[truth == TRUE])) < LEAST_PHOTOS:
        return Verdict(*counts), examples.weights * chances(1)
    # Among pairs that were all picked out by the user, P(related) would only blur the comparison.
    factors, true = examples.weights[known] if examples.complete else 1, truth[known] == TRUE
    before = ap_of(factors * expit(logits[known]), true)
    # A new phrase's level is a guess, and left there it would always lose to the taught ones.
    shares = (*SHARES, 0.0) if examples.is_new[column] else SHARES
    trials = {share: ap_of(factors * chances(share)[known], true) for share in shares}
    share = next((share for share, after in trials.items() if after >= before), None)
    scores = examples.weights * (expit(logits) if share is None else chances(share))
    # The false examples may all be easy, and then a low threshold would let unlisted pairs in.
    least = min(LEAST_THRESHOLD, float(np.quantile(scores[known][true], 0.25)))
    old = examples.thresholds[column] if share is None else None
    found = at_threshold(
        scores[known], true, old or best_threshold(scores[known], true, least=least)
    )
    after = trials[1.0 if share is None else share]
    return Verdict(
        counts[0], counts[1], share is not None, share or 0.0, before, after, **found
    ), scores
