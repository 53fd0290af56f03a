"""`cat-open`: answers that follow the pixels, for labels and predicates in any words."""

import pytest
from PIL import Image

from relatum.budget import Budget
from relatum.errors import LimitExceeded
from relatum.predictor import Predictor
from tests.helpers import (
    OBJECTS,
    PHOTO,
    SPATIAL,
    answer,
    encoded,
    picture,
    post,
    problem,
    random_objects,
    scores,
)

PERSON, JACKET, HELMET, LOGO = OBJECTS


def asking(*predicates, objects=OBJECTS, **fields):
    every = {"predicates_per_pair": len(predicates), "top_k": 10_000}
    return {"objects": objects, "predicates": [*predicates]} | every | fields


def test_it_is_the_default_beside_the_other_three(http):
    listed = http.get("/v1/models").json()
    assert listed["default"] == "cat-open"
    predicates = {model["name"]: set(model["predicates"]) for model in listed["models"]}
    assert predicates == dict.fromkeys(
        ["cat", "cat-fast", "cat-open", "spatial"], predicates["cat"]
    )


def test_any_phrase_is_scored_and_echoed_with_its_trained_predicate(http):
    found = answer(http, asking("Holding", "posing with", "welding", pairs=[[0, 2]]), PHOTO)
    assert found["predicates"] == {"Holding": "hold", "posing with": None, "welding": None}
    assert scores(found)[0, "posing with", 2] > 2 * scores(found)[0, "welding", 2]


def test_inflections_of_an_unseen_verb_score_alike(predictor):
    found = scores(
        predictor.predict(asking("polish", "polishes", "is polishing", pairs=[[0, 2]]), PHOTO)
    )
    assert [*found.values()] == pytest.approx([found[0, "polish", 2]] * 3)


def test_a_score_does_not_depend_on_what_else_was_asked(predictor):
    alone = scores(predictor.predict(asking("pose with"), PHOTO))
    among = scores(predictor.predict(asking("on", "weld", "pose with", "atop"), PHOTO))
    assert alone == pytest.approx({key: among[key] for key in alone}, rel=1e-3)


def test_any_label_is_read_as_itself(http):
    def held(label):
        found = answer(http, asking("hold", objects=[PERSON, HELMET | {"label": label}]), PHOTO)
        assert found["warnings"] == []
        return found["labels"][label], scores(found)[0, "hold", 1]

    (unknown, right), (_, wrong) = held("black space helmet with a visor"), held("garden hose")
    assert unknown is None
    assert right > 2 * wrong
    assert held("Helmets")[0] == "helmet"


@pytest.mark.parametrize(
    "labels", [("astronaut", "orange space suit"), ("pilot in uniform", "coveralls")]
)
def test_labels_that_were_never_trained_keep_what_their_kinds_do(predictor, labels):
    objects = [
        item | {"label": label} for item, label in zip((PERSON, JACKET), labels, strict=True)
    ]
    assert scores(predictor.predict(asking("wear", objects=objects), PHOTO))[0, "wear", 1] > 0.3


def test_only_it_takes_a_box_with_no_label(http):
    objects = [PERSON, {"box": JACKET["box"]}]
    best = answer(http, {"objects": objects, "attributes": True}, PHOTO)["triplets"][0]
    assert {best["subject"]["label"], best["object"]["label"]} == {"person", None}
    assert problem(post(http, SPATIAL | {"objects": objects}))["field"] == "objects[1].label"


def test_scores_fall_on_a_photo_that_does_not_show_the_things(predictor):
    grey = encoded(Image.new("RGB", (512, 512), "grey"))
    real, blank = (scores(predictor.predict(asking("wear"), photo)) for photo in (PHOTO, grey))
    assert real[0, "wear", 1] > max(0.3, 2 * blank[0, "wear", 1])


def test_a_small_scene_in_a_large_frame_is_read_in_a_closer_window(predictor):
    def placed(frame_side, corner):
        frame = Image.new("RGB", (frame_side, frame_side), "grey")
        frame.paste(picture(), (corner, corner))
        objects = [item | {"box": [edge + corner for edge in item["box"]]} for item in OBJECTS]
        return scores(
            predictor.predict(asking("wear", "hold", objects=objects), encoded(frame, "JPEG"))
        )

    near, far = placed(2048, 700), placed(4000, 3000)
    assert far == pytest.approx(near, abs=0.1)
    assert far[0, "wear", 1] > 0.3


def test_a_new_phrase_costs_one_pass_and_then_nothing(predictor, monkeypatch):
    encoder, passes = predictor.models["cat-open"].scorer._words._encoder, []
    run = encoder._tower.run
    monkeypatch.setattr(encoder._tower, "run", lambda **inputs: passes.append(1) or run(**inputs))
    for _ in range(2):
        predictor.predict(asking("on", "climb", "calibrate carefully"), PHOTO)
        assert len(passes) == 1


def test_too_many_or_too_long_phrases_are_refused_before_any_work():
    with Predictor(only="cat-open", device="cpu", max_new_phrases=2) as predictor:
        long = [PERSON, HELMET | {"label": "q7 " * 60}]
        for request, cause in (
            (asking("zap a", "zap b", "zap c", "zap d"), "max_new_phrases"),
            ({"objects": long}, r"objects\[1\].label.*too long"),
        ):
            with pytest.raises(LimitExceeded, match=cause):
                predictor.predict(request, PHOTO, budget := Budget())
            assert not {"text", "backbone"} & set(budget.seconds)
        assert predictor.predict(asking("on", "ride", "climb", "push"), PHOTO).triplets


def test_five_hundred_boxes_take_few_windows(predictor):
    request = {"objects": random_objects(500, side=2048)}
    photo = encoded(picture().resize((2048, 2048)), "JPEG")
    assert len(predictor.predict(request, photo, budget := Budget()).triplets) == 10
    assert budget.crops_computed <= 33
