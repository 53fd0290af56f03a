"""Frozen weights from the Hugging Face hub: fetched once, checked, and kept in the cache."""

import logging
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from relatum.arrays import Array
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import HubFile
from relatum.errors import SetupError
from relatum.storage import digest, replacing, sha256_of

log = logging.getLogger(__name__)

INT8_STEPS = 63
"""Weights use seven bits. On a CPU without VNNI, products of eight saturate."""


@dataclass
class Hub:
    cache: Path
    folder: Path | None = None
    """The user's own copies, which take the place of the network."""

    def __post_init__(self) -> None:
        self._found: dict[HubFile, Path] = {}

    def path(self, file: HubFile) -> Path:
        """A checked copy. One in the user's folder needs no writable cache."""
        if file not in self._found:
            use_folder = self.folder and not self._is_cached(file)
            self._found[file] = self._in_folder(file) if use_folder else self.fetch(file)
        return self._found[file]

    def weights(self, bundle: Bundle, graph: str) -> dict[str, Array]:
        """The tensors that one of an encoder's graphs leaves out."""
        wanted, source = bundle.manifest.files[graph], bundle.manifest.encoders[graph.split("/")[0]]
        if not (source.weights and wanted.tensors):
            return {}
        return read_tensors(self.path(source.weights), wanted.tensors, wanted.int8)

    def place_for(self, *sources: object) -> Path:
        """Where a runtime may keep what it prepares from these."""
        return self.cache / "prepared" / digest(INT8_STEPS, *sources)

    def fetch(self, file: HubFile) -> Path:
        """Fill the cache. Starts that overlap take turns, and a kill leaves no half file."""
        cached = self._cached(file)
        if self._is_cached(file):
            return cached
        from filelock import FileLock  # Slow to import, and needed only once.

        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(cached.with_suffix(".lock")):
                if not self._is_cached(file):
                    self._store(file, cached)
        except OSError as error:
            raise SetupError(
                f"Cannot write the cache {cached.parent} ({error.strerror}). "
                "Set RELATUM_CACHE to a writable folder."
            ) from error
        return cached

    def _store(self, file: HubFile, cached: Path) -> None:
        partial = cached.with_suffix(".part")
        source = self._in_folder(file) if self.folder else _download(file, partial)
        with replacing(cached) as scratch:
            if file.prefix:
                save_subset(source, file.prefix, scratch)
            else:
                (shutil.move if source == partial else shutil.copyfile)(source, scratch)
        partial.unlink(missing_ok=True)
        self._is_cached(file)

    def _cached(self, file: HubFile) -> Path:
        name = (file.subset_sha256 or file.sha256)[:32] + Path(file.name).suffix
        return self.cache / "weights" / name

    def _is_cached(self, file: HubFile) -> bool:
        """Hashing takes seconds, so a note of size and time stands for it until either changes."""
        cached = self._cached(file)
        if not cached.is_file():
            return False
        note, state = cached.with_suffix(".checked"), cached.stat()
        stamp = f"{state.st_size} {state.st_mtime_ns}".encode()
        if note.is_file() and note.read_bytes() == stamp:
            return True
        if sha256_of(cached) != (file.subset_sha256 or file.sha256):
            return False
        with suppress(OSError):  # A read-only cache is hashed at every start.
            note.write_bytes(stamp)
        return True

    def _in_folder(self, file: HubFile) -> Path:
        assert self.folder is not None
        places = [self.folder / file.repository / file.name, self.folder / file.name]
        for path in places:
            if path.is_file() and sha256_of(path) == file.sha256:
                return path
        raise SetupError(f"{places[0]} is missing or fails its checksum. {_by_hand(file)}")


def read_tensors(path: Path, pattern: str, int8: str | None = None) -> dict[str, Array]:
    """The tensors whose names match `pattern`; those that match `int8` quantised by row."""
    tensors = {}
    with safe_open(path, "numpy") as file:
        names = list(filter(re.compile(pattern).match, file.keys()))
    for name in names:
        with safe_open(path, "numpy") as file:  # Closing lets go of the pages that were read.
            tensors[name] = tensor = file.get_tensor(name)
        if int8 and re.match(int8, name):
            tensors[f"{name}.scale"] = scale = np.abs(tensor).max(axis=1) / np.float32(INT8_STEPS)
            tensors[name] = np.ascontiguousarray(np.rint(tensor / scale[:, None]).astype("i1").T)
    return tensors


def save_subset(source: Path, prefix: str, target: Path) -> None:
    save_file(read_tensors(source, re.escape(prefix)), target)


def _download(file: HubFile, partial: Path) -> Path:
    """The hub client's own copy if it has one, and else `partial`, completed."""
    from huggingface_hub import try_to_load_from_cache  # Slow to import, and needed only once.

    known = try_to_load_from_cache(file.repository, file.name, revision=file.revision)
    if isinstance(known, str) and sha256_of(Path(known)) == file.sha256:
        return Path(known)
    log.info("Fetching %s of %s. This happens once.", file.name, file.repository)
    for _ in range(2):  # What an earlier start left may be damaged.
        try:
            _resume(file, partial)
        except Exception as error:  # The hub's errors and its HTTP client's have no common base.
            raise SetupError(
                f"{file.repository} is not cached, and could not be downloaded "
                f"({getattr(error, 'strerror', None) or type(error).__name__}). "
                f"Start again with a network; the download resumes. Or: {_by_hand(file)}"
            ) from error
        if sha256_of(partial) == file.sha256:
            return partial
        partial.unlink()
    raise SetupError(f"The hub's {file.repository} fails its checksum. {_by_hand(file)}")


def _resume(file: HubFile, partial: Path) -> None:
    """`hf_hub_download` throws a partial file away, so this calls the function beneath it."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.file_download import http_get

    found = get_hf_file_metadata(hf_hub_url(file.repository, file.name, revision=file.revision))
    with partial.open("ab") as target:
        if found.size is None or target.tell() < found.size:
            http_get(found.location, target, resume_size=target.tell(), expected_size=found.size)


def _by_hand(file: HubFile) -> str:
    return (
        f"Save https://huggingface.co/{file.repository}/resolve/{file.revision}/{file.name} as "
        f"{file.repository}/{file.name} in a folder, and set RELATUM_WEIGHTS to that folder. "
        "To serve without it, name the other models, as in --only cat,cat-fast,spatial."
    )
