"""Pruning returns what scoring every pair returns."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageOps

from relatum.contract import parse_request
from relatum.errors import LimitExceeded
from relatum.job import Job
from relatum.limits import Limits
from relatum.predictor import Predictor
from relatum.runtime.backbone import Backbone
from relatum.runtime.onnx import open_runtime
from relatum.scene.scene import read_scene
from relatum.scoring.links import probabilities, probability_range
from relatum.scoring.view import windows_of
from relatum.scoring.visual import head_inputs
from tests.helpers import OBJECTS, PHOTO, encoded, picture, random_objects, scores

PREDICATES = ["on", "wear", "hold", "ride", "throw", "next to", "kick"]


class Remembering(Backbone):
    """The real backbone. Each crop of the one photo is computed once, so many cases are quick."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = {}

    def maps(self, image, windows, job):
        if (key := (image.shape, windows.tobytes())) not in self.seen:
            self.seen[key] = super().maps(image, windows, job)
        return self.seen[key]


@cache
def remembering():
    return Predictor(runtime=open_runtime("cpu"), open_backbone=Remembering)


def score_every_pair(predictor, fields):
    request = parse_request(fields)
    model = predictor.models[request.model]
    scene = read_scene(request, predictor.photo(request, PHOTO), model.vocabulary)
    candidates, view = model.pairs.candidates(scene), model.view(scene, Job())
    logits = model.pairs.logits(scene, candidates, slice(None)).astype(float)
    for row, ends in enumerate(candidates.ends[:, None] if model.visual else ()):
        windows = windows_of(scene.xyxy[ends], model.visual.spec.window)
        inputs = head_inputs(scene, ends, windows) | {"map_rows": np.zeros(1, np.int64)}
        logits[row] += model.visual.head.run(maps=view.maps(windows), **inputs)[0][0]
    logits += request.specificity * np.array(model.manifest.rarity)
    table = candidates.weights[:, None] / (1 + np.exp(-logits))
    names, found = model.manifest.predicates, []
    for (subject, object_), row in zip(candidates.ends.tolist(), table, strict=True):
        allowed = [(row[names.index(name)], name) for name in set(request.predicates or names)]
        for score, name in sorted(allowed, reverse=True)[: request.predicates_per_pair]:
            found += [((subject, name, object_), score)] * bool(score >= request.min_score)
    return dict(sorted(found, key=lambda item: -item[1]))


@st.composite
def requests(draw, model, pool):
    chosen = draw(st.lists(st.sampled_from(pool), min_size=2, max_size=len(pool) + 1))
    confidences = st.sampled_from([1.0, 1.0, 0.9, 0.4, 0.0])
    index = st.integers(0, len(chosen) - 1)
    pairs = st.lists(index, min_size=2, max_size=2, unique=True)
    options = {
        "top_k": st.sampled_from([1, 2, 5, 40, 1000]),
        "min_score": st.sampled_from([0.001, 0.03, 0.3]),
        "predicates_per_pair": st.sampled_from([2, 7, 84]),
        "predicates": st.lists(st.sampled_from(PREDICATES), min_size=1),
        "specificity": st.floats(0, 1),
        "pairs": st.lists(pairs, min_size=1),
        "attention": st.just(model != "spatial"),
    }
    objects = [item | {"score": draw(confidences)} for item in chosen]
    return draw(st.fixed_dictionaries({}, optional=options)) | {"model": model, "objects": objects}


@pytest.mark.parametrize(("model", "count"), [("cat", 4), ("cat-fast", 8), ("spatial", 30)])
@given(data=st.data())
@settings(max_examples=60)
def test_pruning_is_exact_for_every_option(model, count, data):
    request = data.draw(requests(model, OBJECTS + random_objects(count)))
    every, pruned = (
        score_every_pair(remembering(), request),
        scores(remembering().predict(request, PHOTO)),
    )
    best = list(every.values())[: request.get("top_k", 10)]
    assert list(pruned.values()) == pytest.approx(best, rel=1e-4)
    for key, score in pruned.items():  # At a score of 0, every predicate of a pair ties.
        assert score == pytest.approx(every[key] if score else 0, rel=1e-4)


@pytest.mark.parametrize("link", ["softmax", "sigmoid"])
def test_no_change_within_the_caps_leaves_the_range(link):
    rng = np.random.default_rng(0)
    logits, caps = rng.normal(0, 4, (2000, 6)), rng.uniform(0, 2, 6)
    low, high = probability_range(logits, link, caps)
    moved = probabilities(logits + caps * rng.choice([-1, 1], logits.shape), link)
    assert (low <= moved).all()
    assert (moved <= high).all()


def test_few_crops_are_computed(predictor):
    predictor.predict({"objects": random_objects(20), "top_k": 3}, PHOTO, job := Job())
    assert 2 <= job.crops_computed <= 19
    assert job.crops_computed + job.crops_pruned == 380


def test_a_pair_and_its_reverse_share_a_crop(predictor):
    predictor.predict({"objects": OBJECTS[2:]}, PHOTO, job := Job())
    assert job.crops_computed == 1


@pytest.mark.parametrize("model", ["cat", "cat-fast"])
def test_scores_depend_on_the_pixels(predictor, model):
    request = {"model": model, "objects": OBJECTS, "pairs": [[0, 2]], "predicates": ["hold"]}
    real, inverted = (
        predictor.predict(request, photo).triplets[0].score
        for photo in (PHOTO, encoded(ImageOps.invert(picture().rotate(90))))
    )
    assert abs(real - inverted) > 0.01 * real


def test_too_many_crops_are_refused_and_never_approximated():
    with Predictor(runtime=open_runtime("cpu"), limits=Limits(max_crops=2)) as predictor:
        with pytest.raises(LimitExceeded, match="cat-fast"):
            predictor.predict({"objects": random_objects(12), "top_k": 50}, PHOTO, job := Job())
        assert job.crops_computed == 0
        assert predictor.predict({"objects": OBJECTS[2:]}, PHOTO).triplets
