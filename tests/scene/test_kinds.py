"""Which labels a pattern's label finds."""

import pytest

from relatum.scene.kinds import COMMON, RARE, Taxonomy, is_a


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("person", "man, Women, construction worker, cyclist, lawyer, tennis_player"),
        ("person", "man on a bike, person without helmet, woman riding horse"),
        ("animal", "poodle, Dalmatian, teal duck, Bat (Animal), prairie dog, baby elephant"),
        ("vehicle", "forklift, delivery truck, aeroplane, School-Bus, tugboat"),
        ("helmets", "hard hat, Hardhat, bicycle helmet"),
        ("phone", "cell phone, Corded phone"),
        ("vest", "Safety Vest, SafetyVest"),
        ("no helmet", "NO-Hardhat, without_helmet"),
        ("widget", "Widgets, blue widget"),
    ],
)
def test_a_name_finds_its_kinds(kind, labels):
    assert [label for label in labels.split(", ") if not is_a(label, kind)] == []


@pytest.mark.parametrize(
    "names", ["bike, bicycle", "sofa, couch", "potted plant, pottedplant", "tv, tvmonitor"]
)
def test_synonyms_find_each_other(names):
    one, other = names.split(", ")
    assert is_a(one, other)
    assert is_a(other, one)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("man", "woman, person, snowman"),
        ("person", "Human hand, printer, vacuum cleaner, dvd player, statue of a man, tiger"),
        ("dog", "hot dog, prairie dog, wolf, dog bed, toy dog"),
        ("bear", "teddy bear, koala"),
        ("animal", "person, hot dog, computer mouse, rocking horse, baseball bat"),
        ("helmet", "no helmet, NO-Hardhat, without_helmet, head with no helmet, hat"),
        ("vest", "NO-Safety Vest"),
        ("bicycle", "motorbike, motor bike, bicycle wheel"),
        ("glass", "glasses"),
        ("blue widget", "widget"),
    ],
)
def test_a_name_finds_nothing_broader_and_no_false_friend(kind, labels):
    assert [label for label in labels.split(", ") if is_a(label, kind)] == []


def test_a_box_without_a_label_is_of_no_kind():
    assert not is_a(None, "person")


def test_every_listed_synonym_has_one_meaning():
    taxonomy = Taxonomy(COMMON, RARE)
    lines = [line for line in COMMON.read_text().splitlines() if not line.startswith("#")]
    for entry in (entry for line in lines for entry in line.replace(":", ",").split(",")):
        if names := [name for name in entry.split("=") if name.strip()]:
            first = names[0].replace(" ", "")
            assert {taxonomy.find(name) for name in names} == {first}
            assert first in taxonomy.lineage(first)
