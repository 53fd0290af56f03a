"""Boxes and labels as detectors really give them."""

import json

import pytest

from tests.helpers import (
    OBJECTS,
    PATH,
    PHOTO,
    SPATIAL,
    answer,
    post,
    problem,
    random_objects,
    scores,
)


def with_first(**change):
    return SPATIAL | {"objects": [OBJECTS[0] | change, *OBJECTS[1:]]}


@pytest.mark.parametrize("model", ["cat", "cat-fast", "spatial"])
@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_objects_give_no_triplets(http, model, count):
    assert answer(http, {"model": model, "objects": OBJECTS[:count]}, PHOTO)["triplets"] == []


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(
    ("box_format", "convert"),
    [
        ("xyxy", lambda *box: box),
        ("xywh", lambda a, b, c, d: (a, b, c - a, d - b)),
        ("cxcywh", lambda a, b, c, d: ((a + c) / 2, (b + d) / 2, c - a, d - b)),
    ],
)
def test_every_box_convention_gives_the_same_scores(http, box_format, convert, normalized):
    scale = 512 if normalized else 1
    objects = [item | {"box": [v / scale for v in convert(*item["box"])]} for item in OBJECTS]
    request = SPATIAL | {"objects": objects, "box_format": box_format, "normalized": normalized}
    assert scores(answer(http, request)) == pytest.approx(scores(answer(http, SPATIAL)))


@pytest.mark.parametrize(
    ("change", "field", "advice"),
    [
        ({"box": [10, 200, 30, 120]}, "objects[0].box", "box_format"),
        ({"box": [600, 10, 700, 90]}, "objects[0].box", "outside"),
        ({"box": [-90, 10, 0, 90]}, "objects[0].box", "outside"),
        ({"box": [float("nan"), 0, 9, 9]}, "objects[0].box[0]", "finite"),
        ({"box": [0, 0, float("inf"), 9]}, "objects[0].box[2]", "finite"),
        ({"box": [0, 0, 9]}, "objects[0].box", "four"),
        ({"label": 17}, "objects[0].label", "class name"),
        ({"label": "17"}, "objects[0].label", "class name"),
        ({"label": "  "}, "objects[0].label", "class name"),
        ({"score": 98}, "objects[0].score", "0 to 1"),
    ],
)
def test_a_bad_object_is_named(http, change, field, advice):
    found = problem(post(http, with_first(**change)))
    assert found["field"] == field
    assert advice in found["detail"]


def test_undeclared_fractions_are_never_guessed(http):
    objects = [item | {"box": [value / 510 for value in item["box"]]} for item in OBJECTS]
    assert problem(post(http, SPATIAL | {"objects": objects}))["field"] == "normalized"


def test_a_box_that_pokes_out_is_clipped(http):
    poking, clipped = with_first(box=[-30, 15, 365, 900]), with_first(box=[0, 15, 365, 512])
    assert scores(answer(http, poking)) == scores(answer(http, clipped))


def test_an_empty_box_is_left_out_and_the_others_keep_their_indices(http):
    response = answer(http, with_first(box=[50, 50, 50, 90]))
    rest = scores(answer(http, SPATIAL | {"objects": OBJECTS[1:]}))
    assert [(w["code"], w["field"]) for w in response["warnings"]] == [
        ("empty_box", "objects[0].box")
    ]
    assert scores(response) == {(s + 1, p, o + 1): score for (s, p, o), score in rest.items()}
    assert answer(http, with_first(box=[50, 50, 50, 90]) | {"pairs": [[0, 1]]})["triplets"] == []


@pytest.mark.parametrize("model", ["cat", "cat-fast", "cat-open"])
def test_tiny_boxes_get_real_scores(http, model):
    boxes = ([511, 511, 511.001, 511.001], [511, 511, 511.002, 511.002], [0, 0, 512, 512])
    request = {"model": model, "objects": [{"label": "person", "box": box} for box in boxes]}
    request["distinct"] = False
    response = answer(http, request | {"attributes": True, "min_attribute_score": 0}, PHOTO)
    assert len(response["triplets"]) == 6
    assert all(0 <= item["score"] <= 1 for item in response["triplets"] + response["attributes"])


def test_twins_are_both_kept_and_tie_in_order_of_index(http):
    twins = {"objects": [OBJECTS[0], OBJECTS[1], OBJECTS[1]], "distinct": False}
    found = scores(answer(http, SPATIAL | twins))
    assert list(found)[:2] == [(0, "wear", 1), (0, "wear", 2)]


@pytest.mark.parametrize(
    ("sent", "trained"),
    [
        ("Person", "person"),
        (" person ", "person"),
        ("traffic_light", "traffic light"),
        ("Traffic-Light", "traffic light"),
        ("dogs", "dog"),
        ("benches", "bench"),
        ("shoes", "shoes"),
        ("glasses", "glasses"),
        ("bicycle", "bike"),
        ("couch", "sofa"),
        ("women", "person"),
        ("dining table", "table"),
        ("aeroplane", "airplane"),
        ("tvmonitor", "monitor"),
        ("poodle", "dog"),
    ],
)
def test_another_name_scores_as_the_trained_one(http, sent, trained):
    response = answer(http, with_first(label=sent))
    assert (response["labels"][sent], response["warnings"]) == (trained, [])
    assert scores(response) == scores(answer(http, with_first(label=trained)))


def test_an_unknown_label_gets_a_generic_answer_and_a_warning(http):
    response = answer(http, with_first(label="flux capacitor"))
    assert response["labels"]["flux capacitor"] is None
    assert "flux capacitor" in response["warnings"][0]["message"]
    assert scores(response) == scores(answer(http, with_first(label="zzyzx")))


def test_thousands_of_names_are_known(predictor):
    assert len(predictor.models["cat"].vocabulary.rows) > 5000


@pytest.mark.parametrize("model", ["cat-fast", "spatial"])
def test_300_objects_work_and_too_many_are_refused(http, model):
    assert (
        len(answer(http, {"model": model, "objects": random_objects(300)}, PHOTO)["triplets"]) == 10
    )
    for count in (501, 200_000):
        reply = post(http, {"model": model, "objects": OBJECTS[:1] * count}, PHOTO)
        assert "max_objects" in problem(reply)["detail"]


@pytest.mark.parametrize(
    "body",
    [
        b"x" * 5_000_000,
        json.dumps({"x" * 5_000_000: 1}).encode(),
        json.dumps(SPATIAL | {"model": "x" * 5_000_000}).encode(),
        json.dumps(SPATIAL | {"predicates": ["x" * 5_000_000]}).encode(),
        b"[" * 100_000,
        b'{"id": "\\ud800"}',
        PHOTO,
        b"",
    ],
    ids=range(8),
)
def test_an_invalid_body_gets_a_short_error(http, body):
    reply = http.post(PATH, content=body)
    problem(reply)
    assert len(reply.content) < 500


def test_whole_numbers_may_have_a_point(http):
    whole = SPATIAL | {"top_k": 2, "pairs": [[0, 1]]}
    with_points = SPATIAL | {"top_k": 2.0, "pairs": [[0.0, 1.0]], "image_size": [512.0, 512.0]}
    assert answer(http, with_points) == answer(http, whole)


def test_a_byte_order_mark_changes_nothing(http):
    assert http.post(PATH, content=json.dumps(SPATIAL).encode("utf-8-sig")).json() == answer(
        http, SPATIAL
    )
