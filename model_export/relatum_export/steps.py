"""The three steps. They meet in a run's folder: `checkpoint.pt`, `bundle/`, `metrics.json`."""

import json
import logging
import tempfile
from collections.abc import Collection
from pathlib import Path

from relatum.bundle.bundle import LABELS, Bundle, open_bundle
from relatum.bundle.manifest import ScorerSpec
from relatum.errors import FileError
from relatum.predictor import Predictor
from relatum.runtime.session import Precision, Runtime
from relatum.scorers.boxes import PAIRS, PREDICATES
from relatum.settings import Settings
from relatum.storage import replacing
from relatum_export.data.features import caching_encoders
from relatum_export.evaluation.report import evaluate_relations
from relatum_export.evaluation.tasks import Figures
from relatum_export.evaluation.thresholds import served_thresholds
from relatum_export.export.backbone import frozen_backbone
from relatum_export.export.bundle import export_bundle
from relatum_export.export.folder import write_bundle, write_manifest
from relatum_export.export.siglip import frozen_siglip
from relatum_export.recipe import Recipe
from relatum_export.training.any_words import train_any_words
from relatum_export.training.checkpoint import Checkpoint
from relatum_export.training.memory import train_memory
from relatum_export.training.relations import train_relations

log = logging.getLogger(__name__)

CHECKPOINT, BUNDLE, METRICS = "checkpoint.pt", "bundle", "metrics.json"


def train(recipe: Recipe, data: Path, out: Path, runtime: Runtime) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if recipe.memory:
        train_memory(recipe, recipe.memory, data, runtime).save(out / CHECKPOINT)
    elif recipe.any_words:
        train_any_words(recipe, data, runtime, frozen_siglip()).save(out / CHECKPOINT)
    else:
        train_relations(recipe, data, runtime, frozen_backbone).save(out / CHECKPOINT)


def export(out: Path) -> Bundle:
    if not (out / CHECKPOINT).exists():
        raise FileError(f"{out} has no {CHECKPOINT}. Run `relatum-export train` first.")
    return export_bundle(Checkpoint.load(out / CHECKPOINT), out / BUNDLE)


def evaluate(
    recipe: Recipe,
    bundle: Bundle,
    data: Path,
    runtime: Runtime,
    precision: Precision | None = None,
    skip: Collection[str] = (),
) -> Figures:
    if recipe.memory:  # The served head saw every camera, so its figures come from the folds.
        return bundle.manifest.figures
    if recipe.split == "validation" and bundle.manifest.recipe.get("split") != "validation":
        log.warning(
            "This model was trained on the validation scenes, so these figures flatter it. "
            "To compare settings, train with --split validation too."
        )
    with tempfile.TemporaryDirectory() as folder:
        no_pixels = None
        if "by-predicate" not in skip:
            no_pixels = _without_pixels(recipe, bundle, data, runtime, Path(folder, BUNDLE))
        figures = evaluate_relations(recipe, bundle, data, runtime, precision, skip, no_pixels)
    if recipe.pairs.model == "trees" and "score" in figures:
        figures["frequency_score"] = _frequency_figures(recipe, data, runtime)["score"]
    return bundle.manifest.figures | figures


def _without_pixels(
    recipe: Recipe, bundle: Bundle, data: Path, runtime: Runtime, folder: Path
) -> Bundle | None:
    """The bundle's nets for boxes and labels. For a model of any words, such nets are trained."""
    name, kind = f"{bundle.manifest.name}.no-pixels", bundle.manifest.scorer.kind
    if kind == "crops":
        manifest = bundle.manifest.model_copy(
            update={
                "name": name,
                "scorer": ScorerSpec(),
                "attributes": [],
                "memory": None,
                "encoders": {},
            }
        )
        files = {file: bundle.read(file) for file in (LABELS, PAIRS, PREDICATES)}
        return write_bundle(folder, manifest, files)
    if kind == "any_words":
        log.info("Training a model of boxes and labels to compare with.")
        pairs = recipe.pairs.model_copy(update={"folds": 2})
        recipe = recipe.model_copy(
            update={"name": name, "pairs": pairs, "visual": None, "attributes": None}
        )
        return export_bundle(train_relations(recipe, data, runtime, frozen_backbone), folder)
    return None


def _frequency_figures(recipe: Recipe, data: Path, runtime: Runtime) -> Figures:
    """The same recipe with a label-frequency table in place of the trees."""
    recipe = recipe.model_copy(update={"pairs": recipe.pairs.model_copy(update={"model": "rates"})})
    with tempfile.TemporaryDirectory() as folder:
        bundle = export_bundle(
            train_relations(recipe, data, runtime, frozen_backbone), Path(folder, BUNDLE)
        )
        return evaluate_relations(recipe, bundle, data, runtime, skip=["by-predicate"])


def thresholds(recipe: Recipe, data: Path, out: Path, runtime: Runtime) -> dict[str, float]:
    bundle = open_bundle(out / BUNDLE)
    settings = Settings(models=[bundle.folder], only=[], default_model=None, max_crops=10**6)
    with Predictor(settings, caching_encoders(runtime)) as predictor:
        found = served_thresholds(predictor, recipe, data)
    write_manifest(bundle.folder, bundle.manifest.model_copy(update={"thresholds": found}))
    return found


def record(figures: Figures, bundle: Bundle, out: Path) -> None:
    """Write the figures beside the bundle, and into its manifest."""
    with replacing(out / METRICS) as scratch:
        scratch.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    write_manifest(bundle.folder, bundle.manifest.model_copy(update={"figures": figures}))
