import os
from pathlib import Path

import httpx
import pytest
from hypothesis import settings

from relatum.predictor import Predictor
from tests.servers import serving

pytest.register_assert_rewrite("tests.helpers")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("RELATUM_WORKERS", "1")  # Or it would depend on the machine.


@pytest.fixture(scope="session")
def server():
    with serving("--device", "cpu") as server:
        yield server


@pytest.fixture(scope="session")
def http(server):
    with httpx.Client(base_url=server.url, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def detector_server():
    with serving("--device", "cpu", "--detector") as server:
        yield server


@pytest.fixture(scope="session")
def predictor():
    with Predictor(device="cpu") as predictor:
        yield predictor


@pytest.fixture(scope="session")
def data():
    if "RELATUM_TEST_DATA" not in os.environ:
        pytest.skip("set RELATUM_TEST_DATA to a folder with the public data sets")
    return Path(os.environ["RELATUM_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def camera_bundle(tmp_path_factory):
    """A memory model, trained as docs/cameras.md says on two made-up cameras."""
    from tests.footage import train_camera_bundle

    return train_camera_bundle(tmp_path_factory.mktemp("cameras"))
