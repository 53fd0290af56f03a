"""What `relatum-export teach` gains, what it costs other predicates, and how long it takes.

python -m benchmarks.teaching DATA [--only verbs|curve|times] [--plot docs/images/teaching.png]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import fields, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from statistics import mean

import numpy as np
import typer
from matplotlib.figure import Figure
from PIL import Image

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum.scene.predicates import parse_predicate
from relatum.scorers.any_words import revised
from relatum.settings import Settings, cache_folder
from relatum_export.data.corpus import read_source
from relatum_export.data.features import caching_encoders
from relatum_export.data.truth import TRUE
from relatum_export.evaluation.seeing import ROWS_A_VERB, VERBS, by_verb, verb_choice
from relatum_export.evaluation.tasks import Benchmark
from relatum_export.metrics.measures import recall
from relatum_export.recipe import read_recipe
from relatum_export.teaching.examples import Examples, read_examples
from relatum_export.teaching.lesson import learn
from relatum_export.teaching.teach import teach

BASE, RECIPE = open_bundle(SHIPPED / "cat-open"), read_recipe("cat-open")
SOURCES = {source.name: source for source in RECIPE.data + RECIPE.benchmarks}
COUNTS = (1, 2, 5, 10, 20, 50)
ACTIONS = """catch cut drink eat hit jump kick lie ride sit skate ski snowboard surf talk
throw work"""
"""V-COCO's actions that have 50 training pairs, but for those that go with any other: `hold`."""


class Part(StrEnum):
    VERBS = "verbs"
    CURVE = "curve"
    TIMES = "times"


@cache
def split_of(name, data):
    return read_source(SOURCES[name], data, "test")


def scenes_by_verb(scenes, verbs, most=None):
    """For each verb, scenes that list one pair, under that verb alone."""

    def alone(scene, row, verb):
        listed = [row.model_copy(update={"predicate": verb})]
        return scene.model_copy(update={"relationships": listed, "false_relationships": []})

    return {
        verb: [alone(scene, row, verb) for scene, row in own[:most]]
        for verb, own in by_verb(scenes, verbs).items()
    }


def serving(folder, encoders):
    return Predictor(Settings(models=[folder], max_crops=10**6), encoders)


def verbs(data, encoders, draws):
    """Ten training pairs of each verb are taught, and the served bundle answers the test pairs.

    They are drawn from any data set, or only from those that the verb's test pairs are from.
    """
    splits, names = [split_of(name, data) for name in reversed(SOURCES)], VERBS.split()
    test, measured = [scene for split in splits for scene in split.test], Counter()
    anywhere, alike = defaultdict(list), defaultdict(list)
    for split in splits:  # No one data set may fill a verb's pool.
        own_test = by_verb(split.test, names)
        for verb, own in scenes_by_verb(split.train, names, ROWS_A_VERB).items():
            anywhere[verb] += own
            alike[verb] += own if verb in own_test and measured[verb] < ROWS_A_VERB else []
        measured.update({verb: len(own) for verb, own in own_test.items()})
    alike = {verb: alike[verb] or own for verb, own in anywhere.items()}

    def top_1(bundle):
        with serving(bundle, encoders) as predictor:
            return verb_choice(predictor, test, staged=False)["verb_choice"]["top_1"]

    figures = {"verbs": len(anywhere), "top_1_before": (before := top_1(BASE.folder))}
    with tempfile.TemporaryDirectory() as folder:
        for name, pool in {"alike": alike, "anywhere": anywhere}.items():
            gains = []
            for draw in range(draws):
                rng, out = np.random.default_rng(draw), Path(folder, f"{name}-{draw}")
                scenes = [own[i] for own in pool.values() for i in rng.permutation(len(own))[:10]]
                teach(scenes, BASE, "taught", out, encoders)
                gains.append(round(top_1(out / "bundle") - before, 2))
            figures[name] = {"examples": len(scenes), "gain": round(mean(gains), 2), "gains": gains}
        bundles = BASE.folder, Path(folder, "anywhere-0/bundle")
        return figures | untaught(split_of("vrd", data), bundles, set(anywhere), encoders)


def untaught(vrd, bundles, taught, encoders):
    """VRD's predicate R@50 on the rows whose predicate was not taught, before and after."""

    def is_untaught(name):
        return parse_predicate(name)[0] not in taught

    scenes = [scene for scene in vrd.test if scene.image_path and scene.relationships]
    names = sorted({row.predicate for scene in vrd.train for row in scene.relationships})
    figures = {"untaught_r50": [], "untaught_r50_among_all": []}
    for bundle in bundles:
        with serving(bundle, encoders) as predictor:
            choices = [*filter(is_untaught, names)], predictor.describe()[0].predicates
            for own, predicates in zip(figures.values(), choices, strict=True):
                task = Benchmark(predictor, scenes, predicates)
                truth = [[row for row in rows if is_untaught(row.names[1])] for rows in task.truth]
                own.append(recall(task.one_guess_a_row(), truth, 50))
    return figures


def curve(data, encoders, draws):
    """Top-1 against the number of examples, for two sets of predicates that are new."""
    hcvrd, actions = split_of("hcvrd", data), [split_of(n, data) for n in ("vcoco-more", "vcoco")]
    scenes = hcvrd.train + hcvrd.test
    trained = BASE.manifest.predicates + BASE.manifest.more_predicates
    read = (parse_predicate(row.predicate) for scene in scenes for row in scene.relationships)
    counts = Counter(plain.split()[0] for plain, gerund in read if gerund)
    known = {parse_predicate(name)[0].split()[0] for name in trained}
    new = scenes_by_verb(scenes, {verb for verb in counts if counts[verb] >= 10} - known)
    pool = [scene for own in new.values() for scene in own]
    examples = read_examples(BASE, encoders, pool)
    # So few are written that every pair serves in turn: a third of each verb's are measured on.
    lines = {"new verbs": _line(examples, _thirds, draws)}

    sides = [
        [scene for own in scenes_by_verb(side, ACTIONS.split(), most).values() for scene in own]
        for side, most in (
            ([scene for split in actions for scene in split.train], 80),
            ([scene for split in actions for scene in split.test], ROWS_A_VERB),
        )
    ]
    for row in (scene.relationships[0] for side in sides for scene in side):
        row.predicate = f"in relation {ACTIONS.split().index(row.predicate) + 1} to"
    examples = read_examples(BASE, encoders, sides[0] + sides[1])
    lines["made-up names"] = _line(examples, lambda *_: examples.scenes >= len(sides[0]), draws)
    return lines


def _thirds(answers, rng):
    is_test = np.zeros(len(answers), bool)
    for column in np.unique(answers):
        is_test[rng.permutation(np.flatnonzero(answers == column))[::3]] = True
    return is_test


def _line(examples: Examples, choose_test, draws):
    """Points of `[mean examples a predicate, top-1]`, from no examples on."""
    answers, points = (examples.truth == TRUE).argmax(axis=1), {}
    columns, row_fields = range(len(examples.predicates)), fields(Examples)[5:]
    for draw in range(draws):
        rng = np.random.default_rng(draw)
        test = choose_test(answers, rng)
        usable = ~np.isin(examples.photos, examples.photos[test])
        orders = [rng.permutation(np.flatnonzero(usable & (answers == c))) for c in columns]
        for count in (0, *COUNTS):
            rows, logits = np.concatenate([own[:count] for own in orders]), examples.logits[test]
            if count:
                some = {field.name: getattr(examples, field.name)[rows] for field in row_fields}
                lesson = learn(replace(examples, **some))
                new = revised(logits, examples.inputs[test] @ lesson.weights + lesson.bias)
                logits = np.where([verdict.taught for verdict in lesson.verdicts], new, logits)
            hits = [(logits.argmax(axis=1)[answers[test] == c] == c).mean() for c in columns]
            points.setdefault(count, []).append([len(rows) / len(columns), 100 * np.mean(hits)])
    means = dict(np.mean(own, axis=0).round(1).tolist() for own in points.values())
    return {"predicates": len(columns), "points": [*means.items()]}


def plot_curve(lines, path):
    figure = Figure((7, 3.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name, line in lines.items():
        counts, top_1 = np.array(line["points"]).T
        label = f"{line['predicates']} {name}, from {top_1[0]:.0f}% untaught"
        axes.plot(counts[1:], top_1[1:] - top_1[0], "o-", label=label)
    axes.set(xscale="log", xlabel="examples of each predicate", ylabel="gain in top-1, in points")
    axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.legend(frameon=False)
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def times(data, counts, width):
    """The whole command, from an empty feature cache and then again."""
    scenes = [scene for scene in split_of("vcoco-more", data).train if scene.relationships]
    scenes += split_of("vcoco", data).train
    figures = {}
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "cache").mkdir()
            for path in cache_folder().iterdir():
                if path.name not in ("features", "sound"):
                    (folder / "cache" / path.name).symlink_to(path)
            own = [_enlarged(scene, width, folder) if width else scene for scene in scenes[:count]]
            lines = (scene.model_dump_json(exclude_none=True) + "\n" for scene in own)
            (folder / "scenes.jsonl").write_text("".join(lines))
            figures[count] = {run: _timed(folder) for run in ("first", "second")}
    return figures


def _enlarged(scene, width, folder):
    """The shared photos are small. A large one is slower to decode, and gets closer windows."""
    size = width, round(width * scene.image_size[1] / scene.image_size[0])
    path, scale = folder / Path(scene.image_path).name, width / scene.image_size[0]
    Image.open(scene.image_path).convert("RGB").resize(size).save(path, quality=90)
    objects = [
        o.model_copy(update={"box": [scale * edge for edge in o.box]}) for o in scene.objects
    ]
    return scene.model_copy(
        update={"image_path": str(path), "image_size": [*size], "objects": objects}
    )


_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
"""A small process starts the command, since a child's peak memory counts its parent's."""


def _timed(folder):
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "relatum_export", "teach"]
    printed = subprocess.check_output(
        [*command, folder / "scenes.jsonl", "--name", "timed", "--out", folder / "run"],
        env=os.environ | {"RELATUM_CACHE": str(folder / "cache")},
    )
    figures = (round(float(value), 1) for value in printed.split())
    return dict(zip(("seconds", "cpu_seconds", "peak_mb"), figures, strict=True))


def main(
    data: Path,
    only: Part | None = None,
    plot: Path | None = None,
    draws: int = 5,
    photos: list[int] = [30, 300, 3000],  # noqa: B006
    width: int | None = typer.Option(None, help="Enlarge the timed photos to this many pixels."),
) -> None:
    data, encoders = data.resolve(), caching_encoders(open_runtime("auto", Settings.read().threads))
    if only in (None, Part.VERBS):
        print("verbs", json.dumps(verbs(data, encoders, draws)), flush=True)
    if only in (None, Part.CURVE):
        print("curve", json.dumps(lines := curve(data, encoders, draws)), flush=True)
        if plot:
            plot_curve(lines, plot)
    if only in (None, Part.TIMES):
        print("times", json.dumps(times(data, photos, width)), flush=True)


if __name__ == "__main__":
    typer.run(main)
