"""`openapi.yaml` is current, and the server keeps to it.

To regenerate it and its example: `python -m tests.http.test_openapi`.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from relatum.example import EXAMPLE_RESPONSE
from relatum.http.app import create_app
from relatum.predictor import Predictor
from tests.helpers import ROOT, answer, scores

FILE = ROOT / "openapi.yaml"


def example(name):
    return create_app().openapi()["components"]["schemas"][name]["examples"][0]


def test_the_file_is_what_the_app_serves(http):
    assert yaml.safe_load(FILE.read_text()) == http.get("/openapi.json").json(), __doc__


def test_the_example_is_a_real_answer(http):
    assert scores(answer(http, example("Request"))) == pytest.approx(
        scores(example("Response")), abs=1e-4
    )


def test_no_generated_call_gets_a_500_or_a_reply_outside_the_schema(server, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance"
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", FILE, "--url", server.url]
    options = [
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "30",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


if __name__ == "__main__":
    with Predictor() as predictor:
        response = predictor.predict(example("Request")).model_dump(mode="json")
    EXAMPLE_RESPONSE.write_text(json.dumps(response, indent=2) + "\n")
    FILE.write_text(
        yaml.safe_dump(json.loads(json.dumps(create_app().openapi())), sort_keys=False, width=100)
    )
