"""Recall, average precision and calibration, from guesses and the truth."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve

from relatum.arrays import Array, Floats
from relatum_export.metrics.matching import Overlap, Row, match

LEAST_THRESHOLD = 0.1
"""For a predicate that is seldom written, F1 is best where nearly every match is wrong."""

Scenes = Sequence[Sequence[Row]]
"""Each scene's rows. Guesses come best first."""


def percent(value: float) -> float:
    return round(100 * float(value), 2)


def hits(
    guesses: Scenes, truth: Scenes, k: int, overlap: Overlap = "boxes", second_best: bool = True
) -> Counter[str]:
    """How many true rows of each predicate the scenes' first `k` guesses find."""
    return Counter(
        rows[claim].names[1]
        for guessed, rows in zip(guesses, truth, strict=True)
        for claim in match(guessed[:k], rows, overlap, second_best)
        if claim >= 0
    )


def recall(guesses: Scenes, truth: Scenes, k: int, overlap: Overlap = "boxes") -> float:
    return percent(hits(guesses, truth, k, overlap).total() / max(1, sum(map(len, truth))))


def mean_recall(guesses: Scenes, truth: Scenes, k: int) -> float:
    """The mean over the predicates that occur in the truth."""
    found = hits(guesses, truth, k)
    totals = Counter(row.names[1] for rows in truth for row in rows)
    return percent(sum(found[name] / total for name, total in totals.items()) / len(totals))


def average_precision(scores: Floats, correct: Array, positives: int) -> float:
    """The area under the interpolated precision-recall curve, as detection benchmarks take it."""
    correct = correct[np.argsort(-scores, kind="stable")]
    precision = correct.cumsum() / np.arange(1, len(correct) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[correct].sum() / positives)


def challenge_score(guesses: Scenes, truth: Scenes) -> dict[str, float]:
    """Open Images' metric, `0.4 mAP(relationship) + 0.2 R@50 + 0.4 mAP(phrase)`, from 0 to 1."""
    parts = {
        "relationship_map": _detection_map(guesses, truth, "boxes"),
        "recall_50": hits(guesses, truth, 50, second_best=False).total() / sum(map(len, truth)),
        "phrase_map": _detection_map(guesses, truth, "phrase"),
    }
    score = float(np.dot([0.4, 0.2, 0.4], list(parts.values())))
    return {name: round(value, 4) for name, value in ({"score": score} | parts).items()}


def _detection_map(guesses: Scenes, truth: Scenes, overlap: Overlap) -> float:
    outcomes = defaultdict(list)
    for guessed, rows in zip(guesses, truth, strict=True):
        for guess, claim in zip(guessed, match(guessed, rows, overlap, False), strict=True):
            outcomes[guess.names[1]].append((guess.score, claim >= 0))
    precisions = []
    for name, total in Counter(row.names[1] for rows in truth for row in rows).items():
        scores, correct = np.array(outcomes[name]).reshape(-1, 2).T
        precisions.append(average_precision(scores, correct > 0, total))
    return float(np.mean(precisions))


def outcomes(guesses: Scenes, truth: Scenes) -> tuple[Array, Floats, Array]:
    """Every guess's predicate and score, and whether it was written for that very pair."""
    rows = []
    for guessed, true in zip(guesses, truth, strict=True):
        written = {(row.pair, row.names) for row in true}
        rows += [(row.names[1], row.score, (row.pair, row.names) in written) for row in guessed]
    names, scores, correct = map(np.array, zip(*rows, strict=True) if rows else ([], [], []))
    return names, scores, correct


def mean_average_precision(names: Array, scores: Floats, correct: Array) -> float:
    """The mean over the predicates with five true rows, or in a smaller set with the most."""
    counts = Counter(names[correct > 0].tolist())
    precisions = [
        average_precision_score(correct[names == name], scores[names == name])
        for name, count in counts.items()
        if count >= min(5, max(counts.values()))
    ]
    return percent(sum(precisions) / max(1, len(precisions)))


def best_threshold(
    scores: Floats, correct: Array, weights: Floats | None = None, *, least: float = 0.0
) -> float:
    """The middle of the scores from which F1 is within a point of its best, which is steadier."""
    precision, recall, levels = precision_recall_curve(correct, scores, sample_weight=weights)
    f1 = (2 * precision * recall / (precision + recall + 1e-9))[:-1] - (levels < least)
    near = np.flatnonzero(f1 >= f1.max() - 0.01)
    # Any threshold down to the next score finds the same, so the gap is shared.
    lowest = max(least, levels[near[0] - 1] if near[0] else 0)
    return float(f"{(lowest + levels[near[-1]]) / 2:.3g}")


def calibration_error(scores: Floats, correct: Array, bins: int = 10) -> float:
    """The expected gap between score and accuracy, over equally wide bins."""
    places = np.minimum(scores * bins, bins - 1).astype(int)
    return percent(np.abs(np.bincount(places, scores - correct)).sum() / max(1, len(scores)))
