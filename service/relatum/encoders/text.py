"""Words in, vectors out. Common ones are stored in the bundle, and any other costs one pass."""

import json
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache
from safetensors import safe_open
from safetensors.numpy import load

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.encoders.shared import Encoders
from relatum.errors import LimitExceeded, quote
from relatum.runtime.session import Session
from relatum.scene.labels import tidy
from relatum.scene.predicates import parse_predicate

TEXT, WORDS, WORD_VECTORS = "text", "words.json", "words.safetensors"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
PHRASES_KEPT = 8192
"""Their vectors take 25 MB."""

Kind = Literal["label", "verb", "place"]
Phrase = tuple[Kind, str]
Templates = Mapping[Kind, Sequence[str]]
"""For each kind of phrase, the sentences that it is set in. Its vector is their mean."""


def label_phrase(label: str) -> Phrase:
    return "label", tidy(label)


def predicate_phrase(predicate: str) -> Phrase:
    plain, gerund = parse_predicate(predicate)
    return ("verb", gerund) if gerund else ("place", plain)


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


class TextEncoder:
    """SigLIP's text tower. Its token table stays on disk, since a phrase needs only a few rows."""

    def __init__(self, bundle: Bundle, key: str, encoders: Encoders) -> None:
        spec = bundle.manifest.encoders[key]
        assert spec.weights and spec.tokenizer
        self._length, self._file = spec.size, encoders.hub.path(spec.weights)
        self._pieces = encoders.hub.path(spec.tokenizer)
        self._open = partial(encoders.session, bundle, key, "tower")
        self._kept: LRUCache[str, Floats] = LRUCache(PHRASES_KEPT)
        self._keeping, self._turn = threading.Lock(), threading.Lock()

    @cached_property
    def _tower(self) -> Session:
        """It and the tokenizer are loaded by the first uncommon phrase, which may never come."""
        return self._open()

    @cached_property
    def _tokenizer(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=self._pieces.read_bytes())

    def fits(self, sentence: str) -> bool:
        return len(self._tokenizer.encode(sentence)) < self._length

    def encode(self, sentences: Sequence[str]) -> Floats:
        """The mean of a few sentences' unit vectors, itself of unit length."""
        key = "\n".join(sentences)
        with self._keeping:
            if (vector := self._kept.get(key)) is not None:
                return vector
        with self._turn:  # A pass takes every core.
            (vectors,) = self._tower.run(tokens=np.stack([*map(self._tokens, sentences)]))
        with self._keeping:
            self._kept[key] = vector = unit(unit(vectors).mean(axis=0))
        return vector

    def _tokens(self, sentence: str) -> Floats:
        ids = self._tokenizer.encode(sentence, add_eos=True)
        ids += [self._tokenizer.pad_id()] * (self._length - len(ids))
        with safe_open(self._file, "numpy") as file:
            rows = {id_: file.get_slice(TOKEN_TABLE)[id_ : id_ + 1] for id_ in set(ids)}
        return np.concatenate([rows[id_] for id_ in ids])


def sentences_of(phrase: Phrase, templates: Templates) -> list[str]:
    kind, text = phrase
    return [template.replace("{}", text) for template in templates[kind]]


class Words:
    """A bundle's stored vectors, with the text encoder behind them."""

    def __init__(self, bundle: Bundle, encoders: Encoders, max_new_phrases: int) -> None:
        listed = json.loads(bundle.read(WORDS))
        self._templates: Templates = listed["templates"]
        self._rows = {(kind, text): row for row, (kind, text) in enumerate(listed["phrases"])}
        self._stored = load(bundle.read(WORD_VECTORS))["vectors"]
        self._encoder, self._most = encoders.get(TextEncoder, bundle, TEXT), max_new_phrases

    def check(self, fields: Mapping[Phrase, str]) -> None:
        """Refuse, before any pass, too many new phrases or one too long. Each has its field."""
        new = [phrase for phrase in fields if phrase not in self._rows]
        if len(new) > self._most:
            raise LimitExceeded(
                fields[new[self._most]],
                f"There are more than {self._most} uncommon labels and predicates "
                "(max_new_phrases). Split them over several requests.",
            )
        for phrase in new:
            if not all(map(self._encoder.fits, sentences_of(phrase, self._templates))):
                raise LimitExceeded(fields[phrase], f"{quote(phrase[1])} is too long. Shorten it.")

    def vectors(self, phrases: Sequence[Phrase | None], budget: Budget) -> Floats:
        """float32 `[n, width]`, of unit length; zero for None."""
        vectors = np.zeros((len(phrases), self._stored.shape[1]), np.float32)
        for row, phrase in enumerate(phrases):
            if phrase in self._rows:
                vectors[row] = self._stored[self._rows[phrase]]
            elif phrase:
                with budget.stage("text"):
                    vectors[row] = self._encoder.encode(sentences_of(phrase, self._templates))
        return vectors
