"""Builds `names/everyday.txt` from WordNet's files and two lists of classes."""

import csv
from pathlib import Path

from timm.data.imagenet_info import ImageNetInfo

from relatum.scene.labels import spellings, tidy
from relatum_export.data.labels import name_table
from relatum_export.export.kinds import ANIMAL, ARTIFACT, FOOD, PERSON, PLANT, WordNet

HEADER = """\
# `name`, or `name: the kind of thing that it is`. `relatum-export names` writes this file.
# From Open Images' boxable classes, ImageNet's classes, and WordNet's physical nouns with
# their hypernyms. WordNet 3.0 is Copyright 2006 by Princeton University: see WORDNET-LICENSE.
"""
THINGS = {ANIMAL, ARTIFACT, FOOD}
PHYSICAL = THINGS | {PERSON, PLANT, 3, 8, 17}
"""The last are WordNet's files of top nouns, body parts and natural objects."""


def everyday_names(folder: Path, open_images_classes: Path) -> str:
    wordnet = WordNet(folder)
    synsets, senses = wordnet.synsets, {tidy(name): own for name, own in wordnet.senses.items()}
    attested = {tidy(name): flag for name, flag in wordnet.attested.items()}
    kinds = {
        senses[noun][int(number or 1) - 1]: kind
        for kind, nouns in name_table("kinds.txt").items()
        for noun, _, number in (noun.partition("#") for noun in (nouns or kind).split(", "))
    }

    def kind_of(sense: str) -> str | None:
        return next((kinds[above] for above in wordnet.lineage(sense) if above in kinds), None)

    names = {}
    for name, (first, *_) in senses.items():
        (file, words, *_), kind = synsets[first], kind_of(first)
        is_plain = all(map(attested.get, name.split())) or (name == words[0] and " " not in name)
        is_common = attested[name] or (file in THINGS and kind and is_plain)
        if is_common and file in PHYSICAL and name in words:  # A proper noun has a capital there.
            names[name] = kind
    with open_images_classes.open(encoding="utf-8") as table:
        classes = [name for _, name in csv.reader(table)]
    for name in map(tidy, classes + ", ".join(ImageNetInfo().label_descriptions()).split(", ")):
        own = [sense for form in spellings(name) for sense in senses.get(form, [])]
        # WordNet's first tiger is a fierce person, and its first turtle a sweater.
        own.sort(key=lambda s: (synsets[s].file not in THINGS, synsets[s].names[0] != name))
        names[name] = kind_of(own[0]) if own else None
    lines = [
        name if kind in (name, None) else f"{name}: {kind}" for name, kind in sorted(names.items())
    ]
    return HEADER + "\n".join(lines) + "\n"
