"""Finds the row of a model's label tables for a name from any detector."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from pydantic import BaseModel

GENERIC = 0
"""The row for a name that the model doesn't know."""

_SEPARATORS = re.compile(r"[\s_\-]+")
_AFTER_THE_NOUN = re.compile(r" (with|without|in|on|of|at|for|from) .*| ?\(.*")
_PLURALS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man"))


@lru_cache(maxsize=8192)
def tidy(name: str) -> str:
    """`Traffic-Light`, `traffic_light` and ` traffic light ` are one name."""
    return _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()


def spellings(name: str) -> Iterator[str]:
    """The tidy name, then what its singular may be. Order matters: `glasses` is not `glass`."""
    name = tidy(name)
    yield name
    for plural, singular in _PLURALS:
        if name.endswith(plural):
            yield name.removesuffix(plural) + singular


class Vocabulary(BaseModel):
    """A bundle's `labels.json`."""

    trained: list[str | None]
    """The label of each table row; None for the generic row."""
    rows: dict[str, int]
    """Every known name, tidy, and the row that it is read as."""

    kinds: dict[str, int] = {}
    """Names that a model of any words reads as themselves, and the row of their kind."""
    any_words: bool = False
    """Whether the model reads labels and predicates as text, so that none is unknown."""

    def row(self, name: str | None) -> int:
        """For a model of any words, a name's last words will do: `red safety vest` is `vest`."""
        if not self.any_words:
            return _find(name, self.rows)
        words = _AFTER_THE_NOUN.sub("", tidy(name or "")).split()
        endings = [name, *(" ".join(words[-count:]) for count in (3, 2, 1))]
        rows = (_find(ending, table) for ending in endings for table in (self.rows, self.kinds))
        return next(filter(None, rows), GENERIC)

    def read_as(self, name: str) -> str | None:
        return self.trained[_find(name, self.rows)]


def _find(name: str | None, rows: dict[str, int]) -> int:
    if name in rows:
        return rows[name]
    return next((rows[form] for form in spellings(name or "") if form in rows), GENERIC)
