"""The benchmarks still start, and the PyTorch stand-in computes what the bundles' graphs do."""

import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from relatum.bundle.bundle import find_bundles
from relatum.predictor import Predictor
from tests.helpers import OBJECTS, PHOTO, ROOT, answer, scores
from tests.servers import free_port, running

TORCH_SESSION = (sys.executable, "-m", "benchmarks.torch_session")
MODELS = [bundle.manifest.name for bundle in find_bundles()]


@contextmanager
def on_pytorch(*options, env=None):
    port = free_port()
    command = [*TORCH_SESSION, "serve", "--device", "cpu", "--precision", "fp32", "--port", port]
    with (
        running([*command, *options], port, env=env or {}) as server,
        httpx.Client(base_url=server.url, timeout=120) as http,
    ):
        yield {name: scores(answer(http, request(name), PHOTO)) for name in MODELS}


def request(model):
    words = {"predicates": ["wear", "hold", "unicycling past"]} if model == "cat-open" else {}
    return {"model": model, "objects": OBJECTS, "top_k": 3, **words}


@pytest.fixture(scope="module")
def expected():
    with Predictor(device="cpu", precision="fp32") as predictor:
        return {name: scores(predictor.predict(request(name), PHOTO)) for name in MODELS}


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_pytorch_gives_every_models_answers(expected):
    with on_pytorch() as found:
        for name in MODELS:
            assert found[name] == pytest.approx(expected[name], abs=2e-3)


def test_a_saved_folder_is_small_and_serves_without_the_hub(expected, tmp_path):
    subprocess.run([*TORCH_SESSION, "save", tmp_path / "saved"], check=True)
    assert sum(path.stat().st_size for path in (tmp_path / "saved").iterdir()) < 40e6
    offline = {"HF_HUB_OFFLINE": "1", "RELATUM_CACHE": str(tmp_path / "empty")}
    with on_pytorch("--saved", tmp_path / "saved", env=offline) as found:
        assert found["cat"] == pytest.approx(expected["cat"], abs=5e-3)
        assert [len(triplets) for triplets in found.values()] == [3] * len(MODELS)


@pytest.mark.parametrize("module", ["benchmarks", "benchmarks.ablation"])
def test_a_benchmark_starts(module):
    pytest.importorskip("matplotlib")
    done = subprocess.run([sys.executable, "-m", module, "--help"], capture_output=True, text=True)
    assert "Usage" in done.stdout, done.stderr
