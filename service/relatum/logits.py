"""From logits to probabilities."""

import numpy as np

from relatum.arrays import Floats

IMPOSSIBLE = -1e4
"""The logit of a triplet or an attribute that a model rules out. It is never returned."""


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -700, dtype=np.float64))))


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
