"""CAT on a trunk that was trained with text: the nets that read a pair, given its labels' vectors.

Nothing here depends on how large the frame is. Geometry is relative to the pair, and pixels
come with boxes relative to their window.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from relatum.encoders.regions import REGIONS
from relatum_export.networks.geometry import pair_geometry
from relatum_export.networks.pairs import Standardise
from relatum_export.networks.regions import Projection, box_mask, pooling_weights

_RELATIVE = [*range(10, 33), 40, *range(42, 51)]
"""The columns of `pair_geometry` that moving or scaling a scene leaves alone."""
GEOMETRY = len(_RELATIVE) + 6
GRID, CELL_CHANNELS, REGION_CHANNELS, LABEL_CHANNELS, CONTEXT, HEADS = 7, 48, 192, 192, 96, 4
HEADROOM = 1.5
"""How far pixels may lift the logit of P(related) over what boxes and labels expect."""


def relative_geometry(xyxy: Tensor, groups: Tensor, aspect: Tensor) -> Tensor:
    """Features `[..., n, n, GEOMETRY]`. The arguments are those of `pair_geometry`."""
    stretch = torch.cat([aspect, torch.ones_like(aspect)] * 2, dim=-1)
    low = xyxy[..., :2].amin(-2, keepdim=True)
    square = (xyxy - torch.cat([low, low], dim=-1)) * stretch[..., None, :]
    every = pair_geometry(square / square.amax((-1, -2), keepdim=True), groups, aspect)
    shapes = [every[..., 35] - every[..., 36], every[..., 37] - every[..., 38]]
    shapes.append((every[..., 33] / every[..., 34]).log())
    nearness = (-2 * every[..., 40]).exp()
    crowd = [nearness.sum(-1, keepdim=True), nearness.sum(-2, keepdim=True)]
    crowd.append(torch.ones_like(nearness).sum(-1, keepdim=True))
    added = shapes + [(part.log() + 0 * nearness).clamp(max=3) for part in crowd]
    return torch.cat([every[..., _RELATIVE], torch.stack(added, dim=-1).clamp(-4, 4)], dim=-1)


class Whitening(nn.Module):
    """Unit vectors `[..., width]` to their main components. It isn't trained. Zero stays zero."""

    mean: Tensor
    basis: Tensor

    def __init__(self, sample: Tensor, channels: int, power: float) -> None:
        super().__init__()
        variances, directions = torch.linalg.eigh(torch.cov(sample.T))
        variances, directions = variances[-channels:].clamp(min=0), directions[:, -channels:]
        scales = (variances + 1e-3 * variances[-1]) ** (-power / 2)
        overall = (variances * scales.square()).mean().sqrt()
        self.register_buffer("mean", sample.mean(0))
        self.register_buffer("basis", directions * scales / overall)

    def centred(self, vectors: Tensor) -> Tensor:
        return vectors - self.mean * vectors.square().sum(-1, keepdim=True)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.centred(vectors) @ self.basis


class Ceiling(nn.Module):
    """The logit of P(related), from boxes and labels. It runs on every pair, so it is narrow."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.labels = nn.ModuleList(nn.Linear(LABEL_CHANNELS, width) for _ in range(2))
        self.shape = nn.Linear(GEOMETRY, width)
        self.mix = nn.Linear(2 * width, width)
        self.head = nn.Linear(width, 1)

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        context = self.labels[0](subject) + self.labels[1](object_)
        both = torch.cat([self.shape(geometry), context], dim=-1).relu()
        logits: Tensor = self.head(self.mix(both).relu())
        return logits[..., 0]


class EveryPair(nn.Module):
    """`pairs.onnx`: each pair's geometry, and the most that its P(related) can be."""

    def __init__(self, standardise: Standardise, labels: Whitening, ceiling: Ceiling) -> None:
        super().__init__()
        self.standardise, self.labels, self.ceiling = standardise, labels, ceiling

    def forward(
        self, xyxy: Tensor, groups: Tensor, aspect: Tensor, words: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The features end with the ceiling's logit, which the head lowers."""
        geometry, labels = (
            self.standardise(relative_geometry(xyxy, groups, aspect)),
            self.labels(words),
        )
        logits = self.ceiling(geometry, labels[:, None], labels[None]) + HEADROOM
        return torch.cat([geometry, logits[..., None]], dim=-1), logits.sigmoid()


class Pixels(NamedTuple):
    """What a member reads of the photo. Nothing trained goes into it, so it can be stored."""

    regions: Tensor
    """`[m, len(REGIONS) * REGION_CHANNELS]`."""
    cells: Tensor
    """`[m, GRID * GRID, CELL_CHANNELS + 2]`: over the union, marked with the two boxes."""
    boxes: Tensor
    """`[m, 8]`, in the window."""
    zero_shot: Tensor
    """`[m, predicates]`."""


def union_cells(projection: Projection, maps: Tensor, map_rows: Tensor, boxes: Tensor) -> Tensor:
    """`Pixels.cells`. Pair `i` lies in `maps[map_rows[i]]`, at `boxes[i]` `[2, 4]`."""
    low, high = boxes[..., :2].amin(1), boxes[..., 2:].amax(1)
    weights = pooling_weights(torch.cat([low, high], dim=1), maps.shape[-1], GRID)
    in_union = (boxes - low.tile(2)[:, None]) / (high - low).clamp(min=1e-3).tile(2)[:, None]
    marks = 3 * box_mask(in_union, GRID).transpose(1, 2)
    return torch.cat([weights @ projection(maps)[map_rows], marks], dim=2)


class Film(nn.Module):
    """A layer whose outputs are scaled and shifted by the label context."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.linear, self.film = nn.Linear(inputs, width), nn.Linear(CONTEXT, 2 * width)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.film(context).chunk(2, dim=-1)
        return torch.relu(self.linear(features) * (1 + scale) + shift)


class Member(nn.Module):
    """One net of the ensemble. Its first half reads boxes, and learns from scenes with no photo."""

    def __init__(self, predicates: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.context = nn.Linear(2 * LABEL_CHANNELS, CONTEXT)
        self.box_layers = nn.ModuleList([Film(GEOMETRY, width), Film(width, width)])
        self.box_head = nn.Linear(width + CONTEXT, predicates)
        channels = CELL_CHANNELS + 2
        self.query = nn.Linear(CONTEXT, HEADS * channels)
        self.places = nn.Parameter(torch.zeros(HEADS, GRID * GRID))
        self.pixel_layer = Film(len(REGIONS) * REGION_CHANNELS + HEADS * channels + 8, width)
        self.joint_layer = nn.Linear(2 * width + CONTEXT, width)
        self.head = nn.Linear(2 * width, predicates + 1)
        self.zero_shot = nn.Parameter(torch.full((predicates,), 0.2))
        nn.init.zeros_(self.head.weight)

    def read_boxes(self, geometry: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits `[m, predicates]`, and the features that they came from."""
        context, hidden = self.context(labels.flatten(1)).relu(), geometry
        for layer in self.box_layers:
            hidden = layer(hidden, context)
        features = torch.cat([hidden, context], dim=1)
        return self.box_head(self.dropout(features)), features

    def read_pixels(self, features: Tensor, pixels: Pixels) -> tuple[Tensor, Tensor, Tensor]:
        """The change to the logits, the fall in P(related)'s, and attention `[m, GRID * GRID]`."""
        context = features[:, -CONTEXT:]
        query = self.query(context).reshape(-1, HEADS, CELL_CHANNELS + 2)
        attention = (query @ pixels.cells.transpose(1, 2) / 4 + 4 * self.places).softmax(-1)
        attended = (attention @ pixels.cells).flatten(1)
        seen = self.dropout(torch.cat([pixels.regions, attended], dim=1))
        hidden = self.pixel_layer(torch.cat([seen, 4 * pixels.boxes - 2], dim=1), context)
        joint = self.joint_layer(self.dropout(torch.cat([hidden, features], dim=1))).relu()
        outputs = self.head(self.dropout(torch.cat([hidden, joint], dim=1)))
        change = outputs[:, 1:] + self.zero_shot * pixels.zero_shot
        return change, nn.functional.softplus(outputs[:, 0] + HEADROOM), attention.mean(1)


class Ensemble(nn.Module):
    """The members' mean logits, fall in P(related)'s, and attention."""

    pixel_shares: Tensor

    def __init__(self, members: list[Member], pixel_shares: Tensor) -> None:
        """`pixel_shares` `[predicates]` scales what pixels add to each logit."""
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer("pixel_shares", pixel_shares)

    def forward(self, geometry: Tensor, labels: Tensor, pixels: Pixels) -> tuple[Tensor, ...]:
        outputs = []
        for member in self.members:
            assert isinstance(member, Member)
            logits, features = member.read_boxes(geometry, labels)
            change, fall, attention = member.read_pixels(features, pixels)
            outputs.append((logits + self.pixel_shares * change, fall, attention))
        return tuple(torch.stack(parts).mean(0) for parts in zip(*outputs, strict=True))
