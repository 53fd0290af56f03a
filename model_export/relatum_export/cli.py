"""`relatum-export`. Each command imports what it needs, since PyTorch is slow to load."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.bundle.hub import Hub
from relatum.cli.common import new_app, run_app, with_settings
from relatum.detector.detr import CLASSES
from relatum.runtime.onnx import open_runtime
from relatum.settings import Settings
from relatum_export.recipe import Recipe, SplitName, read_recipe
from relatum_export.teaching.command import teach


class Task(StrEnum):
    ALL_PAIRS = "all-pairs"
    DETECTION = "detection"
    BY_PREDICATE = "by-predicate"


WORDNET = Path("/usr/share/wordnet")
"""Where Debian's wordnet-base puts it."""

app = new_app("Train, export and evaluate Relatum models.")
app.command()(teach)

RecipeName = Annotated[
    str, Argument(metavar="RECIPE", help="A TOML file, or a shipped recipe's name.")
]
Data = Annotated[Path, Option(exists=True, file_okay=False, help="The root of the recipe's paths.")]
Out = Annotated[Path, Option(file_okay=False, help="The run's folder.")]
Seed = Annotated[int | None, Option(help="In place of the recipe's seed.")]
Skip = Annotated[list[Task] | None, Option(help="Leave out a slow task. It may be repeated.")]


SplitOption = Annotated[
    SplitName | None,
    Option(help="`validation` leaves a fifth of the training data out, and measures on that."),
]


def _recipe(name: str, **changes: object) -> Recipe:
    given = {key: value for key, value in changes.items() if value is not None}
    return read_recipe(name).model_copy(update=given)


@app.command()
@with_settings("device", "threads")
def train(
    settings: Settings,
    recipe: RecipeName,
    data: Data,
    out: Out,
    seed: Seed = None,
    split: SplitOption = None,
) -> None:
    """Train, and write OUT/checkpoint.pt."""
    chosen = _recipe(recipe, seed=seed, split=split)
    from relatum_export import steps

    steps.train(chosen, data, out, open_runtime(settings.device, settings.threads))


@app.command()
def export(out: Out) -> None:
    """Turn OUT/checkpoint.pt into OUT/bundle, checking ONNX against PyTorch."""
    from relatum_export import steps

    print(steps.export(out).folder)


@app.command()
@with_settings("device", "threads", "precision")
def evaluate(
    settings: Settings,
    recipe: RecipeName,
    data: Data,
    out: Annotated[
        Path | None, Option(help="The run's folder. By default, the shipped model.")
    ] = None,
    skip: Skip = None,
    split: SplitOption = None,
) -> None:
    """Measure a bundle on the recipe's test data, through the served code."""
    _evaluate(_recipe(recipe, split=split), data, out, skip, settings)


@app.command()
@with_settings("device", "threads")
def run(
    settings: Settings,
    recipe: RecipeName,
    data: Data,
    out: Out,
    seed: Seed = None,
    skip: Skip = None,
    split: SplitOption = None,
) -> None:
    """Train, export and evaluate: writes OUT/bundle and OUT/metrics.json."""
    chosen = _recipe(recipe, seed=seed, split=split)
    from relatum_export import steps

    runtime = open_runtime(settings.device, settings.threads)
    steps.train(chosen, data, out, runtime)
    steps.export(out)
    # A model of any words chooses its thresholds as it trains, and memory keeps its base's.
    if not (chosen.any_words or chosen.memory or Task.ALL_PAIRS in (skip or ())):
        steps.thresholds(chosen, data, out, runtime)
    _evaluate(chosen, data, out, skip, settings)


def _evaluate(
    recipe: Recipe, data: Path, out: Path | None, skip: list[Task] | None, settings: Settings
) -> None:
    from relatum_export import steps
    from relatum_export.evaluation.by_predicate import print_by_predicate

    bundle = open_bundle(out / steps.BUNDLE if out else SHIPPED / recipe.name)
    runtime = open_runtime(settings.device, settings.threads)
    figures = steps.evaluate(recipe, bundle, data, runtime, settings.precision, skip or ())
    if out:
        steps.record(figures, bundle, out)
    tables = figures.pop("by_predicate", {})
    print(json.dumps(figures, indent=2), flush=True)
    print_by_predicate(tables)


@app.command()
@with_settings("device", "threads")
def thresholds(settings: Settings, recipe: RecipeName, data: Data, out: Out) -> None:
    """Choose OUT/bundle's thresholds for `find`, on the recipe's validation scenes."""
    from relatum_export import steps

    runtime = open_runtime(settings.device, settings.threads)
    print(json.dumps(steps.thresholds(read_recipe(recipe), data, out, runtime), indent=2))


@app.command()
def ship(
    bundles: Annotated[list[Path], Argument(exists=True, file_okay=False, metavar="BUNDLE...")],
) -> None:
    """Put bundles among the package's own models, with each shared file stored once."""
    from relatum_export.export.folder import ship_bundles

    ship_bundles([open_bundle(folder) for folder in bundles])


@app.command()
def names(
    data: Data,
    wordnet: Annotated[Path, Option(exists=True, help="WordNet 3.0's folder.")] = WORDNET,
) -> None:
    """Rebuild the package's list of everyday names."""
    from relatum_export.data import labels
    from relatum_export.export.everyday import everyday_names

    text = everyday_names(wordnet, data / "open-images/class-descriptions-boxable.csv")
    (labels.NAMES / "everyday.txt").write_text(text, encoding="utf-8")


@app.command()
def probe(out: Path) -> None:
    """Write the tiny graph that the service runs to prove that its device works."""
    from relatum_export.export.parsing import parse_graph

    text = """probe (float[1, 1, 1, 1] x) => (float[1, 1, 1, 1] y) {
        root = Sqrt (x)
        scaled = Conv (root, three)
        y = MatMul (scaled, one)
    }"""
    three, one = np.full((1, 1, 1, 1), 3, np.float32), np.ones((1, 1), np.float32)
    out.write_bytes(parse_graph(text, three=three, one=one))


@app.command()
@with_settings("cache", "weights")
def detector(
    settings: Settings,
    out: Annotated[
        Path, Option(file_okay=False, show_default=False, help="By default, the package's own.")
    ] = CLASSES.parent,
) -> None:
    """Rebuild the detector's shipped graphs, checking them against PyTorch."""
    from relatum_export.export.detector import export_detector

    export_detector(out, Hub(settings.cache, settings.weights))


def main() -> None:
    run_app(app, extra="export")
