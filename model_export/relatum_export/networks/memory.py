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


class BoxPooling(nn.Module):
    """The frozen feature that memory holds of a box."""

    def __init__(self, projection: Projection) -> None:
        super().__init__()
        self.projection = projection

    def forward(self, maps: Tensor, xyxy: Tensor) -> Tensor:
        """One photo's map and boxes `[n, 4]` to unit vectors `[n, FEATURES]`."""
        pooled: Tensor = pooling_weights(xyxy, maps.shape[-1], 1)[:, 0] @ self.projection(maps)[0]
        return pooled / pooled.square().sum(1, keepdim=True).clamp(min=1e-12).sqrt()


class Boxes(NamedTuple):
    features: Tensor
    xyxy: Tensor
    score: Tensor
    seconds: Tensor
    time_of_day: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "Boxes":
        return cls(*rows.split([FEATURES, 4, 1, 1, 1], dim=1))

    def encoded(self) -> Tensor:
        """The feature, joined with the box, its confidence and the time: `[n, ENCODED]`."""
        angle = 2 * math.pi * self.time_of_day
        return torch.cat([self.features, self.xyxy - 0.5, self.score, angle.sin(), angle.cos()], 1)


def affinities(own: Boxes, other: Boxes) -> Tensor:
    """How each memory relates to each box, in look, place and time: `[n, AFFINITIES, m]`.

    A dot product of encodings would have to learn overlap from scratch, from few cameras.
    """
    low, high = own.xyxy[:, :, None].chunk(2, dim=1)
    low_o, high_o = other.xyxy.T.chunk(2)
    size, size_o = high - low, high_o - low_o
    overlap = (torch.minimum(high, high_o) - torch.maximum(low, low_o)).relu()
    shared = overlap[:, 0] * overlap[:, 1]
    iou = shared / (size[:, 0] * size[:, 1] + size_o[0] * size_o[1] - shared).clamp(min=1e-9)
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
        self, hidden: Tensor, own: Boxes, memory: Boxes, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The boxes' new state, and each memory's share of all attention.

        The last memory is a blank, which attention falls on where nothing else fits.
        """
        encoded, related = memory.encoded(), affinities(own, memory)
        queries = self.query(hidden).reshape(-1, HEADS, ENCODED)
        logits = 8 * self.bias @ related + queries @ encoded.T / ENCODED**0.5
        if allowed is not None:
            logits = logits.masked_fill(~allowed[:, None], -1e4)
        is_blank = (memory.score.T < 0).float()
        weights = (logits * (1 - is_blank) + 8 * self.nothing * is_blank).softmax(-1)
        real = weights * (1 - is_blank)
        evidence = torch.cat([real @ related.transpose(1, 2), real.sum(-1, keepdim=True)], dim=2)
        mixed = self.value(self.dropout((real @ encoded).flatten(1))) + self.evidence(
            4 * evidence.flatten(1)
        )
        return hidden + self.output((mixed + hidden).relu()), real.mean((0, 1))


class MemoryHead(nn.Module):
    """With no `terms` it is the single-frame head, which has the same first and last stages."""

    def __init__(self, labels: int, classes: int, terms: Collection[str], dropout: float) -> None:
        super().__init__()
        self.label = nn.Embedding(labels, WIDTH)
        self.look = nn.Linear(FEATURES, WIDTH, bias=False)
        self.box = nn.Linear(4, WIDTH)
        self.memories = nn.ModuleDict({term: MemoryAttention(dropout) for term in terms})
        self.dropout = nn.Dropout(dropout)
        self.real = nn.Linear(WIDTH, 1)
        self.classes = nn.Linear(WIDTH + FEATURES, max(1, classes))
        for weight in (self.label.weight, self.look.weight, self.real.weight):
            nn.init.zeros_(weight)

    def forward(
        self, boxes: Tensor, labels: Tensor, short: Tensor, long: Tensor
    ) -> tuple[Tensor, ...]:
        """Confidences `[n]`, class chances `[n, classes]`, and each bank's shares of attention."""
        real, classes, shares = self.score(boxes, labels, {"short": short, "long": long}, {})
        return real.sigmoid(), classes.softmax(-1), *shares

    def score(
        self, boxes: Tensor, labels: Tensor, banks: dict[str, Tensor], allowed: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        own = Boxes.of(boxes)
        confidence = own.score.clamp(1e-3, 1 - 1e-3).logit()
        log_size = (own.xyxy[:, 2:] - own.xyxy[:, :2]).clamp(min=1e-3).log()
        hidden = self.box(torch.cat([confidence / 3, own.score, log_size / 2 + 1], dim=1))
        hidden = hidden + self.label(labels) + self.look(self.dropout(own.features))
        shares = []
        for term, attend in self.memories.items():
            blank = -torch.ones_like(boxes[:1])
            mask = nn.functional.pad(allowed[term], (0, 1), value=True) if allowed else None
            hidden, share = attend(hidden, own, Boxes.of(torch.cat([banks[term], blank])), mask)
            shares.append(share)
        real = confidence / 2 + self.real(hidden.relu())
        return real[:, 0], self.classes(torch.cat([hidden.relu(), 8 * own.features], dim=1)), shares
