"""Runs that version 0.1.0 began still resume and export."""

import io
import subprocess
import tarfile

import pytest

from tests.files.exports import BOTH, NAMES, WEARING, coco, voc, write, yolo
from tests.helpers import OBJECTS, PHOTO, ROOT, program, read_lines, run, write_lines
from tests.servers import serving

RELEASE = "4a77419"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which `relatum` is that release, without its models."""
    command = [program("git"), "archive", RELEASE, "service/relatum/*.py"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy of the project has no history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder / "service")}


def batch(folder, source, url, *options, **settings):
    command = ("batch", *source, "--url", url, "--out", "out.jsonl", *options)
    return run(*command, cwd=folder, **settings).stderr


def tear(folder):
    (path := folder / "out.jsonl").write_bytes(path.read_bytes()[:-20])
    return path.read_text().splitlines()[:-1]


@pytest.mark.parametrize(
    "source", [["coco.json"], ["yolo", "--photos", "."], ["voc", "--photos", "."]], ids=str
)
def test_a_data_sets_run_resumes_and_exports(tmp_path, server, released, source):
    photos = BOTH | {"c.jpg": WEARING}
    files = {f"yolo/{name[0]}.txt": yolo(things) for name, things in photos.items()}
    files |= {f"voc/{name[0]}.xml": voc(things) for name, things in BOTH.items()}
    files |= {"coco.json": coco(photos), "yolo/classes.txt": "\n".join(NAMES), "photos": photos}
    batch(write(tmp_path, files), source, server.url, "--model=spatial", env=released)
    assert '"format_version": 1' in (tmp_path / "out.jsonl.resume").read_text()
    kept = tear(tmp_path)
    assert "2 already done" in batch(
        tmp_path, source, server.url, "--model=spatial", "--export=a.csv"
    )
    assert (tmp_path / "out.jsonl").read_text().splitlines()[:-1] == kept
    triplets = sum(len(answer["triplets"]) for answer in read_lines(tmp_path / "out.jsonl"))
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 1 + triplets


def test_a_scene_that_it_misread_is_answered_again(tmp_path, server, released):
    content = coco(BOTH)
    content["annotations"][0]["iscrowd"] = 1
    write(tmp_path, {"coco.json": content, "photos": BOTH})
    arguments = tmp_path, ["coco.json"], server.url, "--model=spatial"
    batch(*arguments, env=released)
    assert "1 already done" in batch(*arguments)
    answers = {answer["id"]: answer["triplets"] for answer in read_lines(tmp_path / "out.jsonl")}
    assert (bool(answers[1]), bool(answers[2])) == (False, True)


def test_a_run_keeps_the_default_model_that_it_began_with(tmp_path, server, released):
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    write_lines(tmp_path / "scenes.jsonl", [{"image_path": "a.jpg", "objects": OBJECTS}] * 3)
    source = ["scenes.jsonl"]
    with serving("--only", "spatial") as earlier:
        batch(tmp_path, source, earlier.url, env=released)
        tear(tmp_path)
        assert "--model spatial" in batch(
            tmp_path, source, server.url, "--model=cat-fast", status=1
        )
        assert "2 already done" in batch(tmp_path, source, server.url)
        assert [answer["model"] for answer in read_lines(tmp_path / "out.jsonl")] == ["spatial"] * 3
        assert "3 already done" in batch(tmp_path, source, server.url, "--model=spatial")

        (tmp_path / "out.jsonl").unlink()
        batch(tmp_path, source, server.url, "--model=cat-fast", env=released)
        refusal = batch(tmp_path, source, earlier.url, "--model=cat-fast", status=1)
        assert "relatum serve --only cat-fast" in refusal
