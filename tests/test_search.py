"""`find` and `distinct`, through a real server."""

import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relatum.budget import Budget
from tests.helpers import (
    OBJECTS,
    PHOTO,
    SPATIAL,
    answer,
    post,
    problem,
    random_objects,
    run,
    scores,
    write_lines,
)

STABLE = {
    "model": "spatial",
    "image_size": [1000, 600],
    "objects": [
        {"label": "person", "box": [140, 60, 260, 360]},
        {"label": "horse", "box": [60, 200, 400, 560]},
        {"label": "Persons", "box": [800, 200, 900, 560]},
        {"label": "helmet", "box": [175, 55, 230, 105]},
    ],
}
RIDERS = {"subject": "person", "predicate": "riding", "object": "horse"}


def test_a_rider_is_found_though_on_wins_the_pair_and_others_go_without(http):
    helmets = {"subject": "person", "predicate": "wear", "object": "helmet"}
    found = answer(http, STABLE | {"find": [RIDERS, helmets, {"subject": "zebra"}]})
    assert set(scores(found)) == {(0, "riding", 1), (0, "wear", 3)}
    assert found["predicates"] == {"riding": "ride", "wear": "wear"}
    assert found["found"] == [{"count": 1, "without": [2]}] * 2 + [{"count": 0, "without": []}]


def test_a_patterns_min_score_wins_over_the_requests_and_that_over_the_models(http):
    def count(pattern, **fields):
        return answer(http, STABLE | {"find": [RIDERS | pattern]} | fields)["found"][0]["count"]

    assert [count({}), count({}, min_score=0), count({}, min_score=1)] == [1, 2, 0]
    assert count({"min_score": 0}, min_score=1) == 2


def test_a_lone_subject_goes_without(http):
    found = answer(http, STABLE | {"objects": STABLE["objects"][:1], "find": [RIDERS]})
    assert found["found"] == [{"count": 0, "without": [0]}]


@pytest.mark.parametrize("model", ["spatial", "cat-fast", "cat-open"])
@given(st.integers(0, 99), st.sampled_from([0.01, 0.1]), st.sampled_from([1, 3, 50]))
@settings(max_examples=5)
def test_find_counts_every_match_and_gives_the_best(predictor, model, seed, least, top_k):
    objects = OBJECTS + random_objects(4, seed)
    scene = {"model": model, "objects": objects, "distinct": False}
    every = scores(predictor.predict(scene | {"top_k": 10_000, "predicates_per_pair": 84}, PHOTO))
    people = [index for index, item in enumerate(objects) if item["label"] == "person"]
    expected = {key: score for key, score in every.items() if key[0] in people and score >= least}
    asked = {"find": [{"subject": "person", "min_score": least}], "top_k": top_k}
    response = predictor.predict(scene | asked, PHOTO)
    assert scores(response) == pytest.approx(dict([*expected.items()][:top_k]), rel=1e-3)
    assert response.found[0].count == len(expected)
    matched = {end for subject, _, object_ in expected for end in (subject, object_)}
    assert response.found[0].without == [index for index in people if index not in matched]


def test_pixels_are_read_only_for_pairs_that_fit(predictor):
    request = {"model": "cat", "objects": OBJECTS, "min_score": 0}
    for pattern, crops in (({"subject": "helmet", "object": "logo"}, 1), ({"subject": "cow"}, 0)):
        predictor.predict(request | {"find": [pattern]}, PHOTO, budget := Budget())
        assert budget.crops_computed == crops


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"find": [RIDERS], "predicates": ["on"]}, "find"),
        ({"find": []}, "find"),
        ({"find": [{}, {"predicate": "weld"}]}, "find[1].predicate"),
        ({"find": [{"verb": "ride"}]}, "find[0].verb"),
    ],
)
def test_a_wrong_pattern_is_named(http, change, field):
    assert problem(post(http, STABLE | change))["field"] == field


def test_a_converse_is_left_out_unless_pairs_are_sent(http):
    both = {(0, "wear", 1), (1, "on", 0)}
    assert both & set(scores(answer(http, SPATIAL))) == {(0, "wear", 1)}
    for change in ({"distinct": False}, {"pairs": [[0, 1], [1, 0]]}):
        assert both <= set(scores(answer(http, SPATIAL | change)))


def test_a_second_box_on_one_thing_adds_no_triplet(http):
    rider, horse = STABLE["objects"][:2]
    twins = [rider, horse, rider | {"label": "Person", "box": [142, 64, 260, 355], "score": 0.8}]
    request = STABLE | {"objects": twins, "predicates": ["ride"], "min_score": 0.05}
    assert list(scores(answer(http, request))) == [(0, "ride", 1)]
    found = answer(http, STABLE | {"objects": twins, "find": [RIDERS | {"min_score": 0.01}]})
    assert (len(found["triplets"]), found["found"]) == (1, [{"count": 2, "without": []}])
    every = scores(answer(http, STABLE | {"objects": twins, "top_k": 100}))
    assert all({subject, object_} != {0, 2} for subject, _, object_ in every)


def test_batch_searches_many_scenes_and_ranks_the_hits(server, tmp_path):
    rider, horse, bystander, _ = STABLE["objects"]
    scenes = {
        "faint": [rider | {"score": 0.8}, horse],
        "none": [bystander, horse],
        "clear": [rider, horse],
    }
    lines = write_lines(
        tmp_path / "scenes.jsonl",
        [STABLE | {"id": name, "objects": own} for name, own in scenes.items()],
    )
    search = "batch", lines, "--url", server.url, "--find", "person, riding ,*"
    for _ in range(2):  # The second run only resumes.
        done = run(*search, "--out", tmp_path / "results.jsonl", "--export", tmp_path / "hits.csv")
        assert "2 of 3 photos matched; 1 have a subject without" in done.stderr
    with (tmp_path / "hits.csv").open(encoding="utf-8-sig") as file:
        hits = [(row["scene"], row["predicate"]) for row in csv.DictReader(file)]
    assert hits == [("clear", "riding"), ("faint", "riding")]


def test_predict_says_who_goes_without(tmp_path):
    scene = write_lines(tmp_path / "scene.json", [STABLE])
    found = run("predict", "--objects", scene, "--find", "person,wear,helmet").stdout
    assert "1 matched. Subjects without a match: #2." in found
    assert "three parts" in run("predict", "--objects", scene, "--find", "ride", status=2).stderr
