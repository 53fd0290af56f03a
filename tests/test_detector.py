"""A photo alone."""

import json
import shutil
import subprocess

import httpx
import numpy as np
import pytest

from relatum.detector import CHECKSUM, CLASSES, GRAPH, exported_detector
from relatum.example import EXAMPLE_PHOTO
from relatum.scene.boxes import iou
from relatum.settings import cache_folder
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
    assert scores(answer(http, {"model": "spatial", "objects": found}, PHOTO)) == scores(response)


def test_detections_follow_the_requests_convention(http):
    left, top, right, bottom = answer(http, {"model": "spatial"}, PHOTO)["objects"][0]["box"]
    response = answer(http, {"model": "spatial", "box_format": "xywh", "normalized": True}, PHOTO)
    expected = np.array([left, top, right - left, bottom - top]) / 512
    assert response["objects"][0]["box"] == pytest.approx(expected, abs=1e-3)


def test_an_empty_list_is_not_a_request_to_detect(http):
    assert "objects" not in answer(http, {"model": "spatial", "objects": []}, PHOTO)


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


@pytest.mark.parametrize("name", [GRAPH, CHECKSUM, CLASSES])
def test_a_cached_file_that_is_missing_or_damaged_is_exported_again(tmp_path, monkeypatch, name):
    original = exported_detector(cache_folder())
    folder, exports = tmp_path / original.relative_to(cache_folder()), []

    def export(command, **_):
        exports.append(shutil.copytree(original, folder, dirs_exist_ok=True))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", export)
    exported_detector(tmp_path)
    (folder / name).unlink()
    exported_detector(tmp_path)
    (folder / name).write_bytes(b"\xff\n")
    for _ in range(2):
        exported_detector(tmp_path)
    assert len(exports) == 3
    shutil.rmtree(folder)
