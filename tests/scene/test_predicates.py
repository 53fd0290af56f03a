"""Predicates as people write them."""

import subprocess
import sys

import pytest

from relatum.scene.predicates import listed_words, look_up, parse_predicate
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


def test_the_short_list_of_words_agrees_with_the_dictionary():
    assert listed_words()["held"] == ("hold", "holding")
    assert listed_words() == {word: look_up(word) for word in listed_words()}


def test_the_shipped_predicates_are_read_without_loading_the_dictionary():
    code = """
import sys
from relatum.bundle.bundle import find_bundles
from relatum.scene.predicates import parse_predicate

[*map(parse_predicate, [*find_bundles(only=["spatial"])[0].manifest.predicates, "is riding"])]
sys.exit("lemminflect" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
