"""`openapi.yaml` is current, and the server keeps to it.

To regenerate it and its example: `python -m tests.http.test_openapi`.
"""

import io
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from relatum.example import EXAMPLE_RESPONSE
from relatum.http.app import create_app
from relatum.predictor import Predictor
from tests.helpers import OBJECTS, PHOTO, ROOT, SPATIAL, answer, full_run_only, scores

FILE = ROOT / "openapi.yaml"


def example(name):
    return create_app().openapi()["components"]["schemas"][name]["examples"][0]


def test_the_file_is_what_the_app_serves(http):
    assert yaml.safe_load(FILE.read_text()) == http.get("/openapi.json").json(), __doc__


def test_the_example_is_a_real_answer(http):
    assert scores(answer(http, example("Request"))) == pytest.approx(
        scores(example("Answer")), abs=1e-4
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


@full_run_only
def test_a_generated_client_works(server, http, tmp_path, monkeypatch):
    tools = tmp_path / "env/bin"  # The generator pins older libraries than the service's.
    subprocess.run([sys.executable, "-m", "venv", tools.parent], check=True)
    subprocess.run([tools / "pip", "install", "-q", "openapi-python-client"], check=True)
    options = ["--path", FILE, "--output-path", tmp_path / "generated", "--meta", "none"]
    subprocess.run(
        [tools / "openapi-python-client", "generate", *options, "--fail-on-warning"],
        env={"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"},
        check=True,
    )
    monkeypatch.syspath_prepend(tmp_path)
    models, types = import_module("generated.models"), import_module("generated.types")
    client = import_module("generated").AuthenticatedClient(server.url, token="any")

    def call(name, *arguments, **body):
        return import_module(f"generated.api.default.{name}").sync(
            *arguments, client=client, **body
        )

    def form(kind, **request):
        photo = types.File(io.BytesIO(PHOTO), "photo.jpg")
        return kind(image=photo, request=models.Request.from_dict(request))

    good, bad = models.Request.from_dict(SPATIAL), models.Request(model="spacial")
    assert call("relationships", body=good).to_dict() == answer(http, SPATIAL)
    assert call("relationships", body=bad).field == "model"
    request = {"model": "cat-fast", "objects": OBJECTS, "attention": True, "attributes": True}
    found = call("relationships", body=form(models.RelationshipsFilesBody, **request))
    assert found.to_dict() == answer(http, request, PHOTO)
    items = call("batch", body=models.BatchBody([good, bad])).items
    assert [type(item) for item in items] == [models.Answer, models.Failure]
    picture = call("render", body=form(models.RenderFilesBody, **SPATIAL))
    assert picture.payload.read(4) == b"\x89PNG"
    assert "spatial" in [model.name for model in call("models").models]
    assert call("show_camera", "gate/2").status == 404


if __name__ == "__main__":
    with Predictor(only="spatial") as predictor:
        response = predictor.predict(example("Request")).model_dump(mode="json")
    EXAMPLE_RESPONSE.write_text(json.dumps(response, indent=2) + "\n")
    FILE.write_text(
        yaml.safe_dump(json.loads(json.dumps(create_app().openapi())), sort_keys=False, width=100)
    )
