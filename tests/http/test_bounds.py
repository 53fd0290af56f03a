"""No request takes much memory, and no caller stalls the rest."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import permutations

import httpx
import pytest
from PIL import Image

from tests.helpers import (
    OBJECTS,
    PATH,
    PHOTO,
    SPATIAL,
    answer,
    encoded,
    metric,
    post,
    problem,
    random_objects,
    wait_for,
)
from tests.servers import connected, serving

BATCH = f"{PATH}/batch"
MIB = 2**20
HELD = "relatum_body_bytes"
CAT = {"model": "cat", "objects": OBJECTS, "image_size": [512, 512], "top_k": 1}
WORDY = SPATIAL | {
    "objects": [item | {"id": "x" * 1000} for item in OBJECTS],
    "top_k": 10_000,
    "predicates_per_pair": 84,
    "distinct": False,
}
"""Its answer is 2 MB."""


@pytest.fixture(scope="module")
def server():
    with serving("--only", "cat,spatial", "--device", "cpu") as server:
        yield server


@pytest.fixture(scope="module")
def impatient():
    with serving("--only", "spatial", "--max-stall", 1) as server:
        yield server


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, timeout=120) as http:
        yield http


@contextmanager
def within(server, megabytes):
    """The block takes no more memory than this and gives it back, and health keeps answering."""
    before, waits, done = server.megabytes(), [], []
    server.reset_peak()

    def check_health():
        with httpx.Client(base_url=server.url) as http:
            while not done:
                waits.append(http.get("/health/live").raise_for_status().elapsed.total_seconds())
                time.sleep(0.05)

    with ThreadPoolExecutor(1) as threads:
        checking = threads.submit(check_health)
        try:
            yield
        finally:
            done.append(True)
        checking.result()
    print(f"Took {server.peak_megabytes() - before:.0f} MB. Health: {max(waits, default=0):.2f} s.")
    assert server.peak_megabytes() - before < megabytes
    assert max(waits, default=0) < 3
    wait_for(lambda: server.megabytes() - before < 100, 10)


def keys(count):
    return "{" + ",".join(f'"k{number}":0' for number in range(count)) + "}"


def lists(count, depth):
    return '{"pairs":[' + ",".join(["[" * depth + "0" + "]" * depth] * count) + "]}"


COSTLY = {
    "deep lists": lambda: lists(100_000, 100),
    "unknown keys": lambda: keys(900_000),
    "escapes": lambda: json.dumps(SPATIAL | {"image": "data:," + "%" * 20_000_000}),
    "real escapes": lambda: json.dumps(SPATIAL | {"image": "data:," + "%2B" * 7_000_000}),
    "wide text": lambda: json.dumps(SPATIAL | {"image": "a" * 20_000_000 + "\N{HORSE}"}),
    # These three are just cheap enough to be parsed.
    "fewer lists": lambda: lists(3600, 100),
    "fewer keys": lambda: keys(260_000),
    "many values": lambda: json.dumps({"objects": [{"box": [0.5] * 1_800_000}]}),
}


@pytest.mark.parametrize("path", [PATH, BATCH])
@pytest.mark.parametrize("kind", COSTLY)
def test_json_that_is_costly_to_read_is_refused_in_little_memory(server, http, kind, path):
    body = COSTLY[kind]() if path == PATH else f'{{"items":[{COSTLY[kind]()}]}}'
    with within(server, 200):
        reply = http.post(path, content=body)
    assert (reply.json()["items"][0]["error"] if reply.is_success else reply.json())[
        "status"
    ] == 422
    assert len(reply.content) < 1000


def test_the_largest_valid_bodies_are_read(server, http):
    objects = [item | {"index": 0, "id": 0, "score": 1} for item in random_objects(500)]
    every_pair = SPATIAL | {"objects": objects, "pairs": list(permutations(range(500), 2))}
    assert answer(http, every_pair | {"top_k": 1})["triplets"]
    items = [SPATIAL | {"objects": objects, "pairs": []}] * 64
    replies = post(http, {"items": items}, path=BATCH).json()["items"]
    assert [item["triplets"] for item in replies] == [[]] * 64


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("WEBP", {"lossless": True, "method": 0}), ("PNG", {"compress_level": 1})],
)
def test_small_files_of_80_megapixels_take_turns(server, http, kind, settings):
    photo = encoded(Image.new("RGBA", (8900, 8900), (10, 200, 90, 128)), kind, **settings)
    with within(server, 450):
        alone = answer(http, CAT, photo)
    with within(server, 650), ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: answer(http, CAT, photo), range(8)))
    assert alone["triplets"]
    assert answers == [alone] * 8


def test_an_answer_past_the_limit_is_refused(server, http):
    escaped = [item | {"id": "\0" * 1024} for item in random_objects(12)]
    with within(server, 200):
        for reply in (
            post(http, {"items": [WORDY] * 64}, path=BATCH),
            post(http, WORDY | {"objects": escaped}),
        ):
            assert "max_answer_bytes" in problem(reply)["detail"]


def test_a_small_body_that_asks_for_much_does_not_hold_up_light_calls(server, http):
    item = SPATIAL | {"objects": random_objects(12), "top_k": 10_000, "predicates_per_pair": 84}
    body = json.dumps({"items": [item] * 64}).encode()
    with connected(server, f"Content-Length: {len(body)}", body, BATCH):
        wait_for(lambda: metric(http, 'relatum_queue_depth{lane="photos"}'))
        assert answer(http, SPATIAL)["triplets"]
        assert metric(http, 'relatum_queue_depth{lane="photos"}')


def test_large_uploads_that_stop_leave_room_for_ordinary_calls(server, http):
    with ExitStack() as uploads:
        for _ in range(6):
            uploads.enter_context(
                connected(server, f"Content-Length: {64 * MIB}", b" " * (64 * MIB - 1))
            )
        wait_for(lambda: metric(http, HELD) > 255 * MIB)
        assert answer(http, SPATIAL)["triplets"]
        assert answer(http, CAT, PHOTO + bytes(6 * MIB))["triplets"]
        problem(post(http, CAT, PHOTO + bytes(30 * MIB)), 429)
    wait_for(lambda: metric(http, HELD) == 0)


def is_dropped(connection, trickle):
    """Whether the server hangs up, or gives up, although these bytes keep coming."""
    connection.settimeout(0.1)
    for _ in range(300):
        try:
            connection.sendall(trickle)
            with suppress(TimeoutError):
                return connection.recv(12) in (b"", b"HTTP/1.1 408")
        except ConnectionError:
            return True
    return False


@pytest.mark.parametrize(
    ("head", "start", "trickle"),
    [
        (None, b"", b""),
        (None, b"GET / HTTP/1.1\r\nX: ", b"x"),
        ("Content-Length: 100000", b"{", b""),
        ("Content-Length: 100000", b"{", b" "),
    ],
    ids=["silence", "endless header", "stopped upload", "trickling upload"],
)
def test_a_caller_who_stalls_is_dropped(impatient, head, start, trickle):
    with connected(impatient, head, start) as connection:
        assert is_dropped(connection, trickle)


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\nX: " + b"x" * 50 * MIB,
        b"GET /docs HTTP/1.1\r\nHost: x\r\n\r\n" * 1_500_000,
    ],
    ids=["one header", "pipelined calls"],
)
def test_headers_are_bounded(server, data):
    with within(server, 100), pytest.raises(ConnectionError), connected(server, None, data):
        pass


def test_a_slow_but_steady_upload_and_an_idle_connection_are_kept(impatient):
    body = json.dumps(SPATIAL).encode()
    with connected(impatient, f"Content-Length: {len(body) + 20 * 20_000}", body) as connection:
        for _ in range(20):
            time.sleep(0.1)
            connection.sendall(b" " * 20_000)
        received = b""
        while not received.endswith(b"]}"):
            received += connection.recv(MIB)
        assert received.startswith(b"HTTP/1.1 200")
        time.sleep(1.5)
        connection.sendall(b"GET /health/live HTTP/1.1\r\nHost: x\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_reply_that_nobody_reads_is_counted_and_dropped(impatient):
    body = json.dumps({"items": [WORDY] * 12}).encode()
    with (
        httpx.Client(base_url=impatient.url) as http,
        connected(impatient, f"Content-Length: {len(body)}", body, BATCH) as connection,
    ):
        size = wait_for(lambda: (held := metric(http, HELD)) > 20 * MIB and held)
        wait_for(lambda: metric(http, HELD) == 0)
        assert len(connection.makefile("rb").read()) < size
