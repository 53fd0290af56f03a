"""What a model of any words learns from: pairs with their truth, and their pixels as served."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relatum.arrays import Floats, Indices
from relatum.encoders.regions import RegionEncoder
from relatum.encoders.text import label_phrase, predicate_phrase
from relatum.errors import FileError
from relatum.scene.boxes import within
from relatum.scene.labels import Vocabulary
from relatum.scene.predicates import PredicateIndex, parse_predicate
from relatum.scene.scene import Scene
from relatum.scene.windows import finest_of, plan_windows
from relatum_export.data.corpus import folds_of, read_source
from relatum_export.data.features import CachedEncoder
from relatum_export.data.scenes import LabelledScene
from relatum_export.data.words import WordTable
from relatum_export.networks.any_words import CELL_CHANNELS, relative_geometry, union_cells
from relatum_export.networks.geometry import jittered, mirrored
from relatum_export.networks.regions import Projection
from relatum_export.progress import progress
from relatum_export.recipe import Recipe, Source

FOLDS, JITTER = 10, 0.05
TOUCHING_KEPT, APART_KEPT = 0.7, 0.2
"""The shares of unrelated pairs that are sampled. Each is weighted to make up for the rest."""
PROJECTION_SAMPLE = 256


@dataclass(frozen=True)
class Example:
    labelled: LabelledScene
    scene: Scene
    source: int
    fold: int
    pairs: Indices
    """`[m, 2]`: every pair that anything is written of, and a sample of the unrelated ones."""
    weights: Floats
    written: list[tuple[int, str, bool]]
    """Each statement's row in `pairs`, its predicate, and whether it is true."""


@dataclass(frozen=True)
class WordPairs:
    """A row for each of the examples' pairs."""

    source: Tensor
    fold: Tensor
    weight: Tensor
    words: Tensor
    """`[m, 2]`, the labels' rows in the word table."""
    labels: Tensor
    """`[m, 2]`, their rows in the vocabulary."""
    geometry: Tensor
    """`[m, 3, GEOMETRY]`: of the true boxes, jittered, and jittered in a mirror."""
    statements: Tensor
    """`[s, 4]`: a row, the predicate's row in the word table, its column or -1, and 1 if true."""


@dataclass(frozen=True)
class PairPixels:
    """For the rows that have a photo, in float16."""

    rows: Tensor
    boxes: Tensor
    regions: Tensor
    """`[k, len(REGIONS), width]`."""
    cells: Tensor

    def select(self, chosen: Tensor) -> "PairPixels":
        """Some of the rows, without their cells."""
        return PairPixels(
            self.rows[chosen], self.boxes[chosen], self.regions[chosen], self.cells[:0]
        )


def read_scenes_by_source(recipe: Recipe, root: Path) -> list[list[LabelledScene]]:
    parts = [read_source(source, root, recipe.split).train for source in recipe.data]
    for source, scenes in zip(recipe.data, parts, strict=True):
        if not any(scene.relationships for scene in scenes):
            raise FileError(f"{root / source.train} has no relationships to learn from.")
    return parts


def choose_predicates(
    sources: Sequence[Source], parts: list[list[LabelledScene]], least_examples: int
) -> tuple[list[str], list[str]]:
    """The predicates to offer, and the other phrases that are common enough to train by name."""
    offered: dict[str, None] = {}
    others: Counter[str] = Counter()
    for source, scenes in zip(sources, parts, strict=True):
        counts = Counter(row.predicate for scene in scenes for row in scene.relationships)
        if source.adds_predicates:
            offered |= dict.fromkeys(name for name, _ in counts.most_common())
        else:
            others += counts
    index, totals, spelling = PredicateIndex(list(offered)), Counter[str](), dict[str, str]()
    for name, count in others.most_common():
        if index.column(name) < 0:
            totals[spelling.setdefault(parse_predicate(name)[0], name)] += count
    return list(offered), [name for name, count in totals.most_common() if count >= least_examples]


def sample_examples(
    sources: Sequence[Source], parts: list[list[LabelledScene]], vocabulary: Vocabulary, seed: int
) -> list[Example]:
    rng, every = np.random.default_rng(seed), [scene for scenes in parts for scene in scenes]
    photos = list({scene.photo_key: scene for scene in every}.values())
    folds = {s.photo_key: f for s, f in zip(photos, folds_of(photos, FOLDS), strict=True)}
    examples = []
    for number, (source, scenes) in enumerate(zip(sources, parts, strict=True)):
        for labelled in progress(scenes, "Sampling pairs"):
            scene = labelled.scene(vocabulary)
            chance = _sampling(labelled, scene, lists_all=number == 0, complete=source.complete)
            position = {int(index): place for place, index in enumerate(scene.indices)}
            stated = [
                (
                    (position[row.subject], position[row.object]),
                    row.predicate,
                    rows is labelled.relationships,
                )
                for rows in (labelled.relationships, labelled.false_relationships)
                for row in rows
                if row.subject in position and row.object in position
            ]
            for pair, _, _ in stated:
                chance[pair] = 1
            pairs = np.argwhere(rng.random(chance.shape) < chance)
            row_of = {tuple(pair): row for row, pair in enumerate(pairs.tolist())}
            written = [(row_of[pair], name, true) for pair, name, true in stated]
            if len(pairs):
                fold, weights = folds[labelled.photo_key], 1 / chance[*pairs.T]
                examples.append(Example(labelled, scene, number, fold, pairs, weights, written))
    return examples


def _sampling(labelled: LabelledScene, scene: Scene, lists_all: bool, complete: bool) -> Floats:
    """The chance `[n, n]` that a pair with nothing written of it is taken as a negative."""
    low, high = scene.xyxy[:, :2], scene.xyxy[:, 2:]
    touching = (np.minimum(high[:, None], high) > np.maximum(low[:, None], low)).all(axis=2)
    is_known = [
        labelled.objects[index].attributes is not None if complete else lists_all
        for index in scene.indices
    ]
    chance = np.where(touching, TOUCHING_KEPT, APART_KEPT) * np.array(is_known)[:, None]
    return np.asarray(chance * ~np.eye(len(low), dtype=bool))


def tabulate(examples: list[Example], words: WordTable, predicates: list[str]) -> WordPairs:
    index, counts = PredicateIndex(predicates), torch.tensor([len(e.pairs) for e in examples])
    statements = [
        (start + row, words.rows[predicate_phrase(name)], index.column(name), true)
        for example, start in zip(examples, (counts.cumsum(0) - counts).tolist(), strict=True)
        for row, name, true in example.written
    ]

    def word_rows(example: Example) -> Indices:
        return np.array([words.rows[label_phrase(name or "")] for name in example.scene.names])

    return WordPairs(
        source=torch.tensor([e.source for e in examples]).repeat_interleave(counts),
        fold=torch.tensor([e.fold for e in examples]).repeat_interleave(counts),
        weight=torch.tensor(np.concatenate([e.weights for e in examples])).float(),
        words=torch.tensor(np.concatenate([word_rows(e)[e.pairs] for e in examples])),
        labels=torch.tensor(np.concatenate([e.scene.labels[e.pairs] for e in examples])),
        geometry=_geometry(examples),
        statements=torch.tensor(statements),
    )


def _geometry(examples: list[Example]) -> Tensor:
    """Scenes with the same number of objects batch without padding."""
    by_size, found = defaultdict(list), dict[int, Tensor]()
    for number, example in enumerate(examples):
        by_size[len(example.scene.xyxy)].append(number)
    for numbers in progress(by_size.values(), "Measuring boxes", "batch"):
        inputs = [examples[number].scene.graph_inputs() for number in numbers]
        xyxy, groups, aspect = (
            torch.tensor(np.stack([one[name] for one in inputs]))
            for name in ("xyxy", "groups", "aspect")
        )
        copies = xyxy, jittered(xyxy, JITTER), mirrored(jittered(xyxy, JITTER))
        every = torch.stack([relative_geometry(copy, groups, aspect) for copy in copies], dim=3)
        found |= {n: own[*examples[n].pairs.T] for n, own in zip(numbers, every, strict=True)}
    return torch.cat([found[number] for number in range(len(examples))])


class PixelReader:
    """Reads pairs' pixels through the served encoders, in the windows that they are served in."""

    def __init__(
        self, images: CachedEncoder, regions: RegionEncoder, examples: list[Example]
    ) -> None:
        self._images, self._regions = images, regions
        self.examples = [example for example in examples if example.labelled.image_path]
        if not self.examples:
            raise FileError("[any_words] needs photos, and no training scene has an image_path.")
        has_photo = torch.tensor([bool(example.labelled.image_path) for example in examples])
        counts = torch.tensor([len(example.pairs) for example in examples])
        self._rows = has_photo.repeat_interleave(counts).nonzero()[:, 0]
        sample = self.examples[:: max(1, len(self.examples) // PROJECTION_SAMPLE)]
        maps = np.concatenate([*map(self._frame, progress(sample, "Sampling photos", "photo"))])
        self.projection = Projection(torch.tensor(maps), CELL_CHANNELS, whitening=0.5)

    def read(self, example: Example) -> dict[str, Floats | Indices]:
        """What the head takes of the photo, for the example's pairs."""
        scene = example.labelled.scene(with_photo=True)
        assert scene.photo is not None
        windows, window_of = plan_windows(scene.xyxy, scene.size, scene.photo.size)
        used, map_rows = np.unique(window_of[*example.pairs.T], return_inverse=True)
        maps = np.concatenate(
            [
                self._images.extract(scene, windows[[row]], decode_for=finest_of(windows))
                for row in used
            ]
        )
        boxes = within(scene.xyxy[example.pairs], windows[used[map_rows], None])
        regions = self._regions.encode(maps, map_rows, boxes)
        return {"maps": maps, "map_rows": map_rows, "boxes": boxes, "regions": regions}

    def true_pixels(self) -> PairPixels:
        def stored(example: Example) -> tuple[Tensor, ...]:
            maps, map_rows, boxes, regions = map(torch.tensor, self.read(example).values())
            return boxes, regions.half(), union_cells(self.projection, maps, map_rows, boxes).half()

        photos = progress(self.examples, "Reading photos", "photo")
        return PairPixels(self._rows, *map(torch.cat, zip(*map(stored, photos), strict=True)))

    def swapped_pixels(self, every: int = 3) -> PairPixels:
        """Some examples' pairs, with their boxes laid over another example's photo."""
        rows, boxes, regions = map(torch.cat, zip(*self._swapped(every), strict=True))
        return PairPixels(rows, boxes, regions, cells=torch.zeros(0))

    def _swapped(self, every: int) -> Iterator[tuple[Tensor, ...]]:
        own_rows = self._rows.split([len(example.pairs) for example in self.examples])
        others = torch.randperm(len(self.examples)).tolist()
        for number in progress(range(0, len(self.examples), every), "Swapping photos", "photo"):
            example, maps = self.examples[number], self._frame(self.examples[others[number]])
            boxes = example.scene.xyxy[example.pairs]
            regions = self._regions.encode(maps, np.zeros(len(boxes), np.int64), boxes)
            yield own_rows[number], torch.tensor(boxes), torch.tensor(regions).half()

    def _frame(self, example: Example) -> Floats:
        return self._images.extract(example.labelled.scene(with_photo=True))
