"""A corpus's ordered pairs as tensors, a row to a pair, and what is true of them."""

from collections import defaultdict
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from relatum.bundle.manifest import Link
from relatum.logits import IMPOSSIBLE
from relatum_export.data.corpus import Corpus
from relatum_export.networks.geometry import IOU, jittered, mirrored, pair_geometry
from relatum_export.progress import progress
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
    judged: Tensor
    """Whether the data says which predicates hold or don't."""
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
    """The pairs that the data says something about, if only by its silence."""
    by_size = defaultdict(list)
    for number, example in enumerate(corpus.examples):
        if len(example.scene.xyxy) > 1:
            by_size[len(example.scene.xyxy)].append(number)
    batches = progress(by_size.values(), "Measuring boxes", "batch")
    parts = [_pairs(corpus, numbers, settings) for numbers in batches]
    return PairTable(*(torch.cat(part).to(training_device()) for part in zip(*parts, strict=True)))


def _pairs(corpus: Corpus, numbers: list[int], settings: Pairs) -> tuple[Tensor, ...]:
    """The columns for scenes with the same number of objects, which batch without padding."""
    chosen = [corpus.examples[number] for number in numbers]
    xyxy = torch.tensor(np.stack([example.scene.xyxy for example in chosen]))
    labels = torch.tensor(np.stack([example.scene.labels for example in chosen]))
    aspect = torch.tensor([[example.scene.size[0] / example.scene.size[1]] for example in chosen])
    related, stated, listed, kept = np.zeros((4, *labels.shape, labels.shape[1]), bool)
    for row, example in enumerate(chosen):
        source, objects = corpus.sources[example.source], example.labelled.objects
        if source.complete:
            listed[row, [objects[i].attributes is not None for i in example.scene.indices]] = True
        kept[row] = listed[row] if source.complete else source.teaches_related
        for pair in example.truth | example.false:
            stated[row, *pair], related[row, *pair] = True, pair in example.truth
    distinct = torch.tensor((kept | stated) & ~np.eye(labels.shape[1], dtype=bool))
    scene, positions = distinct.nonzero()[:, 0], distinct.nonzero()[:, 1:]
    copies = [xyxy]
    if settings.jitter:
        copies += [jittered(xyxy, settings.jitter).clamp(0, 1) for _ in range(JITTERED_COPIES)]
    if settings.mirror is not None:
        copies += [mirrored(jittered(copy, settings.jitter / 2).clamp(0, 1)) for copy in copies]
    # Every label is a trained one here, so labels are the groups.
    geometry = [pair_geometry(copy, labels, aspect) for copy in copies]
    # Idle pairs that lie apart are left to P(related). Those that touch are the hard negatives.
    judged = torch.tensor(stated) | torch.tensor(listed) & (geometry[0][..., IOU] > 0)
    return (
        torch.tensor(numbers)[scene],
        positions,
        labels[scene[:, None], positions],
        torch.tensor([example.source for example in chosen])[scene],
        torch.tensor([example.fold for example in chosen])[scene],
        torch.tensor(related)[distinct],
        judged[distinct],
        torch.stack([copy[distinct] for copy in geometry], dim=1),
        geometry[0].transpose(1, 2)[distinct],
    )


@dataclass(frozen=True)
class Truth:
    """The pairs that have a predicate to learn, or to learn the absence of."""

    pairs: PairTable
    counts: Tensor
    """`[m, predicates]`, how often each was written."""
    known: Tensor
    """`[m, predicates]`, false where a source lacks a predicate that may well be true."""
    seen: Tensor
    """`[labels, labels, predicates]`, how many pairs had each triplet."""
    habitual: Tensor
    """`[sources, predicates]`, true where a source may differ from the served answer."""

    def loss(self, logits: Tensor, rows: Tensor, link: Link) -> Tensor:
        """Each row's loss."""
        known, counts = self.known[rows], self.counts[rows]
        if link == "sigmoid":
            losses = binary_cross_entropy_with_logits(logits, counts.clamp(max=1), reduction="none")
            return (losses * known).sum(1)
        return -(logits.masked_fill(~known, IMPOSSIBLE).log_softmax(1) * counts).sum(1)


def probabilities(logits: Tensor, link: Link) -> Tensor:
    return logits.sigmoid() if link == "sigmoid" else logits.softmax(-1)


def read_truth(corpus: Corpus, table: PairTable) -> Truth:
    pairs, size = table.select(rows_where(table.judged)), len(corpus.predicates)
    stated = np.zeros((2, len(pairs), size), np.float32)
    places = zip(pairs.example.tolist(), pairs.positions.tolist(), strict=True)
    for row, (number, (subject, object_)) in enumerate(places):
        for side, written in enumerate(
            (corpus.examples[number].truth, corpus.examples[number].false)
        ):
            for predicate in written.get((subject, object_), ()):
                stated[side, row, predicate] += 1
    counts, false = torch.tensor(stated, device=table.related.device)
    complete = counts.new_tensor([source.complete for source in corpus.sources])
    listed = counts.any(1) | (complete[pairs.source] > 0)
    kept = rows_where(listed | false.any(1))
    pairs, counts, false, listed = pairs.select(kept), counts[kept], false[kept], listed[kept]

    labels = len(corpus.labels.vectors)
    seen = counts.new_zeros(labels, labels, size)
    seen.index_put_(tuple(pairs.labels.T), counts.clamp(max=1), accumulate=True)
    has = counts.new_zeros(len(corpus.sources), size).index_add(0, pairs.source, counts)
    # A source says nothing about a predicate that it lacks, but a triplet that no source
    # ever wrote is taken as false: otherwise nothing would stop `table throw chair`.
    known = (has > 0)[pairs.source] & listed[:, None] | (false > 0) | (seen[*pairs.labels.T] == 0)
    earlier = ((has > 0).cumsum(0) - (has > 0).int()) > 0
    free = torch.tensor([source.own_habits for source in corpus.sources], device=has.device)
    return Truth(pairs, counts, known, seen, earlier & free[:, None])
