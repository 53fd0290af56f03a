"""Every field of the request, through a real server."""

import pytest

from relatum.budget import Budget
from tests.helpers import OBJECTS, PATH, PHOTO, SPATIAL, answer, b64, post, problem, scores


def test_json_and_multipart_give_the_same_answer_from_the_default_model(http):
    request = {"objects": OBJECTS, "top_k": 2}
    response = answer(http, request, PHOTO)
    assert response == answer(http, request | {"image": b64(PHOTO)})
    assert (response["model"], response["image_size"]) == ("cat-open", [512, 512])
    assert next(iter(scores(response))) == (0, "wear", 1)


def test_ids_labels_and_boxes_are_echoed_as_sent(http):
    objects = [
        {"label": " Man", "box": [20, 15.5, 365, 600], "id": "track-7"},
        {"label": "jacket", "box": [20, 150, 365, 512], "id": 3},
    ]
    response = answer(http, SPATIAL | {"objects": objects, "id": "frame-1"})
    assert response["id"] == "frame-1"
    assert response["labels"] == {" Man": "person", "jacket": "jacket"}
    assert response["triplets"][0]["subject"] == {"index": 0, **objects[0]}
    assert response["triplets"][0]["object"] == {"index": 1, **objects[1]}


def test_top_k_and_min_score_cut_one_ranking(http):
    every = scores(
        answer(http, SPATIAL | {"top_k": 1000, "predicates_per_pair": 5, "distinct": False})
    )
    ranked = list(every.values())
    assert len(every) == 12 * 5
    assert ranked == sorted(ranked, reverse=True)
    cut = {
        "top_k": 1000,
        "predicates_per_pair": 5,
        "distinct": False,
        "min_score": (ranked[6] + ranked[7]) / 2,
    }
    assert list(scores(answer(http, SPATIAL | cut))) == list(every)[:7]


def test_confidences_multiply_the_score(http):
    unsure = [item | {"score": 0.5} for item in OBJECTS]
    expected = {key: score / 4 for key, score in scores(answer(http, SPATIAL)).items()}
    assert scores(answer(http, SPATIAL | {"objects": unsure})) == pytest.approx(expected)


def test_choosing_predicates_does_not_renormalise(http):
    every = scores(
        answer(http, SPATIAL | {"top_k": 2000, "predicates_per_pair": 84, "distinct": False})
    )
    chosen = scores(answer(http, SPATIAL | {"predicates": ["Hold", "next_to"]}))
    assert {predicate for _, predicate, _ in chosen} <= {"Hold", "next_to"}
    assert chosen == pytest.approx(
        {key: every[key[0], key[1].lower().replace("_", " "), key[2]] for key in chosen}, rel=1e-4
    )


def test_named_pairs_are_vouched_for_and_count_once(http):
    vouched = scores(answer(http, SPATIAL | {"pairs": [[3, 2], [3, 2]]}))
    ((key, score),) = vouched.items()
    assert (key[0], key[2]) == (3, 2)
    assert score > scores(answer(http, SPATIAL | {"top_k": 12}))[key]
    assert answer(http, SPATIAL | {"pairs": []})["triplets"] == []


def test_specificity_prefers_the_rarer_predicate(http):
    objects = [
        {"label": "car", "box": [100, 250, 300, 400]},
        {"label": "street", "box": [0, 300, 512, 512]},
    ]
    request = SPATIAL | {"objects": objects, "pairs": [[0, 1]]}
    assert answer(http, request)["triplets"][0]["predicate"] == "on"
    specific = answer(http, request | {"specificity": 1})["triplets"][0]["predicate"]
    assert specific in ("park on", "drive on")


def test_a_thumbnail_can_stand_in_for_the_photo(http):
    larger = [item | {"box": [4 * value for value in item["box"]]} for item in OBJECTS]
    request = {"model": "cat-fast", "objects": larger, "image_size": [2048, 2048]}
    response, plain = answer(http, request, PHOTO), {"model": "cat-fast", "objects": OBJECTS}
    assert response["warnings"] == []
    assert scores(response) == pytest.approx(scores(answer(http, plain, PHOTO)))
    (warning,) = answer(http, request | {"image_size": [2048, 3000]}, PHOTO)["warnings"]
    assert (warning["code"], warning["field"]) == ("aspect_mismatch", "image_size")


@pytest.mark.parametrize("model", ["cat", "cat-fast"])
def test_attention_is_a_distribution_over_the_union(http, model):
    request = {"model": model, "objects": OBJECTS, "pairs": [[0, 2]], "attention": True}
    attention = answer(http, request, PHOTO)["triplets"][0]["attention"]
    weights = [weight for row in attention["weights"] for weight in row]
    assert attention["box"] == [20, 15, 512, 512]
    assert sum(weights) == pytest.approx(1, abs=1e-3)
    assert max(weights) > 1.2 * min(weights)


@pytest.mark.parametrize(
    ("change", "field", "advice"),
    [
        ({"topk": 3}, "topk", "'top_k'"),
        ({"objects": [{"lable": "cat", "box": [0, 0, 9, 9]}]}, "objects[0].lable", "'label'"),
        ({"model": "spacial"}, "model", "'spatial'"),
        ({"model": "cat"}, "image", "'spatial'"),
        ({"predicates": ["on", "rdie"]}, "predicates[1]", "'ride'"),
        ({"predicates_per_pair": 500}, "predicates_per_pair", "84"),
        ({"pairs": [[1, 1]]}, "pairs[0]", "different"),
        ({"pairs": [[0, 10**30]]}, "pairs[0]", "4 objects"),
        ({"image_size": None}, "image_size", "[width, height]"),
        ({"objects": None}, "objects", "--detector"),
        ({"attention": True}, "attention", "'cat'"),
        ({"attributes": True}, "attributes", "'cat'"),
        ({"camera": {"id": "a", "time": "2027-01-05T08:30:00Z"}}, "camera", "docs/cameras.md"),
        ({"camera": {"id": "a", "time": "2027-01-05T08:30:00"}}, "camera.time", "zone"),
        ({"top_k": True}, "top_k", "integer"),
    ],
)
def test_a_wrong_field_is_named_with_advice(http, change, field, advice):
    found = problem(post(http, SPATIAL | change))
    assert found["field"] == field
    assert advice in found["detail"]


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"void": 1}, "Choose from: id, image"),
        ({"model": "resnet"}, "Choose from: "),
        ({"predicates": ["juggle"]}, "valid names is close"),
    ],
)
def test_no_far_fetched_name_is_suggested(http, change, advice):
    detail = problem(post(http, SPATIAL | change))["detail"]
    assert advice in detail
    assert "Did you mean" not in detail


@pytest.mark.parametrize("time", ["20270105083000", 20270105083000, "20270105", 1799137800.5])
def test_a_number_is_never_guessed_to_be_a_time(http, time):
    found = problem(post(http, SPATIAL | {"camera": {"id": "a", "time": time}}))
    assert (found["field"], "zone" in found["detail"]) == ("camera.time", True)


def test_a_responses_objects_can_be_sent_back(http):
    (best,) = answer(http, SPATIAL | {"top_k": 1})["triplets"]
    again = answer(http, SPATIAL | {"objects": [best["object"], best["subject"]], "top_k": 1})
    assert again["triplets"][0]["subject"] == best["subject"] | {"index": 1}


def test_a_batch_answers_around_a_bad_item(http):
    items = [SPATIAL, SPATIAL | {"id": "bad", "top_k": 0}, 7, SPATIAL | {"id": "last"}]
    good, bad, odd, last = post(http, {"items": items}, path=f"{PATH}/batch").json()["items"]
    assert good == answer(http, SPATIAL)
    assert (bad["id"], bad["error"]["field"], odd["error"]["status"]) == ("bad", "top_k", 422)
    assert last == good | {"id": "last"}


def test_models_are_listed_with_their_device_and_the_limits(http):
    listing = http.get("/v1/models").json()
    models = {model["name"]: model for model in listing["models"]}
    assert {name: model["needs_image"] for name, model in models.items()} == {
        "cat": True,
        "cat-fast": True,
        "cat-open": True,
        "spatial": False,
    }
    assert (models["cat"]["device"], models["cat"]["precision"]) == ("cpu", "int8")
    assert {"ride", "throw", "cut with", "drink from"} <= set(models["cat"]["predicates"])
    assert "look at" not in models["cat"]["predicates"]
    assert listing["limits"]["max_objects"] >= 300


def test_routing_errors_are_problems_too(http):
    problem(http.get("/v2/relationships"), 404)
    problem(http.get("/playground/nothing.js"), 404)
    reply = http.get(PATH)
    assert "POST" in reply.headers["allow"]
    problem(reply, 405)


def test_attributes_are_offered_only_where_they_apply(http):
    objects = [OBJECTS[0], {"label": "table", "box": [368, 272, 512, 400]}]
    request = {"model": "cat-fast", "objects": objects, "attributes": True}
    found = answer(http, request | {"min_attribute_score": 0}, PHOTO)["attributes"]
    person, table = ({a["attribute"] for a in found if a["subject"]["index"] == n} for n in (0, 1))
    assert {"smiling", "sitting"} <= person
    assert "black" in table
    assert not person & table
    assert [item["score"] for item in found] == sorted((a["score"] for a in found), reverse=True)
    cut = answer(http, request | {"min_attribute_score": found[2]["score"]}, PHOTO)["attributes"]
    assert cut == found[:3]


def test_one_object_is_enough_for_attributes_and_they_share_the_backbone_pass(predictor):
    request = {"model": "cat-fast", "attributes": True, "min_attribute_score": 0}
    assert predictor.predict(request | {"objects": OBJECTS[:1]}, PHOTO).attributes
    predictor.predict(request | {"objects": OBJECTS}, PHOTO, budget := Budget())
    assert budget.crops_computed == 1
