"""The evaluator, on cases small enough to count by hand."""

import csv
import shutil

import numpy as np
import pytest

from relatum.errors import FileError
from relatum_export.data.open_images import read_open_images, valid_triplets
from relatum_export.metrics.matching import Row, match
from relatum_export.metrics.measures import (
    average_precision,
    calibration_error,
    challenge_score,
    mean_recall,
    recall,
)
from tests.helpers import OBJECTS, PHOTO, run, write_lines

A, B, FAR = (0, 0, 10, 10), (0, 10, 10, 20), (50, 50, 60, 60)


def row(predicate, boxes=(A, B), score=1.0):
    return Row(("man", predicate, "horse"), boxes, score)


@pytest.mark.parametrize(
    ("guesses", "truth", "overlap", "claims"),
    [
        ([], [], "boxes", []),
        ([row("on")], [], "boxes", [-1]),
        ([row("on"), row("on")], [row("on")], "boxes", [0, -1]),
        ([row("on"), row("on")], [row("on"), row("on")], "boxes", [0, 1]),
        ([row("ride")], [row("on")], "boxes", [-1]),
        ([row("on", (A, FAR))], [row("on")], "boxes", [-1]),
        ([row("on", (B, A))], [row("on")], "boxes", [-1]),
        ([row("on", (B, A))], [row("on")], "phrase", [0]),
    ],
)
def test_matching(guesses, truth, overlap, claims):
    assert match(guesses, truth, overlap).tolist() == claims


def test_recall_counts_rows_and_mean_recall_counts_predicates():
    truth, guesses = [[row("on")] * 3 + [row("ride")]], [[row("on")] * 3]
    assert (
        recall(guesses, truth, 50),
        recall(guesses, truth, 1),
        mean_recall(guesses, truth, 50),
    ) == (75, 25, 50)


def test_average_precision_and_calibration():
    scores, correct = np.array([0.9, 0.9, 0.2]), np.array([True, False, True])
    assert average_precision(scores, correct, positives=4) == pytest.approx((1 + 2 / 3) / 4)
    assert calibration_error(scores, correct) == pytest.approx(100 * (0.8 + 0.8) / 3, abs=0.01)


def test_the_challenge_metric_weighs_its_three_parts():
    figures = challenge_score([[row("on", (B, A), 0.9), row("on", score=0.5)]], [[row("on")]])
    assert figures == {"score": 0.8, "relationship_map": 0.5, "recall_50": 1, "phrase_map": 1}


@pytest.fixture
def challenge(tmp_path):
    rows = (
        "ImageID,LabelName1,LabelName2,XMin1,XMax1,YMin1,YMax1,XMin2,XMax2,YMin2,YMax2,"
        "RelationshipLabel\n"
        "ab,/m/1,/m/2,.1,.2,.3,.4,.5,.6,.7,.8,wears\n"
        "ab,/m/2,/m/9,.5,.6,.7,.8,.5,.6,.7,.8,is\n"
    )
    valid = "LabelName1,LabelName2,RelationshipLabel\n/m/1,/m/2,wears\n/m/2,/m/9,is\n"
    files = {
        "classes-vrd": "/m/1,Person\n/m/2,Jacket\n",
        "attributes-description": "/m/9,(made of)Black\n",
        "relationship-triplets": valid,
        "train-vrd": rows,
    }
    for name, text in files.items():
        (tmp_path / f"challenge-2019-{name}.csv").write_text(text)
    shutil.copy(
        tmp_path / "challenge-2019-train-vrd.csv", tmp_path / "challenge-2019-validation-vrd.csv"
    )
    return tmp_path


def test_the_challenges_files_are_read(challenge):
    (scene,) = read_open_images(challenge).train
    assert [(item.label, item.box, item.attributes) for item in scene.objects] == [
        ("person", [0.1, 0.3, 0.2, 0.4], None),
        ("jacket", [0.5, 0.7, 0.6, 0.8], ["black"]),
    ]
    assert valid_triplets(challenge) == [("person", "wears", "jacket")]


def test_a_class_file_with_swapped_columns_is_refused(challenge):
    (challenge / "challenge-2019-classes-vrd.csv").write_text(" \n/m/1,Person\nJacket,/m/2\n")
    with pytest.raises(FileError, match="line 3"):
        read_open_images(challenge)


def test_a_submission_joins_pair_and_is_relations(challenge, server):
    (challenge / "p.jpg").write_bytes(PHOTO)
    scene = {"id": "ab", "image_path": "p.jpg", "objects": OBJECTS}
    write_lines(challenge / "scenes.jsonl", [scene, scene | {"id": "cd", "objects": []}])
    common = ("batch", "scenes.jsonl", "--url", server.url)
    states = ("--model", "cat-fast", "--attributes", "--options", '{"min_attribute_score": 0}')
    run(*common, *states, "--out", "is.jsonl", cwd=challenge)
    kaggle = ("--kaggle", "submission.csv", "--open-images", ".", "--is-from", "is.jsonl")
    run(
        *common,
        "--model",
        "spatial",
        "--out",
        "pairs.jsonl",
        "--export",
        "all.csv",
        "--no-distinct",
        *kaggle,
        cwd=challenge,
    )
    header, first, second = csv.reader((challenge / "submission.csv").read_text().splitlines())
    words, jacket = first[1].split(), [f"{value / 512:.6f}" for value in OBJECTS[1]["box"]]
    assert (header, second) == (["ImageId", "PredictionString"], ["cd", ""])
    assert words[6:12] == ["/m/2", *jacket, "wears"]
    assert words[13:] == ["/m/2", *jacket, "/m/9", *jacket, "is"]
    assert len((challenge / "all.csv").read_text().splitlines()) == 11
