"""What a request asks of a model: which predicates or patterns, and how many triplets."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.bundle.manifest import Manifest
from relatum.contract import Pattern, Request
from relatum.errors import InvalidRequest, quote, suggest
from relatum.scene.labels import tidy
from relatum.scene.predicates import PredicateIndex, parse_predicate

UNSEEN = -1


class Wanted(NamedTuple):
    """A pattern of `find`."""

    subject: str | None
    object: str | None
    thresholds: Floats
    """For each of the question's predicates; infinite for one that the pattern doesn't ask for."""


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
    meanings: list[str] | None = None
    """With `distinct`: each predicate as it was trained, or else in its plain form."""
    patterns: list[Wanted] = field(default_factory=list)
    read_as: dict[str, str | None] | None = None
    """The trained predicate that each of the caller's means."""


class _Listed(NamedTuple):
    phrases: list[str]
    columns: Indices
    meanings: list[str]


class QuestionReader:
    def __init__(self, manifest: Manifest, any_words: bool) -> None:
        self._manifest, self._any_words = manifest, any_words
        self._names = manifest.predicates + manifest.more_predicates
        self._meanings = [*map(tidy, self._names)]
        self._index = PredicateIndex(self._names)
        self._offered = self._listed({}, offers_all=True)

    def read(self, request: Request) -> Question:
        sent = {phrase: self._column(phrase, name) for name, phrase in _phrases(request).items()}
        offers_all = not sent or any(pattern.predicate is None for pattern in request.find or ())
        listed = self._listed(sent, offers_all) if sent else self._offered
        count = max(len(self._manifest.predicates), len(request.predicates or ()))
        if request.predicates_per_pair > count:
            raise InvalidRequest("predicates_per_pair", f"There are only {count} predicates.")
        patterns = self._wanted(request, listed) if request.find else []
        is_distinct = request.pairs is None if request.distinct is None else request.distinct
        length = len(listed.phrases)
        return Question(
            top_k=request.top_k,
            min_score=min((p.thresholds.min() for p in patterns), default=request.min_score),
            per_pair=length if patterns else min(request.predicates_per_pair, length),
            predicates=listed.phrases,
            columns=listed.columns,
            specificity=0.0 if patterns else request.specificity,
            attention=request.attention,
            meanings=listed.meanings if is_distinct else None,
            patterns=patterns,
            read_as={phrase: self._trained(column) for phrase, column in sent.items()} or None,
        )

    def _listed(self, sent: dict[str, int], offers_all: bool) -> _Listed:
        """The caller's predicates, once each, and perhaps the rest of the model's."""
        chosen = {tidy(phrase): (column, phrase) for phrase, column in reversed(sent.items())}
        listed, taken = list(reversed(chosen.values())), set(sent.values())
        if offers_all:
            listed += [
                item for item in enumerate(self._manifest.predicates) if item[0] not in taken
            ]
        listed.sort(key=lambda item: (item[0] == UNSEEN, item[0]))
        return _Listed(
            [phrase for _, phrase in listed],
            np.array([column for column, _ in listed]),
            [self._meaning(*item) for item in listed],
        )

    def _column(self, phrase: str, field: str) -> int:
        if not tidy(phrase):
            raise InvalidRequest(field, "The predicate is blank.")
        column = self._index.column(phrase)
        if column == UNSEEN and not self._any_words:
            raise InvalidRequest(
                field,
                f"The model has no predicate {quote(phrase)}. {suggest(phrase, self._names)} "
                "The model 'cat-open' takes any words.",
            )
        return column

    def _trained(self, column: int) -> str | None:
        return None if column == UNSEEN else self._names[column]

    def _meaning(self, column: int, phrase: str) -> str:
        return parse_predicate(phrase)[0] if column == UNSEEN else self._meanings[column]

    def _wanted(self, request: Request, listed: _Listed) -> list[Wanted]:
        manifest, names = self._manifest, np.array([*map(tidy, listed.phrases)], object)
        is_offered = (listed.columns >= 0) & (listed.columns < len(manifest.predicates))
        usual = [
            request.min_score
            if "min_score" in request.model_fields_set
            else manifest.thresholds.get(self._trained(column) or "", manifest.other_threshold)
            for column in listed.columns.tolist()
        ]

        def wanted(pattern: Pattern) -> Wanted:
            asked = is_offered if pattern.predicate is None else names == tidy(pattern.predicate)
            least = usual if pattern.min_score is None else pattern.min_score
            return Wanted(pattern.subject, pattern.object, np.where(asked, least, np.inf))

        return [*map(wanted, request.find or ())]


def _phrases(request: Request) -> dict[str, str]:
    """The predicates that a request names, by their fields."""
    if request.find and request.predicates:
        raise InvalidRequest("find", "Send find or predicates, not both. A pattern has its own.")
    if request.find:
        patterns = enumerate(request.find)
        return {f"find[{n}].predicate": p.predicate for n, p in patterns if p.predicate is not None}
    return {f"predicates[{n}]": phrase for n, phrase in enumerate(request.predicates or ())}
