"""The words that a model of any words stores, with vectors from the served text encoder."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from relatum.arrays import Floats
from relatum.bundle.bundle import Bundle
from relatum.encoders.shared import Encoders
from relatum.encoders.text import (
    TEXT,
    WORD_VECTORS,
    WORDS,
    Phrase,
    Templates,
    TextEncoder,
    sentences_of,
)
from relatum.scene.labels import Vocabulary, tidy
from relatum.settings import cache_folder
from relatum.storage import digest, replacing
from relatum_export.progress import progress

TEMPLATES: Templates = {
    "label": ["a photo of a {}."],
    "verb": ["a person {} something", "someone is {} it", "{}"],
    "place": ["something is {} something else"],
}


@dataclass(frozen=True)
class WordTable:
    rows: dict[Phrase, int]
    vectors: Floats
    """float16 `[rows, width]`."""

    def of(self, phrases: Iterable[Phrase]) -> Floats:
        return self.vectors[[self.rows[phrase] for phrase in phrases]].astype(np.float32)

    def files(self) -> dict[str, bytes]:
        index = {"templates": TEMPLATES, "phrases": list(self.rows)}
        return {WORDS: json.dumps(index).encode(), WORD_VECTORS: save({"vectors": self.vectors})}


def encode_words(phrases: Iterable[Phrase], bundle: Bundle, encoders: Encoders) -> WordTable:
    """Each vector is kept on disk, so that work resumes."""
    name = digest(bundle.encoder_identity(TEXT), encoders.precision_of(bundle, TEXT))
    distinct, vectors = sorted(set(phrases)), []
    for phrase in progress(distinct, "Encoding words", "phrase"):
        sentences = sentences_of(phrase, TEMPLATES)
        path = cache_folder() / "words" / name / f"{digest(sentences)}.npy"
        if not path.exists():
            vector = encoders.get(TextEncoder, bundle, TEXT).encode(sentences)
            with replacing(path) as scratch:
                np.save(scratch, vector.astype(np.float16))
        vectors.append(np.load(path))
    return WordTable({phrase: row for row, phrase in enumerate(distinct)}, np.stack(vectors))


def listed(name: str) -> list[str]:
    """The lines of a file in `names/`."""
    lines = (Path(__file__).parent.parent / "names" / name).read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def open_vocabulary(names: set[str]) -> Vocabulary:
    """The trained labels. No name is swapped for another, so kinds only say what applies to it."""
    trained = sorted({tidy(name) for name in names})
    rows = {name: row for row, name in enumerate(trained, start=1)}
    kinds: dict[str, int] = {}
    for group in (line.split(", ") for line in listed("synonyms.txt")):
        if row := next((rows[name] for name in group if name in rows), None):
            kinds |= dict.fromkeys(set(group) - set(rows), row)
    for name, _, kind in (line.partition(": ") for line in listed("everyday.txt")):
        if name not in rows and (row := rows.get(kind) or kinds.get(kind)):
            kinds.setdefault(name, row)
    return Vocabulary(
        trained=[None, *trained], rows=rows, kinds=dict(sorted(kinds.items())), any_words=True
    )
