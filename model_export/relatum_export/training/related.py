"""Trains P(related | boxes, labels) on every ordered pair."""

import torch
from torch import Tensor, nn

from relatum_export.data.corpus import Corpus
from relatum_export.networks.pairs import RelatedNet
from relatum_export.recipe import Recipe
from relatum_export.training.loop import fit, parameter_groups
from relatum_export.training.table import PairTable


def train_related(corpus: Corpus, table: PairTable, recipe: Recipe, rows: Tensor) -> RelatedNet:
    vectors = torch.tensor(corpus.labels.vectors)
    net = RelatedNet(vectors, recipe.related.width, recipe.related.label_dropout).to(rows.device)
    net.standardise.fit(table.geometry[rows, 0])
    weights = table.geometry.new_tensor([source.weight for source in corpus.sources])
    # There are pairs to spare, so a lighter source is sampled less, which also saves time.
    share = (weights / weights.max())[table.source[rows]] ** 2
    rows = rows[torch.rand_like(share) < share]
    # Sources differ in how many pairs they label. The first one's habit is the one served.
    thoroughness = nn.Parameter(torch.zeros_like(weights))

    def loss(batch: Tensor) -> Tensor:
        source = table.source[batch]
        logits = net(*table.inputs(batch, table.any_copy(batch))) + thoroughness[source] * (
            source > 0
        )
        return nn.functional.binary_cross_entropy_with_logits(logits, table.related[batch].float())

    fit(
        "related",
        net,
        loss,
        rows,
        recipe.related,
        parameter_groups([*net.parameters(), thoroughness]),
    )
    return net
