"""`relatum batch` ends with exactly one result for each scene, whatever happens."""

import csv
import json
import os
import stat
import subprocess

import pytest

from tests.files import exports
from tests.helpers import (
    OBJECTS,
    PHOTO,
    SPATIAL,
    answer,
    read_lines,
    run,
    wait_for,
    write_lines,
)
from tests.servers import RELATUM, free_port, serving


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    return tmp_path


def batch(folder, url):
    return ["batch", folder / "scenes.jsonl", "--url", url, "--out", folder / "results.jsonl"]


def photo_scenes(folder, count):
    scene = {"image_path": "photo.jpg", "objects": OBJECTS, "model": "cat-fast"}
    write_lines(folder / "scenes.jsonl", [scene] * count)


def answered(folder):
    return sorted(item["id"] for item in read_lines(folder / "results.jsonl") if "triplets" in item)


def has_results(folder):
    return (folder / "results.jsonl").exists() and (folder / "results.jsonl").stat().st_size


def test_a_line_is_the_routes_answer_and_truth_is_ignored(folder, server, http):
    truth = {"objects": [item | {"attributes": ["red"]} for item in OBJECTS], "relationships": []}
    write_lines(folder / "scenes.jsonl", [SPATIAL | truth | {"id": "a", "image_path": "photo.jpg"}])
    assert "1 answered" in run(*batch(folder, server.url), "--top-k", 2).stderr
    assert read_lines(folder / "results.jsonl") == [answer(http, SPATIAL | {"id": "a", "top_k": 2})]


def test_a_file_from_windows_is_read_and_bad_lines_are_reported_by_number(folder, server):
    good, wrong = json.dumps(SPATIAL), json.dumps(SPATIAL | {"topk": 1})
    text = "\r\n".join([good, "", "{torn", "[1]", wrong, good])
    (folder / "scenes.jsonl").write_bytes(text.encode("utf-8-sig"))
    assert "3 failed" in run(*batch(folder, server.url), status=1).stderr
    errors = {
        item["id"]: item["error"]
        for item in read_lines(folder / "results.jsonl")
        if "error" in item
    }
    assert answered(folder) == [1, 6]
    assert {number: f"line {number}:" in error["detail"] for number, error in errors.items()} == {
        3: True,
        4: True,
        5: True,
    }


def test_a_repeated_id_stops_the_run_before_it_starts(folder, server):
    write_lines(folder / "scenes.jsonl", [SPATIAL | {"id": "a"}] * 2)
    assert "line 2" in run(*batch(folder, server.url), status=1).stderr
    assert not has_results(folder)


def test_a_rerun_retries_failures_and_torn_lines_only(folder, server):
    write_lines(folder / "scenes.jsonl", [SPATIAL | {"image_path": "late.jpg"}, SPATIAL, SPATIAL])
    run(*batch(folder, server.url), "--concurrency", 1, status=1)
    (folder / "late.jpg").write_bytes(PHOTO)
    results = folder / "results.jsonl"
    results.write_bytes(results.read_bytes()[:-40])
    summary = run(*batch(folder, server.url)).stderr
    assert "2 answered" in summary
    assert "1 already done" in summary
    assert answered(folder) == [1, 2, 3]
    assert len(read_lines(results)) == 3


def test_it_never_resumes_onto_other_input_options_or_files(folder, server):
    write_lines(folder / "scenes.jsonl", [SPATIAL])
    run(*batch(folder, server.url))
    before = (folder / "results.jsonl").read_bytes()
    assert "other options" in run(*batch(folder, server.url), "--top-k", 1, status=1).stderr
    write_lines(folder / "scenes.jsonl", [SPATIAL | {"objects": OBJECTS[1:]}])
    assert "other scenes" in run(*batch(folder, server.url), status=1).stderr
    (folder / "results.jsonl.resume").unlink()
    assert "origin is unknown" in run(*batch(folder, server.url), status=1).stderr
    assert (folder / "results.jsonl").read_bytes() == before


def test_an_answer_for_a_photo_that_has_since_changed_is_not_kept(folder, server):
    photo_scenes(folder, 1)
    run(*batch(folder, server.url))
    assert "1 already done" in run(*batch(folder, server.url)).stderr
    (folder / "photo.jpg").write_bytes(PHOTO + b"\0")
    assert "1 answered" in run(*batch(folder, server.url)).stderr
    assert answered(folder) == [1]


def test_a_bad_line_can_be_mended_without_starting_over(folder, server):
    write_lines(folder / "scenes.jsonl", [SPATIAL, SPATIAL | {"topk": 1}])
    run(*batch(folder, server.url), status=1)
    write_lines(folder / "scenes.jsonl", [SPATIAL, SPATIAL | {"top_k": 1}])
    assert "1 already done" in run(*batch(folder, server.url)).stderr
    assert answered(folder) == [1, 2]


def test_it_never_writes_over_its_input(folder, server):
    scenes = write_lines(folder / "scenes.jsonl", [SPATIAL])
    run("batch", scenes, "--url", server.url, "--out", scenes, status=1)
    assert read_lines(scenes) == [SPATIAL]


@pytest.mark.parametrize(
    "content",
    ['{"id": 1, "site": "north"}', "a note\n", '{"id": 1, "model": "spatial", "triplets": []}\n'],
    ids=["other JSON", "text", "another run's answer"],
)
def test_stale_notes_do_not_make_another_file_its_own(folder, server, content):
    write_lines(folder / "scenes.jsonl", [SPATIAL])
    run(*batch(folder, server.url))
    (folder / "results.jsonl").write_text(content)
    assert "line 1 is not from the run" in run(*batch(folder, server.url), status=1).stderr
    assert (folder / "results.jsonl").read_text() == content


def test_private_and_linked_files_stay_so(folder, server):
    write_lines(folder / "scenes.jsonl", [SPATIAL])
    for name in ("results.jsonl", "table.csv"):
        (folder / f"real {name}").touch(0o600)
        (folder / name).symlink_to(f"real {name}")
    for _ in range(2):
        run(*batch(folder, server.url), "--export", folder / "table.csv")
    assert (folder / "results.jsonl").is_symlink()
    assert (folder / "table.csv").is_symlink()
    for name in ("real results.jsonl", "real table.csv", "results.jsonl.resume"):
        status = (folder / name).stat()
        assert (stat.S_IMODE(status.st_mode), status.st_size > 0) == (0o600, True)


def test_a_scene_whose_photo_path_has_changed_is_not_done(folder, server):
    def point_at(path, status=0):
        write_lines(folder / "scenes.jsonl", [SPATIAL | {"image_path": path}])
        return run(*batch(folder, server.url), status=status).stderr

    (folder / "other").mkdir()
    os.link(folder / "photo.jpg", folder / "other/photo.jpg")
    point_at("photo.jpg")
    assert "1 answered" in point_at("other/photo.jpg")
    assert "which is missing" in point_at("nowhere/photo.jpg", status=1)
    assert answered(folder) == [1]


@pytest.mark.parametrize("dump", [lambda items: "\n".join(map(json.dumps, items)), json.dumps])
def test_requests_can_be_piped_as_lines_or_as_a_list(folder, server, dump):
    piped = dump([SPATIAL | {"image_path": "photo.jpg"}] * 2)
    run("batch", "-", *batch(folder, server.url)[2:], input=piped, cwd=folder)
    assert answered(folder) == [1, 2]


@pytest.mark.parametrize(
    ("name", "cause"), [("scenes.jsonl", "no scenes"), ("clip.mp4", "video"), ("set.zip", "Unpack")]
)
def test_a_file_with_no_scenes_is_refused(folder, name, cause):
    (folder / name).write_text("\n")
    assert cause in run("batch", folder / name, "--dry-run", status=1).stderr


def test_a_data_set_is_answered_and_its_warnings_reach_the_summary_and_the_csv(tmp_path, server):
    content = exports.coco(exports.BOTH)
    content["categories"][1]["name"] = "hxt"
    content["annotations"].append(content["annotations"][-1] | {"iscrowd": 1})
    exports.write(tmp_path, {"set/labels.json": content, "photos": ["set/a.jpg", "set/b.jpg"]})
    command = ["batch", "set", *batch(tmp_path, server.url)[2:], "--model", "spatial", "--export"]
    for _ in range(2):
        summary = run(*command, "table.csv", cwd=tmp_path).stderr
        assert "unknown_label in 1 of the scenes, such as 'a.jpg'" in summary
        assert "crowd in 1 of the scenes" in summary
    rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    warnings = {row["scene"]: row["warnings"] for row in rows}
    assert "'hxt'" in warnings["a.jpg"]
    assert "crowd" in warnings["b.jpg"]
    assert "would be lost" in run(*command, "set/labels.json", cwd=tmp_path, status=1).stderr


def test_killing_the_client_loses_nothing(folder, server):
    photo_scenes(folder, 30)
    client = subprocess.Popen([*RELATUM, *batch(folder, server.url)])
    wait_for(lambda: has_results(folder))
    client.kill()
    client.wait()
    assert " 0 already done" not in run(*batch(folder, server.url)).stderr
    assert answered(folder) == list(range(1, 31))


def test_killing_the_server_loses_nothing(folder):
    photo_scenes(folder, 30)
    with serving("--only", "cat-fast", port=(port := free_port())) as server:
        command = [*RELATUM, *batch(folder, server.url), "--retries", "1"]
        client = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: has_results(folder))
        server.process.kill()
        assert "again to resume" in client.communicate()[1]
        assert client.returncode == 1
    with serving(
        "--only", "cat-fast", "--max-queue", 2, port=port
    ) as server:  # Its refusals are retried.
        run(*batch(folder, server.url), "--concurrency", 3)
    assert answered(folder) == list(range(1, 31))
