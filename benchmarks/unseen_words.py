"""How `cat-open` does on verbs that it never saw: it is trained again with some held out.

python -m benchmarks.unseen_words DATA
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import typer

from relatum.bundle.bundle import SHIPPED
from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum.settings import Settings
from relatum_export.data.corpus import read_source
from relatum_export.data.features import caching_encoders
from relatum_export.evaluation.tasks import Benchmark
from relatum_export.export.bundle import export_bundle
from relatum_export.export.siglip import frozen_siglip
from relatum_export.metrics.measures import calibration_error, mean_average_precision, outcomes
from relatum_export.recipe import read_recipe
from relatum_export.training.any_words import train_any_words

HELD_OUT = ["catch", "cut", "drink", "eat", "kick", "read", "snowboard", "surf", "throw"]
"""Every training scene with one of these is left out, so their objects become rare too."""


def main(data: Path, threads: int | None = None) -> None:
    recipe, runtime = read_recipe("cat-open"), open_runtime("auto", threads)
    one_member = recipe.any_words.model_copy(update={"members": 1})
    recipe = recipe.model_copy(update={"any_words": one_member, "attributes": None})
    tests = [read_source(source, data, "test").test for source in recipe.data if source.complete]
    scenes = [scene for test in tests for scene in test if scene.relationships]
    names = {row.predicate for scene in scenes for row in scene.relationships}
    held_out = sorted(name for name in names if name.split()[0] in HELD_OUT)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = train_any_words(recipe, data, runtime, frozen_siglip(), HELD_OUT)
        bundles = {
            "trained": SHIPPED / "cat-open",
            "unseen": export_bundle(checkpoint, Path(folder, "bundle")).folder,
        }
        for name, bundle in bundles.items():
            with Predictor(Settings(models=[bundle]), caching_encoders(runtime)) as predictor:
                benchmark = Benchmark(predictor, scenes, held_out)
                guesses = benchmark.ask(
                    true_pairs=True, predicates_per_pair=len(held_out), top_k=10_000
                )
            predicates, scores, correct = outcomes(guesses, benchmark.truth)
            figures = {
                "map": mean_average_precision(predicates, scores, correct),
                "chance": round(100 * float(np.mean(correct)), 2),
                "calibration_error": calibration_error(scores, correct),
                "calibration_error_from_0.1": calibration_error(
                    scores[scores >= 0.1], correct[scores >= 0.1]
                ),
                "precision_from_0.5": round(100 * float(np.mean(correct[scores >= 0.5])), 1),
                "mean_score_from_0.5": round(100 * float(np.mean(scores[scores >= 0.5])), 1),
            }
            print(name, json.dumps(figures), flush=True)


if __name__ == "__main__":
    typer.run(main)
