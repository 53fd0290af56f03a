"""What a request asks of a model: which predicates, and how many triplets."""

from dataclasses import dataclass

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.bundle.manifest import Manifest
from relatum.contract import Request
from relatum.errors import InvalidRequest, quote, suggest
from relatum.scene.labels import tidy


@dataclass(frozen=True)
class Question:
    top_k: int
    min_score: float
    per_pair: int
    predicates: list[str]
    """Those to choose among, in the model's order."""
    columns: Indices
    """Each one's place among the model's predicates."""
    offsets: Floats
    """For each of the model's predicates, what `specificity` adds to its logit."""
    attention: bool


def read_question(request: Request, manifest: Manifest) -> Question:
    count = len(manifest.predicates)
    if request.predicates_per_pair > count:
        raise InvalidRequest("predicates_per_pair", f"The model has only {count} predicates.")
    columns = _columns(request.predicates, manifest.predicates)
    return Question(
        top_k=request.top_k,
        min_score=request.min_score,
        per_pair=min(request.predicates_per_pair, len(columns)),
        predicates=[manifest.predicates[column] for column in columns.tolist()],
        columns=columns,
        offsets=request.specificity * np.array(manifest.rarity),
        attention=request.attention,
    )


def _columns(wanted: list[str] | None, predicates: list[str]) -> Indices:
    if wanted is None:
        return np.arange(len(predicates))
    columns = {tidy(name): column for column, name in enumerate(predicates)}
    for number, name in enumerate(wanted):
        if tidy(name) not in columns:
            message = f"The model has no predicate {quote(name)}. {suggest(name, predicates)}"
            raise InvalidRequest(f"predicates[{number}]", message)
    return np.unique([columns[tidy(name)] for name in wanted])
