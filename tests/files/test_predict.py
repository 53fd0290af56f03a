"""`relatum predict`, and labels whose size ignores a photo's EXIF rotation."""

import json

import pytest
from PIL import ExifTags, Image, ImageOps

from relatum.files.sources import scene_of
from relatum.files.upright import made_upright
from tests.files.exports import HEIGHT, NAMES, WEARING, WIDTH, Thing, things_in, voc, write, yolo
from tests.helpers import OBJECTS, PHOTO, SPATIAL, answer, encoded, run, scores


def test_it_prints_a_table_or_the_routes_answer(tmp_path, http):
    write(tmp_path, {"photo.jpg": PHOTO, "list.json": OBJECTS})
    command = ("predict", "photo.jpg", "--objects", "list.json", "--model", "spatial")
    best = run(*command, cwd=tmp_path).stdout.splitlines()[1]
    assert best.split()[1:] == ["person", "#0", "wear", "jacket", "#1"]
    assert json.loads(run(*command, "--json", cwd=tmp_path).stdout) == answer(http, SPATIAL)
    assert "would be lost" in run(*command, "--out", "list.json", cwd=tmp_path, status=1).stderr


def test_it_says_where_the_class_names_came_from(tmp_path, http):
    write(tmp_path, {"a.txt": yolo(WEARING), "obj.names": "\n".join(NAMES), "photos": ["a.jpg"]})
    done = run("predict", "a.jpg", "--objects", "a.txt", "--model=spatial", "--json", cwd=tmp_path)
    objects = [{"label": thing.label, "box": thing.xyxy} for thing in WEARING]
    plain = answer(http, SPATIAL | {"objects": objects, "image_size": [WIDTH, HEIGHT]})
    assert scores(json.loads(done.stdout)) == pytest.approx(scores(plain), abs=1e-3)
    assert "obj.names" in done.stderr


def sideways(folder, thing, orientation):
    """A scene, and a photo that is stored as its labels say, with the thing painted in."""
    stored = Image.new("L", (WIDTH, HEIGHT))
    stored.paste(255, thing.xyxy)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    write(folder, {"a.xml": voc([thing]), "a.png": (photo := encoded(stored, exif=exif))})
    return scene_of(folder / "a.png", folder / "a.xml"), photo


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_photo_turn_with_it(tmp_path, orientation):
    scene, photo = sideways(tmp_path, Thing("cup", 150, 10, 190, 30), orientation)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    scene = made_upright(scene, photo, None)
    assert things_in(scene) == [Thing("cup", *upright.getbbox())]
    assert tuple(scene.fields["image_size"]) == upright.size


def test_boxes_drawn_on_the_upright_photo_stay(tmp_path):
    scene = made_upright(*sideways(tmp_path, thing := Thing("cup", 10, 150, 30, 190), 6), None)
    assert (things_in(scene), scene.fields["image_size"]) == ([thing], [HEIGHT, WIDTH])


def test_boxes_that_fit_both_frames_wait_for_an_option(tmp_path, server):
    sideways(tmp_path, Thing("cup", 10, 10, 30, 30), 6)
    command = ("batch", ".", "--url", server.url, "--out", "out.jsonl", "--model", "spatial")
    assert "--box-frame stored" in run(*command, cwd=tmp_path, status=1).stderr
    run(*command, "--box-frame", "stored", cwd=tmp_path)
    assert json.loads((tmp_path / "out.jsonl").read_text())["image_size"] == [HEIGHT, WIDTH]
    assert "other options" in run(*command, "--box-frame=upright", cwd=tmp_path, status=1).stderr
