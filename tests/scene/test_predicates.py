"""Predicates as people write them."""

import pytest

from relatum.scene.predicates import parse_predicate
from tests.helpers import SPATIAL, answer, post, problem


@pytest.mark.parametrize(
    ("phrase", "trained"),
    [
        ("holding", "hold"),
        ("Holds", "hold"),
        ("is wearing", "wear"),
        ("look at", "look"),
        ("looking_at", "look"),
        ("sitting on", "sit on"),
        ("lie on", "lying on"),
        ("laying on", "lying on"),
        ("have", "has"),
        ("in front of", "in the front of"),
        ("attached to", "attach to"),
    ],
)
def test_an_inflection_means_the_trained_predicate_and_is_echoed(http, phrase, trained):
    sent, plain = (answer(http, SPATIAL | {"predicates": [name]}) for name in (phrase, trained))
    assert sent["predicates"] == {phrase: trained}
    assert sent["triplets"] == [found | {"predicate": phrase} for found in plain["triplets"]]


@pytest.mark.parametrize("phrase", ["held by", "worn by", "ridden by", " ", "x" * 201])
def test_a_passive_is_never_read_as_its_active_nor_a_blank_as_anything(http, phrase):
    assert problem(post(http, SPATIAL | {"predicates": [phrase]}))["field"] == "predicates[0]"


@pytest.mark.parametrize(
    ("phrase", "gerund"),
    [("climb", "climbing"), ("ties up", "tying up"), ("left of", None), ("close", "closing")],
)
def test_only_a_verb_gets_a_gerund(phrase, gerund):
    assert parse_predicate(phrase)[1] == gerund
