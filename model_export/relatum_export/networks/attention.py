"""Pooling a feature map: by its mean, by attention (AT), or by context-aware attention (CAT)."""

from torch import Tensor, nn

from relatum_export.networks.context import ContextWeights

EPSILON = 1e-2


class AttentionPooling(nn.Module):
    """`a = relu(w_att · h + b)`, normalised over the cells.

    AT has one `w_att`. CAT has one for each predicate, adapted by the label context.
    """

    def __init__(self, channels: int, predicates: int, context: int, per_predicate: bool) -> None:
        super().__init__()
        self.per_predicate = per_predicate
        self.weights = (
            ContextWeights(channels, predicates, context)
            if per_predicate
            else ContextWeights(channels, 1, 0)
        )
        self.bias = nn.Parameter(self.weights.shared.new_ones(()))

    def forward(self, cells: Tensor, context: Tensor | None) -> Tensor:
        """Cells `[m, cells, channels]` to weights `[m, 1 or predicates, cells]` that sum to 1."""
        weights = self.weights(context if self.per_predicate else None)
        raw: Tensor = (weights @ cells.transpose(1, 2) + self.bias).relu() + EPSILON
        return raw / raw.sum(-1, keepdim=True)
