"""Decides which labels are trained, and which of them every other name is read as."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relatum.arrays import Floats
from relatum.errors import FileError
from relatum.files.text import numbered_lines
from relatum.scene.labels import Vocabulary, spellings, tidy
from relatum_export.data.vectors import label_vectors
from relatum_export.recipe import Labels

NAMES = Path(__file__).parent.parent / "names"
LEAST_SIMILARITY = 0.45
"""A name whose cosine with every trained label is below this stays unknown."""


@dataclass(frozen=True)
class LabelSpace:
    vocabulary: Vocabulary
    vectors: Floats
    """`[rows, dimensions]`; the generic row is zero."""


def build_labels(by_source: Sequence[set[str]], settings: Labels, root: Path) -> LabelSpace:
    """`by_source` holds each source's labels, the main source first."""
    seen = [{tidy(label) for label in labels} for labels in by_source]
    names = set().union(*seen)
    groups = [line.split(", ") for line in _lines("synonyms.txt")]
    merged = _merges(groups, names, keep=seen[0]) if settings.merge_synonyms else set()
    trained = sorted(names - merged)
    kinds = dict(line.partition(": ")[::2] for line in _lines("everyday.txt"))
    others = {*kinds, *(name for group in groups for name in group)} if settings.everyday else set()
    vectors = label_vectors(sorted({*trained, *others}), settings, root)
    if missing := [name for name in trained if name not in vectors]:
        raise FileError(
            f"{settings.vectors} has no vector for {', '.join(missing[:20])}. "
            "Rename these labels, or remove labels.vectors to use the text encoder."
        )
    table = np.stack([np.zeros_like(vectors[trained[0]]), *(vectors[name] for name in trained)])
    rows = {name: row for row, name in enumerate(trained, start=1)}
    if settings.everyday or merged:
        _add_synonyms(rows, groups)
    if settings.everyday:
        _add_everyday(rows, sorted(others), kinds, vectors, table)
    return LabelSpace(Vocabulary(trained=[None, *trained], rows=rows), table.astype(np.float32))


def _lines(name: str) -> Iterable[str]:
    return (line for _, line in numbered_lines(NAMES / name) if not line.startswith("#"))


def _merges(groups: list[list[str]], names: set[str], keep: set[str]) -> set[str]:
    """The names that give way to an earlier one in their group."""
    present = ([name for name in group if name in names] for group in groups)
    return {name for group in present for name in group[1:]} - keep


def _add_synonyms(rows: dict[str, int], groups: list[list[str]]) -> None:
    for group in groups:
        if row := next((rows[name] for name in group if name in rows), None):
            rows.update({name: row for name in group if name not in rows})


def _add_everyday(
    rows: dict[str, int],
    names: list[str],
    kinds: dict[str, str],
    vectors: dict[str, Floats],
    table: Floats,
) -> None:
    """Read each name as its singular, else as its kind, else as the nearest trained label.

    Feeding the net an untrained name's own vector is far less accurate than any of these.
    """
    exact = dict(rows)
    for name in names:
        if forms := [form for form in (*spellings(name), kinds.get(name)) if form in exact]:
            rows[name] = exact[forms[0]]
        elif name in vectors and (similarity := table @ vectors[name]).max() >= LEAST_SIMILARITY:
            rows[name] = int(similarity.argmax())
