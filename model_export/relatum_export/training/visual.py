"""Trains the visual head on what boxes and labels leave unexplained."""

from collections.abc import Callable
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
from relatum_export.training.loop import fit, parameter_groups
from relatum_export.training.table import Truth, rows_where

HABIT_PRIOR = 3.0
PROJECTION_SAMPLE = 256
"""Maps that the projection is fitted to."""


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

    def loss(self, head: VisualHead, regions: Regions, rows: Tensor) -> Tensor:
        pairs = self.truth.pairs
        change, _ = head.score(regions, *pairs.labels[rows].T)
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


def train_visual(task: VisualTask) -> VisualHead:
    """Train the head on the frozen backbone's cached maps."""
    if (
        task.settings.classes != "triplet"
        and len(task.corpus.sources) > 1
        and task.link == "sigmoid"
    ):
        task = without_habits(task)
    head, rows = new_head(task), task.rows()
    stored = stored_regions(task, head, rows)

    def loss(places: Tensor) -> Tensor:
        return task.loss(head, Regions(*(part[places].float() for part in stored)), rows[places])

    fit("the visual head", head, loss, torch.arange(len(rows), device=rows.device), task.settings)
    return head


def fine_tune(task: VisualTask, trunk: Trunk) -> VisualHead:
    """Train the head and the backbone together, end to end, as the paper does."""
    head, rows, settings = new_head(task), task.rows(), task.settings
    trunk.to(rows.device).eval()  # Any batch normalisation keeps its statistics.

    def loss(batch: Tensor) -> Tensor:
        crops, places, boxes = task.read(batch, task.crops)
        return task.loss(head, head.regions(trunk(crops), places, boxes), batch)

    groups = parameter_groups(head.parameters())
    groups += parameter_groups(trunk.parameters(), lr=settings.backbone_learning_rate)
    fit("the head and the backbone", head, loss, rows, settings, groups)
    return head
