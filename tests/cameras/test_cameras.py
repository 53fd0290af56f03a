"""Camera memory: both stores, and the whole way from training to serving."""

import json
import sqlite3
import struct
import subprocess
from contextlib import closing
from urllib.parse import quote

import httpx
import numpy as np
import pytest
import redis
import torch
from starlette.testclient import TestClient

from relatum.cameras.entries import CAPACITY, ENTRY, recalled
from relatum.cameras.refiner import open_store
from relatum.errors import LimitExceeded, SetupError, StoreError
from relatum.http.app import create_app
from relatum.settings import Settings
from tests.footage import train_camera_bundle
from tests.helpers import (
    OBJECTS,
    PATH,
    PHOTO,
    ROOT,
    answer,
    code_block,
    post,
    problem,
    program,
    scores,
    wait_for,
)
from tests.servers import free_port, serving


@pytest.fixture
def redis_url(tmp_path):
    port = free_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", tmp_path]
    with subprocess.Popen(
        [program("redis-server"), *options], stdout=subprocess.PIPE, text=True
    ) as server:
        wait_for(lambda: "Ready to accept" in server.stdout.readline())
        yield f"redis://127.0.0.1:{port}"
        server.kill()


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    location = (
        request.getfixturevalue("redis_url") if request.param == "redis" else str(tmp_path / "m.db")
    )
    with closing(open_store(location, max_cameras=2)) as store:
        yield store


def entries(time, count=1, model=1):
    made = np.zeros(count, ENTRY)
    made["model"], made["frame"], made["time"] = model, time, time
    return made


def frame(time, count=1):
    return dict.fromkeys(CAPACITY, entries(time, count))


def test_a_version_1_file_opens_whole(tmp_path):
    entry = struct.pack("<QQd4ff64e", 7, 9, 1e9, 0, 0.25, 0.5, 1, 0.75, *range(64))
    with closing(sqlite3.connect(tmp_path / "old.db")) as db, db:
        db.execute("CREATE TABLE frames (camera, term, time, frame, entries)")
        db.execute("INSERT INTO frames VALUES ('a', 'long', 1e9, 9, ?)", [entry])
        db.execute("PRAGMA user_version = 1")
    with closing(open_store(str(tmp_path / "old.db"), 1)) as store:
        (found,) = store.read("a", "long")
    assert (found["model"], found["time"], found["score"], found["features"][63]) == (
        7,
        1e9,
        0.75,
        63,
    )
    assert found["xyxy"].tolist() == [0, 0.25, 0.5, 1]


def test_a_bank_keeps_the_newest_frames_once_whatever_their_order(store):
    times = np.random.default_rng(0).permutation(np.arange(1, 31)).tolist()
    for time in times + times[:5]:
        store.write("a", frame(time, 400))
    assert set(store.read("a", "short")["time"]) == {29, 30}
    assert sorted(store.read("a", "long")["time"][::400]) == list(range(10, 31))


def test_frames_from_a_wrong_clock_do_not_crowd_out_the_true_ones(store):
    future = 20_270_105_083
    for time in range(future, future + 5):
        store.write("a", frame(time, 400))
    assert set(store.read("a", "short")["time"]) == {future + 3, future + 4}
    for time in (1, 2):
        store.write("a", frame(time, 400))
    assert set(store.read("a", "short")["time"]) == {1, 2}


def test_a_deleted_camera_leaves_nothing_on_disk(tmp_path):
    def traces():
        files = [path.read_bytes() for path in tmp_path.iterdir()]
        return [any(mark in file for file in files) for mark in (b"north-gate", b"secret" * 20)]

    with closing(open_store(str(tmp_path / "m.db"), 2)) as store:
        for time in range(1, 60):
            made = entries(time, 50)
            made["features"] = np.frombuffer((b"secret" * 22)[:128], "<f2")
            store.write("north-gate", dict.fromkeys(CAPACITY, made))
            store.write("other", frame(time))
        assert traces() == [True, True]
        store.delete("north-gate")
        assert traces() == [False, False]
        assert len(store.read("other", "long")) == 59


def test_a_redis_that_would_evict_is_refused(redis_url):
    client = redis.Redis.from_url(redis_url)
    client.config_set("maxmemory", "100mb", "maxmemory-policy", "volatile-lru")
    open_store(redis_url, 1).close()
    client.config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(SetupError, match="noeviction"):
        open_store(redis_url, 1)


def test_cameras_never_mix_and_are_bounded_in_number(store):
    store.write("a", frame(1))
    store.write("a:'*; --", frame(2))
    with pytest.raises(LimitExceeded, match="max_cameras"):
        store.write("c", frame(3))
    assert [store.read(name, "long")["time"].tolist() for name in ("a", "a:'*; --", "c")] == [
        [1],
        [2],
        [],
    ]
    assert [store.delete("a"), store.delete("a")] == [True, False]
    store.write("c", frame(3))
    assert (len(store.read("a", "short")), len(store.read("c", "short"))) == (0, 1)


def test_a_frame_recalls_its_nearest_frames_and_never_another_models():
    bank = np.concatenate(
        [entries(time) for time in (1, 96, 97, 99, 100, 101, 102)] + [entries(98, model=2)]
    )
    assert bank["time"][recalled(bank, entries(100), "short")].tolist() == [97, 99, 101, 102]
    assert bank["time"][recalled(bank, entries(100), "long")].tolist() == [1, 96, 97, 99, 101, 102]


def test_storage_that_cannot_be_used_is_reported(tmp_path, redis_url):
    (tmp_path / "notes.txt").write_text("not a database" * 99)
    with pytest.raises(SetupError, match="RELATUM_MEMORY"):
        open_store(str(tmp_path / "notes.txt"), 1)
    store = open_store(redis_url, 1)
    redis.Redis.from_url(redis_url).shutdown(nosave=True)
    with pytest.raises(StoreError):
        store.read("a", "long")


def seen_by(camera, second):
    time = f"2027-01-05T08:30:{second:02}Z"
    return {
        "objects": [item | {"score": 0.99} for item in OBJECTS],
        "camera": {"id": camera, "time": time},
    }


def test_memory_refines_survives_a_kill_and_can_be_deleted(camera_bundle, tmp_path):
    options = ("--models", camera_bundle, "--memory", tmp_path / "cameras.db")
    with serving(*options) as server, httpx.Client(base_url=server.url) as http:
        stateless = answer(http, {"objects": OBJECTS}, PHOTO)
        first, second = (answer(http, seen_by("gate/2", n), PHOTO) for n in (5, 1))
        assert first["camera"]["attended"] == []
        assert {item["time"] for item in second["camera"]["attended"]} == {"2027-01-05T08:30:05Z"}
        assert first["objects"][0]["score"] != second["objects"][0]["score"]
        assert scores(first) != scores(second)
        assert answer(http, seen_by("gate/2", 1), PHOTO) == second
        assert answer(http, seen_by("other", 5), PHOTO)["objects"] == first["objects"]
        assert answer(http, {"objects": OBJECTS}, PHOTO) == stateless
        assert "objects" not in stateless
        problem(post(http, seen_by("gate/2", 9) | {"pairs": [[0, 9]]}, PHOTO))
        server.process.kill()
    assert all(PHOTO[1000:1040] not in path.read_bytes() for path in tmp_path.iterdir())
    with serving(*options) as server, httpx.Client(base_url=server.url) as http:
        assert http.get("/v1/cameras/gate%2F2").json()["long_term"]["frames"] == 2
        assert http.delete("/v1/cameras/gate%2F2").status_code == 204
        problem(http.get("/v1/cameras/gate%2F2"), 404)
        assert answer(http, seen_by("gate/2", 5), PHOTO) == first


@pytest.fixture
def app(camera_bundle, tmp_path):
    settings = Settings(models=camera_bundle, memory=str(tmp_path / "m.db"))
    with TestClient(create_app(settings)) as http:
        yield http


def test_any_id_that_is_accepted_can_be_deleted(camera_bundle, tmp_path):
    options = ("--models", camera_bundle, "--memory", tmp_path / "cameras.db")
    with serving(*options) as server, httpx.Client(base_url=server.url) as http:
        for camera in ("north\ngate", "gate\n", "/a//b/", "50% ?#", "źrebię\0"):
            path = f"/v1/cameras/{quote(camera, safe='')}"
            answer(http, seen_by(camera, 0), PHOTO)
            assert http.get(path).json()["id"] == camera
            assert [http.delete(path).status_code for _ in "12"] == [204, 404]


def test_the_call_in_the_manual_names_an_unlabelled_box(camera_bundle, tmp_path):
    program("curl")
    with serving("--models", camera_bundle, "--memory", tmp_path / "cameras.db") as server:
        call = code_block("cameras.md", "sh", 1).replace("127.0.0.1:8000", server.url)
        reply = json.loads(subprocess.check_output(call, shell=True, cwd=ROOT))
    assert (reply["objects"][0]["label"], reply["camera"]["id"]) == ("astronaut", "gate-2")


def test_a_failed_render_stores_no_frame(app, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr("relatum.http.service.render_png", lambda *_: 1 / 0)
        problem(post(app, seen_by("gate", 0), PHOTO, f"{PATH}/render"), 500)
    problem(app.get("/v1/cameras/gate"), 404)
    assert post(app, seen_by("gate", 0), PHOTO, f"{PATH}/render").is_success
    assert app.get("/v1/cameras/gate").json()["long_term"]["frames"] == 1


def test_replicas_share_memory_through_redis(camera_bundle, redis_url):
    options = ("--models", camera_bundle, "--memory", redis_url)
    with serving(*options) as one, serving(*options) as other:
        with httpx.Client(base_url=one.url) as http:
            answer(http, seen_by("gate", 0), PHOTO)
        with httpx.Client(base_url=other.url) as http:
            assert answer(http, seen_by("gate", 1), PHOTO)["camera"]["attended"]


@pytest.mark.parametrize("base", ["cat-open", "cat-fast"])
def test_the_service_computes_what_training_scored(base, camera_bundle, tmp_path):
    from relatum.bundle.bundle import open_bundle
    from relatum.cameras.refiner import MEMORY, POOLING, region_encoder
    from relatum.predictor import Predictor
    from relatum.runtime.onnx import open_runtime
    from relatum_export.data.cameras import read_shots
    from relatum_export.data.detections import CachedDetector
    from relatum_export.data.features import CachedEncoder, caching_encoders
    from relatum_export.steps import CHECKPOINT, Checkpoint
    from relatum_export.training.footage import Extractor, clips_of

    if base == "cat-fast":
        camera_bundle = train_camera_bundle(tmp_path, 'base = "cat-fast"')
    run, runtime, bundle = camera_bundle.parent, open_runtime("cpu"), open_bundle(camera_bundle)
    networks, shots = (
        Checkpoint.load(run / CHECKPOINT).networks,
        read_shots(run.parent / "annotations.json", 1)[:4],
    )
    extractor = Extractor(
        CachedDetector(runtime, 640),
        CachedEncoder(bundle, "backbone", caching_encoders(runtime)),
        region_encoder(bundle, caching_encoders(runtime)),
        bundle.vocabulary(),
    )
    assert (extractor.regions is not None) == (base == "cat-open")
    (clip,) = clips_of(list(extractor.frames(shots, networks[POOLING])))
    trained = networks[MEMORY].score(*clip.inputs(torch.device("cpu")))[0].sigmoid().tolist()
    served = []
    with Predictor(models=camera_bundle, device="cpu", memory=str(tmp_path / "m.db")) as predictor:
        for second, shot in enumerate(shots):
            objects = extractor.detector.detect(extractor.read(shot)[0].photo)
            request = seen_by("a", second) | {"objects": objects, "normalized": True}
            served += predictor.predict(request, shot.path.read_bytes()).objects
    assert [item.score for item in served] == pytest.approx(trained, abs=5e-3)
    assert max(served, key=lambda item: item.score).label == "astronaut"
    # Every frame shows the one astronaut plainly, so a head that learnt anything ranks it first.
    figures = json.loads((run / "metrics.json").read_text())
    assert 90 < figures["ap_memory"] <= figures["ap_ceiling"] == 100
