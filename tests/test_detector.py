"""A photo alone."""

import json

import httpx
import numpy as np
import pytest

from relatum.example import EXAMPLE_PHOTO
from relatum.scene.boxes import iou
from tests.helpers import OBJECTS, PHOTO, answer, read_lines, run, scores


@pytest.fixture
def http(detector_server):
    with httpx.Client(base_url=detector_server.url, timeout=60) as client:
        yield client


def test_objects_are_found_listed_and_ranked_with_their_confidences(http):
    response = answer(http, {"model": "spatial"}, PHOTO)
    found = response["objects"]
    assert found[0]["label"] == "person"
    assert iou(np.array(found[0]["box"]), np.array(OBJECTS[0]["box"])) > 0.8
    assert 2 <= len(found) <= 50
    again = [{name: item[name] for name in ("label", "box", "score")} for item in found]
    assert scores(answer(http, {"model": "spatial", "objects": again}, PHOTO)) == scores(response)


def test_detections_follow_the_requests_convention(http):
    left, top, right, bottom = answer(http, {"model": "spatial"}, PHOTO)["objects"][0]["box"]
    response = answer(http, {"model": "spatial", "box_format": "xywh", "normalized": True}, PHOTO)
    expected = np.array([left, top, right - left, bottom - top]) / 512
    assert response["objects"][0]["box"] == pytest.approx(expected, abs=1e-3)


def test_an_empty_list_is_not_a_request_to_detect(http):
    assert "objects" not in answer(http, {"objects": []}, PHOTO)


def test_the_commands_take_a_bare_photo_and_a_folder(http, detector_server, tmp_path):
    expected = answer(http, {"model": "spatial"}, PHOTO)
    printed = run("predict", EXAMPLE_PHOTO, "--detector", "--model", "spatial", "--json").stdout
    assert scores(json.loads(printed)) == pytest.approx(scores(expected))
    (tmp_path / "photos/more").mkdir(parents=True)
    for name in ("a.JPG", "more/a.jpg", "._a.jpg", "notes.txt"):
        (tmp_path / "photos" / name).write_bytes(PHOTO)
    run(
        "batch",
        "photos",
        "--model",
        "spatial",
        "--url",
        detector_server.url,
        "--out",
        "out.jsonl",
        cwd=tmp_path,
    )
    results = sorted(read_lines(tmp_path / "out.jsonl"), key=lambda item: item["id"])
    assert results == [expected | {"id": "a.JPG"}, expected | {"id": "more/a.jpg"}]
