"""A request's ranking options, checked against the model."""

from dataclasses import dataclass

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.bundle.manifest import Link, Manifest
from relatum.contract import Request
from relatum.errors import InvalidRequest, quote, suggest
from relatum.scene.labels import tidy


@dataclass(frozen=True)
class Options:
    top_k: int
    min_score: float
    per_pair: int
    allowed: Indices
    """The predicates to choose among, in the model's order."""
    offsets: Floats
    """`[predicates]`, added to the logits for `specificity`."""
    link: Link
    attention: bool


def read_options(request: Request, manifest: Manifest) -> Options:
    count = len(manifest.predicates)
    if request.predicates_per_pair > count:
        raise InvalidRequest("predicates_per_pair", f"The model has only {count} predicates.")
    if request.attention and not (manifest.visual and manifest.visual.has_attention):
        message = f"The model {manifest.name!r} has no attention maps. Use 'cat' or 'cat-fast'."
        raise InvalidRequest("attention", message)
    allowed = _allowed(request.predicates, manifest.predicates)
    return Options(
        top_k=request.top_k,
        min_score=request.min_score,
        per_pair=min(request.predicates_per_pair, len(allowed)),
        allowed=allowed,
        offsets=request.specificity * np.array(manifest.rarity),
        link=manifest.link,
        attention=request.attention,
    )


def _allowed(wanted: list[str] | None, predicates: list[str]) -> Indices:
    if wanted is None:
        return np.arange(len(predicates))
    columns = {tidy(name): column for column, name in enumerate(predicates)}
    for number, name in enumerate(wanted):
        if tidy(name) not in columns:
            message = f"The model has no predicate {quote(name)}. {suggest(name, predicates)}"
            raise InvalidRequest(f"predicates[{number}]", message)
    return np.unique([columns[tidy(name)] for name in wanted])
