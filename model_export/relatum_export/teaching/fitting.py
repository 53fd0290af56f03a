"""Fits a linear term for each predicate, and scores each photo by a fit that left it out."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.utils.extmath import randomized_svd

from relatum.arrays import Array, Floats, Indices
from relatum.scorers.any_words import revised
from relatum_export.data.truth import FALSE, TRUE, UNKNOWN
from relatum_export.progress import progress
from relatum_export.teaching.examples import Examples
from relatum_export.teaching.term import input_scales

FOLDS, COMPONENTS, COMPONENT_SAMPLE = 5, 400, 2000
PENALTIES, CLEAR_GAIN = (0.15, 0.03, 0.006), 0.9
"""On the squared weights. The next is taken only if it cuts the held-out loss to this share."""
BIAS_INPUT = 0.2
"""The constant input, which says how freely a predicate's level moves."""
CORRECTION = 20
"""What a denied triplet adds to its weight if the model was sure of it, so that it goes away."""
STRANGERS, STRANGER_WEIGHT, STRANGER_LOGIT = 200, 2.0, -4.0
"""Made-up pairs of other labels; their weight together, against the examples'; and their logit.

They hold their scores, or a taught predicate would rise on everything in every photo.
"""


class Term(NamedTuple):
    weights: Floats
    """`[inputs, predicates]`, for `inputs_of`."""
    bias: Floats
    held_out: Floats
    """`[m, predicates]`: the change to each example's logits, had its photo not been seen."""


class _Problem(NamedTuple):
    """Logistic regressions on the same inputs, one to a column."""

    inputs: Floats
    start: Floats
    """`[rows, columns]`, the logits that the term is added to."""
    targets: Floats
    weights: Floats


def fit_term(examples: Examples) -> Term:
    truth, rng = examples.truth, np.random.default_rng(0)
    weights = _weights(truth) + CORRECTION * examples.denied * expit(examples.logits)
    used = np.flatnonzero(weights.any(axis=1))
    # True examples come first, since the components are found from the first few.
    used = used[np.lexsort((rng.random(len(used)), -truth[used].max(axis=1)))]
    sample = examples.inputs[used[:COMPONENT_SAMPLE]]
    mean = sample.mean(axis=0, dtype=np.float32)
    # Labels count from a typical one, so that what the examples' labels share is theirs alone.
    mean[: 2 * examples.other_labels.shape[1]] = np.tile(examples.other_labels.mean(axis=0), 2)
    strangers = _strangers(sample, mean, examples.other_labels, rng)
    scales = input_scales(len(mean), examples.other_labels.shape[1])
    spread = np.vstack([sample - mean, (strangers - mean) / 3]) * scales
    directions = randomized_svd(spread, min(COMPONENTS, len(spread)), n_iter=1, random_state=0)[2]
    basis = (directions * scales).T

    def project(inputs: Floats) -> Floats:
        return np.pad((inputs - mean) @ basis, [(0, 0), (0, 1)], constant_values=BIAS_INPUT)

    rounds = np.array_split(used, 1 + len(used) // 2048)
    inputs = np.vstack([*(project(examples.inputs[rows]) for rows in rounds), project(strangers)])
    problem = _problem(inputs, examples.logits[used], truth[used], weights[used])
    penalty, changes = _cross_validate(problem, _folds(examples.photos[used], truth[used]))
    fitted, held_out = _fit(problem, penalty), np.zeros_like(examples.logits)
    held_out[used], weights = changes, basis @ fitted[:-1]
    return Term(weights, BIAS_INPUT * fitted[-1] - mean @ weights, held_out)


def _weights(truth: Array) -> Floats:
    """With examples of one side only, unknown pairs hold their scores, or all would move alike."""
    is_one_sided = ~((truth == TRUE).any(axis=0) & (truth == FALSE).any(axis=0))
    return np.asarray((truth != UNKNOWN) | is_one_sided, np.float32)


def _strangers(sample: Floats, mean: Floats, labels: Floats, rng: np.random.Generator) -> Floats:
    """The mean pair, with another label for its object, and half the time for its subject."""
    width, inputs = labels.shape[1], np.tile(mean, (STRANGERS, 1))
    inputs[:, :width] = sample[rng.integers(len(sample), size=STRANGERS), :width]
    inputs[::2, :width] = rng.choice(labels, len(inputs[::2]))
    inputs[:, width : 2 * width] = rng.choice(labels, STRANGERS)
    return inputs


def _problem(inputs: Floats, logits: Floats, truth: Array, weights: Floats) -> _Problem:
    """The examples' rows, and then the strangers'."""
    start = revised(logits, np.zeros(1, np.float32))
    usual = np.full((STRANGERS, truth.shape[1]), STRANGER_LOGIT, np.float32)
    targets = np.where(truth == UNKNOWN, expit(start), truth == TRUE)
    shares = np.tile(
        STRANGER_WEIGHT * (weights > 0).sum(axis=0, dtype=np.float32) / STRANGERS, (STRANGERS, 1)
    )
    parts = (start, usual), (targets, expit(usual)), (weights, shares)
    return _Problem(inputs, *map(np.vstack, parts))


def _folds(photos: Indices, truth: Array) -> Indices:
    """Photos are dealt out in order of their rarest predicate, which spreads each one evenly."""
    ranks = (truth == TRUE).sum(axis=0) * truth.shape[1] + np.arange(truth.shape[1])
    rarity = np.where(truth == TRUE, ranks, np.inf).min(axis=1)
    in_order = dict.fromkeys(photos[np.lexsort((photos, rarity))].tolist())
    fold_of = {photo: place % FOLDS for place, photo in enumerate(in_order)}
    return np.array([fold_of[photo] for photo in photos.tolist()])


def _cross_validate(problem: _Problem, folds: Indices) -> tuple[float, Floats]:
    """The best penalty, and with it each example's changes from the other folds' fit."""
    trials: list[tuple[float, float, Floats]] = []
    _, start, targets, weights = (part[: len(folds)] for part in problem)
    for penalty in PENALTIES:
        changes = np.zeros_like(start)
        for fold in progress(np.unique(folds), "Cross-validating", "fold"):
            own, others = np.flatnonzero(folds == fold), problem.weights.copy()
            others[own] = 0
            changes[own] = problem.inputs[own] @ _fit(problem._replace(weights=others), penalty)
        loss = _loss(start + changes, targets, weights)
        if trials and loss >= CLEAR_GAIN * trials[-1][0]:
            break
        trials.append((loss, penalty, changes))
    return trials[-1][1:]


def _loss(logits: Floats, targets: Floats, weights: Floats) -> float:
    losses = np.log1p(np.exp(-abs(logits))) + logits.clip(min=0) - targets * logits
    return float((losses * weights).sum(dtype=float))


def _fit(problem: _Problem, penalty: float) -> Floats:
    """Weights `[inputs, columns]`. Steps are scaled by a typical curvature, so few are needed."""
    inputs, start, targets, weights = problem
    steps = (
        np.square(inputs).T @ weights * targets.mean(axis=0).clip(0.005, 0.1) + penalty
    ) ** -0.5

    def loss(flat: Floats) -> tuple[float, Floats]:
        term = (flat.reshape(steps.shape) * steps).astype(np.float32)
        logits = start + inputs @ term
        slopes = inputs.T @ ((expit(logits) - targets) * weights) + penalty * term
        total = _loss(logits, targets, weights) + penalty * float(np.square(term).sum()) / 2
        return total, (slopes * steps).ravel().astype(float)

    options = {"maxiter": 40, "maxcor": 5, "ftol": 1e-5}
    found = minimize(loss, np.zeros(steps.size), method="L-BFGS-B", jac=True, options=options)
    return np.asarray(found.x.reshape(steps.shape) * steps, np.float32)
