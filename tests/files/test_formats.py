"""The same scene gives the same triplets from every detector's file."""

import json

import pytest

from relatum.errors import FileError
from relatum.files.hints import Hints
from relatum.files.sources import scene_of
from tests.helpers import OBJECTS, PHOTO, SPATIAL, answer, read_lines, run, scores

NAMES = [item["label"] for item in OBJECTS]
XYWH = [[a, b, c - a, d - b] for a, b, c, d in (item["box"] for item in OBJECTS)]
RESULTS = [
    {"image_id": 42, "category_id": n + 1, "bbox": box, "score": 1} for n, box in enumerate(XYWH)
]
COCO = {
    "images": [{"id": 42, "file_name": "000042.jpg", "width": 512, "height": 512}],
    "categories": [{"id": n + 1, "name": name} for n, name in enumerate(NAMES)],
    "annotations": RESULTS,
}
YOLO = "".join(
    f"{n} {(x + w / 2) / 512} {(y + h / 2) / 512} {w / 512} {h / 512}\n"
    for n, (x, y, w, h) in enumerate(XYWH)
)
VOC = "<annotation><size><width>512</width><height>512</height></size>{}</annotation>".format(
    "".join(
        "<object><name>{}</name><part><name>head</name></part><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
        "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>".format(item["label"], *item["box"])
        for item in OBJECTS
    )
)
FILES = {
    "list.json": json.dumps(OBJECTS),
    "coco.json": json.dumps(COCO, indent=1),
    "results.json": json.dumps(RESULTS),
    "categories.json": json.dumps(COCO["categories"]),
    "yolo/000042.txt": YOLO,
    "yolo/classes.txt": "\n".join(NAMES),
    "names.yaml": "names:\n" + "".join(f"  {n}: {name}\n" for n, name in enumerate(NAMES)),
    "voc/000042.xml": VOC,
}


@pytest.fixture(params=["clean", "from Windows"])
def folder(tmp_path, request):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        clean = request.param == "clean"
        (tmp_path / name).write_bytes(
            text.encode() if clean else text.replace("\n", "\r\n").encode("utf-8-sig")
        )
    (tmp_path / "000042.jpg").write_bytes(PHOTO)
    return tmp_path


@pytest.mark.parametrize(
    ("objects", "names"),
    [
        ("list.json", None),
        ("coco.json", None),
        ("results.json", "coco.json"),
        ("results.json", "categories.json"),
        ("yolo/000042.txt", None),
        ("yolo/000042.txt", "names.yaml"),
        ("voc/000042.xml", None),
    ],
)
def test_one_photos_file(folder, http, objects, names):
    scene = scene_of(folder / "000042.jpg", folder / objects, Hints(names=names and folder / names))
    response = answer(http, scene.fields | {"model": "spatial"}, PHOTO)
    assert scores(response) == pytest.approx(scores(answer(http, SPATIAL)))


@pytest.mark.parametrize(
    "source", [["coco.json"], ["results.json", "--names", "categories.json"], ["yolo"], ["voc"]]
)
def test_a_whole_data_set(folder, server, http, source):
    run(
        "batch",
        *source,
        "--photos",
        ".",
        "--model",
        "spatial",
        "--url",
        server.url,
        "--out",
        "out.jsonl",
        cwd=folder,
    )
    (response,) = read_lines(folder / "out.jsonl")
    assert scores(response) == pytest.approx(scores(answer(http, SPATIAL)))


def test_predict_prints_a_table_or_the_routes_answer(folder, http):
    command = (
        "predict",
        folder / "000042.jpg",
        "--objects",
        folder / "list.json",
        "--model",
        "spatial",
    )
    assert run(*command).stdout.splitlines()[1].split()[1:] == [
        "person",
        "#0",
        "wear",
        "jacket",
        "#1",
    ]
    assert json.loads(run(*command, "--json").stdout) == answer(http, SPATIAL)
    assert "would be lost" in run(*command, "--out", folder / "list.json", status=1).stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("yolo/a.txt", "0 .5 .5 .2 .2\n9 .5 .5 .2 .2", "line 2: class 9"),
        ("yolo/a.txt", "0 100 100 20 20", "not pixels"),
        ("a.json", '{"objects": [\n{,', "line 2"),
        ("a.json", json.dumps(RESULTS), "--names"),
    ],
)
def test_a_bad_file_is_reported_with_its_cause(folder, name, text, cause):
    (folder / name).write_text(text)
    with pytest.raises(FileError, match=cause):
        scene_of(folder / "000042.jpg", folder / name, None)


def test_utf16_is_named_as_the_cause(folder):
    (folder / "list.json").write_text(FILES["list.json"], encoding="utf-16")
    with pytest.raises(FileError, match="UTF-8"):
        scene_of(None, folder / "list.json", None)
