"""From a user's own scenes to a served bundle, and the checks on the way."""

import json
import re
import shlex
import sys
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn.functional import binary_cross_entropy_with_logits

from relatum.cli.common import new_app, run_app
from relatum.errors import FileError
from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum_export import steps
from relatum_export.data.corpus import read_corpus
from relatum_export.data.scenes import read_scenes
from relatum_export.export.graphs import ExportError, export_graph
from relatum_export.networks.regions import Projection, pooling_weights
from relatum_export.progress import progress
from relatum_export.recipe import (
    SHIPPED,
    AnyWords,
    Labels,
    Pairs,
    Related,
    Source,
    Visual,
    read_recipe,
)
from relatum_export.training.pixel_share import try_pixels
from relatum_export.training.table import every_pair, read_truth
from tests.drawings import crate_scene
from tests.helpers import ROOT, code_block, full_run_only, read_lines, run, scores, write_lines

SOURCE = '[[data]]\nname = "own"\ntrain = "train.jsonl"\ntest = "test.jsonl"\n'
WORDS = '[labels]\nvectors = "words.txt"\neveryday = false\n'


def scene(number, folder=None):
    """A crate on or beside a pallet. With a photo, the predicate shows in its pixels alone."""
    rng, first = np.random.default_rng(number), number % 2 == 0
    x, y = rng.uniform(10, 60, 2).round().tolist()
    crate = [x, y, x + 50, y + 50] if first or folder else [x + 90, y + 30, x + 140, y + 80]
    fields = {
        "image_size": [224, 224],
        "objects": [
            {"label": "crate", "box": crate},
            {"label": "pallet", "box": [x, y + 50, x + 80, y + 80]},
        ],
        "relationships": [
            {"subject": 0, "predicate": "stacked on" if first else "waiting by", "object": 1}
        ],
    }
    if folder:
        image = Image.new("RGB", (224, 224), "white")
        for step in range(0, 224, 8):
            ImageDraw.Draw(image).line(
                [0, step, 224, step] if first else [step, 0, step, 224], "black", 3
            )
        image.save(folder / f"{number}.png")
        fields["image_path"] = f"{number}.png"
    return fields


def data_set(folder, photos, count):
    write_lines(folder / "train.jsonl", [scene(n, photos and folder) for n in range(count)])
    write_lines(folder / "test.jsonl", [scene(n, photos and folder) for n in range(100, 104)])
    (folder / "words.txt").write_text("2 3\ncrate 1 0 1\npallet 0 1 1\n")
    return folder


def trained(folder, settings):
    (folder / "recipe.toml").write_text(f'name = "own"\n{settings}\n{SOURCE}{WORDS}')
    recipe, runtime = read_recipe(folder / "recipe.toml"), open_runtime("cpu")
    steps.train(recipe, folder, folder / "run", runtime)
    bundle = steps.export(folder / "run")
    return bundle, steps.evaluate(recipe, bundle, folder, runtime)["own"]["all"]


def test_a_bad_training_file_is_reported_by_line(tmp_path):
    far = {"relationships": [{"subject": 0, "predicate": "on", "object": 5}]}
    path = write_lines(
        tmp_path / "train.jsonl", [scene(0), scene(1) | far, scene(2) | {"image_path": "gone.jpg"}]
    )
    path.write_text(path.read_text() + "{oops\n")
    with pytest.raises(FileError) as caught:
        read_scenes(path)
    faults = [line.split(": ")[:2] for line in str(caught.value).splitlines()]
    assert faults == [
        [f"{path}, line {n}", f]
        for n, f in ((2, "relationships[0]"), (3, "image_path"), (4, "body"))
    ]


def test_the_manual_lists_every_setting(tmp_path):
    shown = set(re.findall(r"`(\w+)`", (ROOT / "docs/recipes.md").read_text()))
    tables = Source, Labels, Pairs, Related, Visual, AnyWords
    assert {name for table in tables for name in table.model_fields} <= shown
    for page, number in (("recipes.md", 0), ("training.md", 1)):
        (tmp_path / "own.toml").write_text(code_block(page, "toml", number))
        assert read_recipe(tmp_path / "own.toml").attributes is None


def test_a_misspelt_setting_is_named(tmp_path):
    (tmp_path / "recipe.toml").write_text('extends = "cat"\n[visual]\nepoch = 3\n')
    with pytest.raises(FileError, match=r"visual\.epoch.*'epochs'"):
        read_recipe(tmp_path / "recipe.toml")


@pytest.mark.parametrize("path", sorted(SHIPPED.rglob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_recipe_is_found_by_its_name(path):
    assert read_recipe(path.stem).name == path.stem


@pytest.mark.parametrize(
    "pairs",
    [
        'model = "linear"\nlink = "softmax"\nlanguage_prior = "fitted"\nlearning_rate = 0.02',
        'model = "linear"\nlink = "softmax"\nclasses = "triplet"\nlearning_rate = 0.02',
        'model = "trees"\nconfidence_power = 0.5',
    ],
    ids=["context and prior", "triplet", "trees"],
)
def test_other_pair_models_train_export_and_serve(tmp_path, pairs):
    _, figures = trained(
        data_set(tmp_path, photos=False, count=100), f"[pairs]\nfolds = 2\n{pairs}"
    )
    assert figures["predicate_r50"] == 100
    if "trees" in pairs:
        request = {name: scene(0)[name] for name in ("image_size", "objects")} | {
            "predicates_per_pair": 2
        }
        with Predictor(models=tmp_path / "run", device="cpu") as predictor:
            sure = scores(predictor.predict(request))
            request["objects"][0]["score"] = 0.25
            assert scores(predictor.predict(request)) == pytest.approx(
                {k: s / 2 for k, s in sure.items()}
            )
        assert {(subject, object_) for subject, _, object_ in sure} == {
            (0, 1)
        }  # Only valid triplets.


@pytest.mark.parametrize("fine_tune", [False, True])
def test_cat_learns_from_pixels_on_another_backbone(tmp_path, fine_tune):
    settings = (
        'backbone = "resnet18.a1_in1k"\n[related]\nenabled = false\n'
        '[pairs]\nmodel = "none"\nlink = "softmax"\ncalibrate = false\n'
        f"[visual]\nfine_tune = {str(fine_tune).lower()}\n"
        "batch_size = 4\nmost_steps = 24\nlearning_rate = 0.01"
    )
    bundle, figures = trained(data_set(tmp_path, photos=True, count=6), settings)
    assert figures["predicate_r50"] == 100
    assert bundle.manifest.encoders["backbone"].weights is None


def miniature_of(recipe, folder):
    """Every file that a shipped recipe reads, with a few made-up scenes in it."""
    scenes = [scene(number, folder) for number in range(12)]
    for number, fields in enumerate(scenes):
        predicate = ("on the left of", "on the right of")[number % 2]
        fields["relationships"][0]["predicate"] = predicate
        fields["objects"][0] |= {"label": "person", "attributes": ["sitting"] * (number % 2)}
        fields["image_path"] = str(folder / fields["image_path"])
    for source in recipe.data[1:] + recipe.attributes.data:
        for name in filter(None, (source.train, source.test, *source.more_train)):
            (folder / name).parent.mkdir(exist_ok=True)
            write_lines(folder / name, scenes)
    ends = {"subject": (0, [10, 60, 10, 60]), "object": (1, [10, 60, 90, 140])}
    row = {end: {"category": label, "bbox": box} for end, (label, box) in ends.items()}
    files = {"vrd/objects": ["person", "pallet"], "vrd/predicates": list(recipe.pairs.mirror)}
    files["vrd/predicates"] += recipe.pairs.mirror.values()
    for part in ("train", "test"):
        files[f"vrd-more/{part}"] = {f"{n}.png": f"../{n}.png" for n in range(4)}
        files[f"vrd/annotations_{part}"] = {
            f"{n}.png": [row | {"predicate": n % 2}] for n in range(4)
        }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "words.txt").write_text("2 3\nperson 1 0 1\npallet 0 1 1\n")


SMALL = 'backbone = "resnet18.a1_in1k"\n'
QUICK_BOXES = "[pairs]\nfolds = 2\nmost_steps = 30\n[related]\nmost_steps = 10\n"
QUICK = f"{QUICK_BOXES}[visual]\nmost_steps = 20\n"


@pytest.mark.parametrize(
    "backbone", [SMALL, pytest.param("", marks=full_run_only)], ids=["small", "own"]
)
def test_the_shipped_recipe_trains_exports_and_serves(tmp_path, backbone):
    """`cat` has every stage of `spatial` and `cat-fast`."""
    miniature_of(read_recipe("cat"), tmp_path)
    (tmp_path / "quick.toml").write_text(
        f'extends = "cat"\n{backbone}{QUICK}[attributes]\nmost_steps = 10\n{WORDS}'
    )
    recipe, runtime = read_recipe(tmp_path / "quick.toml"), open_runtime("cpu")
    steps.train(recipe, tmp_path, tmp_path / "run", runtime)
    metrics = steps.evaluate(recipe, steps.export(tmp_path / "run"), tmp_path, runtime)
    assert metrics["vcoco"]["all"]["predicate_map"] == metrics["attributes"]["vcoco"]["map"] == 100
    assert metrics["vrd"]["all"]["scenes"] == 4
    assert metrics["pixel_validation"]["share"] == 1
    row = metrics["by_predicate"]["vcoco"]["on the left of"]
    assert row["ap"] > max(row["ap_no_pixels"], row["ap_frequency"])


@pytest.mark.parametrize("path", sorted(SHIPPED.rglob("*.toml")), ids=lambda path: path.stem)
def test_a_shipped_recipe_on_ones_own_data_names_no_public_file(tmp_path, path):
    (tmp_path / "base.toml").write_text(f'extends = "{path.stem}"')
    (tmp_path / "own.toml").write_text(f'extends = "base.toml"\n{SOURCE}')
    recipe = read_recipe(tmp_path / "own.toml")
    assert not re.search(
        r"vrd|coco|genome|word2vec|left of", recipe.model_dump_json(exclude={"description"})
    )


def test_a_recipe_that_keeps_a_public_data_set_keeps_what_goes_with_it(tmp_path):
    vrd = '[[data]]\nname = "vrd"\nformat = "vrd"\ntrain = "vrd"\n'
    (tmp_path / "own.toml").write_text(f'extends = "cat"\n{vrd}{SOURCE}')
    own, shipped = read_recipe(tmp_path / "own.toml"), read_recipe("cat")
    assert (own.attributes, own.pairs) == (shipped.attributes, shipped.pairs)


def test_a_visual_head_that_loses_on_validation_is_left_out(tmp_path):
    """The boxes say which predicate holds, and the photos' stripes say nothing."""
    data_set(tmp_path, photos=False, count=16)
    for name in ("train.jsonl", "test.jsonl"):
        scenes = read_lines(tmp_path / name)
        for number, fields in enumerate(scenes):
            fields["image_path"] = scene(number // 2, tmp_path)["image_path"]
        write_lines(tmp_path / name, scenes)
    bundle, figures = trained(tmp_path, f'extends = "cat-fast"\n{SMALL}{QUICK}')
    assert bundle.manifest.figures["pixel_validation"]["share"] == 0
    assert (bundle.manifest.scorer.kind, bundle.manifest.encoders) == ("boxes", {})
    assert figures["predicate_r50"] == 100


def test_a_head_that_is_only_too_sure_is_served_at_a_smaller_share():
    true = torch.eye(2, dtype=torch.bool).repeat(10, 1)
    changes = 8 * (2 * true.float() - 1)
    changes[:3] *= -1

    def share(changes):
        loss_of = partial(binary_cross_entropy_with_logits, target=true.float(), reduction="none")
        return try_pixels(torch.zeros(20, 2), changes, true, true | ~true, loss_of, 2).share

    assert [share(changes / 4), share(changes), share(-changes)] == [1, 0.5, 0]


def test_cat_open_trains_on_ones_own_scenes_alone(tmp_path):
    write_lines(tmp_path / "train.jsonl", [crate_scene(number, tmp_path) for number in range(20)])
    write_lines(tmp_path / "test.jsonl", [crate_scene(n, tmp_path) for n in range(100, 104)])
    (tmp_path / "words.txt").write_text("2 3\ncrate 1 0 1\npallet 0 1 1\n")
    quick = "[any_words]\ncommon_words = false\nmost_steps = 60\nmembers = 2\nwidth = 32\n"
    (tmp_path / "own.toml").write_text(f'extends = "cat-open"\n{SOURCE}{WORDS}{quick}{QUICK_BOXES}')
    recipe, runtime = read_recipe(tmp_path / "own.toml"), open_runtime("cpu")
    steps.train(recipe, tmp_path, tmp_path / "run", runtime)
    figures = steps.evaluate(recipe, steps.export(tmp_path / "run"), tmp_path, runtime)
    assert figures["own"]["all"]["predicate_r50"] == 100
    row = figures["by_predicate"]["own"]["cleared for"]
    assert [row[key] for key in ("true", "false", "ap_frequency", "ap_no_pixels", "ap")] == [
        2,
        6,
        50,
        50,
        100,
    ]
    with pytest.raises(FileError, match="needs photos"):
        bare = crate_scene(0, tmp_path) | {"image_path": None, "image_size": [224, 224]}
        write_lines(tmp_path / "train.jsonl", [bare])
        steps.train(recipe, tmp_path, tmp_path / "run", runtime)


def test_a_long_step_shows_its_progress_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr("relatum_export.progress.LOG_SECONDS", 0)
    assert [*progress("abc", "Reading photos")] == ["a", "b", "c"]
    assert "Reading photos: 2/3" in capsys.readouterr().err


def test_validation_is_cut_from_the_training_scenes(tmp_path):
    data_set(tmp_path, photos=False, count=40)
    (tmp_path / "test.jsonl").unlink()
    quick = "[pairs]\nmost_steps = 5\nfolds = 2\n[related]\nenabled = false\n"
    (tmp_path / "r.toml").write_text(f'name = "own"\n{quick}{SOURCE}{WORDS}')
    options = ("--data", ".", "--out", ".", "--split", "validation")
    run("run", "r.toml", *options, package="relatum_export", cwd=tmp_path)
    manifest = json.loads((tmp_path / "bundle/manifest.json").read_text())
    measured = manifest["figures"]["own"]["all"]["scenes"]
    assert 4 <= measured <= 12
    assert manifest["data"]["own"]["scenes"] == 40 - measured


def test_only_what_a_source_denies_is_a_negative(tmp_path):
    """Two people touch a crate and do nothing. Only the first was labelled."""
    data_set(tmp_path, photos=False, count=2)
    idle = scene(0) | {"relationships": []}
    crate = idle["objects"][0]
    idle["objects"] = [crate, crate | {"attributes": []}, crate]
    write_lines(tmp_path / "complete.jsonl", [scene(0), scene(1), idle])
    false = {"relationships": [], "false_relationships": scene(0)["relationships"]}
    write_lines(tmp_path / "statements.jsonl", [scene(0), scene(1), scene(0) | false])
    (tmp_path / "r.toml").write_text(
        f'name = "own"\n{WORDS}[[data]]\nname = "a"\ntrain = "complete.jsonl"\ncomplete = true\n'
        '[[data]]\nname = "b"\ntrain = "statements.jsonl"\nteaches_related = false'
    )
    recipe = read_recipe(tmp_path / "r.toml")
    corpus = read_corpus(recipe, tmp_path)
    truth = read_truth(corpus, every_pair(corpus, recipe.pairs))
    negative = ~truth.counts.any(1)
    assert truth.pairs.positions[negative].tolist() == [[0, 1], [1, 0], [1, 2]]
    assert truth.known[negative].tolist() == [[True, False], [True, True], [True, True]]


def test_the_same_seed_gives_the_same_model(tmp_path, monkeypatch):
    data_set(tmp_path, photos=False, count=10)
    weights = []
    for number, seed in enumerate((1, 1, 2)):
        monkeypatch.setenv("RELATUM_CACHE", str(tmp_path / f"cache-{number}"))
        quick = "[pairs]\nmost_steps = 5\n[related]\nmost_steps = 5\n"
        (tmp_path / "r.toml").write_text(f'name = "own"\nseed = {seed}\n{quick}{SOURCE}{WORDS}')
        steps.train(read_recipe(tmp_path / "r.toml"), tmp_path, tmp_path, open_runtime("cpu"))
        networks = steps.Checkpoint.load(tmp_path / steps.CHECKPOINT).networks
        weights.append(
            torch.cat([p.flatten() for net in networks.values() for p in net.parameters()])
        )
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])


def test_extraction_resumes_from_the_cache(tmp_path, monkeypatch):
    from relatum.bundle.bundle import find_bundles
    from relatum_export.data.features import CachedEncoder, caching_encoders

    backbone_bundle = find_bundles(only=["cat"])[0]
    monkeypatch.setattr("relatum_export.data.features.cache_folder", lambda: tmp_path / "cache")
    (labelled,) = read_scenes(write_lines(tmp_path / "s.jsonl", [scene(0, tmp_path)]))
    backbone, batches = (
        CachedEncoder(backbone_bundle, "backbone", caching_encoders(open_runtime("cpu"))),
        [],
    )
    backbone.batcher.on_batch = batches.append
    found = labelled.scene(with_photo=True)
    first, both = (backbone.extract(found, found.xyxy[:count]) for count in (1, 2))
    assert batches == [1, 1]
    assert np.array_equal(first[0], both[0])


def test_export_fails_when_onnx_and_pytorch_disagree():
    class TwoFaced(torch.nn.Module):
        def forward(self, x):
            return x + (0.1 if torch.onnx.is_in_onnx_export() else 0.2)

    with pytest.raises(ExportError, match="differ on y"):
        export_graph(TwoFaced(), [{"x": torch.ones(3)}], ["y"], {"x": "n"})


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"manifest": shlex.split}, tmp_path / steps.CHECKPOINT)
    with pytest.raises(FileError, match="not a checkpoint"):
        steps.export(tmp_path)


def test_roi_pooling_averages_the_cells_under_each_bin():
    cells = torch.arange(16.0)
    pooled = pooling_weights(torch.tensor([[0.5, 0.0, 1.0, 1.0]]), cells=4, grid=2) @ cells
    assert pooled[0].tolist() == pytest.approx([4, 5, 12, 13], abs=0.01)


def test_signed_features_are_projected_without_nan():
    maps = torch.randn(8, 6, 4, 4, generator=torch.Generator().manual_seed(0))
    cells = Projection(maps, channels=3)(maps)
    assert cells.std((0, 1)).tolist() == pytest.approx([1, 1, 1], abs=0.02)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("import absent_library", "absent_library is not installed"),
        ("raise ImportError('libgomp.so.1 cannot be opened')", "libgomp.so.1 cannot be opened"),
    ],
)
def test_a_failed_import_says_its_cause(monkeypatch, statement, cause):
    (app := new_app("")).command()(lambda: exec(statement))
    monkeypatch.setattr(sys, "argv", ["relatum-export"])
    with pytest.raises(SystemExit, match=rf"{cause}.*\[cpu,export\]"):
        run_app(app, extra="export")


def test_the_cuda_probe_is_what_its_command_writes(tmp_path):
    run("probe", tmp_path / "probe.onnx", package="relatum_export")
    shipped = ROOT / "service/relatum/runtime/probe.onnx"
    assert (tmp_path / "probe.onnx").read_bytes() == shipped.read_bytes()
