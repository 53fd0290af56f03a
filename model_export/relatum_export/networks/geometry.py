"""What boxes say about each ordered pair. It is exported, so the service has no copy of it."""

import torch
from torch import Tensor

PAPER_FEATURES = 14
"""The paper's spatial features come first."""
FEATURES = 51
IOU = 22
"""The column that holds intersection over union."""


def pair_geometry(xyxy: Tensor, groups: Tensor, aspect: Tensor) -> Tensor:
    """Features `[..., n, n, FEATURES]` of each subject (rows) with each object (columns).

    `xyxy` is `[..., n, 4]` in fractions of the frame, `groups` `[..., n]` is equal for objects
    of one kind, and `aspect` `[..., 1]` is the frame's width over its height.
    """
    # Features lead until the end, so that each step runs along whole rows of pairs.
    boxes = xyxy.movedim(-1, 0)
    size = boxes[2:] - boxes[:2]
    own = torch.cat([boxes, size[:1] * size[1:], size.log()])
    blank = torch.zeros_like(own[:1, ..., :, None] * own[:1, ..., None, :])
    subject, object_ = own[..., :, None] + blank, own[..., None, :] + blank
    low, high, area, log_size = subject.split([2, 2, 1, 2])
    low_o, high_o, area_o, log_size_o = object_.split([2, 2, 1, 2])
    size, size_o = high - low, high_o - low_o

    corner = torch.minimum(low, low_o)
    span = torch.maximum(high, high_o) - corner
    overlap = size + size_o - span  # Negative where there is a gap.
    shared = overlap[:1].relu() * overlap[1:].relu()
    iou = shared / (area + area_o - shared)
    shift = (low + high - low_o - high_o) / 2
    distance = (shift[:1] * shift[:1] + shift[1:] * shift[1:]).sqrt()
    relative_distance = distance / (area + area_o).sqrt()
    offset = (low - low_o) / size_o
    covered = shared / torch.minimum(area, area_o)
    closeness = torch.cat([covered, iou * 2, -relative_distance.clamp(max=5)])

    paper = [subject[:5], object_[:5], offset.clamp(-20, 20), log_size - log_size_o]
    in_union = [(edge - corner) / span for edge in (low, high, low_o, high_o)]
    overlaps = [iou, shared / area, shared / area_o, overlap / span]
    positions = [(shift / size).tanh(), (shift / size_o).tanh(), shift / span, span]
    scales = [log_size, log_size_o, distance, relative_distance.clamp(max=5)]
    frame = [aspect.log()[..., None] + blank]
    features = paper + in_union + overlaps + positions + scales + frame
    return torch.cat(features + _rivalry(closeness, groups, blank)).movedim(0, -1)


def _rivalry(closeness: Tensor, groups: Tensor, blank: Tensor) -> list[Tensor]:
    """How a pair compares with those that swap one end for another object of the same kind.

    Of two people, the one who overlaps a horse the most is probably its rider.
    """
    alike = (groups[..., :, None] == groups[..., None, :]).float()
    positions = torch.arange(groups.shape[-1], device=groups.device)
    others = (closeness * 4).exp() * (positions[:, None] != positions).float()
    count = alike.sum(-1).log()
    return [
        others / (alike @ others).clamp(min=1e-12),
        others / (others @ alike).clamp(min=1e-12),
        count[..., :, None] + blank,
        count[..., None, :] + blank,
        count[..., :, None] * alike + blank,
    ]


def jittered(xyxy: Tensor, amount: float) -> Tensor:
    """Move each edge by a share of its box's side, as a detector would."""
    sides = (xyxy[..., 2:] - xyxy[..., :2]).tile(2)
    return xyxy + sides * (torch.randn_like(xyxy) * amount).clamp(-0.4, 0.4)


def mirrored(xyxy: Tensor) -> Tensor:
    """Boxes in fractions, as a mirror shows them."""
    left, top, right, bottom = xyxy.unbind(-1)
    return torch.stack([1 - right, top, 1 - left, bottom], dim=-1)
