"""From labelled scenes to a bundle that names the base model's files, and adds one of its own."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import ScorerSpec
from relatum.encoders.shared import Encoders
from relatum.encoders.text import predicate_phrase
from relatum.scorers.any_words import TAUGHT, Spec, unseen_rarity
from relatum.storage import replacing
from relatum_export.data.scenes import LabelledScene
from relatum_export.export.folder import write_bundle
from relatum_export.teaching.examples import read_examples
from relatum_export.teaching.lesson import Lesson, Verdict, learn
from relatum_export.teaching.report import draw_mistakes
from relatum_export.teaching.term import term_graph


def teach(
    scenes: Sequence[LabelledScene],
    base: Bundle,
    name: str,
    out: Path,
    encoders: Encoders,
    complete: bool = False,
) -> dict[str, Verdict]:
    """Write `bundle/`, `metrics.json` and `mistakes.png` in `out`."""
    examples = read_examples(base, encoders, scenes, complete)
    lesson = learn(examples)
    verdicts = dict(zip(examples.predicates, lesson.verdicts, strict=True))
    figures = {
        "photos": len(np.unique(examples.photos)),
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
    spec = Spec(
        trained=trained,
        taught=[p for p, verdict in verdicts.items() if verdict.taught],
        phrases={p: predicate_phrase(p) for p in offered + more},
    )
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
    files = base.read_all()
    if spec.taught:
        files[TAUGHT] = term_graph(lesson.weights[:, kept], lesson.bias[kept])
    write_bundle(folder, old.model_copy(update=changes), files, name_shared=True)
