"""What the related pairs' predicates are, and what each source is silent about."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from relatum.bundle.manifest import Link
from relatum.logits import IMPOSSIBLE
from relatum_export.data.corpus import Corpus
from relatum_export.training.table import PairTable, rows_where


@dataclass(frozen=True)
class Truth:
    """The related pairs that have a predicate to learn."""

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
    pairs, device = table.select(rows_where(table.related)), table.related.device
    written = [
        (row, predicate)
        for row, (number, positions) in enumerate(
            zip(pairs.example.tolist(), pairs.positions.tolist(), strict=True)
        )
        for predicate in corpus.examples[number].truth[positions[0], positions[1]]
    ]
    counts = torch.zeros(len(pairs), len(corpus.predicates), device=device)
    places = tuple(torch.tensor(written, device=device).T)
    counts.index_put_(places, counts.new_ones(()), accumulate=True)
    kept = rows_where(counts.any(1))
    pairs, counts = pairs.select(kept), counts[kept]

    labels = len(corpus.labels.vectors)
    seen = counts.new_zeros(labels, labels, counts.shape[1])
    seen.index_put_(tuple(pairs.labels.T), counts.clamp(max=1), accumulate=True)
    has = counts.new_zeros(len(corpus.sources), counts.shape[1]).index_add(0, pairs.source, counts)
    # A source says nothing about a predicate that it lacks, but a triplet that no source
    # ever wrote is taken as false: otherwise nothing would stop `table throw chair`.
    known = (has > 0)[pairs.source] | (seen[*pairs.labels.T] == 0)
    earlier = ((has > 0).cumsum(0) - (has > 0).int()) > 0
    free = torch.tensor([source.own_habits for source in corpus.sources], device=device)
    return Truth(pairs, counts, known, seen, earlier & free[:, None])
