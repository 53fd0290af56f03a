"""The visual head: what a feature map adds to a pair's logits."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relatum_export.networks.context import ContextWeights, LabelContext, make_classifier
from relatum_export.networks.regions import Projection, box_mask, pooling_weights
from relatum_export.recipe import Visual

EPSILON = 1e-2


class AttentionPooling(nn.Module):
    """`a = relu(w_att · h + b)`, normalised over the cells.

    AT has one `w_att`. CAT has one for each predicate, adapted by the label context.
    """

    def __init__(self, channels: int, predicates: int, context: int, per_predicate: bool) -> None:
        super().__init__()
        self.per_predicate = per_predicate
        self.weights = (
            ContextWeights(channels, predicates, context)
            if per_predicate
            else ContextWeights(channels, 1, 0)
        )
        self.bias = nn.Parameter(self.weights.shared.new_ones(()))

    def forward(self, cells: Tensor, context: Tensor | None) -> Tensor:
        """Cells `[m, cells, channels]` to weights `[m, 1 or predicates, cells]` that sum to 1."""
        weights = self.weights(context if self.per_predicate else None)
        raw: Tensor = (weights @ cells.transpose(1, 2) + self.bias).relu() + EPSILON
        return raw / raw.sum(-1, keepdim=True)


class Regions(NamedTuple):
    """What the head reads from a map. Nothing trained goes into it, so it can be stored."""

    cells: Tensor
    """`[m, grid * grid, channels]`, over the pair's union."""
    marked: Tensor
    """`[m, features]`: the subject, the object and the whole map, pooled. Empty without marks."""


class VisualHead(nn.Module):
    """One head serves crops and shared maps: in a crop, the union is simply the whole map."""

    caps: Tensor | None
    share = 1.0
    """How much of the change is served. Validation may lower it."""

    def __init__(
        self,
        projection: Projection,
        vectors: Tensor,
        seen: Tensor,
        caps: Tensor | None,
        settings: Visual,
    ) -> None:
        super().__init__()
        self.grid, self.marks, self.predicates = settings.grid, settings.marks, seen.shape[-1]
        self.on_crops = settings.window == "union"
        self.projection = projection
        self.register_buffer("caps", caps)
        channels = projection.channels + (2 if self.marks else 0)
        uses_context = settings.classes == "context"
        width = settings.context if uses_context else 0
        self.context = LabelContext(vectors, width, 0.02) if uses_context else None
        self.attention = (
            None
            if settings.pooling == "mean"
            else AttentionPooling(channels, self.predicates, width, settings.pooling == "cat")
        )
        self.classifier = make_classifier(settings.classes, channels, seen, width)
        self.marked = (
            MarkedClassifier(3 * projection.channels, self.predicates, width)
            if self.marks
            else None
        )
        self.dropout = nn.Dropout(settings.dropout)

    def forward(
        self, maps: Tensor, map_rows: Tensor, boxes: Tensor, subject: Tensor, object_: Tensor
    ) -> tuple[Tensor, ...]:
        """The change to the logits `[m, predicates]`, and attention `[m, predicates, grid, grid]`.

        Pair `i` lies in `maps[map_rows[i]]`, and `boxes` `[m, 2, 4]` are fractions of that map.
        """
        change, weights = self.score(self.regions(maps, map_rows, boxes), subject, object_)
        if self.attention is None:
            return (change,)
        return change, weights.expand(-1, self.predicates, -1).unflatten(2, (self.grid, self.grid))

    def regions(self, maps: Tensor, map_rows: Tensor, boxes: Tensor) -> Regions:
        side, cells = maps.shape[-1], self.projection(maps)[map_rows]
        subject, object_ = boxes.unbind(1)
        low = torch.minimum(subject[:, :2], object_[:, :2])
        high = torch.maximum(subject[:, 2:], object_[:, 2:])
        pooled = cells
        if not (self.on_crops and self.grid == side):
            pooled = pooling_weights(torch.cat([low, high], dim=1), side, self.grid) @ cells
        if not self.marks:
            return Regions(pooled, pooled[:, :0, 0])
        in_union = (boxes - low.tile(2)[:, None]) / (high - low).tile(2)[:, None]
        masks = box_mask(in_union, self.grid).transpose(1, 2)
        positions = [pooling_weights(end, side, 1) @ cells for end in (subject, object_)]
        marked = torch.cat([*positions, 2 * cells.mean(1, keepdim=True)], dim=2)
        return Regions(torch.cat([pooled, masks], dim=2), marked[:, 0])

    def score(self, regions: Regions, subject: Tensor, object_: Tensor) -> tuple[Tensor, Tensor]:
        context = self.context(subject, object_) if self.context else None
        cells = regions.cells
        if self.attention:
            weights = self.attention(cells, context)
        else:
            weights = torch.full_like(cells[:, None, :, 0], 1 / cells.shape[1])
        change = self.classifier(self.dropout(weights @ cells), context, subject, object_)
        if self.marked:
            change = change + self.marked(self.dropout(regions.marked), context)
        if self.caps is not None:
            change = self.caps * (change / self.caps).tanh()
        return self.share * change, weights


class MarkedClassifier(nn.Module):
    """A context-aware classifier of features that every predicate shares."""

    def __init__(self, features: int, predicates: int, context: int) -> None:
        super().__init__()
        self.predicates = predicates
        self.linear = nn.Linear(features, predicates * (1 + context), bias=False)
        nn.init.zeros_(self.linear.weight)

    def forward(self, features: Tensor, context: Tensor | None) -> Tensor:
        parts: Tensor = self.linear(features).unflatten(1, (-1, self.predicates))
        if context is None:
            return parts[:, 0]
        return parts[:, 0] + (context[:, None] @ parts[:, 1:])[:, 0] / math.sqrt(context.shape[1])
