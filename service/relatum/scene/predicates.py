"""Reads a predicate however it is inflected: `holding`, `holds` and `held` are all `hold`."""

from functools import cache, lru_cache
from pathlib import Path

from relatum.scene.labels import tidy

VERBS = Path(__file__).with_name("names") / "verbs.txt"

_AUXILIARIES = {"am", "is", "are", "was", "were", "be", "being"}
_ARTICLES = {"a", "an", "the"}
_PLACES = {"back", "close", "down", "front", "left", "like", "near", "next", "off", "out", "over"}
_PLACES |= {"parallel", "part", "right", "round", "side", "top", "up"}
"""A dictionary has these as verbs too, but a predicate that starts with one is about place."""
_SAME = {"look at": "look", "talk on": "talk", "lay on": "lie on", "ride on": "ride"}


@lru_cache(maxsize=8192)
def parse_predicate(phrase: str) -> tuple[str, str | None]:
    """The phrase's plain form, and the form that fits `a person ... something`, if it has a verb.

    `Is sitting on the` gives `sit on` and `sitting on`; `next to` gives `next to` and None.
    """
    words = tidy(phrase).split() or [""]
    first, *rest = words[1:] if words[0] in _AUXILIARIES and words[1:] else words
    rest = [word for word in rest if word not in _ARTICLES]
    is_place = first in _PLACES and (first != "close" or rest)
    listed = listed_words()
    verb = () if is_place else listed[first] if first in listed else look_up(first)
    if not verb:
        plain = " ".join([first, *rest])
        return plain, plain if first.endswith("ing") else None
    lemma, gerund = verb
    plain, sent = " ".join([lemma, *rest]), " ".join([first, *rest])
    plain = _SAME.get(plain, plain)
    if rest and first != lemma and not first.endswith(("s", "ing")):  # A participle.
        return (sent, None) if rest[-1] == "by" else (plain, sent)  # `held by` is not `hold by`.
    return plain, " ".join([gerund, *rest])


def look_up(word: str) -> tuple[str, ...]:
    """A verb's plain form and its gerund, from the whole dictionary. Any other word has neither."""
    from lemminflect import getAllLemmas, getInflection  # Its tables take a while to load.

    if not (lemmas := getAllLemmas(word, "VERB").get("VERB")):
        return ()
    lemma = word if word in lemmas else lemmas[0]
    return lemma, getInflection(lemma, "VBG")[0]


@cache
def listed_words() -> dict[str, tuple[str, ...]]:
    """What `look_up` gives for the words that the shipped predicates start with."""
    rows = (line.split() for line in VERBS.read_text().splitlines() if not line.startswith("#"))
    return {word: tuple(forms) for word, *forms in rows}


class PredicateIndex:
    """Finds phrases among a model's predicates."""

    def __init__(self, predicates: list[str]) -> None:
        self._predicates = predicates
        self._exact = {tidy(name): column for column, name in enumerate(predicates)}
        self._plain: dict[str, int] = {}

    def column(self, phrase: str) -> int:
        """The place of the predicate that the phrase means, or -1."""
        if (column := self._exact.get(tidy(phrase))) is not None:
            return column
        if not self._plain:
            numbered = reversed(list(enumerate(self._predicates)))
            self._plain = {parse_predicate(name)[0]: column for column, name in numbered}
        return self._plain.get(parse_predicate(phrase)[0], -1)
