"""From logits to probabilities, and how far a capped change can move them."""

import numpy as np

from relatum.arrays import Floats
from relatum.bundle.manifest import Link

IMPOSSIBLE = -1e4
"""The logit of a triplet that a model rules out. It is never returned."""
SETTLED = np.zeros(1)
"""The caps of logits that nothing more will move."""


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -700, dtype=np.float64))))


def probabilities(logits: Floats, link: Link) -> Floats:
    """`[m, predicates]` to the same shape, within 0..1."""
    if link == "sigmoid":
        return sigmoid(logits)
    powers = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def probability_range(logits: Floats, link: Link, caps: Floats | None) -> tuple[Floats, Floats]:
    """The least and the most that each probability can be once its logit moves within `caps`."""
    if caps is None:
        return np.zeros(logits.shape), np.ones(logits.shape)
    chance = probabilities(logits, link)
    if not caps.any():
        return chance, chance
    # Under a softmax the other logits can move the opposite way. The margin covers rounding.
    odds = np.exp(caps + (caps.max() if link == "softmax" else 0) + 1e-4)
    rest = 1 - chance
    return chance / (chance + rest * odds), chance / (chance + rest / odds)
