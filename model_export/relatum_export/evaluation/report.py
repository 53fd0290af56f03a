"""Every figure for a bundle on its recipe's test data."""

from collections.abc import Collection, Iterable
from pathlib import Path

from relatum.bundle.bundle import Bundle
from relatum.predictor import Predictor
from relatum.runtime.session import Precision, Runtime
from relatum.scene.labels import tidy
from relatum.settings import Settings
from relatum_export.data.corpus import read_source
from relatum_export.data.features import caching_encoders
from relatum_export.data.scenes import LabelledScene, Split
from relatum_export.evaluation.by_predicate import by_predicate
from relatum_export.evaluation.lu import published_hits, read_detections
from relatum_export.evaluation.seeing import finding, statements, swapped_photos, verb_choice
from relatum_export.evaluation.tasks import Benchmark, Figures, Types, attribute_map
from relatum_export.recipe import Recipe, Source
from relatum_export.training.attributes import described


def evaluate_relations(
    recipe: Recipe,
    bundle: Bundle,
    root: Path,
    runtime: Runtime,
    precision: Precision | None = None,
    skip: Collection[str] = (),
    no_pixels: Bundle | None = None,
) -> Figures:
    """`skip` can hold `all-pairs`, `detection` and `by-predicate`, which are slow.

    `no_pixels` is the model to set beside this one in the table by predicate.
    """
    sources = recipe.data + recipe.benchmarks
    splits = [read_source(source, root, recipe.split) for source in sources]
    if recipe.split == "validation":
        skip = {*skip, "detection"}  # Lu et al.'s detections are of the test photos.
    settings = Settings(
        models=[bundle.folder, *([no_pixels.folder] if no_pixels else [])],
        only=[],
        default_model=bundle.manifest.name,
        detector=False,
        max_crops=10**6,
        max_objects=2000,
    )
    figures: Figures = {}
    with Predictor(settings, caching_encoders(runtime, precision)) as predictor:
        trained = splits[: len(recipe.data)]
        for source, split in zip(sources, splits, strict=True):
            if source.format == "open-images":
                figures |= _benchmark(predictor, split, split.test).challenge()
            elif subsets := _subsets(split, predictor.describe()[0].needs_image):
                figures[source.name] = {
                    name: _figures(
                        _benchmark(predictor, split, scenes), source, trained, split, root, skip
                    )
                    for name, scenes in subsets.items()
                }
            if source.format == "vrd" and (root / source.train / "lu").exists():
                figures["hits_in_lu_results"] = published_hits(root / source.train)
        tables = {
            source.name: by_predicate(
                predictor.models[bundle.manifest.name],
                predictor.models[no_pixels.manifest.name] if no_pixels else None,
                source,
                split,
                all_pairs="all-pairs" not in skip,
            )
            for source, split in zip(recipe.data, trained, strict=True)
            if source.adds_predicates and "by-predicate" not in skip
        }
        figures["by_predicate"] = {name: rows for name, rows in tables.items() if rows}
        if recipe.any_words:  # Benchmarks come first, since nothing was learnt from their words.
            figures |= verb_choice(predictor, [s for split in splits[::-1] for s in split.test])
        for states in recipe.attributes.data if recipe.attributes else ():
            if scenes := described(read_source(states, root, recipe.split).test):
                figures.setdefault("attributes", {})[states.name] = attribute_map(predictor, scenes)
    return figures


def _subsets(split: Split, needs_image: bool) -> dict[str, list[LabelledScene]]:
    """All the test scenes, and those with a photo, as far as the model can read them."""
    labelled = [
        scene
        for scene in split.test
        if scene.relationships or scene.false_relationships or _has_labelled_subject(scene)
    ]
    photos = [scene for scene in labelled if scene.image_path]
    if len(photos) == len(labelled):
        return {"all": labelled} if labelled else {}
    subsets = {"all": [] if needs_image else labelled, "with_photos": photos}
    return {name: scenes for name, scenes in subsets.items() if scenes}


def _has_labelled_subject(scene: LabelledScene) -> bool:
    return any(item.attributes is not None for item in scene.objects)


def _benchmark(predictor: Predictor, split: Split, scenes: list[LabelledScene]) -> Benchmark:
    own = {predicate for _, predicate, _ in _types(split.train)}
    return Benchmark(predictor, scenes, [p for p in predictor.describe()[0].predicates if p in own])


def _figures(
    benchmark: Benchmark,
    source: Source,
    splits: list[Split],
    split: Split,
    root: Path,
    skip: Collection[str],
) -> Figures:
    figures = {"scenes": len(benchmark.scenes), "rows": sum(map(len, benchmark.truth))}
    figures |= benchmark.predicate_map()
    predictor, scenes = benchmark.predictor, benchmark.scenes
    sees = predictor.describe()[0].needs_image
    if source.complete and "all-pairs" not in skip:
        figures |= benchmark.every_pair_map() | (swapped_photos(predictor, scenes) if sees else {})
        figures |= finding(predictor, scenes, benchmark.predicates)
    if any(scene.false_relationships for scene in scenes):
        figures |= statements(predictor, split.train, scenes)
    if split is not splits[0]:  # The first source is the one whose habits are served.
        return figures
    unseen = {"zero_shot": _types(split.train)}
    if len(splits) > 1:
        words = next(iter(benchmark.predictor.models.values())).vocabulary
        unseen["zero_shot_in_any_source"] = {
            (
                words.trained[words.row(first)] or first,
                name,
                words.trained[words.row(second)] or second,
            )
            for first, name, second in _types(scene for other in splits for scene in other.train)
        }
    figures |= benchmark.predicate_detection(unseen, source.respell)
    if "all-pairs" not in skip:
        figures |= benchmark.all_pairs()
    detections = read_detections(root / source.train) if source.format == "vrd" else {}
    if detections and "detection" not in skip:
        figures |= benchmark.detection(detections)
    return figures


def _types(scenes: Iterable[LabelledScene]) -> Types:
    return {
        (
            tidy(scene.objects[row.subject].label),
            row.predicate,
            tidy(scene.objects[row.object].label),
        )
        for scene in scenes
        for row in scene.relationships
    }
