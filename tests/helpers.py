"""Scenes, photos and commands that many tests use. Every file is built here, in code."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from relatum.example import EXAMPLE_PHOTO, EXAMPLE_REQUEST
from tests.manual.blocks import ROOT, blocks_of

PHOTO = EXAMPLE_PHOTO.read_bytes()
OBJECTS = json.loads(EXAMPLE_REQUEST.read_text())["objects"]
SPATIAL = {"model": "spatial", "image_size": [512, 512], "objects": OBJECTS}
PATH = "/v1/relationships"
LABELS = ["person", "horse", "hat", "table", "cup", "bike", "shirt", "tree", "dog", "ball"]


def picture():
    return Image.open(EXAMPLE_PHOTO).convert("RGB")


def encoded(image, kind="PNG", **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def b64(data):
    return base64.b64encode(data).decode()


def random_objects(count, seed=0, side=512):
    rng = np.random.default_rng(seed)
    low = rng.uniform(0, 0.7 * side, (count, 2))
    boxes = np.hstack([low, low + rng.uniform(0.05, 0.3, (count, 2)) * side]).round(1)
    return [{"label": str(rng.choice(LABELS)), "box": box} for box in boxes.tolist()]


def post(http, request, image=None, path=PATH, **settings):
    if image is None:
        return http.post(path, content=json.dumps(request), **settings)
    return http.post(
        path, data={"request": json.dumps(request)}, files={"image": image}, **settings
    )


def answer(http, request, image=None):
    reply = post(http, request, image)
    assert reply.status_code == 200, reply.text
    return reply.json()


def problem(reply, status=422):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == status
    return reply.json()


def scores(response):
    """Scores by (subject, predicate, object), best first."""
    response = response if isinstance(response, dict) else response.model_dump()
    return {
        (found["subject"]["index"], found["predicate"], found["object"]["index"]): found["score"]
        for found in response["triplets"]
    }


def run(*arguments, package="relatum", status=0, env=None, **settings):
    done = subprocess.run(
        [sys.executable, "-m", package, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **settings,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def write_lines(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def metric(http, name):
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def program(name):
    """A program's path. A test that needs a missing one is skipped, except in the full run."""
    path = shutil.which(name)
    if path is None and not os.environ.get("RELATUM_TEST_ALL"):
        pytest.skip(f"{name} is not installed")
    assert path, f"{name} is not installed"
    return path


full_run_only = pytest.mark.skipif(
    not os.environ.get("RELATUM_TEST_ALL"), reason="slow, or needs root: set RELATUM_TEST_ALL=1"
)


def code_block(page, language, number=0):
    """A fenced block from a page under docs/, so that tests run what the docs show."""
    blocks = blocks_of(ROOT / "docs" / page)
    return [block.text for block in blocks if block.language == language][number]
