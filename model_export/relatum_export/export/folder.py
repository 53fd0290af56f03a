"""Writes a bundle's folder."""

import hashlib
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from relatum.bundle.bundle import Bundle, open_bundle
from relatum.bundle.manifest import MANIFEST, File, Manifest
from relatum.errors import FileError
from relatum.storage import replacing

_FOR_THE_GPU = ("backbone/", "visual.", "attributes.", "pooling.")


def write_bundle(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Write the whole bundle beside `folder`, then put it in the place of any earlier one."""
    if folder.exists() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise FileError(f"{folder} exists and is not a bundle. Choose another folder.")
    listed = {
        name: File(sha256=hashlib.sha256(data).hexdigest(), cpu_only=_is_cpu_only(name))
        for name, data in sorted(files.items())
    }
    fresh = folder.with_name(f".{uuid.uuid4().hex}")
    for name, data in files.items():
        (fresh / name).parent.mkdir(parents=True, exist_ok=True)
        (fresh / name).write_bytes(data)
    write_manifest(fresh, manifest.model_copy(update={"files": listed}))
    shutil.rmtree(folder, ignore_errors=True)
    fresh.rename(folder)
    return open_bundle(folder)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / MANIFEST) as scratch:
        scratch.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def files_of(bundle: Bundle) -> dict[str, bytes]:
    return {name: bundle.read(name) for name in bundle.manifest.files}


def _is_cpu_only(name: str) -> bool:
    return ".int8." in name or not name.startswith(_FOR_THE_GPU)
