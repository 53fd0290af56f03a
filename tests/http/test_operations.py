"""Overload, deadlines, keys, logs and shutdown."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.testclient import TestClient

from relatum.budget import Budget
from relatum.errors import DeadlineExceeded
from relatum.http.app import create_app
from relatum.settings import Settings
from tests.helpers import (
    OBJECTS,
    PATH,
    PHOTO,
    SPATIAL,
    answer,
    b64,
    metric,
    post,
    problem,
    random_objects,
    wait_for,
)
from tests.servers import connected, free_port, running, serving

SLOW = {"model": "cat", "objects": random_objects(30), "top_k": 400, "image": b64(PHOTO)}
QUICK = {"model": "cat", "objects": OBJECTS, "top_k": 1}
ONLY = ("--only", "cat,spatial")
DEPTH = "relatum_queue_depth{"


def slow_call(server, head=""):
    body = json.dumps(SLOW).encode()
    return connected(server, f"{head}Content-Length: {len(body)}", body)


@pytest.fixture(scope="module")
def strict():
    options = ("--max-queue", 2, "--max-body-bytes", 500_000, "--max-batch-items", 2)
    with (
        serving(*ONLY, *options, env={"RELATUM_API_KEY": "sesame"}) as server,
        httpx.Client(
            base_url=server.url, headers={"Authorization": "Bearer sesame"}, timeout=60
        ) as http,
    ):
        yield server, http


def test_only_health_and_the_pages_are_open_without_the_key(strict):
    server, http = strict
    for path in ("/health/live", "/health/ready", "/", "/playground/main.js", "/docs"):
        assert httpx.get(server.url + path).status_code == 200
    for path in (
        "/v1/models",
        "/metrics",
        "/openapi.json",
        "/v1/cameras/a",
        "/playground/%2e%2e/metrics",
        "/docs/%2e%2e/metrics",
    ):
        problem(httpx.get(server.url + path), 401)
    problem(http.get("/v1/models", headers={"Authorization": b"Bearer s\xe9same"}), 401)
    assert http.get("/v1/models").status_code == 200


def test_the_key_and_the_size_are_checked_before_the_body_is_read(strict):
    server, _ = strict
    with connected(server, "Content-Length: 1000") as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"
    with connected(server, "Authorization: Bearer sesame\r\nContent-Length: 600000") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_limits_say_what_to_change(strict):
    _, http = strict
    assert (
        "max_body_bytes"
        in problem(http.post(PATH, content=iter([b" " * 60_000] * 10)), 413)["detail"]
    )
    batch = post(http, {"items": [SPATIAL] * 3}, path=f"{PATH}/batch")
    assert "max_batch_items" in problem(batch)["detail"]


def test_a_full_queue_refuses_while_health_and_light_requests_go_on(strict):
    server, http = strict
    key = "Authorization: Bearer sesame\r\n"
    with slow_call(server, key), slow_call(server, key):
        wait_for(lambda: metric(http, DEPTH) == 2)
        reply = post(http, QUICK, PHOTO)
        assert problem(reply, 429)["code"] == "overloaded"
        assert reply.headers["retry-after"] == "1"
        assert http.get("/health/ready").status_code == 200
        assert answer(http, SPATIAL)["triplets"]
    wait_for(lambda: metric(http, DEPTH) == 0)


def test_work_for_callers_who_hung_up_is_dropped(server, http):
    batches = metric(http, "relatum_batch_size_count")
    for _ in range(12):
        with slow_call(server):
            wait_for(lambda: metric(http, DEPTH))
    wait_for(lambda: metric(http, DEPTH) == 0)
    assert answer(http, QUICK, PHOTO)["triplets"]
    assert metric(http, "relatum_batch_size_count") - batches < 100  # Finishing would take 3,000.


def test_a_request_stops_at_its_deadline():
    with (
        serving(*ONLY, "--deadline", 0.5) as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        late = problem(post(http, SLOW), 504)
        assert late["code"] == "deadline_exceeded"
        assert "cat-fast" not in late["detail"]
        first, second = post(http, {"items": [SPATIAL, SLOW]}, path=f"{PATH}/batch").json()["items"]
        assert first["triplets"]
        assert second["error"]["status"] == 504
        with connected(server, "Content-Length: 1000", b"{") as connection:
            assert connection.recv(12) == b"HTTP/1.1 504"


@pytest.mark.parametrize(
    ("seconds", "crops", "advice"),
    [
        ({}, 0, "server is busy"),
        ({"queue": 9, "backbone": 1}, 5, "server is busy"),
        ({"backbone": 9, "pairs": 1}, 1, "server is busy"),
        ({"backbone": 9, "pairs": 1}, 5, "Lower top_k"),
        ({"pairs": 9}, 0, "fewer objects"),
        ({"text": 9, "backbone": 1}, 1, "uncommon labels"),
        ({"decode": 9}, 0, "smaller photo"),
    ],
)
def test_a_deadlines_advice_follows_where_the_time_went(seconds, crops, advice):
    with pytest.raises(DeadlineExceeded, match=advice):
        Budget(deadline=0, seconds=seconds, crops_computed=crops).check()


def test_sigterm_drains_what_was_accepted():
    with (
        serving(*ONLY) as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
        ThreadPoolExecutor() as threads,
    ):
        replies = [threads.submit(post, http, SLOW | {"top_k": 6}) for _ in range(2)]
        wait_for(lambda: metric(http, DEPTH) == 2)
        server.process.terminate()
        assert [len(reply.result().json()["triplets"]) for reply in replies] == [6, 6]
        assert server.process.wait(30) == 0


def test_a_stopped_inference_thread_fails_the_health_check():
    with TestClient(app := create_app(Settings(only="cat"))) as http:
        app.state.service.predictor.close()
        problem(http.get("/health/live"), 503)
        problem(post(http, QUICK, PHOTO), 503)


def test_a_call_leaves_timings_metrics_and_a_log_line_without_its_content(server, http):
    before = metric(http, "relatum_crops_computed_total")
    request = QUICK | {"id": "<script>secret", "image": b64(PHOTO)}
    reply = post(http, request, headers={"X-Request-ID": "trace-1"})
    stages = dict(part.split(";dur=") for part in reply.headers["server-timing"].split(", "))
    assert reply.headers["x-request-id"] == "trace-1"
    assert 0 < float(stages["backbone"]) < float(stages["total"])
    wait_for(lambda: "trace-1" in server.log.read_text())
    lines = [
        json.loads(line) for line in server.log.read_text().splitlines() if line.startswith("{")
    ]
    (line,) = (line for line in lines if line.get("request_id") == "trace-1")
    assert (line["route"], line["status"]) == (PATH, 200)
    assert line["crops"] == metric(http, "relatum_crops_computed_total") - before > 0
    assert metric(http, 'relatum_stage_seconds_count{stage="decode"}')
    assert "secret" not in server.log.read_text()
    assert request["image"][:40] not in server.log.read_text()
    assert "<" not in http.get("/", headers={"X-Request-ID": "<b>"}).headers["x-request-id"]


def test_it_listens_on_loopback_only(server):
    assert "http://127.0.0.1:" in server.log.read_text()


FAULTY = """
from relatum.cli import main
from relatum.http import service

service.render_png = lambda *_: 1 / 0
main()
"""


def test_a_500_hides_its_cause_and_logs_it_by_request_id():
    command = [sys.executable, "-c", FAULTY, "serve", "--only", "spatial", "--port"]
    with running([*command, port := free_port()], port) as server:
        reply = httpx.post(f"{server.url}{PATH}/render", json=SPATIAL)
        assert "Division" not in problem(reply, 500)["detail"]
        lines = map(json.loads, server.log.read_text().splitlines())
        (line,) = (line for line in lines if "ZeroDivisionError" in line.get("exception", ""))
    assert line["request_id"] == reply.headers["x-request-id"]


def test_uvicorn_serves_the_factory_with_several_workers():
    command = [sys.executable, "-m", "uvicorn", "--factory", "relatum.http.app:create_app"]
    options = ["--workers", 2, "--port", port := free_port()]
    with running([*command, *options], port, env={"RELATUM_ONLY": "spatial"}) as server:
        wait_for(lambda: server.log.read_text().count("Application startup complete") == 2)
        assert httpx.post(server.url + PATH, json=SPATIAL).json()["triplets"]
