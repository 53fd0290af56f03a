"""A GPU's failures, as callers and health checks see them. `test_cuda.py` has the real errors."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.testclient import TestClient

from relatum.errors import DeviceError
from relatum.http.app import create_app
from relatum.runtime import onnx, watch
from relatum.settings import Settings
from tests.helpers import SPATIAL, answer, post, problem, wait_for

FULL = "Available memory of 0 is smaller than requested bytes of 256"


@pytest.fixture
def faults(monkeypatch):
    """What the next calls and self-tests raise, with CPU sessions watched as a GPU's are."""
    faults, run = {}, onnx._CpuSession.run

    def fail(kind):
        if kind in faults:
            raise RuntimeError(faults[kind])

    def watched(runtime, graph, **_):
        session = onnx._CpuSession(runtime._load(graph, {}, False, False))
        session.run = lambda **inputs: runtime._watch.call(
            lambda: fail("call") or run(session, **inputs)
        )
        return session

    monkeypatch.setattr(onnx.OnnxRuntime, "open", watched)
    monkeypatch.setattr(onnx.OnnxRuntime, "self_test", lambda _: fail("self-test"))
    return faults


@pytest.fixture
def http(faults):
    with TestClient(create_app(Settings(only="spatial", device="cpu"))) as http:
        yield http


def test_the_self_test_passes_on_a_device_that_works():
    assert onnx.OnnxRuntime("cpu").self_test() is None


def test_a_dead_device_fails_callers_and_health_for_good(http, faults):
    faults |= {"call": "illegal memory access", "self-test": "illegal memory access"}
    assert problem(post(http, SPATIAL), 503)["code"] == "device_failed"
    faults.clear()
    problem(http.get("/health/live"), 503)
    problem(post(http, SPATIAL), 503)


@pytest.mark.parametrize(
    ("failing", "status"),
    [({"call": "bad shape"}, 500), ({"call": FULL}, 503), ({"call": FULL, "self-test": FULL}, 503)],
)
def test_a_fault_or_full_memory_fails_only_its_own_request(http, faults, failing, status):
    faults |= failing
    problem(post(http, SPATIAL), status)
    faults.clear()
    assert http.get("/health/live").is_success
    assert answer(http, SPATIAL)["triplets"]


def test_a_call_that_hangs_fails_health_and_later_calls(monkeypatch):
    monkeypatch.setattr(watch, "STUCK_SECONDS", 0.05)
    device, release = watch.Watch(lambda: None), threading.Event()
    with ThreadPoolExecutor(1) as threads:
        threads.submit(device.call, lambda: release.wait(60))
        wait_for(lambda: not device.healthy)
        with pytest.raises(DeviceError):
            device.call(int)
        release.set()
    assert device.healthy
