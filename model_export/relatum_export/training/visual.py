"""Trains the visual head on what boxes and labels leave unexplained."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.bundle.manifest import Link
from relatum.encoders.image import FeatureMaps
from relatum.errors import FileError
from relatum.scene.scene import Scene
from relatum.scorers.crops import finest_window, head_inputs, windows_of
from relatum_export.data.corpus import Corpus
from relatum_export.data.features import CachedEncoder
from relatum_export.networks.regions import Projection
from relatum_export.networks.trunk import Trunk
from relatum_export.networks.visual import Regions, VisualHead
from relatum_export.progress import progress
from relatum_export.recipe import Visual
from relatum_export.training.loop import fit, in_batches, parameter_groups
from relatum_export.training.pixel_share import Trial, try_pixels
from relatum_export.training.table import Truth, rows_where

HABIT_PRIOR = 3.0
PROJECTION_SAMPLE = 256
"""Maps that the projection is fitted to."""
ENOUGH_VALIDATION_PAIRS = 500
CHANCE_GAIN = 2.0
"""A head that has learnt nothing lowers the summed loss this much about once in twenty."""


@dataclass(frozen=True)
class VisualTask:
    corpus: Corpus
    truth: Truth
    held_out: Tensor
    """Logits from nets that never saw the row. On in-sample ones there is nothing to learn."""
    link: Link
    backbone: CachedEncoder
    settings: Visual

    def rows(self) -> Tensor:
        """The related pairs that have a photo, each scene's together."""
        corpus, pairs = self.corpus, self.truth.pairs
        usable = [
            bool(example.labelled.image_path) and corpus.sources[example.source].visual_weight > 0
            for example in corpus.examples
        ]
        has_photo = torch.tensor(usable, device=pairs.example.device)[pairs.example]
        rows = rows_where(has_photo & self.truth.counts.any(1))
        if not len(rows):
            raise FileError("[visual] needs photos, and no training scene has an image_path.")
        return rows

    def read(
        self, rows: Tensor, source: Callable[[Scene, Floats], Floats]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`source`'s arrays for the rows' distinct windows, each row's place there, and boxes."""
        pairs, arrays, places, boxes = self.truth.pairs, [], [], []
        count, numbers = 0, pairs.example[rows].tolist()
        for number, group in groupby(
            zip(numbers, pairs.positions[rows].tolist(), strict=True), lambda row: row[0]
        ):
            scene = self.corpus.examples[number].labelled.scene(with_photo=True)
            positions = np.array([row[1] for row in group])
            windows = windows_of(scene.xyxy[positions], self.settings.window)
            distinct, place = np.unique(windows, axis=0, return_inverse=True)
            arrays.append(source(scene, distinct))
            places.append(place + count)
            boxes.append(head_inputs(scene, positions, windows)["boxes"])
            count += len(distinct)
        first, second, third = (
            torch.tensor(np.concatenate(part), device=rows.device)
            for part in (arrays, places, boxes)
        )
        return first, second, third

    def maps(self, scene: Scene, windows: Floats) -> Floats:
        return self.backbone.extract(scene, windows, finest_window(scene, self.settings.window))

    def crops(self, scene: Scene, windows: Floats) -> Floats:
        assert scene.photo is not None
        finest = finest_window(scene, self.settings.window)
        return np.asarray(FeatureMaps(scene.photo, self.backbone, Budget(), finest).crops(windows))

    def change(self, head: VisualHead, regions: Regions, rows: Tensor) -> Tensor:
        return head.score(regions, *self.truth.pairs.labels[rows].T)[0]

    def loss(self, head: VisualHead, regions: Regions, rows: Tensor) -> Tensor:
        pairs, change = self.truth.pairs, self.change(head, regions, rows)
        logits = self.held_out[rows] + change
        if self.settings.classes == "triplet":  # Its softmax is over all triplets, and done.
            losses = -(change * self.truth.counts[rows]).sum(1)
        else:
            losses = self.truth.loss(logits, rows, self.link)
        weights = change.new_tensor([source.visual_weight for source in self.corpus.sources])
        share = change if head.caps is None else change / head.caps
        penalty = self.settings.penalty * share.square().sum(1)
        return ((losses + penalty) * weights[pairs.source[rows]]).mean()


def without_habits(task: VisualTask) -> VisualTask:
    """Shift the logits until each source's label pairs have the right predicates on average.

    Sources differ in habit and in how many photos they have. A head left to mend that would
    learn one source's wording from the labels, and nothing from the pixels.
    """
    truth, rows = task.truth, task.rows()
    keys = torch.cat([truth.pairs.source[rows, None], truth.pairs.labels[rows]], dim=1)
    groups, group = keys.unique(dim=0, return_inverse=True)
    shifts = task.held_out.new_zeros(len(groups), task.held_out.shape[1])
    for _ in range(5):  # Damped Newton steps, with a Gaussian prior on each shift.
        chance = (task.held_out[rows] + shifts[group]).sigmoid()
        errors = (truth.counts[rows].clamp(max=1) - chance) * truth.known[rows]
        slope = (-HABIT_PRIOR * shifts).index_add(0, group, errors)
        curvature = torch.full_like(shifts, HABIT_PRIOR).index_add(0, group, chance * (1 - chance))
        shifts += (slope / curvature).clamp(-1, 1)
    return replace(task, held_out=task.held_out.index_add(0, rows, shifts[group]))


def new_head(task: VisualTask) -> VisualHead:
    rows = task.rows()
    batches = rows[:: max(1, len(rows) // PROJECTION_SAMPLE)].split(8)
    sample = torch.cat(
        [task.read(batch, task.maps)[0] for batch in progress(batches, "Sampling photos", "batch")]
    )
    projection = Projection(sample, task.settings.channels, task.settings.whitening)
    vectors = torch.tensor(task.corpus.labels.vectors)
    head = VisualHead(projection, vectors, task.truth.seen > 0, _caps(task), task.settings)
    return head.to(rows.device)


def _caps(task: VisualTask) -> Tensor | None:
    if task.settings.cap is None:
        return None
    caps = torch.full_like(task.truth.counts[0], task.settings.cap)
    for number, source in enumerate(task.corpus.sources):
        if source.name in task.settings.source_caps:
            has = task.truth.counts[task.truth.pairs.source == number].any(0)
            caps[has] = task.settings.source_caps[source.name]
    return caps


@torch.no_grad()
def stored_regions(task: VisualTask, head: VisualHead, rows: Tensor) -> Regions:
    """Every row's regions, in half precision."""
    batches = progress(rows.split(16), "Reading photos", "batch")
    parts = [
        [part.half() for part in head.regions(*task.read(batch, task.maps))] for batch in batches
    ]
    return Regions(*map(torch.cat, zip(*parts, strict=True)))


def train_visual(task: VisualTask) -> tuple[VisualHead, Trial | None]:
    """Train the head on the frozen backbone's cached maps."""
    if (
        task.settings.classes != "triplet"
        and len(task.corpus.sources) > 1
        and task.link == "sigmoid"
    ):
        task = without_habits(task)
    head, rows = new_head(task), task.rows()
    stored = stored_regions(task, head, rows)

    def regions(places: Tensor) -> Regions:
        return Regions(*(part[places].float() for part in stored))

    def trained(places: Tensor) -> VisualHead:
        net = deepcopy(head)
        fit(
            "the visual head",
            net,
            lambda some: task.loss(net, regions(some), rows[some]),
            places,
            task.settings,
        )
        return net

    def changes(taught: Tensor, left_out: Tensor) -> Tensor:
        net = trained(taught)
        return in_batches(lambda some: task.change(net, regions(some), rows[some]), left_out, 64)

    return trained(torch.arange(len(rows), device=rows.device)), _validate(task, changes)


def fine_tune(task: VisualTask, trunk: Trunk) -> tuple[VisualHead, Trunk, Trial | None]:
    """Train the head and the backbone together, end to end, as the paper does."""
    head, rows, settings = new_head(task), task.rows(), task.settings
    trunk.to(rows.device).eval()  # Any batch normalisation keeps its statistics.

    def regions(net: VisualHead, backbone: Trunk, batch: Tensor) -> Regions:
        crops, places, boxes = task.read(batch, task.crops)
        return net.regions(backbone(crops), places, boxes)

    def trained(own: Tensor) -> tuple[VisualHead, Trunk]:
        net, backbone = deepcopy(head), deepcopy(trunk)
        groups = parameter_groups(net.parameters())
        groups += parameter_groups(backbone.parameters(), lr=settings.backbone_learning_rate)

        def loss(batch: Tensor) -> Tensor:
            return task.loss(net, regions(net, backbone, batch), batch)

        fit("the head and the backbone", net, loss, own, settings, groups)
        return net, backbone

    def changes(taught: Tensor, left_out: Tensor) -> Tensor:
        net, backbone = trained(rows[taught])
        return in_batches(
            lambda batch: task.change(net, regions(net, backbone, batch), batch), rows[left_out], 16
        )

    return *trained(rows), _validate(task, changes)


def _validate(task: VisualTask, changes_of: Callable[[Tensor, Tensor], Tensor]) -> Trial | None:
    """`changes_of` trains on some places of `task.rows()`, and scores others.

    Folds are left out in turn, until there are pairs enough to tell by.
    """
    rows, places, changes = task.rows(), [], []
    folds = task.truth.pairs.fold[rows]
    if not task.settings.validated:
        return None
    if len(folds.unique()) < 2:
        raise FileError("[visual] has too few scenes with a photo to validate on. Add more.")
    for fold in progress(folds.unique(), "Validating the visual head", "fold"):
        places.append(rows_where(folds == fold))
        changes.append(changes_of(rows_where(folds != fold), places[-1]))
        if sum(map(len, places)) >= ENOUGH_VALIDATION_PAIRS:
            break
    own, truth = rows[torch.cat(places)], task.truth
    return try_pixels(
        task.held_out[own],
        torch.cat(changes),
        truth.counts[own] > 0,
        truth.known[own],
        lambda logits: truth.loss(logits, own, task.link),
        CHANCE_GAIN,
    )
