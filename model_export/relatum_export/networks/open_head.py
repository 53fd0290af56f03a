"""`head.onnx`: the members' scores for trained predicates, and the trunk's own for any other."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from relatum.encoders.regions import CELLS
from relatum.scene.labels import GENERIC
from relatum_export.networks.any_words import (
    GEOMETRY,
    GRID,
    LABEL_CHANNELS,
    REGION_CHANNELS,
    Ensemble,
    Pixels,
    Whitening,
    union_cells,
)
from relatum_export.networks.regions import Projection

TEMPERATURE = 110
"""SigLIP's own scale for a cosine."""
REGION_SHARES, LABEL_SHARE = (0.15, 0.2, 0.3, 0.35, 0.0), 0.1
"""What each region, and the object's label, adds to a pair's gist."""
TYPICAL = 6.0
"""Minus the log of a typical verb's share among the everyday ones."""
DOUBT = 1.5
"""Over the share that members are not trusted with, it is the lowest logit that they may give."""
CUES = 8
SURE = 0.25
"""A presence above this counts as 1, since small things are hard to see even where they are."""
NEARNESS = 12.0
"""How sharply an unseen phrase follows the trained predicates nearest to it."""


class ZeroShot(nn.Module):
    """What the frozen trunk says by itself. Only means and principal components are fitted."""

    means: Tensor
    everyday: Tensor
    nouns: Tensor
    shares: Tensor

    def __init__(self, regions: Tensor, labels: Whitening, everyday: Tensor, nouns: Tensor) -> None:
        """From a sample `[m, len(REGIONS), width]`, and vectors of everyday verbs and nouns."""
        super().__init__()
        regions = normalize(regions, dim=-1)
        self.labels = labels
        self.regions = Whitening(regions.flatten(0, 1), REGION_CHANNELS, 0.5)
        self.register_buffer("means", regions.mean(0))
        self.register_buffer("everyday", everyday)
        self.register_buffer("nouns", labels.centred(nouns))
        self.register_buffer("shares", torch.tensor(REGION_SHARES)[:, None])

    def forward(
        self, regions: Tensor, words: Tensor, boxes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The regions' components, the pair's gist `[m, width + 1]`, and cues for `Presence`."""
        regions = regions / regions.square().sum(-1, keepdim=True).sqrt()
        # Every photo leans to some words. Taking the mean away names 5 more verbs in 100.
        own, labels = regions - self.means, self.labels.centred(words)
        gist = TEMPERATURE * ((own * self.shares).sum(1) + LABEL_SHARE * labels[:, 1])
        level = TYPICAL - _logsumexp(gist @ self.everyday.T)
        cosines = [(labels * own[:, :2]).sum(-1), (words * regions[:, :2]).sum(-1)]
        cosines += [(labels * own[:, [region]]).sum(-1) for region in (2, 4)]
        sizes = (CELLS * (boxes[..., 2:] - boxes[..., :2]) + 0.5).log()
        rivals = _logsumexp(TEMPERATURE * own[:, :2] @ self.nouns.T) / 4
        around = (words * (regions[:, :2] - regions[:, 2:3])).sum(-1, keepdim=True)
        cues = torch.cat([30 * torch.stack(cosines, dim=-1), 30 * around, rivals, sizes], dim=-1)
        return self.regions(regions).flatten(1), torch.cat([gist, level], dim=1), cues

    @staticmethod
    def match(gist: Tensor, phrases: Tensor) -> Tensor:
        """`[m, p]`: each phrase's log odds against the everyday verbs, whichever were asked."""
        return gist[:, :-1] @ phrases.T + gist[:, -1:]


def _logsumexp(logits: Tensor) -> Tensor:
    top = logits.amax(-1, keepdim=True)
    return top + (logits - top).exp().sum(-1, keepdim=True).log()


class Presence(nn.Module):
    """The chance that each of a pair's boxes shows what its label says."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.label, self.region = (
            nn.Linear(LABEL_CHANNELS, width),
            nn.Linear(REGION_CHANNELS, width),
        )
        self.layers = nn.Sequential(nn.Linear(CUES + 2 * width, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, cues: Tensor, labels: Tensor, components: Tensor) -> Tensor:
        """`[m, 2]`. Zero `labels` leave it the trunk's cues alone, which suit any label."""
        label = self.label(labels) - self.label.bias
        region = self.region(components[:, : 2 * REGION_CHANNELS].reshape(-1, 2, REGION_CHANNELS))
        logits: Tensor = self.layers(torch.cat([cues, label, label * region], dim=-1))
        return logits[..., 0].sigmoid()


def presence_factor(chances: Tensor, is_labelled: Tensor | float = 1.0) -> Tensor:
    """What a pair's scores are multiplied by, from its boxes' chances `[m, 2]`."""
    each = 1 - is_labelled * (1 - chances)
    return (each[:, 0] * each[:, 1] / SURE).clamp(max=1).square()


class AnyPhrase(nn.Module):
    """A logit for any phrase, from the trunk's match and the nearest trained predicates' logits."""

    trained: Tensor
    is_verb: Tensor
    means: Tensor
    rates: Tensor

    def __init__(self, trained: Tensor, is_verb: Tensor, rates: Tensor, means: Tensor) -> None:
        """`rates` are the trained ones' mean chances; `means` are of everyday places and verbs."""
        super().__init__()
        self.register_buffer("rates", rates + 1e-4)
        self.register_buffer("means", means)
        self.register_buffer("is_verb", is_verb)
        self.register_buffer("trained", trained)
        self.weights = nn.Parameter(torch.tensor([[0, 0, 0, -3.0]] * 2))

    def centred(self, vectors: Tensor, verbs: Tensor) -> Tensor:
        """Unit vectors without what all phrases of their kind share."""
        own = vectors - self.means[0] - verbs[:, None] * (self.means[1] - self.means[0])
        return own / own.square().sum(-1, keepdim=True).sqrt()

    def similarities(self, phrases: Tensor, verbs: Tensor) -> Tensor:
        """`[p, trained]`. No trained predicate counts as near to itself."""
        cosines = self.centred(phrases, verbs) @ self.centred(self.trained, self.is_verb).T
        return torch.where(cosines > 0.999, -1.0, cosines)

    def terms(self, match: Tensor, logits: Tensor, similarities: Tensor) -> Tensor:
        """`[m, p, 4]`, from matches `[m, p]`, trained logits, and similarities `[p, trained]`."""
        weights, nearest = (NEARNESS * similarities).softmax(-1).T, similarities.amax(-1)
        usual = self.rates @ weights
        near = ((logits.sigmoid() @ weights + 0.1 * usual) / usual).log()
        return torch.stack([match, near, near * nearest, 1 + 0 * match], dim=-1)

    def forward(self, terms: Tensor, verbs: Tensor) -> Tensor:
        weights = self.weights[0] + verbs[..., None] * (self.weights[1] - self.weights[0])
        return (terms * weights).sum(-1)


class OpenHead(nn.Module):
    trust: Tensor
    is_known: Tensor

    def __init__(
        self,
        projection: Projection,
        zero_shot: ZeroShot,
        members: Ensemble,
        presence: Presence,
        any_phrase: AnyPhrase,
        trust: Tensor,
    ) -> None:
        """`trust` `[labels, predicates]` is the members' share of a logit, by object label."""
        super().__init__()
        self.projection, self.zero_shot, self.members = projection, zero_shot, members
        self.presence, self.any_phrase = presence, any_phrase
        self.register_buffer("trust", nn.functional.pad(trust, (1, 0)))
        self.register_buffer("is_known", (torch.arange(len(trust)) != GENERIC).float()[:, None])

    def forward(
        self,
        maps: Tensor,
        map_rows: Tensor,
        boxes: Tensor,
        regions: Tensor,
        features: Tensor,
        words: Tensor,
        labels: Tensor,
        phrases: Tensor,
        columns: Tensor,
        verbs: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Logits `[m, p]`; P(related) over its ceiling; presence; attention `[m, GRID, GRID]`.

        docs/internals.md describes the inputs.
        """
        any_phrase, (geometry, ceiling) = self.any_phrase, features.split([GEOMETRY, 1], dim=1)
        components, gist, cues = self.zero_shot(regions, words, boxes)
        pixels = Pixels(
            components,
            union_cells(self.projection, maps, map_rows, boxes),
            boxes.flatten(1),
            ZeroShot.match(gist, any_phrase.trained) * any_phrase.is_verb,
        )
        label_vectors = self.zero_shot.labels(words)
        trained, fall, attention = self.members(geometry, label_vectors, pixels)
        similarities = any_phrase.similarities(phrases, verbs)
        terms = any_phrase.terms(ZeroShot.match(gist, phrases), trained, similarities)
        own = torch.cat([0 * ceiling, trained], dim=1).index_select(1, columns)
        trust = self.trust.index_select(0, labels[:, 1]).index_select(1, columns)
        # Members are far too sure that a verb is false of things that they never saw it with.
        own = torch.maximum(own, -DOUBT / (1.001 - trust))
        logits = trust * own + (1 - trust) * any_phrase(terms, verbs)
        related = (softplus(-ceiling[:, 0]) - softplus(fall - ceiling[:, 0])).exp()
        chances = self.presence(cues, label_vectors * self.is_known[labels], components)
        present = presence_factor(chances, words.square().sum(-1))
        return logits, related, present, attention.reshape(-1, GRID, GRID)
