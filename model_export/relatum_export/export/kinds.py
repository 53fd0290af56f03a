"""Sorts WordNet's rarer names under the kinds that the service lists.

python -m relatum_export.export.kinds /usr/share/wordnet
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import typer

from relatum.scene.kinds import COMMON, RARE, Taxonomy
from relatum.scene.labels import tidy

HEADER = f"""\
# Written by `python -m relatum_export.export.kinds`, in the form of {COMMON.name}.
# From WordNet 3.0, Copyright 2006 by Princeton University: see WORDNET-LICENSE.
"""
KINDS = (
    "worker, player, animal, mammal, bird, fish, reptile, insect, dog, cat, horse, cow, "
    "sheep, bear, monkey, vehicle, car, truck, bicycle, aircraft, airplane, boat, clothing, hat, "
    "helmet, shoe, coat, jacket, shirt, pants, dress, bag, furniture, chair, sofa, table, tool, "
    "gun, musical instrument, building, fruit, vegetable, baked goods, drink, tree"
)
SENSES = {
    "player": ("athlete", 0),
    "cow": ("cattle", 0),
    "pants": ("trouser", 0),
    "table": ("table", 1),
    "fruit": ("edible fruit", 0),
    "drink": ("beverage", 0),
}
"""The name and sense of a kind, where that is not the first sense of its own name."""
PEOPLE = ("professional", "performer", "relative", "scientist", "traveler")
"""WordNet's other people are mostly opinions of someone."""
STRICT = {"person", "animal", "vehicle"}
"""A phrase that ends in one of these kinds, and is none, gets an entry that says so."""
ANIMAL, ARTIFACT, FOOD, PERSON, PLANT = THINGS = 5, 6, 13, 18, 20
"""WordNet's lexicographer files."""


class Synset(NamedTuple):
    file: int
    names: list[str]
    parents: list[str]
    is_plain: bool
    """False for slang, slurs and trade names."""


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.synsets: dict[str, Synset] = {}
        for offset, file, _, count, *rest in _records(folder / "data.noun"):
            names = [name.replace("_", " ") for name in rest[: 2 * int(count, 16) : 2]]
            parents = [rest[n + 1] for n, field in enumerate(rest) if field == "@"]
            self.synsets[offset] = Synset(int(file), names, parents, ";u" not in rest)
        self.senses: dict[str, list[str]] = {}
        self.attested: dict[str, bool] = {}
        for lemma, _, count, *rest in _records(folder / "index.noun"):
            name = lemma.replace("_", " ")
            self.senses[name] = rest[-int(count) :]
            self.attested[name] = rest[-int(count) - 1] != "0"

    def thing(self, name: str) -> str | None:
        """The first sense, if it is a thing. A person's name must be in use, and for no object."""
        senses = [sense for sense in self.senses[name] if self.synsets[sense].file in THINGS]
        if senses[:1] != self.senses[name][:1]:
            return None
        first, files = self.synsets[senses[0]], {self.synsets[sense].file for sense in senses}
        if not first.is_plain or (
            first.file == PERSON and (len(files) > 1 or not self.attested[name])
        ):
            return None
        return senses[0] if name in first.names or first.file == ANIMAL else None

    def lineage(self, sense: str) -> list[str]:
        """A sense and all that it is a kind of, the nearest first."""
        found = [sense]
        for each in found:
            found += self.synsets[each].parents
        return found


def _records(path: Path) -> Iterator[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return (line.partition(" | ")[0].split() for line in lines if not line.startswith(" "))


def write_kinds(folder: Path) -> None:
    """FOLDER holds WordNet 3.0's data.noun and index.noun."""
    wordnet, common, lines = WordNet(folder), Taxonomy(COMMON), defaultdict(list)
    chosen = {kind: SENSES.get(kind, (kind, 0)) for kind in KINDS.split(", ")}
    kinds = {wordnet.senses[name][number]: kind for kind, (name, number) in chosen.items()}
    kinds |= {wordnet.senses[name][0]: "person" for name in PEOPLE}
    for name in wordnet.senses:
        words = tidy(name).split()
        if common.find(name) or not "".join(words).isalpha() or not (sense := wordnet.thing(name)):
            continue
        lineage = wordnet.lineage(sense)
        kind = next((kinds[each] for each in lineage if each in kinds), "")
        if (
            len(words) > 1
            and wordnet.synsets[sense].file != PERSON
            and (last := common.find(words[-1]))
        ):
            names = (name for each in lineage for name in wordnet.synsets[each].names)
            if common.lineage(last) & STRICT and last not in map(common.find, names):
                lines[kind].append(tidy(name))  # A prairie dog is no dog.
        elif kind and len(words) == 1:
            lines[kind].append(name)
    text = "".join(f"{kind}: {', '.join(names)}\n" for kind, names in sorted(lines.items()))
    RARE.write_text(HEADER + text, encoding="utf-8")


if __name__ == "__main__":
    typer.run(write_kinds)
