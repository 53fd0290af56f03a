import asyncio
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import supervision
from PIL import Image

from relatum.client import ApiError, AsyncClient, Client, Unreachable, objects_from_arrays
from relatum.errors import InvalidRequest
from relatum.example import EXAMPLE_PHOTO
from tests.helpers import OBJECTS, PHOTO, SPATIAL, answer, picture, scores
from tests.servers import free_port

BOXES = np.array([item["box"] for item in OBJECTS], np.float32)
NAMES = np.array([item["label"] for item in OBJECTS])


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize(
    "image", [EXAMPLE_PHOTO, str(EXAMPLE_PHOTO), PHOTO, picture()], ids=range(4)
)
def test_a_photo_can_be_a_path_bytes_or_an_image(client, http, image):
    expected = scores(answer(http, {"objects": OBJECTS, "model": "cat-fast"}, PHOTO))
    assert scores(client.predict(image, OBJECTS, model="cat-fast")) == pytest.approx(
        expected, abs=0.02
    )


def test_objects_can_be_arrays_or_detections(client):
    detections = supervision.Detections(
        BOXES,
        confidence=np.ones(4, np.float32),
        tracker_id=np.arange(4) + 10,
        data={"class_name": NAMES},
    )
    plain, arrays, detected, nothing = (
        client.predict(PHOTO, objects, model="spatial")
        for objects in (
            OBJECTS,
            objects_from_arrays(BOXES, NAMES),
            detections,
            supervision.Detections.empty(),
        )
    )
    assert scores(plain) == scores(arrays) == scores(detected)
    assert detected.triplets[0].subject.id == 10
    assert nothing.triplets == []


def test_boxes_without_labels_are_sent_but_class_numbers_need_names(client):
    for objects in (objects_from_arrays(BOXES), supervision.Detections(BOXES)):
        with pytest.raises(ApiError) as caught:
            client.predict(PHOTO, objects, model="spatial")
        assert caught.value.problem.field == "objects[0].label"
    with pytest.raises(InvalidRequest, match="class_name"):
        client.predict(PHOTO, supervision.Detections(BOXES, class_id=np.arange(4)))


def test_the_async_client_does_all_that_the_other_does(client, server):
    items = [SPATIAL | {"image": EXAMPLE_PHOTO}, SPATIAL | {"top_k": 0}]

    async def calls():
        async with AsyncClient(server.url) as other:
            return await asyncio.gather(
                other.predict(PHOTO, OBJECTS, model="spatial"),
                other.batch(items),
                other.models(),
                other.render(PHOTO, OBJECTS, model="spatial"),
            )

    response, outcomes, catalogue, png = asyncio.run(calls())
    assert response == outcomes[0] == client.predict(PHOTO, OBJECTS, model="spatial")
    assert outcomes == client.batch(items)
    assert outcomes[1].error.field == "top_k"
    assert catalogue == client.models()
    assert Image.open(io.BytesIO(png)).format == "PNG"


def test_a_refusal_carries_the_problem(client):
    with pytest.raises(ApiError, match="'spatial'") as caught:
        client.predict(PHOTO, OBJECTS, model="spacial")
    assert caught.value.problem.field == "model"


def test_passing_failures_are_retried_and_others_are_not(http):
    statuses, listing = [503, 429, 200, 400, 200], http.get("/v1/models").content

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(listing)

    with (
        HTTPServer(("127.0.0.1", 0), Flaky) as flaky,
        Client(f"127.0.0.1:{flaky.server_port}") as client,
    ):
        threading.Thread(target=flaky.serve_forever, daemon=True).start()
        assert client.models().default == http.get("/v1/models").json()["default"]
        with pytest.raises(ApiError):
            client.models()
        flaky.shutdown()
    assert statuses == [200]


def test_an_absent_server_is_reported():
    with Client(f"http://127.0.0.1:{free_port()}", retries=1) as client, pytest.raises(Unreachable):
        client.models()
