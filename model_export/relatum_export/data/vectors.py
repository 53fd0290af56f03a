"""Word vectors for labels, read through gensim from any word2vec-format file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from gensim.models import KeyedVectors

from relatum.arrays import Floats
from relatum.errors import FileError
from relatum.settings import cache_folder
from relatum.storage import digest, replacing
from relatum_export.recipe import Labels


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
    for start in range(0, len(names), 256):
        tokens = tokenizer(list(names[start : start + 256]), padding=True, return_tensors="pt")
        mask = tokens["attention_mask"][..., None]
        means.append((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1))
    return torch.cat(means).numpy()
