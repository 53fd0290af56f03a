"""Starting: devices, weights and bundles."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from relatum.bundle.bundle import SHIPPED, find_bundles, open_bundle
from relatum.bundle.manifest import REVISIONS
from relatum.errors import BundleError
from relatum.example import EXAMPLE_PHOTO, EXAMPLE_REQUEST
from relatum_export.export.folder import write_bundle
from tests.helpers import run
from tests.servers import RELATUM, serving

PREDICT = ("predict", EXAMPLE_PHOTO, "--objects", EXAMPLE_REQUEST, "--model", "cat-fast")


@pytest.fixture
def offline(tmp_path):
    """No cache of either kind, and no network."""
    return {
        "RELATUM_CACHE": str(tmp_path / "cache"),
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "1",
    }


@pytest.fixture
def bundle(tmp_path):
    shipped = open_bundle(SHIPPED / "spatial")
    return write_bundle(tmp_path / "bundle", shipped.manifest, shipped.read_all()).folder


def test_cuda_never_falls_back_and_auto_is_quiet_on_the_cpu_build():
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    assert "CUDA is not usable" in run("serve", "--device", "cuda", status=1, env=no_gpu).stderr
    assert run(*PREDICT, env=no_gpu).stderr == ""


def test_an_empty_key_does_not_open_the_server():
    assert "key is empty" in run("serve", status=1, env={"RELATUM_API_KEY": ""}, timeout=60).stderr


def test_with_no_network_and_no_cache_the_error_says_what_to_do(offline):
    assert "RELATUM_WEIGHTS" in run(*PREDICT, status=1, env=offline).stderr


def test_weights_can_come_from_a_folder(offline, tmp_path):
    folder = Path(
        hf_hub_download(
            "timm/vgg16.tv_in1k", "model.safetensors", revision=REVISIONS["timm/vgg16.tv_in1k"]
        )
    ).parent
    assert "wear" in run(*PREDICT, env=offline | {"RELATUM_WEIGHTS": str(folder)}).stdout
    (tmp_path / "model.safetensors").write_bytes(b"other")
    wrong = offline | {"RELATUM_WEIGHTS": str(tmp_path)}
    assert "checksum" in run(*PREDICT, status=1, env=wrong).stderr


def test_two_starts_at_once_repair_a_torn_cache_which_then_works_offline(offline):
    online = os.environ | {"RELATUM_CACHE": offline["RELATUM_CACHE"]}
    run("fetch", "--only", "cat", env=online)
    (cached,) = Path(offline["RELATUM_CACHE"]).rglob("*.safetensors")
    cached.write_bytes(cached.read_bytes()[:1000])
    starts = [subprocess.Popen([*RELATUM, "fetch", "--only", "cat"], env=online) for _ in range(2)]
    assert [start.wait() for start in starts] == [0, 0]
    assert "wear" in run(*PREDICT, env=offline).stdout


def test_the_service_loads_no_training_library_and_turns_telemetry_off():
    code = (
        "import os, sys, relatum.cli, relatum.http.server; import relatum.predictor\n"
        "relatum.predictor.Predictor().warm_up()\n"
        "print({'torch', 'gensim', 'onnx', 'relatum_export'} & set(sys.modules),"
        " os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    )
    clean = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=clean, text=True) == "set() 1 1\n"
    )


def test_a_bundle_or_its_parent_is_served_in_place_of_the_shipped_ones(bundle):
    assert [found.folder for found in find_bundles([bundle.parent])] == [bundle]
    with serving(env={"RELATUM_MODELS": str(bundle)}) as server:
        assert "Serving spatial" in server.log.read_text()
        assert "Serving cat" not in server.log.read_text()


@pytest.mark.parametrize("name", ["predicates.onnx", "labels.json", "manifest.json"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:99])]
)
def test_a_damaged_bundle_is_refused_with_the_reason(bundle, name, damage):
    damage(bundle / name)
    with pytest.raises(BundleError, match=f"damaged: {name}"):
        find_bundles([bundle.parent])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format_version": 99, "novelty": 1}, "Upgrade Relatum"),
        ({"predicates": ["on"]}, "damaged"),
    ],
)
def test_a_newer_or_inconsistent_manifest_is_refused_at_start(bundle, change, reason):
    manifest = bundle / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    assert reason in run("serve", "--models", bundle, status=1, timeout=60).stderr


def test_shipped_bundles_hold_no_backbone_weights_and_no_paths():
    for path in filter(Path.is_file, SHIPPED.rglob("*")):
        assert path.stat().st_size < 10_000_000
        assert b"site-packages" not in path.read_bytes()
        assert b"relatum_export/" not in path.read_bytes()
