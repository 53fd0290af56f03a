"""Fetches the backbone's frozen weights once, and keeps the part that is used."""

import hashlib
import logging
import os
from pathlib import Path

from filelock import FileLock
from safetensors import safe_open
from safetensors.numpy import load, save

from relatum.arrays import Array
from relatum.bundle.manifest import HubWeights
from relatum.errors import SetupError
from relatum.storage import cache_folder, replacing, sha256_of

log = logging.getLogger(__name__)

HUB_FILE = "model.safetensors"


def load_weights(weights: HubWeights) -> dict[str, Array]:
    """From the cache; failing that, from the folder in `RELATUM_WEIGHTS`, or else the hub."""
    data = _intact(_cached(weights), weights)
    if data is None and os.environ.get("RELATUM_WEIGHTS"):
        data = _read(weights)  # A folder of the user's needs no writable cache.
    return load(data or cache_weights(weights))


def cache_weights(weights: HubWeights) -> bytes:
    """Starts that overlap take turns, and a kill leaves either the whole file or none."""
    cached = _cached(weights)
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cached.with_suffix(".lock")):
            if (data := _intact(cached, weights)) is None:
                with replacing(cached) as scratch:
                    scratch.write_bytes(data := _read(weights))
    except OSError as error:
        raise SetupError(
            f"Cannot write the cache {cached.parent} ({error.strerror}). "
            "Set RELATUM_CACHE to a writable folder."
        ) from error
    return data


def _cached(weights: HubWeights) -> Path:
    return cache_folder() / "weights" / f"{weights.subset_sha256[:32]}.safetensors"


def _read(weights: HubWeights) -> bytes:
    folder = os.environ.get("RELATUM_WEIGHTS")
    return subset(_local(Path(folder), weights) if folder else _download(weights), weights.prefix)


def subset(path: Path, prefix: str) -> bytes:
    """A safetensors file of only the tensors whose names start with `prefix`."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return save({name: file.get_tensor(name) for name in names if name.startswith(prefix)})


def _intact(path: Path, weights: HubWeights) -> bytes | None:
    data = path.read_bytes() if path.is_file() else b""
    return data if hashlib.sha256(data).hexdigest() == weights.subset_sha256 else None


def _local(folder: Path, weights: HubWeights) -> Path:
    path = folder / HUB_FILE
    if not path.is_file() or sha256_of(path) != weights.sha256:
        raise SetupError(f"{path} is missing or fails its checksum. {_by_hand(weights)}")
    return path


def _download(weights: HubWeights) -> Path:
    from huggingface_hub import hf_hub_download  # Slow to import, and needed only once.

    log.info("Fetching %s from the Hugging Face hub. This happens once.", weights.repository)
    for again in (False, True):
        try:
            path = Path(hf_hub_download(weights.repository, HUB_FILE, force_download=again))
        except Exception as error:  # The hub's errors and its HTTP client's have no common base.
            raise SetupError(
                f"{weights.repository} is not cached, and the hub could not supply it "
                f"({type(error).__name__}). Start once with a network. Or: {_by_hand(weights)}"
            ) from error
        if sha256_of(path) == weights.sha256:
            return path
    raise SetupError(f"The hub's {weights.repository} fails its checksum. {_by_hand(weights)}")


def _by_hand(weights: HubWeights) -> str:
    return (
        f"Download https://huggingface.co/{weights.repository}/resolve/main/{HUB_FILE} "
        "and set RELATUM_WEIGHTS to its folder."
    )
