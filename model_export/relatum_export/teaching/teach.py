"""From labelled scenes to a bundle that names the base model's files, and adds one of its own."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import ScorerSpec
from relatum.encoders.shared import Encoders
from relatum.predictor import Predictor
from relatum.scorers.any_words import TAUGHT, Spec, unseen_rarity
from relatum.settings import Settings
from relatum.storage import replacing
from relatum_export.data.scenes import LabelledScene
from relatum_export.export.folder import write_bundle
from relatum_export.export.graphs import parse_graph
from relatum_export.teaching.examples import read_examples
from relatum_export.teaching.fitting import Lesson, Verdict, fit_lesson
from relatum_export.teaching.report import draw_mistakes

_GRAPH = """taught (float[m, 5, w] regions, float[m, 2, w] words) => (float[m, p] changes) {
    used = Slice (regions, zero, four, one)
    units = LpNormalization <axis = 2> (used)
    label = Slice (words, one, four, one)
    both = Concat <axis = 1> (units, label)
    features = Flatten (both)
    changes = Gemm (features, weights, bias)
}"""
"""`fitting.features_of`, and the linear term."""


def teach(
    scenes: Sequence[LabelledScene],
    base: Bundle,
    name: str,
    out: Path,
    encoders: Encoders,
    complete: bool = False,
) -> dict[str, Verdict]:
    """Write `bundle/`, `metrics.json` and `mistakes.png` in `out`."""
    settings = Settings(models=[base.folder], only=[], default_model=None, detector=False)
    with Predictor(settings, encoders) as predictor:
        examples = read_examples(predictor.models[base.manifest.name], scenes, complete)
    paths = np.unique([str(scene.image_path) for scene in scenes], return_inverse=True)[1]
    lesson = fit_lesson(examples, paths[examples.scenes])
    verdicts = dict(zip(examples.predicates, lesson.verdicts, strict=True))
    figures = {
        "photos": int(paths.max()) + 1,
        "predicates": {p: asdict(v) for p, v in verdicts.items()},
    }
    _write(out / "bundle", base, name, lesson, verdicts, figures)
    with replacing(out / "metrics.json") as scratch:
        scratch.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    with replacing(out / "mistakes.png") as scratch:
        draw_mistakes(scenes, examples, lesson).save(scratch)
    return verdicts


def _write(
    folder: Path,
    base: Bundle,
    name: str,
    lesson: Lesson,
    verdicts: dict[str, Verdict],
    figures: dict[str, object],
) -> None:
    old, kept = base.manifest, [verdict.taught for verdict in verdicts.values()]
    trained = old.predicates + old.more_predicates
    offered = list(dict.fromkeys([*old.predicates, *verdicts]))
    more = [predicate for predicate in old.more_predicates if predicate not in verdicts]
    rarity = dict(zip(trained, old.rarity, strict=True))
    spec = Spec(trained=trained, taught=[p for p, verdict in verdicts.items() if verdict.taught])
    changes = {
        "name": name,
        "description": f"{old.name}, taught from {figures['photos']} photos.",
        "predicates": offered,
        "more_predicates": more,
        "rarity": [rarity.get(p, unseen_rarity(old.rarity)) for p in offered + more],
        "thresholds": old.thresholds
        | {p: v.threshold for p, v in verdicts.items() if v.threshold is not None},
        "scorer": ScorerSpec(**spec.model_dump()),
        "figures": figures,
    }
    numbers = {"zero": np.array([0]), "one": np.array([1]), "four": np.array([4])}
    weights, bias = lesson.weights[:, kept].astype(np.float32), lesson.bias[kept].astype(np.float32)
    files = base.read_all()
    if spec.taught:
        files[TAUGHT] = parse_graph(_GRAPH, weights=weights, bias=bias, **numbers)
    write_bundle(folder, old.model_copy(update=changes), files, name_shared=True)
