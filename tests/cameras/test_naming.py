"""Memory names an unclear box from the camera's other frames, and made-up cameras are fair."""

import json
import os
from itertools import islice

import httpx
import numpy as np
import pytest
from PIL import Image

from benchmarks import made_up_cameras
from benchmarks.made_up_cameras import Cutout, Material, film, served_labels, write_cameras
from relatum.errors import FileError
from relatum.example import EXAMPLE_PHOTO
from relatum.runtime.onnx import open_runtime
from relatum_export import steps
from relatum_export.recipe import Memory, Recipe
from tests.footage import write_footage
from tests.helpers import answer, encoded
from tests.servers import serving

PARTS = {
    "astronaut": (0.1, 0.02, 0.7, 0.7),
    "helmet": (0.53, 0.66, 1, 1),
    "space shuttle": (0.68, 0, 0.93, 0.56),
}
"""Of the example photo. They stand in for animals."""
MATERIAL = Material(
    {name: [Cutout(str(EXAMPLE_PHOTO), box)] for name, box in PARTS.items()}, [str(EXAMPLE_PHOTO)]
)
BOX = [20, 40, 160, 180]


def train(folder, **settings):
    recipe = Recipe(name="parts", memory=Memory(boxes="annotations", **settings))
    steps.train(recipe, folder, folder, open_runtime("cpu"))


@pytest.fixture(scope="module")
def naming_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    Image.new("RGB", (64, 64), "grey").save(folder / "wall.png")
    material = Material(MATERIAL.animals, [str(folder / "wall.png")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(made_up_cameras, "FRAMES", 8)
        write_cameras(material, folder / "train.json", 6, [0])
        write_cameras(material, folder / "test.json", 2, [1])
    train(folder, annotations="train.json", test="test.json", least_steps=30)
    return steps.export(folder)


def photo_of(name, light=1.0):
    image = Image.new("RGB", (320, 240), "grey")
    image.paste(MATERIAL.animals[name][0].resized((140, 140)), BOX[:2])
    return encoded(image.point(lambda value: light * value))


def test_a_served_box_takes_its_class_from_the_cameras_other_frames(naming_bundle, tmp_path):
    options = ("--models", naming_bundle.folder, "--memory", tmp_path / "cameras.db")
    with serving(*options) as server, httpx.Client(base_url=server.url, timeout=60) as http:

        def refined(camera, second, photo, **fields):
            camera = {"id": camera, "time": f"2027-01-05T08:30:{second:02}Z"}
            objects = [{"label": "dog", "box": [200, 0, 300, 90]}, {"box": BOX} | fields]
            other, own = answer(http, {"objects": objects, "camera": camera}, photo)["objects"]
            assert (other["label"], other["score"]) == ("dog", 1)
            return own["label"], own["score"]

        night = photo_of("helmet", light=0)
        for name in PARTS:
            for second in range(3):
                assert refined(name, second, photo_of(name)) == (name, 1)
            assert refined(name, 3, night, label="helmet", score=0.8) == (name, 0.8)
        assert refined("helmet", 4, night, score=0.3) == (None, 0.3)
        assert refined("astronaut", 4, photo_of("astronaut"), label="person") == ("astronaut", 1)
        # The dog is of no trained class, so it was never remembered.
        assert http.get("/v1/cameras/helmet").json()["long_term"]["entries"] == 5


def test_figures_come_from_the_test_cameras(naming_bundle):
    figures, path = naming_bundle.manifest.figures, naming_bundle.folder.parent / "test.json"
    assert naming_bundle.manifest.data["cameras"] == {"cameras": 6, "frames": 48}
    assert "ap_memory" not in figures
    assert figures["map_memory"] > 80
    served = served_labels(naming_bundle.folder, path, open_runtime("cpu"))
    assert served["own_camera"]["clear"] == [100, 0]


@pytest.mark.parametrize(
    ("settings", "second_class", "message"),
    [
        ({}, False, "two at least"),
        ({"class_agnostic": True}, True, "class_agnostic off"),
        ({"test": "annotations.json"}, True, "the location '0' is in"),
        ({"test": "others.json"}, True, "no box of a class that is trained"),
    ],
)
def test_footage_that_can_teach_or_test_nothing_is_refused(
    tmp_path, settings, second_class, message
):
    write_footage(tmp_path)
    content = json.loads((tmp_path / "annotations.json").read_text())
    others = [image | {"location": "far"} for image in content["images"]]
    (tmp_path / "others.json").write_text(
        json.dumps(content | {"images": others, "categories": [{"id": 1, "name": "yak"}]})
    )
    content["categories"].append({"id": 2, "name": "flag"})
    content["annotations"][0]["category_id"] += second_class
    (tmp_path / "annotations.json").write_text(json.dumps(content))
    with pytest.raises(FileError, match=message):
        train(tmp_path, annotations="annotations.json", **settings)


@pytest.mark.parametrize("seed", range(3))
def test_times_boxes_and_damage_tell_nothing_of_the_species(seed):
    def filmed(cast):
        rngs = np.random.default_rng(seed), np.random.default_rng(cast)
        return list(islice(film(MATERIAL, *rngs), 16))

    one, same, other = filmed(10), filmed(10), filmed(11)
    assert one == same
    assert [frame.species for frame in one] != [frame.species for frame in other]
    for a, b in zip(one, other, strict=True):
        assert (a.time, a.boxes, a.damage) == (b.time, b.boxes, b.damage)


def test_no_photo_serves_two_sides(data):
    sides = [
        {cutout.photo for cutouts in material.animals.values() for cutout in cutouts}
        | set(map(os.path.realpath, material.backgrounds))
        for material in made_up_cameras.read_material(data).values()
    ]
    assert sum(map(len, sides)) == len(set().union(*sides)) > 4000
