"""Crops of several requests in one padded batch. The CPU runs the same code that CUDA does."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from relatum.budget import Budget
from relatum.encoders import image
from relatum.errors import Cancelled, DeviceError
from relatum.predictor import Predictor
from relatum.runtime import batcher
from relatum.runtime.batcher import Batcher
from relatum.runtime.cores import usable_cores
from tests.helpers import PHOTO, random_objects, scores, wait_for


def test_an_answer_does_not_depend_on_who_shared_its_batch(predictor, monkeypatch):
    requests = [
        {"model": "cat", "objects": random_objects(3, seed), "top_k": 4} for seed in range(4)
    ]
    alone = [scores(predictor.predict(request, PHOTO)) for request in requests]
    monkeypatch.setitem(image.BATCH_SIZES, "cpu", (1, 4, 8))
    monkeypatch.setitem(image.ROUND_SIZES, "cpu", 3)
    with Predictor(only="cat", device="cpu") as batching:
        sizes = []
        batching.models["cat"].encoder.batcher.on_batch = sizes.append
        with ThreadPoolExecutor(4) as threads:
            together = list(
                threads.map(lambda request: scores(batching.predict(request, PHOTO)), requests)
            )
    assert max(sizes) > 3
    for one, other in zip(alone, together, strict=True):
        assert one == pytest.approx(other, rel=1e-4)


class Device:
    """Doubles numbers, holds its first batch until told to go on, and fails on a negative."""

    def __init__(self):
        self.batches, self.go = [], threading.Event()
        self.batcher = Batcher(self.run, 4)
        self.threads = ThreadPoolExecutor(8)

    def run(self, batch):
        self.batches.append([work.crops for work in batch])
        self.go.wait()
        if min(self.batches[-1]) < 0:
            raise ValueError("negative")
        return [2 * work.crops for work in batch]

    def queue(self, *values, budget=None):
        results = [self.threads.submit(self.batcher.submit, 0, 1, Budget())]
        wait_for(lambda: self.batches)
        for waiting, value in enumerate(values, start=1):
            results.append(self.threads.submit(self.batcher.submit, value, 1, budget or Budget()))
            wait_for(lambda waiting=waiting: self.batcher._queue.qsize() == waiting)
        return results[1:]


@pytest.fixture
def device():
    device = Device()
    yield device
    device.go.set()
    device.batcher.close()


def test_one_failure_does_not_fail_its_batch(device):
    first, bad, last = device.queue(1, -1, 3)
    device.go.set()
    assert (first.result(), last.result()) == (2, 6)
    assert isinstance(bad.exception(), ValueError)
    assert device.batches[1] == [1, -1, 3]
    assert device.batcher.healthy


def test_abandoned_work_never_reaches_the_device(device):
    (result,) = device.queue(5, budget=(budget := Budget()))
    budget.cancelled = True
    device.go.set()
    assert isinstance(result.exception(), Cancelled)
    assert device.batches == [[0]]


def test_a_hung_device_does_not_hang_callers(device, monkeypatch):
    monkeypatch.setattr(batcher, "STUCK_SECONDS", 0.1)
    (result,) = device.queue(1)
    assert isinstance(result.exception(), DeviceError)
    assert not device.batcher.healthy


def test_a_large_request_takes_turns_with_a_small_one(predictor):
    large = Budget()
    with ThreadPoolExecutor(1) as threads:
        result = threads.submit(
            predictor.predict,
            {"model": "cat", "objects": random_objects(20), "top_k": 380},
            PHOTO,
            large,
        )
        wait_for(lambda: large.crops_computed)
        assert predictor.predict({"model": "cat", "objects": random_objects(2)}, PHOTO).triplets
        assert not result.done()
        large.cancelled = True
    assert isinstance(result.exception(), Cancelled)


def test_int8_agrees_with_fp32(predictor):
    request = {"model": "cat", "objects": random_objects(3), "predicates_per_pair": 3}
    with Predictor(only="cat", device="cpu", precision="fp32") as exact:
        expected = list(scores(exact.predict(request, PHOTO)).values())
    assert np.allclose(list(scores(predictor.predict(request, PHOTO)).values()), expected, rtol=0.1)


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({}, False),
        ({"cpu.max": "max 100000"}, False),
        ({"cpu.max": "150000 100000"}, True),
        ({"cpu.max": "20000 100000"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, True),
    ],
)
def test_threads_respect_a_containers_quota(tmp_path, monkeypatch, files, limited):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (1 if limited else 64)
