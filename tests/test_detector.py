"""A photo alone."""

import json

import httpx
import numpy as np
import pytest

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.bundle.hub import Hub
from relatum.bundle.manifest import BACKBONE
from relatum.detector import LEAST_SCORE
from relatum.detector.detr import CLASSES, WEIGHTS, graph_path, input_size
from relatum.example import EXAMPLE_PHOTO
from relatum.scene.boxes import iou
from relatum.settings import cache_folder
from relatum.storage import sha256_of
from tests.helpers import (
    OBJECTS,
    PHOTO,
    answer,
    encoded,
    full_run_only,
    picture,
    post,
    problem,
    read_lines,
    run,
    scores,
)


@pytest.fixture
def http(detector_server):
    with httpx.Client(base_url=detector_server.url, timeout=60) as client:
        yield client


def test_objects_are_found_listed_and_ranked_with_their_confidences(http):
    response = answer(http, {"model": "spatial", "detect": {"min_score": 0.3}}, PHOTO)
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
    request = {"model": "spatial", "detect": {"min_score": 0.3}}
    expected, options = answer(http, request, PHOTO), ("--options", json.dumps(request))
    printed = run("predict", EXAMPLE_PHOTO, "--detector", *options, "--json").stdout
    assert expected["triplets"]
    assert scores(json.loads(printed)) == pytest.approx(scores(expected))
    (tmp_path / "photos/more").mkdir(parents=True)
    for name in ("a.JPG", "more/a.jpg", "._a.jpg", "notes.txt"):
        (tmp_path / "photos" / name).write_bytes(PHOTO)
    run(
        "batch",
        "photos",
        *options,
        "--url",
        detector_server.url,
        "--out",
        "out.jsonl",
        cwd=tmp_path,
    )
    results = sorted(read_lines(tmp_path / "out.jsonl"), key=lambda item: item["id"])
    assert results == [expected | {"id": "a.JPG"}, expected | {"id": "more/a.jpg"}]


def detected(http, image=PHOTO, **fields):
    return answer(http, {"model": "spatial", **fields}, image)["objects"]


def test_faint_boxes_are_left_out_unless_asked_for(http):
    every = detected(http, detect={"min_score": 0.05})
    sure = [item for item in every if item["score"] >= LEAST_SCORE]
    assert detected(http) == sure
    assert 0 < len(sure) < len(every) <= 50


def test_labels_keep_their_kinds(http):
    assert {item["label"] for item in detected(http, detect={"min_score": 0})} > {"person"}
    kept = detected(http, detect={"labels": ["People", "animal"], "min_score": 0.3})
    assert {item["label"] for item in kept} == {"person"}


def test_find_says_which_detected_objects_have_no_match(http):
    patterns = [{"subject": "person", "predicate": "ride", "object": "animal"}]
    response = answer(http, {"model": "spatial", "find": patterns}, PHOTO)
    people = [item["index"] for item in response["objects"] if item["label"] == "person"]
    assert people
    assert response["found"] == [{"count": 0, "without": people}]


@pytest.mark.parametrize(
    ("fields", "field", "advice"),
    [
        ({"detect": {"labels": ["person", "helmet"]}}, "detect.labels[1]", "detector of your own"),
        ({"detect": {"labels": ["bicylce"]}}, "detect.labels[0]", "Did you mean 'bicycle'?"),
        ({"detect": {}, "objects": OBJECTS}, "detect", "Leave out one"),
        ({"find": [{"subject": "person", "object": "helmet"}]}, "find[0].object", "no 'helmet'"),
        ({"find": [{}, {"subject": "man"}]}, "find[1].subject", "'person'"),
        (
            {"find": [{"subject": "person", "object": "horse"}], "detect": {"labels": ["person"]}},
            "find[0].object",
            "detect.labels leaves out 'horse'",
        ),
    ],
)
def test_what_the_detector_cannot_give_is_refused(http, fields, field, advice):
    refusal = problem(post(http, {"model": "spatial", **fields}, PHOTO))
    assert refusal["field"] == field
    assert advice in refusal["detail"]


def test_a_squashed_photo_is_read_in_the_shape_of_its_frame(http):
    wide = picture().crop((0, 0, 512, 300))
    whole = detected(http, encoded(wide))[0]
    squashed = detected(http, encoded(wide.resize((256, 256))), image_size=[512, 300])[0]
    assert squashed["label"] == whole["label"] == "person"
    assert iou(np.array(squashed["box"]), np.array(whole["box"])) > 0.9


def test_any_frame_is_read_in_one_of_the_eight_shapes_that_cuda_keeps_plans_for():
    frames = [(width, height) for width in range(1, 9000, 10) for height in (1, 240, 3000)]
    assert len({input_size(frame, frame, "cuda") for frame in frames}) <= 8


def test_int8_finds_what_fp32_does(http):
    options = "--detector", "--model", "spatial", "--precision", "fp32", "--json"
    exact = json.loads(run("predict", EXAMPLE_PHOTO, *options).stdout)["objects"][0]
    quick = detected(http)[0]
    assert quick["box"] != exact["box"]
    assert quick["box"] == pytest.approx(exact["box"], abs=10)
    assert quick["score"] == pytest.approx(exact["score"], abs=0.02)


def test_a_folder_of_weights_fills_the_cache_and_mends_it(tmp_path):
    env = {"RELATUM_CACHE": str(tmp_path / "cache"), "RELATUM_WEIGHTS": str(tmp_path)}
    fetch = "fetch", "--detector", "--only", "spatial"
    vgg = Hub(cache_folder()).path(open_bundle(SHIPPED / "cat").manifest.encoders[BACKBONE].weights)
    (tmp_path / "cache/weights").mkdir(parents=True)
    (tmp_path / "cache/weights" / vgg.name).symlink_to(vgg)
    assert WEIGHTS.revision in run(*fetch, env=env, status=1).stderr
    (tmp_path / WEIGHTS.repository).mkdir(parents=True)
    (tmp_path / WEIGHTS.repository / WEIGHTS.name).symlink_to(Hub(cache_folder()).path(WEIGHTS))
    run(*fetch, env=env)
    (cached,) = (tmp_path / "cache/weights").glob(f"{WEIGHTS.sha256[:32]}.safetensors")
    cached.write_bytes(b"damaged")
    printed = run("predict", EXAMPLE_PHOTO, "--detector", "--model", "spatial", "--json", env=env)
    assert json.loads(printed.stdout)["objects"][0]["label"] == "person"
    run(*fetch, env=env)
    assert sha256_of(cached) == WEIGHTS.sha256
    cached.unlink()


@full_run_only
def test_one_command_rebuilds_the_shipped_graphs(tmp_path):
    run("detector", "--out", tmp_path, package="relatum_export")
    for shipped in (CLASSES, graph_path(int8=False)):
        assert (tmp_path / shipped.name).read_bytes() == shipped.read_bytes()
    # Its ranges are measured, and so differ in their last digits between CPUs.
    shipped = graph_path(int8=True)
    assert (tmp_path / shipped.name).stat().st_size == shipped.stat().st_size
