"""Fits a linear term for each predicate, and measures it on photos that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import average_precision_score
from sklearn.utils.extmath import randomized_svd
from tqdm import tqdm

from relatum.arrays import Array, Floats, Indices
from relatum.encoders.text import unit
from relatum.logits import sigmoid
from relatum.scorers.any_words import revised
from relatum_export.metrics.measures import best_threshold, percent
from relatum_export.teaching.examples import FALSE, TRUE, UNKNOWN, Examples

FOLDS, COMPONENTS, LEAST_EXAMPLES = 5, 400, 5
PENALTIES = (0.1, 0.4, 0.025)
"""On the squared weights. Cross-validation chooses; the first wins where it can't tell."""
BIAS_INPUT = 0.5
"""The constant feature, which says how freely a predicate's level moves."""


@dataclass(frozen=True)
class Verdict:
    """What cross-validation says of one predicate. Figures are None with too few examples."""

    true: int
    false: int
    taught: bool = True
    ap_before: float | None = None
    ap_after: float | None = None
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None


@dataclass(frozen=True)
class Lesson:
    weights: Floats
    """`[features, predicates]`, for `features_of`."""
    bias: Floats
    verdicts: list[Verdict]
    held_out: Floats
    """`[m, predicates]`: each example's scores as they will be served, had it not been seen."""


def features_of(regions: Floats, words: Floats) -> Floats:
    """The subject, object, union and contact zone, and the object's label: `[m, 5 * width]`."""
    return np.concatenate([unit(regions[:, :4]), words[:, 1:]], axis=1).reshape(len(words), -1)


def fit_lesson(examples: Examples, photos: Indices) -> Lesson:
    """`photos` `[m]` is equal for rows from one photo, which always share a fold."""
    features = features_of(examples.regions, examples.words)
    mean, rank = features.mean(axis=0), min(COMPONENTS, *features.shape)
    basis = randomized_svd(features - mean, rank, n_iter=2, random_state=0)[2].T
    inputs = np.hstack([(features - mean) @ basis, np.full((len(features), 1), BIAS_INPUT)])
    start, truth = revised(examples.logits, np.zeros(1)), examples.truth
    folds = _folds(photos, truth)

    def held_out(penalty: float) -> Floats:
        logits = start.copy()
        for own in (folds == fold for fold in np.unique(folds)):
            logits[own] += inputs[own] @ _fit(inputs[~own], start[~own], truth[~own], penalty)
        return np.asarray(examples.weights[:, None] * sigmoid(logits))

    before = examples.weights[:, None] * sigmoid(examples.logits)
    trials = {
        p: held_out(p) for p in tqdm(PENALTIES, "Cross-validating", disable=None, leave=False)
    }
    penalty = max(
        trials, key=lambda p: sum(v.ap_after or 0 for v in _verdicts(before, trials[p], truth))
    )
    verdicts, fitted = (
        _verdicts(before, trials[penalty], truth),
        _fit(inputs, start, truth, penalty),
    )
    weights = basis @ fitted[:-1]
    served = np.where([verdict.taught for verdict in verdicts], trials[penalty], before)
    return Lesson(weights, BIAS_INPUT * fitted[-1] - mean @ weights, verdicts, served)


def _folds(photos: Indices, truth: Array) -> Indices:
    """Photos are dealt out in order of their rarest predicate, which spreads each one evenly."""
    rarity = np.where(
        truth == TRUE,
        (truth == TRUE).sum(axis=0) * truth.shape[1] + np.arange(truth.shape[1]),
        np.inf,
    )
    in_order = dict.fromkeys(photos[np.lexsort((photos, rarity.min(axis=1)))].tolist())
    fold_of = {photo: place % FOLDS for place, photo in enumerate(in_order)}
    return np.array([fold_of[photo] for photo in photos.tolist()])


def _fit(inputs: Floats, start: Floats, truth: Array, penalty: float) -> Floats:
    """Penalised logistic regression for every predicate at once, from the logits at `start`."""
    # With examples of one side only, other pairs hold their scores, or all would move alike.
    is_held = (truth == UNKNOWN) & ~((truth == TRUE).any(axis=0) & (truth == FALSE).any(axis=0))
    known, true = (truth != UNKNOWN) | is_held, np.where(is_held, sigmoid(start), truth == TRUE)
    shape = inputs.shape[1], truth.shape[1]

    def loss(flat: Floats) -> tuple[float, Floats]:
        logits = start + inputs @ flat.reshape(shape)
        losses = (np.logaddexp(0, logits) - true * logits)[known].sum()
        slopes = inputs.T @ ((sigmoid(logits) - true) * known)
        return losses + penalty * flat @ flat / 2, slopes.ravel() + penalty * flat

    found = minimize(
        loss, np.zeros(shape).ravel(), method="L-BFGS-B", jac=True, options={"maxiter": 60}
    )
    return np.asarray(found.x.reshape(shape))


def _verdicts(before: Floats, after: Floats, truth: Array) -> list[Verdict]:
    return [_verdict(*columns) for columns in zip(before.T, after.T, truth.T, strict=True)]


def _verdict(before: Floats, after: Floats, truth: Array) -> Verdict:
    known, counts = truth != UNKNOWN, (int((truth == TRUE).sum()), int((truth == FALSE).sum()))
    if min(counts) < LEAST_EXAMPLES:
        return Verdict(*counts)
    true = truth[known] == TRUE
    old, new = (percent(average_precision_score(true, scores[known])) for scores in (before, after))
    scores = (after if new >= old else before)[known]
    threshold = best_threshold(scores, true)
    hits, found = (true & (scores >= threshold)).sum(), (scores >= threshold).sum()
    return Verdict(
        *counts,
        new >= old,
        old,
        new,
        threshold,
        percent(hits / max(1, found)),
        percent(hits / true.sum()),
    )
