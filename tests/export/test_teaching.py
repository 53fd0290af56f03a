"""Teaching `cat-open` from a few photos."""

import json
import zipfile
from dataclasses import replace

import httpx
import numpy as np
import pytest
from PIL import Image

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.bundle.manifest import ScorerSpec
from relatum.logits import sigmoid
from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum_export.data.features import caching_encoders
from relatum_export.data.scenes import read_scenes
from relatum_export.export.folder import write_bundle
from relatum_export.export.parsing import parse_graph
from relatum_export.teaching.examples import Examples, read_examples
from relatum_export.teaching.lesson import learn
from relatum_export.teaching.term import inputs_of, term_graph
from tests.drawings import OBJECTS_SHOWN, PREDICATES
from tests.drawings import crate_scene as scene
from tests.helpers import OBJECTS, PHOTO, answer, run, scores, write_lines
from tests.servers import serving

BASE = open_bundle(SHIPPED / "cat-open")


@pytest.fixture
def encoders():
    return caching_encoders(open_runtime("cpu"))


def teach(folder, scenes, *options, **settings):
    path = write_lines(folder / "scenes.jsonl", scenes)
    command = "teach", path, "--name", "depot", "--out", folder / "run", *options
    return run(*command, package="relatum_export", **settings)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    scenes = [scene(number, folder) for number in range(20)]
    scenes[0]["relationships"].append({"subject": 1, "predicate": "supporting", "object": 0})
    return folder, teach(folder, scenes).stdout


def test_it_says_what_it_learnt_and_where_it_cannot_tell(taught):
    folder, printed = taught
    verdicts = json.loads((folder / "run/metrics.json").read_text())["predicates"]
    assert verdicts["cleared for"]["ap_after"] == verdicts["barred from"]["ap_after"] == 100
    assert min(verdicts[name]["ap_before"] for name in ("cleared for", "barred from")) < 100
    assert (verdicts["supporting"]["true"], verdicts["supporting"]["ap_after"]) == (1, None)
    assert "too few" in next(line for line in printed.splitlines() if "supporting" in line)
    assert Image.open(folder / "run/mistakes.png").width > 1000


def test_the_bundle_is_small_and_is_served_beside_its_base(taught):
    folder, _ = taught
    assert sum(path.stat().st_size for path in (folder / "run/bundle").iterdir()) < 500_000
    with (
        serving("--models", folder / "run/bundle", "--models", "cat-open") as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        for number in (100, 101):
            photo = (folder / scene(number, folder)["image_path"]).read_bytes()
            patterns = [{"subject": "crate", "predicate": name} for name in PREDICATES]
            found = answer(
                http, {"model": "depot", "objects": OBJECTS_SHOWN, "find": patterns}, photo
            )
            assert list(scores(found)) == [(0, PREDICATES[number % 2], 1)]
        request = {"objects": OBJECTS, "predicates": ["wear", "pose with"], "attributes": True}
        old, new = (
            answer(http, request | {"model": name}, PHOTO) for name in ("cat-open", "depot")
        )
        assert new == old | {"model": "depot"}


def test_a_false_relationship_corrects_an_answer(tmp_path, predictor):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    wrong = [{"subject": 0, "predicate": "wearing", "object": 1}]
    teach(tmp_path, [{"image_path": "photo.jpg", "objects": OBJECTS, "false_relationships": wrong}])
    request = {"objects": OBJECTS, "predicates": ["wear"]}
    with Predictor(models=[tmp_path / "run/bundle", "cat-open"], default_model="depot") as both:
        assert both.models["depot"].encoder is both.models["cat-open"].encoder
        corrected = scores(both.predict(request, PHOTO))[0, "wear", 1]
    before = scores(predictor.predict(request, PHOTO))[0, "wear", 1]
    assert corrected < BASE.manifest.thresholds["wear"] / 2 < before / 4


def test_unlisted_pairs_are_false_only_if_the_labels_are_complete(taught, tmp_path):
    teach(tmp_path, [scene(number, tmp_path) for number in range(4)], "--complete")
    verdict = json.loads((tmp_path / "run/metrics.json").read_text())["predicates"]["cleared for"]
    assert (verdict["true"], verdict["false"]) == (2, 6)
    listed = json.loads((taught[0] / "run/metrics.json").read_text())["predicates"]["cleared for"]
    assert (listed["true"], listed["false"]) == (10, 11)


def test_every_fault_is_named_before_any_photo_is_read(tmp_path):
    both = scene(0, tmp_path)
    both["false_relationships"] = both["relationships"]
    bare = scene(1, tmp_path) | {"image_path": None, "image_size": [224, 224]}
    first, second = teach(tmp_path, [both, bare], status=1).stderr.splitlines()
    assert "both true and false" in first and "Teaching needs photos" in second


def test_a_zip_teaches_the_same_as_its_files(taught, tmp_path):
    folder, _ = taught
    with zipfile.ZipFile(tmp_path / "scenes.zip", "w") as archive:
        for path in (*folder.glob("*.png"), folder / "scenes.jsonl"):
            archive.write(path, f"marked/{path.name}")
    command = "teach", tmp_path / "scenes.zip", "--name", "depot", "--out", tmp_path / "run"
    run(*command, package="relatum_export")
    for name in ("metrics.json", "bundle/taught.onnx"):
        assert (tmp_path / "run" / name).read_bytes() == (folder / "run" / name).read_bytes()


def test_a_taught_predicate_stays_low_on_other_things(taught):
    with Predictor(models=taught[0] / "run/bundle") as depot:
        found = scores(depot.predict({"objects": OBJECTS, "predicates": PREDICATES}, PHOTO))
    assert max(found.values()) < 0.1


def test_a_place_is_learnt_from_the_boxes(tmp_path, encoders):
    def placed(number):
        fields, shift = scene(2 * number, tmp_path), (number % 2 * 2 - 1) * (20 + number % 17)
        crate = {"label": "crate", "box": [60 + shift, 40, 160 + shift, 140]}
        row = {"subject": 0, "predicate": ("upstream of", "downstream of")[number % 2], "object": 1}
        return fields | {"objects": [crate, OBJECTS_SHOWN[1]], "relationships": [row]}

    scenes = read_scenes(write_lines(tmp_path / "scenes.jsonl", [*map(placed, range(12))]))
    verdicts = learn(read_examples(BASE, encoders, scenes)).verdicts
    assert [(verdict.ap_after, verdict.recall) for verdict in verdicts] == [(100, 100)] * 2


def made_up(seed, is_new):
    """Sixty pairs whose inputs are noise. The base model ranks the first predicate perfectly."""
    rng, first = np.random.default_rng(seed), np.arange(60) % 2
    truth = np.stack([first, 1 - first], axis=1).astype(np.int8)
    logits = np.stack([0.01 * first - 4, rng.normal(-4, 1, 60)], axis=1).astype(np.float32)
    rows, labels = np.arange(60), rng.normal(size=(9, 8)).astype(np.float32)
    inputs = rng.normal(size=(60, 6 * 8 + 4)).astype(np.float16)
    own = rows, rows, np.zeros((60, 2), int), truth, truth < 0, np.ones(60), logits, inputs
    return Examples(["a", "b"], np.array([is_new] * 2), [0.017, None], False, labels, *own)


@pytest.mark.parametrize("seed", range(5))
def test_what_teaching_would_make_worse_keeps_its_scores_or_its_order(seed):
    examples = made_up(seed, is_new=False)
    lesson = learn(examples)
    kept = lesson.verdicts[0]
    assert (kept.taught, kept.threshold, kept.ap_before) == (False, 0.017, 100)
    assert lesson.held_out[:, 0] == pytest.approx(sigmoid(examples.logits[:, 0]))
    assert all(v.ap_after >= v.ap_before for v in lesson.verdicts if v.taught)
    lesson = learn(made_up(seed, is_new=True))
    assert (lesson.verdicts[0].share, lesson.verdicts[0].ap_after) == (0, 100)
    assert not lesson.weights[:, 0].any()


def test_examples_from_one_photo_are_too_few_to_tell():
    examples = replace(made_up(0, is_new=False), photos=np.zeros(60, int))
    assert [verdict.ap_after for verdict in learn(examples).verdicts] == [None, None]


def test_the_graph_computes_what_was_fitted():
    rng = np.random.default_rng(0)
    shapes = {"regions": (3, 5, 8), "words": (3, 2, 8), "features": (3, 4)}
    seen = {name: rng.normal(0, 3, shape).astype(np.float32) for name, shape in shapes.items()}
    weights, bias = rng.normal(size=(52, 2)), rng.normal(size=2)
    (changes,) = open_runtime("cpu").open(term_graph(weights, bias)).run(**seen)
    assert changes == pytest.approx(inputs_of(**seen) @ weights + bias, abs=0.02)


def test_a_bundle_taught_by_the_first_release_gives_the_same_answers(tmp_path, predictor):
    """Its graph takes no geometry, and its manifest has no phrases."""
    graph = """taught (float[m, 5, w] regions, float[m, 2, w] words) => (float[m, p] changes) {
        flat = Flatten (words)
        changes = Gemm (flat, weights, bias)
    }"""
    term = {"weights": np.zeros((2 * 768, 1), np.float32), "bias": np.float32([-2])}
    old = BASE.manifest
    scorer = ScorerSpec(
        kind="any_words", trained=old.predicates + old.more_predicates, taught=["wear"]
    )
    files = BASE.read_all() | {"taught.onnx": parse_graph(graph, **term)}
    write_bundle(
        tmp_path / "old", old.model_copy(update={"scorer": scorer}), files, name_shared=True
    )
    request = {"objects": OBJECTS, "predicates": ["wear"], "pairs": [[0, 1]]}
    (before,) = scores(predictor.predict(request, PHOTO)).values()
    with Predictor(models=tmp_path / "old") as taught:
        (after,) = scores(taught.predict(request, PHOTO)).values()
    assert after == pytest.approx(
        sigmoid(5 * np.tanh(np.log(before / (1 - before)) / 5) - 2), abs=0.02
    )
