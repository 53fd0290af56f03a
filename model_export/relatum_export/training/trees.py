"""Trains the Open Images model: the chance that a valid triplet holds for a pair of boxes."""

from dataclasses import dataclass

import lightgbm
import torch
from torch import Tensor

from relatum.logits import IMPOSSIBLE
from relatum_export.data.corpus import Corpus
from relatum_export.networks.pairs import LabelTable
from relatum_export.networks.trees import CATEGORIES, Trees, tree_inputs
from relatum_export.progress import progress
from relatum_export.training.table import PairTable

MOST_TREES = 1000
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 10,
    "max_cat_to_onehot": 1 << 20,  # One category to a split, which ONNX can express.
    "deterministic": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class _Triplets:
    """Every valid triplet that the table's pairs could form."""

    valid: Tensor
    """`[labels, labels, predicates]`."""
    rows: Tensor
    names: Tensor
    """`[3, k]`: subject, object and predicate."""
    true: Tensor


def train_rates(corpus: Corpus, table: PairTable) -> LabelTable:
    """The label-frequency table: the share of each triplet's candidates that were true."""
    triplets = _triplets(corpus, table)
    return LabelTable(_rates(triplets, torch.ones_like(triplets.true)))


def train_trees(corpus: Corpus, table: PairTable, seed: int) -> Trees:
    triplets = _triplets(corpus, table)
    inputs = tree_inputs(table.geometry[triplets.rows, 0], *triplets.names)

    def dataset(chosen: Tensor, rates: Tensor) -> lightgbm.Dataset:
        columns = inputs, triplets.true, rates[*triplets.names]
        features, labels, start = (column[chosen].cpu().numpy() for column in columns)
        return lightgbm.Dataset(features, labels, init_score=start, categorical_feature=CATEGORIES)

    parameters, held_out = PARAMETERS | {"seed": seed}, table.fold[triplets.rows] == 0
    rates = _rates(triplets, ~held_out)
    ticks = iter(progress(range(2 * MOST_TREES), "Growing trees", "tree"))

    def tick(_: object) -> None:
        next(ticks)

    trial = lightgbm.train(
        parameters,
        dataset(~held_out, rates),
        MOST_TREES,
        valid_sets=[dataset(held_out, rates)],
        callbacks=[lightgbm.early_stopping(50, verbose=False), tick],
    )
    rates = _rates(triplets, everything := torch.ones_like(held_out))
    booster = lightgbm.train(
        parameters, dataset(everything, rates), trial.best_iteration, callbacks=[tick]
    )
    return Trees(booster, LabelTable(rates), len(corpus.predicates))


def _triplets(corpus: Corpus, table: PairTable) -> _Triplets:
    labels, device = len(corpus.labels.vectors), table.labels.device
    valid = torch.zeros(labels, labels, len(corpus.predicates), dtype=torch.bool, device=device)
    valid[*torch.tensor(sorted(corpus.valid)).T] = True
    rows, predicates = valid[*table.labels.T].nonzero().T
    places = zip(
        table.example[rows].tolist(),
        table.positions[rows].tolist(),
        predicates.tolist(),
        strict=True,
    )
    true = [
        predicate in corpus.examples[number].truth.get((subject, object_), ())
        for number, (subject, object_), predicate in places
    ]
    names = torch.cat([table.labels[rows].T, predicates[None]])
    return _Triplets(valid, rows, names, torch.tensor(true, device=device))


def _rates(triplets: _Triplets, chosen: Tensor) -> Tensor:
    names, true = tuple(triplets.names[:, chosen]), triplets.true[chosen].float()
    blank = torch.zeros_like(triplets.valid, dtype=torch.float32)
    hits = blank.index_put(names, true, accumulate=True)
    tries = blank.index_put(names, torch.ones_like(true), accumulate=True)
    rates = (hits + 2 * true.mean()) / (tries + 2)
    return rates.logit(1e-4).masked_fill(~triplets.valid, IMPOSSIBLE)
