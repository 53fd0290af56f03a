"""A run slows down for a slow server, and finishes."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from relatum.client import ApiError, Client
from relatum.contract.problem import Problem
from relatum.files.scenes import SceneEntry
from relatum.files.sending import Pace, Sender, calls_of
from tests.helpers import SPATIAL


@pytest.fixture
def crowded(http):
    """A gateway to the real server. It turns away its first calls, and any beside another."""

    class Gateway(BaseHTTPRequestHandler):
        status, first, calls, turn = 504, 4, 0, threading.Lock()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            Gateway.calls += 1
            if Gateway.calls > self.first and self.turn.acquire(blocking=False):
                reply = http.post(self.path, content=body)
                self.turn.release()
                status, content = reply.status_code, reply.content
            else:
                status = self.status
                content = Problem.of_status(status, "Too slow.").model_dump_json().encode()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway,
        Client(f"127.0.0.1:{gateway.server_port}", retries=0) as client,
    ):
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        yield Gateway, Sender(client, 4, lambda scene, _: scene)
        gateway.shutdown()


def outcomes(sender, count, in_a_call=1):
    scenes = (SceneEntry(number, "here", SPATIAL) for number in range(count))
    return [outcome for some in sender.outcomes(calls_of(scenes, in_a_call)) for outcome in some]


@pytest.mark.parametrize("in_a_call", [1, 4])
@pytest.mark.parametrize("status", [504, 429])
def test_every_scene_is_answered_once(crowded, status, in_a_call):
    gateway, sender = crowded
    gateway.status = status
    answers = outcomes(sender, 24, in_a_call)
    assert sorted(answer.id for answer in answers if answer.triplets) == list(range(24))


def test_a_scene_that_is_too_slow_alone_fails_but_a_full_server_stops_the_run(crowded):
    gateway, sender = crowded
    gateway.first = 1000
    assert [outcome.error.status for outcome in outcomes(sender, 3)] == [504] * 3
    gateway.status = 429
    with pytest.raises(ApiError):
        outcomes(sender, 3)


@pytest.mark.parametrize("seconds_a_call", [0.1, 1, 3, 9])
def test_the_pace_settles_within_the_deadline_and_recovers(seconds_a_call):
    pace, deadline, late = Pace(8), 10, []
    for _ in range(50):
        seconds = pace.calls * seconds_a_call
        late.append(seconds > deadline)
        pace.record(pace.calls, min(seconds, deadline), late[-1])
    assert not any(late[3:])
    for _ in range(8):
        pace.record(pace.calls, 0.1, False)
    assert pace.calls == 8
