"""Trains the net that says whether a box shows what its label says."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, dropout, normalize

from relatum_export.networks.open_head import Presence, ZeroShot
from relatum_export.recipe import Schedule
from relatum_export.training.loop import fit, in_batches
from relatum_export.training.members import LABEL_NOISE
from relatum_export.training.word_pairs import PairPixels, WordPairs

SWAPPED_SHARE, RELABELLED_SHARE = 0.35, 0.2
"""The weights of pairs on another photo, and with another label, against those as they are."""
UNFAMILIAR = 0.3
"""The share of labels that are hidden, so that the cues alone serve those never trained."""
SYNONYM = 0.4
"""A label this close to the true one is never taken as wrong."""
SCHEDULE = Schedule(epochs=8, learning_rate=4e-3, weight_decay=0.3)


def train_presence(
    zero_shot: ZeroShot, vectors: Tensor, pairs: WordPairs, true: PairPixels, swapped: PairPixels
) -> Presence:
    """From related pairs as they are, laid over other photos, and with a wrong object label."""
    own, wrong = pairs.words[true.rows], _plausible_labels(zero_shot, vectors, pairs, true.rows)
    words = torch.cat([own, pairs.words[swapped.rows], torch.stack([own[:, 0], wrong], dim=1)])
    parts = [true, swapped, true]
    read = [
        read_pixels(zero_shot, vectors[some], part)
        for some, part in zip(words.split([len(p.rows) for p in parts]), parts, strict=True)
    ]
    components, _, cues = map(torch.cat, zip(*read, strict=True))
    is_true = (torch.arange(len(words)) < len(own)).float()
    swapped_weights = torch.full(
        (len(swapped.rows),), SWAPPED_SHARE * len(own) / max(1, len(swapped.rows))
    )
    weights = torch.cat(
        [torch.ones(len(own)), swapped_weights, RELABELLED_SHARE * (wrong != own[:, 1])]
    )
    net, labels = Presence(), zero_shot.labels(vectors)

    def loss(batch: Tensor) -> Tensor:
        shown = labels[words[batch]]
        shown = (shown + LABEL_NOISE * torch.randn_like(shown)) * (
            torch.rand_like(shown[..., :1]) > UNFAMILIAR
        )
        chances = net(cues[batch], shown, dropout(components[batch], 0.3)).prod(dim=1)
        return binary_cross_entropy(chances.clamp(1e-6, 1 - 1e-6), is_true[batch], weights[batch])

    fit("presence", net, loss, torch.arange(len(words)), SCHEDULE)
    return net


def _plausible_labels(
    zero_shot: ZeroShot, vectors: Tensor, pairs: WordPairs, rows: Tensor
) -> Tensor:
    """For each pair, the other object label that its boxes look most like: `helmet` for a head."""
    geometry, words = pairs.geometry[rows, 0], pairs.words[rows, 1]
    geometry = (geometry - geometry.mean(0)) / (geometry.std(0, correction=0) + 0.05)
    centred = normalize(zero_shot.labels.centred(vectors), dim=1)
    is_alike = centred @ centred.T > SYNONYM

    def nearest(batch: Tensor) -> Tensor:
        others = torch.randperm(len(rows))[:4000]
        gaps = torch.cdist(geometry[batch], geometry[others])
        gap, place = gaps.masked_fill(is_alike[words[batch]][:, words[others]], torch.inf).min(1)
        return torch.where(gap.isfinite(), words[others[place]], words[batch])

    return in_batches(nearest, torch.arange(len(rows)))


@torch.no_grad()
def read_pixels(zero_shot: ZeroShot, words: Tensor, pixels: PairPixels) -> tuple[Tensor, ...]:
    """`ZeroShot`'s outputs for pairs whose labels have the vectors `words`."""
    parts = [
        zero_shot(pixels.regions[some].float(), words[some], pixels.boxes[some])
        for some in torch.arange(len(words)).split(2048)
    ]
    return tuple(map(torch.cat, zip(*parts, strict=True)))
