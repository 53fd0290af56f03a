"""Whether a label names a thing of some kind, for `find` and `detect`.

A model's label tables can't say, because they hold stand-ins: they read `wolf` as `dog`.
"""

import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

from relatum.scene.labels import spellings, tidy

NAMES = Path(__file__).with_name("names")
COMMON, RARE = NAMES / "common.txt", NAMES / "wordnet.txt"

_ABSENT = re.compile(r"(?:no|non|not|without|missing)(?: wearing)? (.+)")
_CLAUSE = re.compile(r" (?:with|without|no|not|in|on|of|wearing|holding|riding|carrying) ")
_LIKENESS = {"toy", "model", "stuffed", "plush", "fake", "cartoon", "origami"}


def is_a(label: str | None, kind: str) -> bool:
    """Whether `label` is `kind`, a synonym or a kind of it: `man` is a `person`."""
    return label is not None and not _kinds(label).isdisjoint(_meanings(kind))


class Taxonomy:
    """Reads lines of `kind: a name = its synonym, another name`."""

    def __init__(self, *files: Path) -> None:
        self._first: dict[str, str] = {}
        """Each name without its spaces, and the first of its synonyms."""
        self._parents: dict[str, list[str]] = defaultdict(list)
        lines = [line for file in files for line in file.read_text("utf-8").splitlines()]
        for line in (line.replace(" ", "") for line in lines if not line.startswith("#")):
            kind, names = line.split(":")
            parents = [self._add(kind)] if kind else []
            for name in names.split(","):
                self._parents[self._add(name)] += parents

    def _add(self, synonyms: str) -> str:
        names = synonyms.split("=")
        self._first.update(dict.fromkeys(names[1:], names[0]))
        self._first.setdefault(names[0], names[0])
        return names[0]

    def find(self, name: str) -> str | None:
        """The listed name that this one means."""
        forms = (form.replace(" ", "") for form in spellings(name))
        return next((self._first[form] for form in forms if form in self._first), None)

    def lineage(self, listed: str) -> set[str]:
        return {listed}.union(*map(self.lineage, self._parents.get(listed, ())))


@cache
def _taxonomy() -> Taxonomy:
    return Taxonomy(COMMON, RARE)


@lru_cache(4096)
def _meanings(name: str) -> frozenset[str]:
    """What all the synonyms and spellings of a name have in common."""
    if absent := _ABSENT.fullmatch(tidy(name)):
        return frozenset(f"no {meaning}" for meaning in _meanings(absent[1]))
    listed = _taxonomy().find(name)
    return frozenset([listed] if listed else (form.replace(" ", "") for form in spellings(name)))


@lru_cache(4096)
def _kinds(label: str) -> frozenset[str]:
    """The meanings of a label and of everything that it is a kind of."""
    label = tidy(label)
    if absent := _ABSENT.fullmatch(label):
        return frozenset(f"no {kind}" for kind in _kinds(absent[1]))
    if listed := _taxonomy().find(label):
        return frozenset(_taxonomy().lineage(listed))
    broader = _broader(label)
    return _meanings(label) | _kinds(broader) if broader else _meanings(label)


def _broader(label: str) -> str:
    """A `man on a bike` is a man, a `delivery truck` is a truck, and a `toy truck` is not."""
    if clause := _CLAUSE.search(label):
        return label[: clause.start()]
    first, _, rest = label.partition(" ")
    return first if rest and first in _LIKENESS else rest
