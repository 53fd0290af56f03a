"""A corpus's ordered pairs as tensors, a row to a pair."""

from collections import defaultdict
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from relatum_export.data.corpus import Corpus, Example
from relatum_export.networks.geometry import pair_geometry
from relatum_export.training.loop import training_device

JITTERED_COPIES = 4


@dataclass(frozen=True)
class PairTable:
    example: Tensor
    """`[m]`, index into the corpus's examples."""
    ends: Tensor
    """`[m, 2]`, the subject's and the object's positions in their scene."""
    labels: Tensor
    """`[m, 2]`, their label rows."""
    source: Tensor
    fold: Tensor
    related: Tensor
    geometry: Tensor
    """`[m, copies, FEATURES]`: the true boxes' first, then jittered boxes'."""

    def __len__(self) -> int:
        return len(self.example)

    def select(self, rows: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def inputs(self, rows: Tensor, jittered: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """What a pair network takes."""
        copy = torch.randint_like(rows, self.geometry.shape[1]) if jittered else 0
        return self.geometry[rows, copy], self.labels[rows, 0], self.labels[rows, 1]


def rows_where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def every_pair(corpus: Corpus, jitter: float) -> PairTable:
    by_size = defaultdict(list)
    for number, example in enumerate(corpus.examples):
        if len(example.scene.xyxy) > 1:
            by_size[len(example.scene.xyxy)].append(number)
    parts = [_pairs(corpus.examples, numbers, jitter) for numbers in by_size.values()]
    return PairTable(*(torch.cat(part).to(training_device()) for part in zip(*parts, strict=True)))


def _pairs(examples: list[Example], numbers: list[int], jitter: float) -> tuple[Tensor, ...]:
    """The columns for scenes with the same number of objects, which batch without padding."""
    chosen = [examples[number] for number in numbers]
    xyxy = torch.tensor(np.stack([example.scene.xyxy for example in chosen]))
    labels = torch.tensor(np.stack([example.scene.labels for example in chosen]))
    aspect = torch.tensor([[example.scene.size[0] / example.scene.size[1]] for example in chosen])
    related = torch.zeros(*labels.shape, labels.shape[1], dtype=torch.bool)
    places = [(row, *pair) for row, example in enumerate(chosen) for pair in example.truth]
    related[*torch.tensor(places, dtype=torch.long).reshape(-1, 3).T] = True
    distinct = ~torch.eye(labels.shape[1], dtype=torch.bool).expand_as(related)
    scene, ends = distinct.nonzero()[:, 0], distinct.nonzero()[:, 1:]
    copies = [xyxy] + [_jittered(xyxy, jitter) for _ in range(JITTERED_COPIES if jitter else 0)]
    return (
        torch.tensor(numbers)[scene],
        ends,
        labels[scene[:, None], ends],
        torch.tensor([example.source for example in chosen])[scene],
        torch.tensor([example.fold for example in chosen])[scene],
        related[distinct],
        torch.stack([pair_geometry(copy, labels, aspect)[distinct] for copy in copies], dim=1),
    )


def _jittered(xyxy: Tensor, amount: float) -> Tensor:
    """Move each edge by a share of its box's side, as a detector would."""
    sides = (xyxy[..., 2:] - xyxy[..., :2]).tile(2)
    noise = (torch.randn_like(xyxy) * amount).clamp(-0.4, 0.4)
    return (xyxy + noise * sides).clamp(0, 1)
