"""On the public data sets, which `RELATUM_TEST_DATA` points to."""

import csv
import json

import pytest

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.files.sources import scene_of
from relatum.runtime.onnx import open_runtime
from relatum_export import steps
from relatum_export.data.cameras import read_shots
from relatum_export.evaluation.lu import published_hits
from relatum_export.recipe import read_recipe
from tests.helpers import answer, run, scores


@pytest.mark.parametrize("model", ["cat", "cat-fast", "spatial"])
def test_each_rider_is_on_their_own_horse(data, http, model):
    photo = data / "example-photos/riding-horses_000000214753.jpg"
    scene = scene_of(photo, data / "example-photos/instances.json", None)
    found = scores(answer(http, scene.fields | {"model": model, "top_k": 4}, photo.read_bytes()))
    riding = {(rider, horse) for rider, name, horse in found if name in ("ride", "sit on", "on")}
    assert riding == {(1, 0), (2, 3)}


def test_the_evaluator_counts_the_hits_in_lus_results(data):
    expected = {
        "rows": 7638,
        "predicate_50": 3722,
        "relationship_50": 1078,
        "relationship_100": 1143,
    }
    assert published_hits(data / "vrd") == expected


def test_the_shipped_model_gives_the_figures_in_its_manifest(data):
    bundle = open_bundle(SHIPPED / "spatial")
    measured = steps.evaluate(
        read_recipe("spatial"), bundle, data, open_runtime("cpu"), skip=["detection"]
    )["vrd"]["all"]
    assert measured == pytest.approx(
        {name: bundle.manifest.figures["vrd"]["all"][name] for name in measured}, abs=0.1
    )
    assert measured["predicate_r50"] > 53.59


def test_detectors_class_names_are_known(data, predictor):
    vocabulary = predictor.models["cat"].vocabulary
    with (data / "open-images/class-descriptions-boxable.csv").open(encoding="utf-8") as file:
        known = [bool(vocabulary.row(name)) for _, name in csv.reader(file)]
    assert sum(known) > 0.7 * len(known)  # The rest, such as `Ladder`, are like no trained label.
    names = [
        item["name"]
        for item in json.loads((data / "example-photos/instances.json").read_text())["categories"]
    ]
    for line in (data / "visual-genome/test.jsonl").read_text().splitlines():
        names += [item["label"] for item in json.loads(line)["objects"]]
    assert [name for name in names if not vocabulary.row(name)] == []


def test_the_caltech_camera_traps_file_loads(data):
    path = data / "static-cameras/cct20_cis_val_annotations.json"
    shots = read_shots(path, 1)
    assert len(shots) == len(json.loads(path.read_text())["images"])
    assert any("bobcat" in shot.labels for shot in shots)


def test_trees_beat_the_frequency_table_on_open_images(data, tmp_path):
    run("run", "open-images-gbdt", "--data", data, "--out", tmp_path, package="relatum_export")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["score"] > metrics["frequency_score"] + 0.05
