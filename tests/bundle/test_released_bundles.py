"""Version 1 bundles open, answer and identify themselves as they did when released."""

import io
import subprocess
import tarfile

import pytest

from relatum.bundle.bundle import find_bundles
from relatum.cameras.entries import fingerprint
from relatum.predictor import Predictor
from tests.helpers import OBJECTS, PHOTO, ROOT, program, scores

RELEASE, MODELS = "4a77419", "service/relatum/models"
ANSWERS = {
    "cat": (
        "9f46d922a95934e56d5a1b3b",
        {(0, "wear", 1): 0.76023, (0, "hold", 2): 0.24723, (1, "on", 0): 0.21608},
    ),
    "cat-fast": (
        "ebfb4596742b529bdc77923f",
        {(0, "wear", 1): 0.75403, (0, "hold", 2): 0.36133, (1, "on", 0): 0.21628},
    ),
    "spatial": (
        "678d85c6966613173599578a",
        {(0, "wear", 1): 0.7688, (0, "hold", 2): 0.24298, (1, "on", 0): 0.2166},
    ),
}
"""What that release gave: each model's checksum, and its best triplets in fp32."""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run(
        [program("git"), "archive", RELEASE, MODELS], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("this copy of the project has no history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / MODELS


def test_they_keep_their_answers_and_checksums(released):
    with Predictor(models=released, device="cpu", precision="fp32") as predictor:
        assert predictor.default == "cat"
        for name, (checksum, expected) in ANSWERS.items():
            response = predictor.predict(
                {"model": name, "objects": OBJECTS, "top_k": 3, "distinct": False}, PHOTO
            )
            assert scores(response) == pytest.approx(expected, abs=1e-4)
            assert predictor.models[name].info.checksum == checksum


def test_they_keep_the_fingerprint_that_camera_memory_stores(released):
    (bundle,) = find_bundles([released], ["cat-fast"])
    identity = map(str.encode, bundle.encoder_identity("backbone"))
    assert fingerprint(b"pooling", *identity) == 23297634768448945


def test_their_weights_come_from_the_pinned_revision(released):
    (bundle,) = find_bundles([released], ["cat"])
    assert bundle.manifest.encoders["backbone"].weights.revision.startswith("b8d8aa2d")
