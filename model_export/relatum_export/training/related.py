"""Trains P(related | boxes, labels) on every ordered pair."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from relatum_export.data.corpus import Corpus
from relatum_export.networks.geometry import IOU
from relatum_export.networks.pairs import RelatedNet
from relatum_export.recipe import Related
from relatum_export.training.loop import fit, parameter_groups
from relatum_export.training.table import PairTable, rows_where


def train_related(corpus: Corpus, table: PairTable, settings: Related) -> RelatedNet:
    # There are pairs to spare, so a lighter source is sampled less, which also saves time.
    weights = table.geometry.new_tensor([s.weight * s.teaches_related for s in corpus.sources])
    share = (weights / weights.max())[table.source] ** 2
    table = _with_distractors(table.select(rows_where(torch.rand_like(share) < share)), corpus)
    vectors = torch.tensor(corpus.labels.vectors)
    net = RelatedNet(vectors, settings.width, settings.label_dropout).to(weights.device)
    net.standardise.fit(table.geometry[:, 0])
    # Sources differ in how many pairs they label. The first one's habit is the one served.
    thoroughness = nn.Parameter(torch.zeros_like(weights))

    def loss(batch: Tensor) -> Tensor:
        source, logits = table.source[batch], net(*table.inputs(batch, table.any_copy(batch)))
        logits = logits + thoroughness[source] * (source > 0)
        return nn.functional.binary_cross_entropy_with_logits(logits, table.related[batch].float())

    groups = parameter_groups([*net.parameters(), thoroughness])
    fit("P(related)", net, loss, torch.arange(len(table), device=weights.device), settings, groups)
    return net


def _with_distractors(table: PairTable, corpus: Corpus) -> PairTable:
    """Give a source's label pairs the boxes of unrelated pairs that lie apart.

    In a source that lists a knife only when someone uses it, every knife is related, however
    far away. Left alone, the net would learn that.
    """
    apart = rows_where(~table.related & (table.geometry[:, 0, IOU] == 0))
    for number, source in enumerate(corpus.sources):
        own = rows_where(table.related & (table.source == number)).repeat(source.distractors)
        if len(own) and len(apart):
            boxes = table.select(apart[torch.randint_like(own, len(apart))])
            table = table.joined(replace(boxes, labels=table.labels[own], source=table.source[own]))
    return table
