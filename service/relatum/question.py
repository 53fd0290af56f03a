"""What a request asks of a model: which predicates, and how many triplets."""

from dataclasses import dataclass

import numpy as np

from relatum.arrays import Indices
from relatum.bundle.manifest import Manifest
from relatum.contract import Request
from relatum.errors import InvalidRequest, quote, suggest
from relatum.scene.labels import tidy
from relatum.scene.predicates import PredicateIndex

UNSEEN = -1


@dataclass(frozen=True)
class Question:
    top_k: int
    min_score: float
    per_pair: int
    predicates: list[str]
    """Those to choose among, as the caller spelt them: in the model's order, then the unseen."""
    columns: Indices
    """Each one's place among the model's predicates, or `UNSEEN`."""
    specificity: float = 0.0
    attention: bool = False
    read_as: dict[str, str | None] | None = None
    """The trained predicate that each of the caller's means."""


class QuestionReader:
    def __init__(self, manifest: Manifest, any_words: bool) -> None:
        self._names = manifest.predicates + manifest.more_predicates
        self._offered, self._any_words = manifest.predicates, any_words
        self._index = PredicateIndex(self._names)

    def read(self, request: Request) -> Question:
        if request.predicates is None:
            read_as, chosen = None, list(enumerate(self._offered))
        else:
            read_as, chosen = self._choose(request.predicates)
        if request.predicates_per_pair > (
            count := max(len(self._offered), len(request.predicates or ()))
        ):
            raise InvalidRequest("predicates_per_pair", f"There are only {count} predicates.")
        return Question(
            top_k=request.top_k,
            min_score=request.min_score,
            per_pair=min(request.predicates_per_pair, len(chosen)),
            predicates=[phrase for _, phrase in chosen],
            columns=np.array([column for column, _ in chosen]),
            specificity=request.specificity,
            attention=request.attention,
            read_as=read_as,
        )

    def _choose(self, phrases: list[str]) -> tuple[dict[str, str | None], list[tuple[int, str]]]:
        """Each phrase's reading, and the distinct phrases with their columns, in order."""
        read_as: dict[str, str | None] = {}
        distinct: dict[str, tuple[int, str]] = {}
        for number, phrase in enumerate(phrases):
            column = self._index.column(phrase)
            if not tidy(phrase):
                raise InvalidRequest(f"predicates[{number}]", "The predicate is blank.")
            if column == UNSEEN and not self._any_words:
                raise InvalidRequest(
                    f"predicates[{number}]",
                    f"The model has no predicate {quote(phrase)}. {suggest(phrase, self._names)} "
                    "The model 'cat-open' takes any words.",
                )
            read_as[phrase] = None if column == UNSEEN else self._names[column]
            distinct.setdefault(tidy(phrase), (column, phrase))
        return read_as, sorted(distinct.values(), key=lambda item: (item[0] == UNSEEN, item[0]))
