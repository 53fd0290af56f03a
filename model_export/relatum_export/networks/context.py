"""The label context, and classifiers whose weights depend on it (Zhuang et al., 2017)."""

import torch
from torch import Tensor, nn

from relatum.scene.labels import GENERIC


class LabelContext(nn.Module):
    """`c = relu(Q [e(subject); e(object)])`, with `Q` split into its two halves."""

    vectors: Tensor

    def __init__(self, vectors: Tensor, width: int, label_dropout: float = 0.0) -> None:
        super().__init__()
        # Unit vectors have tiny entries, which would make Q slow to learn.
        self.register_buffer("vectors", vectors * vectors.shape[1] ** 0.5 / 2, persistent=False)
        self.label_dropout = label_dropout
        self.halves = nn.Linear(vectors.shape[1], 2 * width)
        self.tables: nn.ParameterList | None = None

    def precompute(self) -> None:
        """Swap the word vectors for two small tables, a row to a label."""
        halves = self.halves(self.vectors).detach().chunk(2, dim=1)
        self.tables = nn.ParameterList(half.clone() for half in halves)

    def forward(self, subject: Tensor, object_: Tensor) -> Tensor:
        """Label rows that broadcast to `[...]`, to contexts `[..., width]`."""
        first, second = self.tables or self.halves(self.vectors).chunk(2, dim=1)
        return torch.relu(self._rows(first, subject) + self._rows(second, object_))

    def _rows(self, table: Tensor, labels: Tensor) -> Tensor:
        if self.training:  # Hiding some labels is what teaches the generic row.
            hidden = torch.rand(labels.shape, device=labels.device) < self.label_dropout
            labels = labels.masked_fill(hidden, GENERIC)
        return nn.functional.embedding(labels, table)


class ContextWeights(nn.Module):
    """`w_p = w̄_p + V_p c`: a weight vector for each predicate, adapted to the two labels."""

    def __init__(self, features: int, predicates: int, context: int) -> None:
        super().__init__()
        self.shape = (predicates, features)
        self.shared = nn.Parameter(torch.randn(1, predicates * features) * 0.01)
        self.adapted = nn.Parameter(torch.zeros(context, predicates * features))

    def forward(self, context: Tensor | None) -> Tensor:
        """`[m, context]` to `[m, predicates, features]`; with None, `[1, predicates, features]`."""
        weights = self.shared if context is None else self.shared + context @ self.adapted
        return weights.reshape(-1, *self.shape)


class Classifier(nn.Module):
    """Linear classifiers: one to a predicate, adapted by context if there is one."""

    def __init__(self, features: int, predicates: int, context: int) -> None:
        super().__init__()
        self.weights = ContextWeights(features, predicates, context)
        self.bias = nn.Parameter(torch.zeros(predicates))

    def forward(self, features: Tensor, context: Tensor | None, *_: Tensor) -> Tensor:
        """Features `[m, 1 or predicates, features]` to logits `[m, predicates]`."""
        logits: Tensor = (self.weights(context) * features).sum(-1) + self.bias
        return logits


class TripletClassifier(nn.Module):
    """The paper's second baseline: one class for each whole triplet seen in training."""

    classes: Tensor

    def __init__(self, features: int, seen: Tensor) -> None:
        """`seen` is bool `[labels, labels, predicates]`."""
        super().__init__()
        self.labels = len(seen)
        classes = seen.flatten().cumsum(0).reshape(seen.shape) * seen  # 0 is "never seen".
        self.register_buffer("classes", classes.flatten(0, 1).int(), persistent=False)
        self.linear = nn.Linear(features, int(seen.sum()) + 1)

    def forward(
        self, features: Tensor, _: Tensor | None, subject: Tensor, object_: Tensor
    ) -> Tensor:
        """Each pair's triplets' log probabilities, among all triplets."""
        every: Tensor = self.linear(features[:, 0]).log_softmax(-1)
        classes = self.classes[subject * self.labels + object_].long()
        return every.gather(1, classes)


def make_classifier(
    classes: str, features: int, seen: Tensor, context: int
) -> Classifier | TripletClassifier:
    if classes == "triplet":
        return TripletClassifier(features, seen)
    return Classifier(features, seen.shape[-1], context if classes == "context" else 0)
