"""The trained labels, their word vectors, and which of them every other name is read as."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from gensim.models import KeyedVectors

from relatum.arrays import Floats
from relatum.errors import FileError
from relatum.files.text import numbered_lines
from relatum.scene.labels import Vocabulary, spellings, tidy
from relatum.settings import cache_folder
from relatum.storage import digest, replacing
from relatum_export.progress import progress
from relatum_export.recipe import Labels

NAMES = Path(__file__).parent.parent / "names"
LEAST_SIMILARITY = 0.7
"""Below this cosine, the nearest trained label does no better than the generic context."""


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
    kinds = name_table("everyday.txt")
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


def name_table(name: str) -> dict[str, str]:
    """A file of `key: value` lines, in which a key may stand alone."""
    return dict(line.partition(": ")[::2] for line in _lines(name))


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
    """Read each name as its singular, else as its kind, else as a very near trained label.

    Feeding the net an untrained name's own vector is far less accurate than any of these.
    """
    exact = dict(rows)
    for name in names:
        if forms := [form for form in (*spellings(name), kinds.get(name)) if form in exact]:
            rows[name] = exact[forms[0]]
        elif name in vectors and (similarity := table @ vectors[name]).max() >= LEAST_SIMILARITY:
            rows[name] = int(similarity.argmax())


def label_vectors(names: Sequence[str], labels: Labels, root: Path) -> dict[str, Floats]:
    """A unit vector for each of `names` that has one."""
    path = root / labels.vectors if labels.vectors else _encoded(names, labels.encoder)
    try:
        words = KeyedVectors.load_word2vec_format(str(path), binary=".bin" in path.suffixes)
    except (ValueError, EOFError) as error:
        raise FileError(
            f"{path} is not in word2vec format ({str(error)[:100]}). "
            "A binary file's name must end in .bin or .bin.gz."
        ) from None
    found = {name: _vector(words, name) for name in names}
    return {name: v / np.linalg.norm(v) for name, v in found.items() if v is not None and v.any()}


def _vector(words: KeyedVectors, name: str) -> Floats | None:
    """The phrase; else the mean of its known words; else the phrase in another case."""
    phrase = name.replace(" ", "_")
    for keys in ([phrase], name.split(), [phrase.title()], [phrase.upper()]):
        if known := [words[key] for key in keys if key in words]:
            return np.asarray(np.mean(known, axis=0))
    return None


def _encoded(names: Sequence[str], encoder: str) -> Path:
    """Have a text encoder write a word2vec file for these names, once."""
    path = cache_folder() / "vectors" / f"{digest(encoder, sorted(names))}.bin"
    if not path.exists():
        vectors = _encode(names, encoder)
        words = KeyedVectors(vectors.shape[1])
        words.add_vectors([name.replace(" ", "_") for name in names], vectors)
        with replacing(path) as scratch:
            words.save_word2vec_format(str(scratch), binary=True)
    return path


@torch.no_grad()
def _encode(names: Sequence[str], encoder: str) -> Floats:
    from transformers import AutoModel, AutoTokenizer  # Slow to import, and rarely needed.

    tokenizer, model = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder)
    means = []
    for start in progress(range(0, len(names), 256), "Encoding labels", "batch"):
        tokens = tokenizer(list(names[start : start + 256]), padding=True, return_tensors="pt")
        mask = tokens["attention_mask"][..., None]
        means.append((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1))
    return torch.cat(means).numpy()
