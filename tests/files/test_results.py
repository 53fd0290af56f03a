"""Pictures, tables and graphs."""

import csv
import io
import json
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import networkx
import numpy as np
import pytest
from PIL import Image

from relatum.budget import Budget
from relatum.contract import Response, parse_request
from relatum.example import EXAMPLE_PHOTO
from relatum.files.results import write_results
from relatum.files.tables import print_response
from relatum.render.picture import COLOURS, render_png
from relatum.render.placement import Placer, caption_spots, curve
from relatum.render.png import encode_png
from relatum.scene.boxes import iou
from tests.helpers import (
    OBJECTS,
    PATH,
    PHOTO,
    SPATIAL,
    answer,
    encoded,
    picture,
    post,
    program,
    random_objects,
    run,
    write_lines,
)

HOSTILE = ['=cmd() "<script>\\', "a\nb\x1b[31m &amp; [bold]"]


def rendered(http, request, image=None):
    reply = post(http, request, image, f"{PATH}/render")
    assert reply.headers["content-type"] == "image/png", reply.text
    return Image.open(io.BytesIO(reply.content))


@pytest.mark.parametrize(("size", "drawn"), [((64, 32), (800, 400)), ((6000, 4500), (1600, 1200))])
def test_small_and_huge_photos_are_drawn_at_a_readable_size(http, size, drawn):
    request = SPATIAL | {"image_size": None, "normalized": True}
    request["objects"] = [
        item | {"box": [v / 512 for v in item["box"]]} for item in random_objects(20)
    ]
    photo = encoded(picture().resize(size), "JPEG")
    assert rendered(http, request | {"top_k": 1}, photo).size == drawn
    with_legend = rendered(http, request | {"top_k": 20}, photo)
    assert with_legend.width == drawn[0]
    assert with_legend.height > drawn[1]


def test_boxes_are_drawn_where_they_are_in_any_convention(http):
    objects = [
        {"label": "person", "box": [0.25, 0.25, 0.5, 0.5]},
        {"label": HOSTILE[1], "box": [0, 0, 0.1, 0.1]},
    ]
    request = SPATIAL | {
        "objects": objects,
        "box_format": "xywh",
        "normalized": True,
        "pairs": [[0, 1]],
    }
    assert "#{:02x}{:02x}{:02x}".format(*rendered(http, request).getpixel((598, 500))) == COLOURS[0]


def test_attention_dims_what_lies_outside_the_union(http):
    request = {"model": "cat-fast", "objects": OBJECTS, "pairs": [[0, 1]]}
    plain, lit = (
        np.asarray(rendered(http, request | {"attention": on}, PHOTO)) for on in (False, True)
    )
    assert lit[:300, 720:].mean() < 0.6 * plain[:300, 720:].mean()


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 9, 3), (40, 31, 3)])
def test_a_png_holds_exactly_its_pixels(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Image.open(io.BytesIO(encode_png(pixels))).verify()
    assert np.array_equal(Image.open(io.BytesIO(encode_png(pixels))), pixels)


def test_captions_that_want_the_same_spot_do_not_overlap():
    placer = Placer((800, 800))
    arc = curve(np.array([100.0, 100, 200, 200]), np.array([500.0, 100, 600, 200]), 100, 0)
    boxes = [placer.place((90, 20), caption_spots(arc, 20)) for _ in range(6)]
    assert all(iou(a, b) == 0 for a, b in combinations(boxes, 2))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    objects = [
        item | {"label": text, "id": text} for item, text in zip(OBJECTS, HOSTILE, strict=False)
    ]
    (folder / "in.json").write_text(json.dumps({"id": HOSTILE[0], "objects": objects}))
    outputs = [f"--out=out.{ending}" for ending in ("png", "json", "csv", "dot", "graph.json")]
    done = run(
        "predict", EXAMPLE_PHOTO, "--objects", "in.json", "--model", "spatial", *outputs, cwd=folder
    )
    return folder, done


def test_the_terminal_gets_no_control_characters(written):
    folder, done = written
    assert "\x1b" not in done.stdout + done.stderr
    assert "[bold]" in done.stdout
    assert Image.open(folder / "out.png").size == (800, 800)


@pytest.mark.parametrize(("option", "shown"), [("--json", "źrebię"), ("--top-k=9", r"\u017arebi")])
def test_a_terminal_that_lacks_a_letter_still_gets_the_answer(tmp_path, option, shown):
    objects = [OBJECTS[0], OBJECTS[1] | {"label": "źrebię"}]
    path = write_lines(tmp_path / "in.json", [SPATIAL | {"objects": objects}])
    done = run("predict", "--objects", path, option, env={"PYTHONIOENCODING": "ascii"})
    assert shown in done.stdout


def test_a_box_without_a_label_is_null_in_json_empty_in_csv_and_numbered_elsewhere(
    http, tmp_path, capsys
):
    response = Response.model_validate(answer(http, SPATIAL | {"pairs": [[0, 1]]}))
    response.triplets[0].subject.label = None
    for ending in ("csv", "dot", "graph.json"):
        write_results([response], tmp_path / f"out.{ending}")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert row["subject_label"] == ""
    assert '0 [label="#0"]' in (tmp_path / "out.dot").read_text()
    assert json.loads((tmp_path / "out.graph.json").read_text())["nodes"][0]["label"] is None
    print_response(response)
    assert capsys.readouterr().out.splitlines()[1].split()[1] == "#0"
    png = render_png(None, parse_request(SPATIAL), response, Budget())
    assert Image.open(io.BytesIO(png)).size == (800, 800)


def test_csv_holds_no_formula(written):
    with (written[0] / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row[f"{end}_label"] for row in rows for end in ("subject", "object")} == {
        f"'{HOSTILE[0]}",
        HOSTILE[1],
    }
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_networkx_loads_the_graph(written):
    graph = networkx.node_link_graph(json.loads((written[0] / "out.graph.json").read_text()))
    best = json.loads((written[0] / "out.json").read_text())["triplets"][0]
    assert dict(graph.nodes(data="label")) == dict(enumerate(HOSTILE))
    assert (
        graph.edges[best["subject"]["index"], best["object"]["index"], best["predicate"]]["score"]
        == best["score"]
    )


def test_graphviz_shows_labels_as_they_were_written(written):
    svg = subprocess.check_output([program("dot"), "-Tsvg", written[0] / "out.dot"])
    texts = {node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert {HOSTILE[0], r"a\nb\x1b[31m &amp; [bold]"} <= texts
