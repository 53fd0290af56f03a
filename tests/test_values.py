"""The client and `Predictor` take the same photos and objects."""

import numpy as np
import pytest
import supervision

from relatum.client import Client
from relatum.contract import Detect, Pattern
from relatum.errors import InvalidRequest
from relatum.example import EXAMPLE_PHOTO
from relatum.predictor import Predictor
from tests.helpers import OBJECTS, PHOTO, picture, scores

BOXES = np.array([item["box"] for item in OBJECTS], np.float32)
NAMES = np.array([item["label"] for item in OBJECTS])
REQUEST = {"model": "cat-fast", "objects": OBJECTS, "top_k": 3}


@pytest.fixture(scope="module")
def predictor():
    with Predictor(device="cpu", only="cat-fast") as predictor:
        yield predictor


@pytest.fixture
def client(detector_server):
    with Client(detector_server.url) as client:
        yield client


@pytest.mark.parametrize(
    "image",
    [EXAMPLE_PHOTO, str(EXAMPLE_PHOTO), picture(), np.asarray(picture())],
    ids=["path", "text", "pillow", "numpy"],
)
def test_a_photo_in_any_form_gives_one_answer(predictor, client, image):
    found = scores(predictor.predict(REQUEST, image))
    assert found == pytest.approx(scores(predictor.predict(REQUEST, PHOTO)), abs=0.02)
    assert found == pytest.approx(scores(client.send(REQUEST, image)), abs=1e-3)


@pytest.mark.parametrize(
    "image",
    [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8), [[0]]],
    ids=["floats", "channels first", "empty", "list"],
)
def test_what_is_no_photo_is_refused_by_both(predictor, client, image):
    for call in (predictor.predict, client.send):
        with pytest.raises(InvalidRequest) as caught:
            call(REQUEST, image)
        assert caught.value.field == "image"


def test_objects_can_be_detections_or_hold_arrays(predictor):
    tracked = supervision.Detections(
        BOXES, tracker_id=np.arange(4) + 10, data={"class_name": NAMES}
    )
    rows = ({"label": name, "box": box} for name, box in zip(NAMES, BOXES, strict=True))
    plain, detected, arrays = (
        predictor.predict(REQUEST | {"objects": objects, "top_k": np.int64(3)}, PHOTO)
        for objects in (OBJECTS, tracked, rows)
    )
    assert scores(plain) == scores(detected) == scores(arrays)
    assert detected.triplets[0].subject.id == 10 + plain.triplets[0].subject.index


def test_an_array_of_boxes_is_objects_without_labels(predictor):
    with pytest.raises(InvalidRequest) as caught:
        predictor.predict(REQUEST | {"objects": BOXES}, PHOTO)
    assert caught.value.field == "objects[0].label"


def test_the_client_sends_patterns_and_the_detectors_options(client):
    find, detect = [Pattern(subject="person", predicate="ride")], Detect(labels=["person"])
    response = client.predict(PHOTO, model="spatial", find=find, detect=detect, distinct=False)
    assert {item.label for item in response.objects} == {"person"}
    assert len(response.found) == 1
