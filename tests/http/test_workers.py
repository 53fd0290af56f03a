"""Several workers behave as one server."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.errors import SetupError
from relatum.http.sizing import gpus_for, threads_of, worker_count
from relatum.settings import Settings
from relatum_export.export.folder import write_bundle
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
    run,
    wait_for,
)
from tests.servers import RELATUM, connected, free_port, running, serving

TWO = ("--workers", 2, "--device", "cpu")
SLOW = {"model": "cat", "objects": random_objects(30), "top_k": 400, "image": b64(PHOTO)}
PHOTOS = 'relatum_queue_depth{lane="photos"}'
ANSWERED = f'relatum_requests_total{{route="{PATH}",status="200"}}'
MIB = 2**20


@pytest.fixture(scope="module")
def pair():
    limits = "--max-queue", 3, "--max-body-bytes", MIB, "--max-answer-bytes", MIB
    with serving(*TWO, "--only", "cat,spatial", *limits) as server:
        yield server


@pytest.fixture
def bundle(tmp_path):
    shipped = open_bundle(SHIPPED / "spatial")
    return write_bundle(tmp_path / "bundle", shipped.manifest, shipped.read_all()).folder


def client(server):
    return httpx.Client(base_url=server.url, timeout=60)


def workers(server):
    """Those taking calls."""
    families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", timeout=60).text)
    (cpu,) = (family for family in families if family.name == "process_cpu_seconds")
    return [psutil.Process(int(sample.labels["pid"])) for sample in cpu.samples]


@contextmanager
def only(server, worker):
    """Connections that are made in the block go to this worker."""
    others = [other for other in workers(server) if other != worker]
    for other in others:
        other.suspend()
    try:
        yield
    finally:
        for other in others:
            other.resume()


@contextmanager
def a_client_each(server):
    with ExitStack() as stack:
        clients = []
        for worker in workers(server):
            with only(server, worker):
                clients.append(stack.enter_context(client(server)))
                clients[-1].get("/health/ready").raise_for_status()
        yield clients


def sent(server, request):
    body = json.dumps(request).encode()
    return connected(server, f"Content-Length: {len(body)}", body)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def refuses(server):
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", httpx.URL(server.url).port)) != 0


def test_each_worker_gives_the_same_answers_and_the_whole_servers_metrics(pair):
    with a_client_each(pair) as (first, second):
        before = metric(first, ANSWERED)
        for request, photo in ((SPATIAL, None), ({"objects": OBJECTS, "top_k": 1}, PHOTO)):
            assert answer(first, request, photo) == answer(second, request, photo)
        for http in (first, second):
            wait_for(lambda http=http: metric(http, ANSWERED) == before + 4)
            assert metric(http, "relatum_workers") == 2
    assert pair.log.read_text().count("Serving spatial") == 1
    assert all(map(json.loads, pair.log.read_text().splitlines()))


def test_one_workers_queue_fills_the_others(pair):
    with ExitStack() as calls:
        with only(pair, workers(pair)[0]), client(pair) as http:
            for _ in range(3):
                calls.enter_context(sent(pair, SLOW))
            wait_for(lambda: metric(http, PHOTOS) == 3)
        with only(pair, workers(pair)[1]), client(pair) as http:
            assert problem(post(http, {"objects": OBJECTS}, PHOTO), 429)["code"] == "overloaded"
            assert answer(http, SPATIAL)["triplets"]
    with client(pair) as http:
        wait_for(lambda: metric(http, PHOTOS) == 0)


def test_one_workers_uploads_fill_the_memory_of_all(pair):
    with ExitStack() as uploads:
        with only(pair, workers(pair)[0]), client(pair) as http:
            for _ in range(4):
                uploads.enter_context(connected(pair, f"Content-Length: {MIB}", b" " * (MIB - 1)))
            wait_for(lambda: metric(http, "relatum_body_bytes") == 4 * (MIB - 1))
        with only(pair, workers(pair)[1]), connected(pair, f"Content-Length: {MIB}") as connection:
            assert connection.recv(12) == b"HTTP/1.1 429"
    with client(pair) as http:
        wait_for(lambda: metric(http, "relatum_body_bytes") == 0)


def test_a_worker_with_more_than_its_share_hands_a_caller_over(pair):
    with ExitStack() as calls:
        with only(pair, workers(pair)[0]), client(pair) as http:
            callers = [calls.enter_context(sent(pair, SLOW | {"top_k": 12})) for _ in range(3)]
            wait_for(lambda: metric(http, PHOTOS) == 3)
        heads = [caller.recv(4096) for caller in callers]
    assert all(head.startswith(b"HTTP/1.1 200") for head in heads)
    assert 0 < sum(b"connection: close" in head for head in heads) < 3


def test_workers_share_the_default_models_weights():
    with serving(*TWO, "--only", "cat-open") as server:
        for worker in workers(server):
            mapped = [part for part in worker.memory_maps() if part.path.endswith("weights.bin")]
            held = sum(part.rss for part in mapped)
            assert held > 100e6
            assert sum(part.pss for part in mapped) < 0.6 * held


def test_a_dead_worker_is_replaced_and_leaves_its_counts_but_not_its_places(pair):
    doomed, survivor = workers(pair)
    with ExitStack() as calls:
        with only(pair, doomed), client(pair) as http:
            answer(http, SPATIAL)
            calls.enter_context(sent(pair, SLOW))
            wait_for(lambda: metric(http, PHOTOS) == 1)
            before = metric(http, ANSWERED)
        doomed.kill()
        wait_for(lambda: "is replaced" in pair.log.read_text())
        with client(pair) as http:
            wait_for(lambda: metric(http, PHOTOS) == 0)
            assert http.get("/health/ready").is_success
            wait_for(lambda: metric(http, "relatum_workers") == 2)
    (new,) = set(workers(pair)) - {survivor}
    with only(pair, new), client(pair) as http:
        assert answer(http, SPATIAL)["triplets"]
        assert metric(http, ANSWERED) == before + 1


def test_sigterm_closes_the_port_and_drains_every_worker():
    with serving(*TWO, "--only", "spatial") as server, ExitStack() as calls:
        body, callers, family = json.dumps(SPATIAL).encode(), [], server.family()
        folder = Path(workers(server)[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
        for count, worker in enumerate(workers(server), 1):
            with only(server, worker), client(server) as http:
                head = f"Content-Length: {len(body)}"
                callers.append(calls.enter_context(connected(server, head, body[:1])))
                wait_for(lambda count=count: metric(http, "relatum_body_bytes") == count)
        server.process.terminate()
        wait_for(lambda: refuses(server))
        for caller in callers:
            caller.sendall(body[1:])
            assert caller.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(30) == 0
        wait_for(lambda: all(map(has_ended, family)))
        assert not folder.exists()


def test_ctrl_c_which_reaches_every_process_stops_the_server_quietly():
    with serving(*TWO, "--only", "spatial") as server:
        for process in [server.process, *workers(server)]:
            process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert not any(word in server.log.read_text() for word in ("Traceback", '"error"'))


def test_nothing_outlives_a_killed_supervisor():
    with serving(*TWO, "--only", "spatial") as server:
        family = server.family()
        folder = Path(workers(server)[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
        server.process.kill()
        wait_for(lambda: all(map(has_ended, family)))
        assert refuses(server)
        assert not folder.exists()


def test_sigterm_during_the_start_leaves_nothing_running():
    command = [*RELATUM, "serve", "--only", "cat", "--workers", "2", "--port", "0"]
    with subprocess.Popen(command) as server:
        family = wait_for(lambda: len(found := psutil.Process(server.pid).children()) > 1 and found)
        server.terminate()
        assert server.wait(30) == 0
    wait_for(lambda: all(map(has_ended, family)))


def test_a_failed_start_says_why_once(bundle):
    (bundle / "pairs.onnx").write_bytes(b"torn")
    said = run("serve", "--workers", 4, "--models", bundle, "--port", 0, status=1, timeout=60)
    assert said.stderr.count("pairs.onnx doesn't match its checksum") == 1


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = run("serve", *TWO, "--port", port, status=1, timeout=60).stderr
    assert f"port {port}: Address already in use" in said


@pytest.mark.parametrize("reason", ["neither a bundle", "have changed"])
def test_a_replacement_that_cannot_serve_the_same_models_ends_the_server(bundle, reason):
    with serving(*TWO, "--models", bundle) as server:
        if reason == "have changed":
            manifest = bundle / "manifest.json"
            manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"name": "other"}))
        else:
            shutil.rmtree(bundle)
        workers(server)[0].kill()
        assert server.process.wait(60) == 1
        assert server.log.read_text().count(reason) == 1


FRAIL = """
import signal
from relatum.cli import main
from relatum.http import supervisor
from relatum.predictor import Predictor

supervisor.STUCK_SECONDS = 3
signal.signal(signal.SIGUSR1, lambda *_: setattr(Predictor, "healthy", False))
if __name__ == "__main__":
    main()
"""


def test_one_failed_device_fails_every_check_and_a_hung_worker_is_replaced(tmp_path):
    (script := tmp_path / "frail.py").write_text(FRAIL)
    command = [sys.executable, script, "serve", *TWO, "--only", "spatial", "--port"]
    with running([*command, port := free_port()], port) as server:
        frail, sound = workers(server)
        with a_client_each(server) as (_, http):
            frail.send_signal(signal.SIGUSR1)
            wait_for(lambda: http.get("/health/live").status_code == 503)
            frail.suspend()
            wait_for(lambda: has_ended(frail))
            wait_for(lambda: http.get("/health/live").is_success)
        assert not has_ended(sound)


def test_workers_share_camera_memory_and_its_limit(camera_bundle, tmp_path):
    def frame(http, camera, second=0):
        time = f"2027-01-05T08:30:{second:02}Z"
        return post(http, {"objects": OBJECTS, "camera": {"id": camera, "time": time}}, PHOTO)

    options = "--models", camera_bundle, "--memory", tmp_path / "cameras.db", "--max-cameras", 3
    with (
        serving(*TWO, *options) as server,
        a_client_each(server) as clients,
        ThreadPoolExecutor(2) as threads,
    ):
        assert all(reply.is_success for reply in threads.map(frame, clients, "aa", (0, 1)))
        for http in clients:
            assert http.get("/v1/cameras/a").json()["short_term"]["frames"] == 2
        assert frame(clients[0], "b").is_success
        rivals = threads.map(frame, clients, "cd")
        assert sorted(reply.status_code for reply in rivals) == [200, 422]
        gone = threads.map(lambda http, id_: http.delete(f"/v1/cameras/{id_}"), clients, "ab")
        assert [reply.status_code for reply in gone] == [204, 204]


@pytest.mark.parametrize(
    ("given", "files", "expected"),
    [
        ({}, {}, 8),
        ({}, {"cpu.max": "200000 100000"}, 1),
        ({}, {"cpu.max": "1200000 100000", "memory.max": "max"}, 3),
        ({}, {"memory.max": "4294967296"}, 2),
        ({}, {"memory.max": "1000000000"}, 1),
        ({"threads": 8}, {}, 2),
        ({"only": "spatial"}, {"cpu.max": "250000 100000"}, 2),
        ({"only": "spatial", "detector": True}, {"cpu.max": "200000 100000"}, 1),
        ({"workers": 20}, {"cpu.max": "100000 100000"}, 20),
    ],
)
def test_the_default_follows_the_cores_the_memory_and_the_models(
    monkeypatch, tmp_path, given, files, expected
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name in ("RELATUM_WORKERS", "RELATUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert worker_count(Settings(device="cpu", **given), tmp_path) == expected


@pytest.mark.parametrize(("threads", "shares"), [(8, [3, 3, 2]), (6, [2, 2, 2]), (1, [1, 1, 1])])
def test_threads_are_divided(threads, shares):
    assert [threads_of(Settings(threads=threads), worker, 3) for worker in range(3)] == shares


def test_each_worker_gets_a_gpu_of_its_own(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpus_for(2) == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 2")
    assert gpus_for(2) == ["5", "2"]
    with pytest.raises(SetupError, match="names 2"):
        gpus_for(3)
