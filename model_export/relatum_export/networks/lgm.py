"""Context-LGM: an object's state, from the object and the surroundings that go with it."""

import torch
from torch import Tensor, nn

from relatum.logits import IMPOSSIBLE
from relatum.scene.labels import GENERIC
from relatum_export.networks.regions import Projection, box_mask, pooling_weights

WIDTH, HEADS, LAYERS, TEMPERATURE = 128, 4, 2, 30
OBJECT_GRID, CONTEXT_GRID = 3, 7
"""The context is pooled to 7x7 tokens, which is what keeps 20 objects cheap."""


class Posterior(nn.Module):
    """A Gaussian latent. It is sampled in training, and is its mean otherwise."""

    def __init__(self, features: int, stochastic: bool) -> None:
        super().__init__()
        self.stochastic = stochastic
        self.mean = nn.Linear(features, WIDTH)
        self.log_variance = nn.Linear(features, WIDTH)
        nn.init.zeros_(self.log_variance.weight)
        nn.init.constant_(self.log_variance.bias, -4.0)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The latent `[n, WIDTH]`, and its mean KL divergence from the unit Gaussian."""
        mean = self.mean(features)
        if not (self.training and self.stochastic):
            return mean, mean.new_zeros(())
        log_variance = self.log_variance(features)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2
        return mean + torch.randn_like(mean) * (log_variance / 2).exp(), divergence


class Affinity(nn.Module):
    """Multi-head attention weights, with one matrix for both queries and keys."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query_key = nn.Linear(WIDTH, WIDTH, bias=False)
        self.value = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, tokens: Tensor, query: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Weights `[n, heads, queries, tokens]` and values `[n, heads, tokens, WIDTH / heads]`."""
        tokens = self.norm(tokens)
        keys = _split(self.query_key(tokens))
        queries = keys if query is None else _split(self.query_key(self.norm(query)))
        weights = (queries @ keys.transpose(2, 3) / TEMPERATURE).softmax(-1)
        return weights, _split(self.value(tokens))


def _split(tokens: Tensor) -> Tensor:
    return tokens.reshape(-1, tokens.shape[1], HEADS, WIDTH // HEADS).transpose(1, 2)


def _merge(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).reshape(-1, heads.shape[2], WIDTH)


class ContextLayer(nn.Module):
    """One layer of the contextual posterior Transformer. It has no feed-forward part."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.cross = Affinity(), Affinity()

    def forward(self, tokens: Tensor, object_: Tensor) -> Tensor:
        weights, values = self.own(tokens)
        tokens = tokens + _merge(weights @ values)
        # Cross-attention mixes no tokens: its affinities are a spatial mask on the values.
        weights, values = self.cross(tokens, object_[:, None])
        return tokens + _merge(weights.sum(2)[..., None] * values * tokens.shape[1])


class ContextLgm(nn.Module):
    """`variant` removes parts, for the ablation: see docs/attributes.md."""

    offered: Tensor
    kept: Tensor

    def __init__(
        self, projection: Projection, labels: int, attributes: int, variant: str, dropout: float
    ) -> None:
        super().__init__()
        self.variant, self.projection = variant, projection
        channels, generative = projection.channels, variant == "generative"
        self.dropout = nn.Dropout(dropout)
        self.object = Posterior(OBJECT_GRID**2 * channels // 4 + channels, generative)
        self.parts = nn.Linear(channels, channels // 4)
        self.shape = nn.Linear(8, WIDTH)
        self.embed = nn.Linear(channels, WIDTH)
        depth = LAYERS if variant in ("transformer", "generative") else 0
        self.layers = nn.ModuleList(ContextLayer() for _ in range(depth))
        self.context = Posterior(WIDTH, generative)
        self.background = Posterior(channels, generative)
        self.decoder = nn.Linear(3 * WIDTH, 2 * channels)
        self.classifier = nn.Linear(2 * WIDTH, attributes)
        self.by_neighbours = nn.Parameter(torch.zeros(2 * labels, attributes))

    def offer(self, offered: Tensor, kept: Tensor) -> None:
        """Serve only the attributes `kept`, each for the labels in `offered` `[labels, kept]`."""
        self.register_buffer("offered", torch.where(offered, 0.0, IMPOSSIBLE))
        self.register_buffer("kept", kept)

    def forward(self, maps: Tensor, xyxy: Tensor, labels: Tensor, aspect: Tensor) -> Tensor:
        """One photo's map `[1, C, cells, cells]` and boxes `[n, 4]` to logits `[n, kept]`."""
        cells = self.projection(maps)
        parts, scene = self.regions(cells, xyxy, maps.shape[-1])
        logits, _ = self.score(parts, scene, xyxy, aspect[:, None])
        logits = logits + neighbours(xyxy, labels, len(self.offered)) @ self.by_neighbours
        return logits[:, self.kept] + self.offered[labels]

    @staticmethod
    def regions(cells: Tensor, xyxy: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """The objects' RoIs `[n, 9, channels]` and the pooled map `[1, 49, channels]`."""
        frame = xyxy.new_tensor([[0, 0, 1, 1]])
        parts = pooling_weights(xyxy, side, OBJECT_GRID) @ cells[0]
        return parts, pooling_weights(frame, side, CONTEXT_GRID) @ cells

    def score(
        self, parts: Tensor, scene: Tensor, xyxy: Tensor, aspect: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Every attribute's logits, and the KL and reconstruction losses together."""
        features = torch.cat(
            [self.parts(self.dropout(parts)).flatten(1), self.dropout(parts.mean(1))], 1
        )
        object_, divergence = self.object(features)
        object_ = object_ + self.shape(_shape(xyxy, aspect))
        inside = box_mask(xyxy, CONTEXT_GRID)[..., None]
        tokens = self.embed(self.dropout(scene)) * (1 - inside)
        for layer in self.layers:
            tokens = layer(tokens, object_)
        context, context_divergence = self.context(tokens.mean(1))
        context = context * (self.variant != "object")
        logits = self.classifier(self.dropout(torch.cat([object_, context], dim=1).relu()))
        if not (self.training and self.variant == "generative"):
            return logits, divergence
        background, background_divergence = self.background(scene.mean(1))
        near, far = self.decoder(torch.cat([object_, context, background], 1))[:, None].chunk(2, 2)
        reconstruction = nn.functional.mse_loss(near * inside + far * (1 - inside), scene)
        return logits, divergence + context_divergence + background_divergence + reconstruction


class SideBySide(nn.Module):
    """Several nets on one map, with their attributes in one row."""

    def __init__(self, nets: list[ContextLgm]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, maps: Tensor, xyxy: Tensor, labels: Tensor, aspect: Tensor) -> Tensor:
        return torch.cat([net(maps, xyxy, labels, aspect) for net in self.nets], dim=1)


class WithProbe(nn.Module):
    """The mean of those nets' logits and a linear probe's, on a trunk that pools regions itself."""

    def __init__(self, nets: SideBySide, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.nets, self.weight, self.bias = nets, nn.Parameter(weight), nn.Parameter(bias)

    @staticmethod
    def features(regions: Tensor) -> Tensor:
        """Of `[n, len(REGIONS), width]`: the box, the box with a margin, and the whole photo."""
        used = regions[:, [0, 3, 4]]
        return (used / used.square().sum(-1, keepdim=True).sqrt()).flatten(1)

    def forward(
        self, maps: Tensor, xyxy: Tensor, labels: Tensor, aspect: Tensor, regions: Tensor
    ) -> Tensor:
        logits: Tensor = self.nets(maps, xyxy, labels, aspect)
        probed = self.features(regions) @ self.weight.T + self.bias
        return torch.where(logits > IMPOSSIBLE / 2, (logits + probed) / 2, logits)


def neighbours(xyxy: Tensor, labels: Tensor, rows: int) -> Tensor:
    """How much objects of each label touch each object, and how much from below: `[n, 2 * rows]`.

    This is not in the paper, which has no labelled boxes: a chair under a person says a lot.
    """
    low, high = xyxy[:, None, :2], xyxy[:, None, 2:]
    overlap = (torch.minimum(high, xyxy[:, 2:]) - torch.maximum(low, xyxy[:, :2])).relu()
    area = (high - low)[..., 0] * (high - low)[..., 1]
    touch = (overlap[..., 0] * overlap[..., 1] / torch.minimum(area, area.T) * 5).clamp(max=1)
    touch = touch * (1 - (labels[:, None] == labels).float()) * (labels > GENERIC).float()
    middle = (low + high)[..., 1] / 2
    below = ((middle.T - middle) / (high - low)[..., 1]).clamp(-1, 1)
    by_label = (labels[:, None] == torch.arange(rows, device=labels.device)).float()
    return torch.cat([(touch @ by_label).clamp(max=1), (touch * below @ by_label).clamp(-1, 1)], 1)


def _shape(xyxy: Tensor, aspect: Tensor) -> Tensor:
    """The box's place and proportions, which RoI pooling throws away: `[n, 8]`."""
    log_size = (xyxy[:, 2:] - xyxy[:, :2]).clamp(min=0.01).log()
    proportion = log_size[:, :1] - log_size[:, 1:] + aspect.log()
    return torch.cat([4 * xyxy - 2, log_size + 1, 3 * proportion + 2, 3 * proportion.abs() - 2], 1)
