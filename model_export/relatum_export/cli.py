"""`relatum-export`. Each command imports what it needs, since PyTorch is slow to load."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.cli.common import DeviceOption, PrecisionOption, new_app, run_app
from relatum.runtime.onnx import open_runtime
from relatum.scene.detector import SIZE
from relatum_export.recipe import Recipe, read_recipe


class Task(StrEnum):
    ALL_PAIRS = "all-pairs"
    DETECTION = "detection"


app = new_app("Train, export and evaluate Relatum models.")

RecipeName = Annotated[
    str, Argument(metavar="RECIPE", help="A TOML file, or a shipped recipe's name.")
]
Data = Annotated[Path, Option(exists=True, file_okay=False, help="The root of the recipe's paths.")]
Out = Annotated[Path, Option(file_okay=False, help="The run's folder.")]
Seed = Annotated[int | None, Option(help="In place of the recipe's seed.")]
Skip = Annotated[
    list[Task] | None, Option(help="Leave out a task that needs a crop for nearly every pair.")
]


def _recipe(name: str, seed: int | None) -> Recipe:
    recipe = read_recipe(name)
    return recipe if seed is None else recipe.model_copy(update={"seed": seed})


@app.command()
def train(
    recipe: RecipeName, data: Data, out: Out, seed: Seed = None, device: DeviceOption = "auto"
) -> None:
    """Train, and write OUT/checkpoint.pt."""
    settings = _recipe(recipe, seed)
    from relatum_export import steps

    steps.train(settings, data, out, open_runtime(device))


@app.command()
def export(out: Out) -> None:
    """Turn OUT/checkpoint.pt into OUT/bundle, checking ONNX against PyTorch."""
    from relatum_export import steps

    print(steps.export(out).folder)


@app.command()
def evaluate(
    recipe: RecipeName,
    data: Data,
    out: Annotated[
        Path | None, Option(help="The run's folder. By default, the shipped model.")
    ] = None,
    skip: Skip = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = None,
) -> None:
    """Measure a bundle on the recipe's test data, through the served code."""
    settings = read_recipe(recipe)
    from relatum_export import steps

    bundle = open_bundle(out / steps.BUNDLE if out else SHIPPED / settings.name)
    figures = steps.evaluate(settings, bundle, data, open_runtime(device), precision, skip or ())
    if out:
        steps.record(figures, bundle, out)
    print(json.dumps(figures, indent=2))


@app.command()
def run(
    recipe: RecipeName,
    data: Data,
    out: Out,
    seed: Seed = None,
    skip: Skip = None,
    device: DeviceOption = "auto",
) -> None:
    """Train, export and evaluate: writes OUT/bundle and OUT/metrics.json."""
    train(recipe, data, out, seed, device)
    from relatum_export import steps

    steps.export(out)
    evaluate(recipe, data, out, skip, device)


@app.command()
def detector(out: Out, size: int = SIZE) -> None:
    """Export DETR to ONNX. `relatum serve --detector` runs this for you."""
    from relatum_export.export.detector import export_detector

    export_detector(out, size)


def main() -> None:
    run_app(app, extra="export")
