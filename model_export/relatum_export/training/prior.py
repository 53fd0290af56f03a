"""Lu's language prior, `W_p [e(subject); e(object)] + b_p`, as a term of the logits."""

from pathlib import Path

import torch
from scipy.io import loadmat
from torch import Tensor, nn

from relatum.errors import FileError
from relatum_export.data.corpus import Corpus
from relatum_export.data.vrd import read_names
from relatum_export.networks.pairs import WithPrior
from relatum_export.recipe import Schedule
from relatum_export.training.loop import fit
from relatum_export.training.table import Truth


def add_prior(net: nn.Module, choice: str, corpus: Corpus, truth: Truth, root: Path) -> nn.Module:
    """`choice` is `fitted`, or the path of Lu's `Wb.mat`."""
    vectors = truth.counts.new_tensor(corpus.labels.vectors)
    if choice == "fitted":
        linear = _fitted(vectors, truth)
        weight, bias = linear.weight.detach(), linear.bias.detach()
    else:
        weight, bias = map(vectors.new_tensor, _published(root / choice, corpus, root))
    first, second = weight.chunk(2, dim=1)
    return WithPrior(net, vectors @ first.T + bias, vectors @ second.T)


def _published(path: Path, corpus: Corpus, root: Path) -> tuple[object, object]:
    matrices = loadmat(path)
    if (
        corpus.sources[0].format != "vrd"
        or matrices["W"].shape[1] != 2 * corpus.labels.vectors.shape[1]
    ):
        raise FileError(f"{path} needs VRD as the data and 300-d word2vec as labels.vectors.")
    _, names = read_names(root / corpus.sources[0].train)
    order = [names.index(name) for name in corpus.predicates]
    return matrices["W"][order], matrices["B"][order, 0]


def _fitted(vectors: Tensor, truth: Truth) -> nn.Linear:
    """Least squares on each pair's log counts, so that it grows gently, as Lu's does."""
    linear = nn.Linear(2 * vectors.shape[1], truth.counts.shape[1]).to(vectors.device)
    labels = truth.pairs.labels

    def loss(batch: Tensor) -> Tensor:
        target = 1 + truth.seen[*labels[batch].T].log1p()
        return nn.functional.mse_loss(linear(vectors[labels[batch]].flatten(1)), target)

    rows = torch.arange(len(labels), device=labels.device)
    fit("prior", linear, loss, rows, Schedule(epochs=10, learning_rate=2e-2))
    return linear
