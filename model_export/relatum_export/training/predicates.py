"""Trains P(predicate | boxes, labels)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from relatum.bundle.manifest import Link
from relatum.errors import FileError
from relatum.scene.labels import GENERIC
from relatum_export.data.corpus import Corpus
from relatum_export.networks.pairs import (
    Calibrated,
    ContextMlp,
    LabelTable,
    NoOpinion,
    SpatialLinear,
)
from relatum_export.progress import progress
from relatum_export.recipe import Pairs
from relatum_export.training.loop import fit, in_batches
from relatum_export.training.table import Truth, probabilities, rows_where

SWAPPED_LABELS = 0.2
"""While distilling, this share of labels is random, so that unseen pairs are copied too."""


@dataclass(frozen=True)
class Task:
    corpus: Corpus
    truth: Truth
    settings: Pairs

    @property
    def vectors(self) -> Tensor:
        return torch.tensor(self.corpus.labels.vectors)

    @property
    def rows(self) -> Tensor:
        return torch.arange(len(self.truth.pairs), device=self.truth.counts.device)

    @cached_property
    def mirrored(self) -> list[int]:
        """The column that each predicate becomes in a mirror."""
        swaps, names = self.settings.mirror or {}, self.corpus.predicates
        if unknown := {*swaps, *swaps.values()} - set(names):
            raise FileError(f"pairs.mirror: the data has no predicate {min(unknown)!r}.")
        swaps = swaps | {after: before for before, after in swaps.items()}
        return [names.index(swaps.get(name, name)) for name in names]


def train_predicates(corpus: Corpus, truth: Truth, settings: Pairs) -> tuple[nn.Module, Tensor]:
    """The net to serve, and each row's logits from a net that never saw its fold."""
    task, pairs = Task(corpus, truth, settings), truth.pairs
    train = partial(_TRAINERS[settings.model], task)
    held_out, teachers = torch.zeros_like(truth.counts), []
    for fold in progress(pairs.fold.unique(), "Cross-validating", "fold"):
        others, own = rows_where(pairs.fold != fold), rows_where(pairs.fold == fold)
        teachers.append(net := train(others if len(others) else own))
        held_out[own] = in_batches(partial(_as_labelled, task, net), own)
    return _distil(task, teachers) if settings.distil else train(task.rows), held_out


def _as_labelled(task: Task, net: nn.Module, rows: Tensor) -> Tensor:
    """Logits in the habits of each row's own source."""
    pairs = task.truth.pairs
    copy = pairs.any_copy(rows) if net.training else torch.zeros_like(rows)
    if isinstance(net, ContextMlp):
        served, habits = net.with_habits(*pairs.inputs(rows, copy), pairs.source[rows])
        logits = served + habits * task.truth.habitual[pairs.source[rows]]
    else:
        logits = net(*pairs.inputs(rows, copy))
    if task.settings.mirror:
        is_mirrored = copy >= pairs.geometry.shape[1] // 2
        return torch.where(is_mirrored[:, None], logits[:, task.mirrored], logits)
    return logits


def _backwards_loss(task: Task, net: ContextMlp, rows: Tensor) -> Tensor:
    """A side task with heads of its own: name a pair's predicate, given the pair reversed."""
    pairs = task.truth.pairs
    subject, object_ = pairs.labels[rows].T
    heads = len(task.corpus.sources) + pairs.source[rows]
    _, logits = net.with_habits(pairs.backwards[rows], object_, subject, heads)
    return task.truth.loss(logits + net.head.bias.detach(), rows, "softmax")


def _fitted(task: Task, net: ContextMlp | SpatialLinear, rows: Tensor) -> nn.Module:
    truth = task.truth
    weights = truth.counts.new_tensor([source.weight for source in task.corpus.sources])

    def loss(batch: Tensor) -> Tensor:
        logits, source = _as_labelled(task, net, batch), truth.pairs.source[batch]
        losses = truth.loss(logits, batch, task.settings.link) * weights[source]
        if contrast := task.settings.contrast:
            losses = losses + contrast * (source == 0) * truth.loss(logits, batch, "softmax")
        if task.settings.backwards and isinstance(net, ContextMlp):
            half = batch[: len(batch) // 2 + 1]
            backwards = _backwards_loss(task, net, half) * weights[truth.pairs.source[half]]
            return losses.mean() + task.settings.backwards * backwards.mean()
        return losses.mean()

    net.to(rows.device).standardise.fit(truth.pairs.geometry[rows, 0])
    fit("predicates", net, loss, rows, task.settings)
    return net


def _new_mlp(task: Task, settings: Pairs) -> ContextMlp:
    counts = task.truth.counts
    net = ContextMlp(task.vectors, counts.shape[1], settings, 2 * len(task.corpus.sources))
    net.head.bias.data = ((counts.sum(0) + 1) / (len(counts) + 2)).log().cpu()
    return net


def _mlp(task: Task, rows: Tensor) -> nn.Module:
    return _fitted(task, _new_mlp(task, task.settings), rows)


def _linear(task: Task, rows: Tensor) -> nn.Module:
    return _fitted(task, SpatialLinear(task.vectors, task.truth.seen > 0, task.settings), rows)


def _frequency(task: Task, rows: Tensor) -> nn.Module:
    """How often each label pair had each predicate; an unseen pair gets the overall shares."""
    counts = task.truth.counts[rows]
    table = torch.zeros_like(task.truth.seen)
    table.index_put_(tuple(task.truth.pairs.labels[rows].T), counts, accumulate=True)
    table += (counts.sum(0) + 1) / (counts.sum() + counts.shape[1])
    shares = table / table.sum(-1, keepdim=True)
    return LabelTable(shares.log() if task.settings.link == "softmax" else shares.logit(1e-6))


def _none(task: Task, _: Tensor) -> nn.Module:
    return NoOpinion(task.truth.counts.shape[1])


_TRAINERS: dict[str, Callable[[Task, Tensor], nn.Module]] = {
    "mlp": _mlp,
    "linear": _linear,
    "frequency": _frequency,
    "none": _none,
}


def _distil(task: Task, teachers: list[nn.Module]) -> nn.Module:
    """One net that gives the teachers' mean answer."""
    quiet = {"dropout": 0.0, "label_dropout": 0.0, "shrinkage": 0.0, "weight_decay": 0.01}
    settings = task.settings.model_copy(update=quiet | {"epochs": 2 * task.settings.epochs})
    pairs, link = task.truth.pairs, settings.link
    student = _new_mlp(task, settings).to(pairs.labels.device)
    student.standardise.fit(pairs.geometry[:, 0])

    def varied(labels: Tensor) -> Tensor:
        draw = torch.rand(labels.shape, device=labels.device)
        others = torch.randint_like(labels, len(task.corpus.labels.vectors))
        return torch.where(draw < SWAPPED_LABELS, others, labels).masked_fill(draw > 0.97, GENERIC)

    def loss(batch: Tensor) -> Tensor:
        geometry, subject, object_ = pairs.inputs(batch, pairs.any_copy(batch))
        inputs = geometry, varied(subject), varied(object_)
        with torch.no_grad():
            soft = torch.stack([probabilities(net(*inputs), link) for net in teachers]).mean(0)
        if link == "softmax":
            return nn.functional.cross_entropy(student(*inputs), soft)
        return (
            nn.functional.binary_cross_entropy_with_logits(student(*inputs), soft) * soft.shape[1]
        )

    fit("the distilled net", student, loss, task.rows, settings)
    return student


def calibrate(net: nn.Module, held_out: Tensor, truth: Truth, link: Link) -> Calibrated:
    """Fit each predicate's scale and shift to the main source's held-out logits.

    A predicate that it has few of, or none, keeps to the mean of the others.
    """
    calibrated = Calibrated(net, held_out.shape[1]).to(held_out.device)
    rows, scale, shift = rows_where(truth.pairs.source == 0), calibrated.scale, calibrated.shift
    logits, has = held_out[rows], truth.counts[rows].any(0)
    optimiser = torch.optim.LBFGS([scale, shift], max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> float:
        optimiser.zero_grad()
        losses = truth.loss(torch.where(has, calibrated.adjust(logits), logits), rows, link)
        spread = 30 * (scale - scale.mean()).square() + 3 * (shift - shift.mean()).square()
        # The pull towards no change keeps a small or separable data set from running away.
        pull = 10 * ((scale.mean() - 1) ** 2 + shift.mean() ** 2)
        loss = (losses.sum() + spread.sum() + pull) / len(rows)
        loss.backward()
        return float(loss.item())

    optimiser.step(closure)
    return calibrated.eval()


def rarity(written: Tensor, source: Tensor, scale: float) -> list[float]:
    """Minus each predicate's log count, centred so that typical scores keep their size.

    `written` is `[m, predicates]`, and a predicate is counted in the first `source` that has it.
    """
    counts = written.new_zeros(int(source.max()) + 1, written.shape[1]).index_add(
        0, source, written
    )
    own = counts.gather(0, (counts > 0).int().argmax(0, keepdim=True))[0] + 1
    offsets = scale * ((own * own.log()).sum() / own.sum() - own.log())
    return [round(value, 4) for value in offsets.tolist()]
