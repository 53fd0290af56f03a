"""Context R-CNN: a frame's boxes attend to short-term and then to long-term memory.

Boxes and memories are rows as `relatum.cameras.entries.graph_inputs` lays them out.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relatum.cameras.entries import FEATURES
from relatum_export.networks.regions import Projection, pooling_weights

WIDTH, HEADS = 32, 2
ENCODED = FEATURES + 7
AFFINITIES = 5
TEXT_SCALE = 100
"""SigLIP's logit for a cosine of 1, roughly."""


class BoxPooling(nn.Module):
    """The frozen feature that memory holds of a box, from any trunk's map."""

    def __init__(self, projection: Projection) -> None:
        super().__init__()
        self.projection = projection

    def forward(self, maps: Tensor, xyxy: Tensor) -> Tensor:
        """One photo's map and boxes `[n, 4]` to unit vectors `[n, FEATURES]`."""
        pooled: Tensor = pooling_weights(xyxy, maps.shape[-1], 1)[:, 0] @ self.projection(maps)[0]
        return pooled / pooled.square().sum(1, keepdim=True).clamp(min=1e-12).sqrt()


class RegionPooling(nn.Module):
    """The same from a region's vector in the text's space, of which it keeps a few directions.

    First come those that tell the classes' names apart, and then those in which boxes vary most.
    """

    mean: Tensor
    basis: Tensor
    reading: Tensor
    """`[classes, FEATURES]`, from features to the logits that the names alone would give."""

    def __init__(self, sample: Tensor, names: Tensor) -> None:
        """Fit to regions `[n, width]`, and to the classes' text vectors `[classes, width]`."""
        super().__init__()
        regions, names = nn.functional.normalize(sample), names - names.mean(0)
        centred = regions - regions.mean(0)
        named = _directions(names.T @ names, min(max(0, len(names) - 1), FEATURES // 2))
        rest = centred - centred @ named @ named.T
        # Even where the sample is too small to fill the basis, no direction is taken twice.
        others = _directions(rest.T @ rest - named @ named.T, FEATURES - named.shape[1])
        basis = torch.cat([named, others], dim=1)
        # Halfway to whitening, at about unit length.
        spreads = (centred @ basis).square().mean(0).sqrt() + 1e-3
        scales = (spreads * spreads.sum()).rsqrt()
        self.register_buffer("mean", regions.mean(0))
        self.register_buffer("basis", basis * scales)
        self.register_buffer("reading", TEXT_SCALE * names @ basis / scales)

    def forward(self, regions: Tensor) -> Tensor:
        """`[n, width]` to `[n, FEATURES]`."""
        return (regions / regions.square().sum(1, keepdim=True).sqrt() - self.mean) @ self.basis


def _directions(moments: Tensor, count: int) -> Tensor:
    """The principal directions `[width, count]` of second moments `[width, width]`."""
    directions: Tensor = torch.linalg.eigh(moments).eigenvectors
    return directions.flip(1)[:, :count]


class Boxes(NamedTuple):
    features: Tensor
    xyxy: Tensor
    score: Tensor
    seconds: Tensor
    time_of_day: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "Boxes":
        return cls(*rows.split([FEATURES, 4, 1, 1, 1], dim=1))

    def log_size(self) -> Tensor:
        return (self.xyxy[:, 2:] - self.xyxy[:, :2]).clamp(min=1e-3).log() / 2 + 1

    def encoded(self) -> Tensor:
        """The feature, joined with the box, its confidence and the time: `[n, ENCODED]`."""
        angle = 2 * math.pi * self.time_of_day
        return torch.cat([self.features, self.xyxy - 0.5, self.score, angle.sin(), angle.cos()], 1)


def overlaps(own: Boxes, other: Boxes) -> tuple[Tensor, Tensor]:
    """IoU, and the share of each of `own` that lies in each of `other`: both `[n, m]`."""
    low, high = own.xyxy[:, :, None].chunk(2, dim=1)
    low_o, high_o = other.xyxy.T.chunk(2)
    size, size_o = high - low, high_o - low_o
    overlap = (torch.minimum(high, high_o) - torch.maximum(low, low_o)).relu()
    shared, area = overlap[:, 0] * overlap[:, 1], (size[:, 0] * size[:, 1]).clamp(min=1e-9)
    return shared / (area + size_o[0] * size_o[1] - shared).clamp(min=1e-9), shared / area


def affinities(own: Boxes, other: Boxes) -> Tensor:
    """How each memory relates to each box, in look, place and time: `[n, AFFINITIES, m]`.

    A dot product of encodings would have to learn overlap from scratch, from few cameras.
    """
    iou, _ = overlaps(own, other)
    recency = 1 / (1 + (own.seconds - other.seconds.T).abs())
    confidence = other.score.T.expand_as(iou)
    likeness = own.features @ other.features.T
    return torch.stack([iou, iou**3, likeness, recency, confidence], dim=1)


class MemoryAttention(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        # Queries are mapped into the memories' own space, so 8,500 keys need no projection.
        self.query = nn.Linear(WIDTH, HEADS * ENCODED)
        self.bias = nn.Parameter(torch.tensor([[1.0, 0, 0.5, 0, 0.3], [0, 1.5, 0.5, 0, 0]]))
        self.nothing = nn.Parameter(torch.tensor([[0.8], [1.2]]))
        self.value = nn.Linear(HEADS * ENCODED, WIDTH, bias=False)
        self.evidence = nn.Linear(HEADS * (AFFINITIES + 1), WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)
        self.dropout = nn.Dropout(dropout)
        for weight in (self.query.weight, self.query.bias, self.value.weight):
            nn.init.zeros_(weight)

    def forward(
        self, hidden: Tensor, memory: Boxes, related: Tensor, closed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The boxes' new state, and their attention `[n, m]`.

        `related` holds the `affinities`, and `closed` is very low for what a box may not recall.
        """
        encoded = memory.encoded()
        queries = self.query(hidden).reshape(-1, HEADS, ENCODED)
        logits = 8 * self.bias @ related + queries @ encoded.T / ENCODED**0.5
        weights = attention(logits + closed, 8 * self.nothing)
        evidence = [weights @ related.transpose(1, 2), weights.sum(-1, keepdim=True)]
        mixed = self.value(self.dropout((weights @ encoded).flatten(1))) + self.evidence(
            4 * torch.cat(evidence, dim=2).flatten(1)
        )
        return hidden + self.output((mixed + hidden).relu()), weights.mean(1)


def attention(logits: Tensor, nothing: Tensor) -> Tensor:
    """A softmax of `[n, HEADS, m]` beside `nothing`, which takes what no memory deserves."""
    return torch.cat([nothing.expand(logits.shape[0], -1, -1), logits], dim=2).softmax(-1)[..., 1:]


class ClassVote(nn.Module):
    """Attention whose values are the memories' own guesses at their class.

    It treats all classes alike, so what it learns from common ones holds for the rare.
    """

    def __init__(self) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.tensor([[0.2, 0, 0.3, 0, 0.3], [0, 0, 0.1, 0, 0.3]]))
        self.clarity = nn.Parameter(torch.tensor([[0.2], [0.3]]))
        self.nothing = nn.Parameter(torch.tensor([[0.5], [0.5]]))
        self.trust = nn.Parameter(torch.tensor([[0.1], [0.1]]))
        self.floor = nn.Parameter(torch.tensor([[0.0], [-0.3]]))

    def forward(self, guesses: Tensor, related: Tensor, closed: Tensor) -> tuple[Tensor, Tensor]:
        """From memories' chances `[m, classes]`: logits `[n, classes]`, and attention `[n, m]`."""
        clarity = guesses.square().sum(1)
        logits = 8 * (self.bias @ related + self.clarity * clarity)
        weights = attention(logits + closed, 8 * self.nothing)
        votes = (weights @ guesses + (8 * self.floor).exp()).log()
        return (8 * self.trust * votes).sum(1), weights.mean(1)


class CameraHead(nn.Module):
    """With no `terms` it is the single-frame head, which has the same first and last stages."""

    reading: Tensor

    def __init__(
        self, labels: int | None, reading: Tensor, terms: Collection[str], dropout: float
    ) -> None:
        """`reading` `[classes, FEATURES]` is a first guess at the classes, which training corrects.

        Without `labels`, it reads neither the labels nor the confidences that come with boxes.
        """
        super().__init__()
        self.terms, self.names_only = list(terms), labels is None
        self.label = nn.Embedding(labels or 1, WIDTH)
        self.look = nn.Linear(FEATURES, WIDTH, bias=False)
        self.box = nn.Linear(6, WIDTH)
        self.memories = nn.ModuleDict({t: MemoryAttention(dropout) for t in terms if labels})
        self.votes = nn.ModuleDict({term: ClassVote() for term in terms if len(reading) > 1})
        self.dropout = nn.Dropout(dropout)
        self.real = nn.Linear(WIDTH, 1)
        self.register_buffer("reading", reading if len(reading) else torch.zeros(1, FEATURES))
        self.correction = nn.Linear(FEATURES, len(self.reading))
        self.sharpness = nn.Linear(FEATURES + 2, 1)
        for layer in (self.label, self.look, self.correction, self.sharpness):
            for weight in layer.parameters():
                nn.init.zeros_(weight)
        nn.init.zeros_(self.real.weight)

    def forward(
        self, boxes: Tensor, labels: Tensor, short: Tensor, long: Tensor
    ) -> tuple[Tensor, ...]:
        """Confidences `[n]`, class chances `[n, classes]`, and each bank's shares of attention."""
        # A blank, which no box may attend to, keeps the graph clear of empty tensors.
        blank = -torch.ones_like(boxes[:1])
        banks = {"short": torch.cat([short, blank]), "long": torch.cat([long, blank])}
        allowed = {term: Boxes.of(bank).score.T >= 0 for term, bank in banks.items()}
        allowed["frame"] = torch.tensor(True)
        real, classes, shares = self.score(boxes, labels, banks, allowed)
        return real.sigmoid(), classes.softmax(-1), *shares

    def score(
        self, boxes: Tensor, labels: Tensor, banks: dict[str, Tensor], allowed: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """`allowed` says which of each bank a box may recall, and which boxes share its `frame`."""
        own = self._read(boxes)
        confidence = own.score.clamp(1e-3, 1 - 1e-3).logit()
        # A box that lies on a surer one in its own frame is often a second guess at one thing.
        is_surer = allowed["frame"] & (own.score < own.score.T)
        rivals = [2 * (share * is_surer).amax(1, keepdim=True) for share in overlaps(own, own)]
        hidden = self.box(torch.cat([confidence / 3, own.score, own.log_size(), *rivals], dim=1))
        hidden = hidden if self.names_only else hidden + self.label(labels)
        hidden, classes = hidden + self.look(self.dropout(own.features)), self._guess(own)
        shares = []
        for term in self.terms:
            memory, closed = self._read(banks[term]), -1e4 * (~allowed[term][:, None]).float()
            related, weights = affinities(own, memory), []
            if term in self.memories:
                hidden, weight = self.memories[term](hidden, memory, related, closed)
                weights.append(weight)
            if term in self.votes:
                votes, weight = self.votes[term](self._guess(memory).softmax(1), related, closed)
                classes = classes + votes
                weights.append(weight)
            shares.append(torch.cat(weights).mean(0))
        return (confidence / 2 + self.real(hidden.relu()))[:, 0], classes, shares

    def _read(self, rows: Tensor) -> Boxes:
        boxes = Boxes.of(rows)
        return boxes._replace(score=torch.ones_like(boxes.score)) if self.names_only else boxes

    def _guess(self, boxes: Boxes) -> Tensor:
        """Class logits from one frame. Their sharpness is learnt, so that a poor view says less."""
        correction: Tensor = self.correction(8 * self.dropout(boxes.features))
        sharpness: Tensor = self.sharpness(torch.cat([4 * boxes.features, boxes.log_size()], dim=1))
        return (boxes.features @ self.reading.T + correction) * 2 * sharpness.sigmoid()
