"""Networks that read boxes and labels, and no pixels.

Each takes geometry `[m, FEATURES]` and the subjects' and objects' label rows `[m]`.
"""

import torch
from torch import Tensor, nn

from relatum.scene.labels import GENERIC
from relatum_export.networks.context import LabelContext, make_classifier
from relatum_export.networks.geometry import FEATURES, PAPER_FEATURES, pair_geometry
from relatum_export.recipe import Pairs


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def fit(self, sample: Tensor) -> None:
        self.mean.copy_(sample.mean(0))
        self.scale.copy_(1 / sample.std(0, correction=0).clamp(min=0.05))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


class ContextMlp(nn.Module):
    """An MLP on the geometry, each layer scaled and shifted by the label context.

    While training, each source adds a head of its own for its labelling habits. Those
    heads are not served.
    """

    def __init__(self, vectors: Tensor, outputs: int, settings: Pairs, sources: int) -> None:
        super().__init__()
        width, self.shrinkage = settings.width, settings.shrinkage
        self.standardise = Standardise(FEATURES)
        self.context = LabelContext(vectors, settings.context, settings.label_dropout)
        self.layers = nn.ModuleList(
            nn.Linear(n, width) for n in [FEATURES] + [width] * (settings.layers - 1)
        )
        self.films = nn.ModuleList(nn.Linear(settings.context, 2 * width) for _ in self.layers)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(width + settings.context, outputs)
        self.habits = nn.ModuleList(
            nn.Linear(self.head.in_features, outputs) for _ in range(sources)
        )
        for parameter in self.habits.parameters():
            nn.init.zeros_(parameter)

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        logits: Tensor = self.head(self._hidden(geometry, subject, object_))
        return logits

    def with_habits(
        self, geometry: Tensor, subject: Tensor, object_: Tensor, source: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The served logits, and what each row's source adds to them."""
        hidden = self._hidden(geometry, subject, object_)
        served = self.head(hidden)
        habits = torch.zeros_like(served)
        for number in source.unique().tolist():
            habits[source == number] = self.habits[number](hidden[source == number])
        return served, habits

    def _hidden(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        hidden = self._layers(geometry, self.context(subject, object_))
        if self.training or not self.shrinkage:
            return hidden
        generic = torch.full_like(subject, GENERIC)
        return hidden.lerp(self._layers(geometry, self.context(generic, generic)), self.shrinkage)

    def _layers(self, geometry: Tensor, context: Tensor) -> Tensor:
        hidden = self.standardise(geometry)
        for layer, film in zip(self.layers, self.films, strict=True):
            scale, shift = film(context).chunk(2, dim=-1)
            hidden = torch.relu(layer(hidden) * (1 + scale) + shift)
        dropped: Tensor = self.dropout(torch.cat([hidden, context], dim=-1))
        return dropped


class RelatedNet(nn.Module):
    """P(related). It runs on every pair, so it is narrow, and labels enter by addition."""

    def __init__(self, vectors: Tensor, width: int, label_dropout: float) -> None:
        super().__init__()
        self.standardise = Standardise(FEATURES)
        self.context = LabelContext(vectors, width, label_dropout)
        self.shape = nn.Linear(FEATURES, width)
        self.mix = nn.Linear(2 * width, width)
        self.head = nn.Linear(width, 1)

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        context = self.context(subject, object_)
        shape = self.shape(self.standardise(geometry)).relu()
        logits: Tensor = self.head(self.mix(torch.cat([shape, context], dim=-1)).relu())
        return logits[..., 0]


class SpatialLinear(nn.Module):
    """The paper's spatial models: linear classifiers on its 14 features."""

    def __init__(self, vectors: Tensor, seen: Tensor, settings: Pairs) -> None:
        super().__init__()
        self.standardise = Standardise(FEATURES)
        self.context = (
            LabelContext(vectors, settings.context, settings.label_dropout)
            if settings.classes == "context"
            else None
        )
        self.classifier = make_classifier(
            settings.classes, PAPER_FEATURES + 1, seen, settings.context
        )

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        features = self.standardise(geometry)[:, None, :PAPER_FEATURES]
        # The constant lets the context move each classifier's bias too.
        features = nn.functional.pad(features, (0, 1), value=1.0)
        context = self.context(subject, object_) if self.context else None
        logits: Tensor = self.classifier(features, context, subject, object_)
        return logits


class LabelTable(nn.Module):
    """Logits looked up by the two labels alone."""

    table: Tensor

    def __init__(self, logits: Tensor) -> None:
        """`logits` is `[labels, labels, predicates]`."""
        super().__init__()
        self.labels = len(logits)
        self.register_buffer("table", logits.flatten(0, 1))

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        return self.table[subject * self.labels + object_]


class NoOpinion(nn.Module):
    """Zero logits, for the paper's models that read pixels alone."""

    def __init__(self, predicates: int) -> None:
        super().__init__()
        self.predicates = predicates

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        return geometry[:, :1].expand(-1, self.predicates) * 0


class Calibrated(nn.Module):
    """Another network, with each predicate's logit scaled and shifted."""

    def __init__(self, net: nn.Module, predicates: int) -> None:
        super().__init__()
        self.net = net
        self.scale = nn.Parameter(torch.ones(predicates))
        self.shift = nn.Parameter(torch.zeros(predicates))

    def adjust(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.shift

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        return self.adjust(self.net(geometry, subject, object_))


class WithPrior(nn.Module):
    """Another network, with its probabilities multiplied by a prior from two label tables."""

    def __init__(self, net: nn.Module, by_subject: Tensor, by_object: Tensor) -> None:
        super().__init__()
        self.net = net
        self.tables = nn.ParameterList([by_subject, by_object])

    def forward(self, geometry: Tensor, subject: Tensor, object_: Tensor) -> Tensor:
        prior = self.tables[0][subject] + self.tables[1][object_]
        logits: Tensor = self.net(geometry, subject, object_) + prior.clamp(min=0.01).log()
        return logits


class EveryPair(nn.Module):
    """A scene's geometry and P(related), for all ordered pairs at once."""

    def __init__(self, related: RelatedNet | None) -> None:
        super().__init__()
        self.related = related

    def forward(
        self, xyxy: Tensor, labels: Tensor, aspect: Tensor, groups: Tensor
    ) -> tuple[Tensor, Tensor]:
        geometry = pair_geometry(xyxy, groups, aspect)
        if self.related is None:
            return geometry, torch.ones_like(geometry[..., 0])
        return geometry, self.related(geometry, labels[:, None], labels[None]).sigmoid()
