"""Teaching `cat-open`, and training a model like it."""

import json

import httpx
import pytest
from PIL import Image, ImageDraw

from relatum.errors import FileError
from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum_export import steps
from relatum_export.recipe import read_recipe
from tests.helpers import OBJECTS, PHOTO, answer, run, scores, write_lines
from tests.servers import serving

OBJECTS_SHOWN = [
    {"label": "crate", "box": [60, 40, 160, 140]},
    {"label": "pallet", "box": [40, 140, 190, 180]},
]
PREDICATES = ["cleared for", "Barred from"]


def scene(number, folder):
    """A crate on a pallet. Only the crate's colour says which predicate holds."""
    shade = 20 + 7 * number % 90
    image = Image.new("RGB", (224, 224), (255 - shade,) * 3)
    colours = [(shade, 200, shade), (200, shade, shade)][number % 2], (150, 110, 60)
    for item, colour in zip(OBJECTS_SHOWN, colours, strict=True):
        ImageDraw.Draw(image).rectangle(item["box"], colour, "black", 3)
    image.save(folder / f"{number}.png")
    relationships = [{"subject": 0, "predicate": PREDICATES[number % 2], "object": 1}]
    return {"image_path": f"{number}.png", "objects": OBJECTS_SHOWN, "relationships": relationships}


def teach(folder, scenes, *options, **settings):
    path = write_lines(folder / "scenes.jsonl", scenes)
    command = "teach", path, "--name", "depot", "--out", folder / "run", *options
    return run(*command, package="relatum_export", **settings)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    scenes = [scene(number, folder) for number in range(20)]
    scenes[0]["relationships"].append({"subject": 1, "predicate": "supporting", "object": 0})
    return folder, teach(folder, scenes).stdout


def test_it_says_what_it_learnt_and_where_it_cannot_tell(taught):
    folder, printed = taught
    verdicts = json.loads((folder / "run/metrics.json").read_text())["predicates"]
    assert verdicts["cleared for"]["ap_after"] == verdicts["barred from"]["ap_after"] == 100
    assert min(verdicts[name]["ap_before"] for name in ("cleared for", "barred from")) < 100
    assert (verdicts["supporting"]["true"], verdicts["supporting"]["ap_after"]) == (1, None)
    assert "too few" in next(line for line in printed.splitlines() if "supporting" in line)
    assert Image.open(folder / "run/mistakes.png").width > 1000


def test_the_bundle_is_small_and_is_served_beside_its_base(taught):
    folder, _ = taught
    assert sum(path.stat().st_size for path in (folder / "run/bundle").iterdir()) < 500_000
    with (
        serving("--models", folder / "run/bundle", "--models", "cat-open") as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        for number in (100, 101):
            photo = (folder / scene(number, folder)["image_path"]).read_bytes()
            patterns = [{"subject": "crate", "predicate": name} for name in PREDICATES]
            found = answer(
                http, {"model": "depot", "objects": OBJECTS_SHOWN, "find": patterns}, photo
            )
            assert list(scores(found)) == [(0, PREDICATES[number % 2], 1)]
        request = {"objects": OBJECTS, "predicates": ["wear", "pose with"], "attributes": True}
        old, new = (
            answer(http, request | {"model": name}, PHOTO) for name in ("cat-open", "depot")
        )
        assert new == old | {"model": "depot"}


def test_a_false_relationship_corrects_an_answer(tmp_path, predictor):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    wrong = [{"subject": 0, "predicate": "wearing", "object": 1}]
    teach(tmp_path, [{"image_path": "photo.jpg", "objects": OBJECTS, "false_relationships": wrong}])
    request = {"objects": OBJECTS, "predicates": ["wear"]}
    with Predictor(models=[tmp_path / "run/bundle", "cat-open"], default_model="depot") as both:
        assert both.models["depot"].encoder is both.models["cat-open"].encoder
        corrected = scores(both.predict(request, PHOTO))[0, "wear", 1]
    assert corrected < scores(predictor.predict(request, PHOTO))[0, "wear", 1] - 0.1


def test_unlisted_pairs_are_false_only_if_the_labels_are_complete(taught, tmp_path):
    teach(tmp_path, [scene(number, tmp_path) for number in range(4)], "--complete")
    verdict = json.loads((tmp_path / "run/metrics.json").read_text())["predicates"]["cleared for"]
    assert (verdict["true"], verdict["false"]) == (2, 6)
    listed = json.loads((taught[0] / "run/metrics.json").read_text())["predicates"]["cleared for"]
    assert (listed["true"], listed["false"]) == (10, 11)


def test_a_contradiction_is_named(tmp_path):
    both = scene(0, tmp_path)
    both["false_relationships"] = both["relationships"]
    assert "both true and false" in teach(tmp_path, [both], status=1).stderr


def test_a_model_of_any_words_trains_on_a_users_own_scenes(tmp_path):
    write_lines(tmp_path / "train.jsonl", [scene(number, tmp_path) for number in range(20)])
    write_lines(tmp_path / "test.jsonl", [scene(number, tmp_path) for number in range(100, 104)])
    (tmp_path / "own.toml").write_text(
        'name = "own"\n[[data]]\nname = "own"\ntrain = "train.jsonl"\ntest = "test.jsonl"\n'
        "[any_words]\ncommon_words = false\nmost_steps = 60\nmembers = 2\nwidth = 32\n"
    )
    recipe, runtime = read_recipe(tmp_path / "own.toml"), open_runtime("cpu")
    steps.train(recipe, tmp_path, tmp_path / "run", runtime)
    figures = steps.evaluate(recipe, steps.export(tmp_path / "run"), tmp_path, runtime)
    assert figures["own"]["all"]["predicate_r50"] == 100
    with pytest.raises(FileError, match="needs photos"):
        bare = scene(0, tmp_path) | {"image_path": None, "image_size": [224, 224]}
        write_lines(tmp_path / "train.jsonl", [bare])
        steps.train(recipe, tmp_path, tmp_path / "run", runtime)
