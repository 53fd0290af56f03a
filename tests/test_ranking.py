"""Pruning returns what scoring every pair returns."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageOps

from relatum import ranking
from relatum.budget import Budget
from relatum.bundle.hub import Hub
from relatum.encoders.image import ImageEncoder
from relatum.encoders.shared import Encoders
from relatum.errors import LimitExceeded
from relatum.predictor import Predictor
from relatum.question import Question
from relatum.restatements import Restatements, is_converse
from relatum.runtime.onnx import open_runtime
from relatum.settings import cache_folder
from tests.helpers import OBJECTS, PHOTO, encoded, picture, random_objects, scores

PREDICATES = ["on", "wear", "hold", "ride", "throw", "next to", "kick"]


class Remembering(ImageEncoder):
    """The real encoder. Each crop of the one photo is computed once, so many cases are quick."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = {}

    def maps(self, cuts, budget):
        if (key := tuple((image.shape, *window) for image, window in cuts)) not in self.seen:
            self.seen[key] = super().maps(cuts, budget)
        return self.seen[key]


@cache
def remembering():
    stand_ins = {ImageEncoder: Remembering}
    return Predictor(encoders=Encoders(open_runtime("cpu"), Hub(cache_folder()), None, stand_ins))


def score_every_pair(predictor, request):
    """With room for every triplet and no least score, nothing can be pruned."""
    every = scores(predictor.predict(request | {"top_k": 10_000, "min_score": 0}, PHOTO))
    return {key: score for key, score in every.items() if score >= request.get("min_score", 0)}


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
        "distinct": st.booleans(),
        "attention": st.just(model != "spatial"),
    }
    objects = [item | {"score": draw(confidences)} for item in chosen]
    return draw(st.fixed_dictionaries({}, optional=options)) | {"model": model, "objects": objects}


@pytest.mark.parametrize(
    ("model", "count"), [("cat", 4), ("cat-fast", 8), ("cat-open", 8), ("spatial", 30)]
)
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
    assert pruned == pytest.approx({key: every[key] for key in pruned}, rel=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 3), st.sampled_from([0, 0.2]))
def test_ranking_is_a_full_sort_for_any_scorer(seed, top_k, per_pair, min_score):
    rng, pairs = np.random.default_rng(seed), np.argwhere(~np.eye(5, dtype=bool))
    table = rng.choice([ranking.RULED_OUT, 0.1, 0.2, 0.4, 0.8], (20, 3))  # With many ties.
    bounds = table.max(axis=1).clip(0) + rng.choice([0, 0.1, 0.5], 20)

    def score(waiting):
        rows = waiting[: rng.integers(1, 4)]
        return ranking.Scored(rows, table[rows])

    question = Question(top_k, min_score, per_pair, [*"abc"], np.arange(3))
    expected = sorted(
        (-row[column], subject, object_, column)
        for (subject, object_), row in zip(pairs, table, strict=True)
        for column in np.argsort(-row, kind="stable")[:per_pair]
        if row[column] >= min_score
    )
    found = ranking.rank(ranking.Candidates(pairs, bounds, score), question)
    assert [(-r.score, r.subject, r.object, r.predicate) for r in found] == expected[:top_k]


@given(st.integers(0, 10**6), st.sampled_from([1, 7, 60, 900]), st.integers(1, 4), st.booleans())
def test_distinct_ranking_is_a_full_sort_less_its_restatements(seed, top_k, per_pair, has_twins):
    rng, names = np.random.default_rng(seed), ["on", "under", "near", "hold"]
    things = np.arange(24) // 6 * 6 if has_twins else np.arange(24)
    pairs = np.argwhere(things[:, None] != things)
    table = rng.integers(1, 60, (len(pairs), 4)) / 100
    bounds = table.max(axis=1) + rng.choice([0, 0.3], len(pairs))

    def score(waiting):
        rows = waiting[: rng.integers(1, 200)]
        return ranking.Scored(rows, table[rows])

    expected, said = [], set()
    for triplet in sorted(
        (-row[column], *pair, column)
        for pair, row in zip(pairs.tolist(), table, strict=True)
        for column in np.argsort(-row, kind="stable")[:per_pair]
    ):
        (first, second), name = things[list(triplet[1:3])], names[triplet[3]]
        converses = {(second, other, first) for other in names if is_converse(name, other)}
        if said.isdisjoint({(first, name, second), *converses}):
            expected.append(triplet)
        said.add((first, name, second))
    arguments = (
        ranking.Candidates(pairs, bounds, score),
        Question(top_k, 0, per_pair, names, np.arange(4)),
        Restatements.of(SimpleNamespace(things=things), names),
    )
    found = ranking.rank(*arguments)
    assert [(-r.score, r.subject, r.object, r.predicate) for r in found] == expected[:top_k]
    assert ranking.cut_off(*arguments) <= found[-1].score


def test_no_pixels_are_read_for_boxes_with_no_confidence(predictor):
    objects = [item | {"score": 0} for item in random_objects(200)]
    for model in predictor.models:
        request = {"model": model, "objects": objects}
        assert predictor.predict(request, PHOTO, budget := Budget()).triplets == []
        assert budget.crops_computed == 0


def test_pruned_crops_add_up_over_the_items_of_a_batch(predictor):
    budget = Budget()
    for _ in range(3):
        predictor.predict({"model": "cat-fast", "objects": OBJECTS}, PHOTO, budget)
    assert (budget.crops_computed, budget.crops_pruned) == (3, 33)


def test_few_crops_are_computed(predictor):
    predictor.predict(
        {"model": "cat", "objects": random_objects(20), "top_k": 3}, PHOTO, budget := Budget()
    )
    assert 2 <= budget.crops_computed <= 19
    assert budget.crops_computed + budget.crops_pruned == 380


def test_a_pair_and_its_reverse_share_a_crop(predictor):
    predictor.predict({"model": "cat", "objects": OBJECTS[2:]}, PHOTO, budget := Budget())
    assert budget.crops_computed == 1


@pytest.mark.parametrize("model", ["cat", "cat-fast"])
def test_scores_depend_on_the_pixels(predictor, model):
    request = {"model": model, "objects": OBJECTS, "pairs": [[0, 2]], "predicates": ["hold"]}
    real, inverted = (
        predictor.predict(request, photo).triplets[0].score
        for photo in (PHOTO, encoded(ImageOps.invert(picture().rotate(90))))
    )
    assert abs(real - inverted) > 0.01 * real


def test_too_many_crops_are_refused_and_never_approximated():
    with Predictor(only="cat", device="cpu", max_crops=2) as predictor:
        with pytest.raises(LimitExceeded, match="Lower top_k"):
            predictor.predict(
                {"objects": random_objects(12), "top_k": 50}, PHOTO, budget := Budget()
            )
        assert budget.crops_computed == 0
        assert predictor.predict({"model": "cat", "objects": OBJECTS[2:]}, PHOTO).triplets
