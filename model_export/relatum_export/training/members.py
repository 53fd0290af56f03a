"""Trains the ceiling on P(related), and the members that score the trained predicates."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import logsigmoid

from relatum.logits import IMPOSSIBLE
from relatum_export.networks.any_words import CONTEXT, GRID, Ceiling, Member, Pixels
from relatum_export.networks.geometry import mirrored
from relatum_export.recipe import AnyWords, Schedule, Source
from relatum_export.training.loop import fit, parameter_groups
from relatum_export.training.word_pairs import WordPairs

NO_LABEL, LABEL_NOISE = 0.08, 0.4
"""Hiding and blurring labels teaches boxes without one, and labels that were never seen."""
NEVER_SEEN = 0.2
"""The weight of taking a verb as false for a label that no source has it with."""
CEILING = Schedule(epochs=8, batch_size=1024, learning_rate=5e-3, weight_decay=0.05)
HABIT_RANK = 16


@dataclass(frozen=True)
class Lessons:
    """The pairs, with inputs as the nets take them, and what each row teaches."""

    pairs: WordPairs
    sources: list[Source]
    geometry: Tensor
    """The pairs' own, standardised."""
    labels: Tensor
    """`[words, LABEL_CHANNELS]`."""
    pixels: Pixels
    pixel_rows: Tensor
    """`[m]`, each pair's row in `pixels`, or -1."""
    true: Tensor
    """bool `[m, predicates]`."""
    known: Tensor
    """`[m, predicates]`, the weight of each in the loss."""
    related: Tensor
    """`[m]`: 1, 0, or -1 where only something false is written."""
    habitual: Tensor
    """`[sources, predicates]`, true where a source may differ from the served answer."""
    mirror: Tensor
    """The column that each predicate becomes in a mirror."""

    def inputs(
        self, rows: Tensor, copy: Tensor | int = 0, blur: bool = False
    ) -> tuple[Tensor, Tensor]:
        labels = self.labels[self.pairs.words[rows]]
        if blur:
            shown = torch.rand_like(labels[..., :1]) > NO_LABEL
            labels = (labels + LABEL_NOISE * torch.randn_like(labels)) * shown
        return self.geometry[rows, copy], labels

    def pixels_of(self, rows: Tensor) -> Pixels:
        return Pixels(*(part[self.pixel_rows[rows]].float() for part in self.pixels))


def read_truth(
    pairs: WordPairs, sources: list[Source], is_verb: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`Lessons.true`, `known`, `related` and `habitual`."""
    count, source = len(is_verb), pairs.source
    related = torch.zeros_like(source)
    related[pairs.statements[:, 0]] = -1
    related[pairs.statements[pairs.statements[:, 3] > 0, 0]] = 1
    rows, _, columns, holds = pairs.statements[pairs.statements[:, 2] >= 0].T
    stated, true = (torch.zeros(len(source), count, dtype=torch.bool) for _ in range(2))
    stated[rows, columns], true[rows[holds > 0], columns[holds > 0]] = True, True

    def any_by(keys: Tensor, mask: Tensor, size: int) -> Tensor:
        return torch.zeros(size, count).index_add(0, keys, mask.float()) > 0

    has = any_by(source, stated, len(sources))
    # A source that states its false ones is silent about all else. Others list what they have.
    lists = ~any_by(source, stated & ~true, len(sources)).any(1)
    is_complete = torch.tensor([item.complete for item in sources])
    speaks = ((true.any(1) & lists[source]) | is_complete[source])[:, None]
    subjects, objects = (
        any_by(own, true, int(pairs.labels.max()) + 1)[own] for own in pairs.labels.T
    )
    unheard_of = is_verb & ~(subjects & objects) & (related > 0)[:, None]
    known = torch.where(stated | (speaks & has[source]), 1.0, NEVER_SEEN * unheard_of)
    earlier = (has.cumsum(0) - has.int()) > 0
    return true, known, related, earlier & torch.tensor([s.own_habits for s in sources])[:, None]


def train_ceiling(lessons: Lessons, rows: Tensor) -> Ceiling:
    """Sources differ in how many pairs they label. The first one's habit is the one served."""
    pairs, net = lessons.pairs, Ceiling()
    has_negatives = pairs.source[lessons.related == 0].bincount(minlength=len(lessons.sources)) > 0
    rows = rows[
        (has_negatives[pairs.source[rows]] | (pairs.source[rows] == 0))
        & (lessons.related[rows] >= 0)
    ]
    thoroughness = nn.Parameter(torch.zeros(len(lessons.sources)))

    def loss(batch: Tensor) -> Tensor:
        geometry, labels = lessons.inputs(batch, torch.randint_like(batch, 3), blur=True)
        source = pairs.source[batch]
        logits = net(geometry, *labels.unbind(1)) + thoroughness[source] * (source > 0)
        return cross_entropy(logits, lessons.related[batch].float(), pairs.weight[batch])

    fit(
        "the ceiling", net, loss, rows, CEILING, parameter_groups([*net.parameters(), thoroughness])
    )
    return net


class Habits(nn.Module):
    """What each source's way of labelling adds to the logits. It isn't served."""

    def __init__(self, features: int, habitual: Tensor) -> None:
        super().__init__()
        self.habitual, self.down = habitual, nn.Linear(features, HABIT_RANK)
        self.up = nn.Parameter(torch.zeros(len(habitual), HABIT_RANK, habitual.shape[1]))
        self.bias = nn.Parameter(torch.zeros(habitual.shape))

    def forward(self, features: Tensor, source: Tensor) -> Tensor:
        own = nn.functional.one_hot(source, len(self.up))[:, :, None] * self.down(features)[:, None]
        shifts: Tensor = own.flatten(1) @ self.up.flatten(0, 1) + 10 * self.bias[source]
        return shifts * self.habitual[source]


def train_member(lessons: Lessons, ceilings: Tensor, rows: Tensor, settings: AnyWords) -> Member:
    """`ceilings` `[m]` holds the logit of each pair's ceiling, headroom included."""
    pairs, true = lessons.pairs, lessons.true
    net = Member(true.shape[1], settings.width, settings.dropout)
    net.box_head.bias.data = ((true[rows].sum(0) + 1) / (lessons.known[rows].sum(0) + 100)).log()
    habits = Habits(settings.width + CONTEXT, lessons.habitual)
    weights = torch.tensor([source.weight for source in lessons.sources])
    visual_weights = torch.tensor([source.visual_weight for source in lessons.sources])
    is_complete = torch.tensor([source.complete for source in lessons.sources])

    def predicate_losses(logits: Tensor, batch: Tensor) -> Tensor:
        """For related pairs. The first source also has a softmax, which helps its rare ones."""
        target, known = true[batch].float(), lessons.known[batch]
        each = cross_entropy(logits, target, known, reduction="none").sum(1)
        choice = -(logits.masked_fill(known < 1, IMPOSSIBLE).log_softmax(1) * target).sum(1)
        return (each + choice * (pairs.source[batch] == 0)) * (lessons.related[batch] != 0)

    def loss(batch: Tensor) -> Tensor:
        copy, source = torch.randint_like(batch, 3), pairs.source[batch]
        served, features = net.read_boxes(*lessons.inputs(batch, copy, blur=True))
        logits = _unmirrored(served, copy == 2, lessons.mirror)
        logits = logits + habits(features, source)
        total = (predicate_losses(logits, batch) * weights[source]).sum()

        shown = lessons.pixel_rows[batch] >= 0
        batch, source, flips = batch[shown], source[shown], copy[shown] == 2
        pixels = _flipped(lessons.pixels_of(batch), flips)
        change, fall, _ = net.read_pixels(features[shown], pixels)
        logits = logits[shown] + _unmirrored(change, flips, lessons.mirror)
        related, is_related = ceilings[batch] - fall, lessons.related[batch]
        # A pair with none of a complete source's predicates may be related in some other way.
        whole = (logsigmoid(related)[:, None] + logsigmoid(logits)).clamp(max=-1e-6)
        absent = -((-whole.expm1()).log() * (lessons.known[batch] == 1) * ~true[batch]).sum(1)
        either = cross_entropy(related, (is_related > 0).float(), reduction="none")
        pairing = torch.where(is_complete[source] & (is_related == 0), absent, either)
        pairing = (
            pairing
            * pairs.weight[batch]
            * (is_complete[source] | (source == 0))
            * (is_related >= 0)
        )
        losses = (
            (predicate_losses(logits, batch) + pairing) * visual_weights[source] * weights[source]
        )
        return (total + losses.sum()) / len(copy)

    rows = rows[(lessons.related[rows] != 0) | (lessons.pixel_rows[rows] >= 0)]
    groups = parameter_groups([*net.parameters(), *habits.parameters()])
    fit("a member", net, loss, rows, settings, groups)
    return net


def _unmirrored(logits: Tensor, flips: Tensor, mirror: Tensor) -> Tensor:
    return torch.where(flips[:, None], logits[:, mirror], logits)


def _flipped(pixels: Pixels, flips: Tensor) -> Pixels:
    """Some rows as if in a mirror. Their features stay, and only change places."""
    cells = pixels.cells[flips].unflatten(1, (GRID, GRID)).flip(2).flatten(1, 2)
    pixels.cells[flips] = cells
    pixels.boxes[flips] = mirrored(pixels.boxes[flips].unflatten(1, (2, 4))).flatten(1)
    return pixels
