"""A corpus's ordered pairs as tensors, a row to a pair."""

from collections import defaultdict
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from relatum_export.data.corpus import Corpus, Example
from relatum_export.networks.geometry import pair_geometry
from relatum_export.recipe import Pairs
from relatum_export.training.loop import training_device

JITTERED_COPIES = 2


@dataclass(frozen=True)
class PairTable:
    example: Tensor
    """`[m]`, index into the corpus's examples."""
    positions: Tensor
    """`[m, 2]`, the subject's and the object's positions in their scene."""
    labels: Tensor
    """`[m, 2]`, their label rows."""
    source: Tensor
    fold: Tensor
    related: Tensor
    geometry: Tensor
    """`[m, copies, FEATURES]`: the true boxes' first, then jittered, then all mirrored."""
    backwards: Tensor
    """`[m, FEATURES]`, with subject and object swapped."""

    def __len__(self) -> int:
        return len(self.example)

    def select(self, rows: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def joined(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(torch.cat([getattr(self, n), getattr(other, n)]) for n in names))

    def any_copy(self, rows: Tensor) -> Tensor:
        return torch.randint_like(rows, self.geometry.shape[1])

    def inputs(self, rows: Tensor, copy: Tensor | int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """What a pair network takes."""
        return self.geometry[rows, copy], self.labels[rows, 0], self.labels[rows, 1]


def rows_where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def every_pair(corpus: Corpus, settings: Pairs) -> PairTable:
    by_size = defaultdict(list)
    for number, example in enumerate(corpus.examples):
        if len(example.scene.xyxy) > 1:
            by_size[len(example.scene.xyxy)].append(number)
    parts = [_pairs(corpus.examples, numbers, settings) for numbers in by_size.values()]
    return PairTable(*(torch.cat(part).to(training_device()) for part in zip(*parts, strict=True)))


def _pairs(examples: list[Example], numbers: list[int], settings: Pairs) -> tuple[Tensor, ...]:
    """The columns for scenes with the same number of objects, which batch without padding."""
    chosen = [examples[number] for number in numbers]
    xyxy = torch.tensor(np.stack([example.scene.xyxy for example in chosen]))
    labels = torch.tensor(np.stack([example.scene.labels for example in chosen]))
    aspect = torch.tensor([[example.scene.size[0] / example.scene.size[1]] for example in chosen])
    related = torch.zeros(*labels.shape, labels.shape[1], dtype=torch.bool)
    places = [(row, *pair) for row, example in enumerate(chosen) for pair in example.truth]
    related[*torch.tensor(places, dtype=torch.long).reshape(-1, 3).T] = True
    distinct = ~torch.eye(labels.shape[1], dtype=torch.bool).expand_as(related)
    scene, positions = distinct.nonzero()[:, 0], distinct.nonzero()[:, 1:]
    copies = [xyxy]
    if settings.jitter:
        copies += [_jittered(xyxy, settings.jitter) for _ in range(JITTERED_COPIES)]
    if settings.mirror is not None:
        copies += [_mirrored(_jittered(copy, settings.jitter / 2)) for copy in copies]
    geometry = [pair_geometry(copy, labels, aspect) for copy in copies]
    return (
        torch.tensor(numbers)[scene],
        positions,
        labels[scene[:, None], positions],
        torch.tensor([example.source for example in chosen])[scene],
        torch.tensor([example.fold for example in chosen])[scene],
        related[distinct],
        torch.stack([copy[distinct] for copy in geometry], dim=1),
        geometry[0].transpose(1, 2)[distinct],
    )


def _jittered(xyxy: Tensor, amount: float) -> Tensor:
    """Move each edge by a share of its box's side, as a detector would."""
    sides = (xyxy[..., 2:] - xyxy[..., :2]).tile(2)
    noise = (torch.randn_like(xyxy) * amount).clamp(-0.4, 0.4)
    return (xyxy + noise * sides).clamp(0, 1)


def _mirrored(xyxy: Tensor) -> Tensor:
    left, top, right, bottom = xyxy.unbind(-1)
    return torch.stack([1 - right, top, 1 - left, bottom], dim=-1)
