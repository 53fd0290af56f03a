"""A recipe's data sets, read, checked and put into one set of labels and predicates."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from relatum.errors import FileError
from relatum.scene.labels import tidy
from relatum.scene.scene import Scene
from relatum_export.data.labels import LabelSpace, build_labels
from relatum_export.data.open_images import read_open_images, valid_triplets
from relatum_export.data.scenes import LabelledScene, Relationship, Split, read_scenes
from relatum_export.data.vrd import read_vrd
from relatum_export.progress import progress
from relatum_export.recipe import AttributeSource, Recipe, Source, SplitName


@dataclass(frozen=True)
class Example:
    """A training scene as the service reads it, with its truth."""

    labelled: LabelledScene
    scene: Scene
    source: int
    fold: int
    truth: dict[tuple[int, int], list[int]]
    """For each related pair, by position in `scene`, the predicates that the model learns."""
    false: dict[tuple[int, int], list[int]]
    """The same for the relationships that the data calls false."""


@dataclass(frozen=True)
class Corpus:
    sources: list[Source]
    labels: LabelSpace
    predicates: list[str]
    examples: list[Example]
    valid: set[tuple[int, int, int]]
    """The (subject, object, predicate) that were seen, or that a source declares valid."""


def read_source(source: Source | AttributeSource, root: Path, name: SplitName) -> Split:
    """A data set, with its predicates spelt as the model spells them."""
    if isinstance(source, AttributeSource) or source.format == "scenes":
        test = read_scenes(root / source.test) if source.test and name == "test" else []
        split = Split(read_scenes(root / source.train), test)
    elif source.format == "vrd":
        more_photos = root / source.more_photos if source.more_photos else None
        split = read_vrd(root / source.train, more_photos)
    else:
        split = read_open_images(root / source.train)
    split.train.extend(scene for path in source.more_train for scene in read_scenes(root / path))
    for scene in split.train + split.test:
        if isinstance(source, AttributeSource):
            for item in (item for item in scene.objects if item.attributes):
                item.attributes = [a for a in item.attributes or [] if a not in source.ignore]
        else:
            for row in scene.relationships + scene.false_relationships:
                written = row.predicate if source.format == "open-images" else tidy(row.predicate)
                row.predicate = source.rename.get(written, written)
    return split if name == "test" else split.for_validation()


def read_corpus(recipe: Recipe, root: Path) -> Corpus:
    parts = [read_source(source, root, recipe.split).train for source in recipe.data]
    predicates: dict[str, int] = {}
    for source, scenes in zip(recipe.data, parts, strict=True):
        counts = Counter(row.predicate for scene in scenes for row in scene.relationships)
        if not counts:
            raise FileError(f"{root / source.train} has no relationships to learn from.")
        for name, _ in counts.most_common() if source.adds_predicates else ():
            predicates.setdefault(name, len(predicates))
    names = [{item.label for scene in scenes for item in scene.objects} for scenes in parts]
    declared = [
        triplet
        for source in recipe.data
        if source.format == "open-images"
        for triplet in valid_triplets(root / source.train)
    ]
    for subject, predicate, object_ in declared:
        names[0] |= {subject, object_}
        predicates.setdefault(predicate, len(predicates))
    labels = build_labels(names, recipe.labels, root)
    examples = [
        _example(scene, source, fold, labels, predicates)
        for source, scenes in enumerate(parts)
        for scene, fold in zip(
            progress(scenes, "Reading scenes"), folds_of(scenes, recipe.pairs.folds), strict=True
        )
    ]
    row = labels.vocabulary.row
    valid = {(row(first), row(second), predicates[name]) for first, name, second in declared}
    return Corpus(recipe.data, labels, list(predicates), examples, valid or _seen(examples))


def _seen(examples: list[Example]) -> set[tuple[int, int, int]]:
    return {
        (int(example.scene.labels[subject]), int(example.scene.labels[object_]), predicate)
        for example in examples
        for (subject, object_), predicates in example.truth.items()
        for predicate in predicates
    }


def folds_of(scenes: list[LabelledScene], count: int) -> list[int]:
    """Even folds, the same for every seed."""
    order = sorted(range(len(scenes)), key=lambda row: scenes[row].photo_key)
    rank = {row: place for place, row in enumerate(order)}
    return [rank[row] % count for row in range(len(scenes))]


def _example(
    labelled: LabelledScene, source: int, fold: int, labels: LabelSpace, predicates: dict[str, int]
) -> Example:
    scene = labelled.scene(labels.vocabulary)
    position = {int(index): place for place, index in enumerate(scene.indices)}

    def by_pair(rows: list[Relationship]) -> dict[tuple[int, int], list[int]]:
        pairs: dict[tuple[int, int], list[int]] = {}
        for row in rows:
            if row.subject in position and row.object in position:
                written = pairs.setdefault((position[row.subject], position[row.object]), [])
                if row.predicate in predicates:
                    written.append(predicates[row.predicate])
        return pairs

    true, false = by_pair(labelled.relationships), by_pair(labelled.false_relationships)
    return Example(labelled, scene, source, fold, true, false)
