"""Writes a bundle's folder."""

import hashlib
import shutil
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from relatum.bundle.bundle import SHARED, SHIPPED, Bundle, find_bundles, open_bundle, shared_path
from relatum.bundle.manifest import MANIFEST, File, Manifest
from relatum.errors import FileError
from relatum.storage import replacing

_FOR_THE_GPU = ("backbone/", "text/", "visual.", "head.", "attributes.", "pooling.")


def write_bundle(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Write the whole bundle beside `folder`, then put it in the place of any earlier one."""
    if folder.exists() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise FileError(f"{folder} exists and is not a bundle. Choose another folder.")
    listed = {
        name: File(
            sha256=hashlib.sha256(data).hexdigest(),
            cpu_only=_is_cpu_only(name),
            **manifest.files.get(name, File()).model_dump(include={"tensors", "int8"}),
        )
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


def ship_bundles(bundles: Sequence[Bundle]) -> None:
    """Add or replace shipped models. Encoders' graphs, and any file held twice, are shared."""
    every = {bundle.manifest.name: bundle for bundle in (*find_bundles(), *bundles)}
    contents = {name: bundle.read_all() for name, bundle in every.items()}
    uses = Counter(file.sha256 for b in every.values() for file in b.manifest.files.values())
    shutil.rmtree(SHARED, ignore_errors=True)
    SHARED.mkdir()
    for model, bundle in every.items():
        written = write_bundle(SHIPPED / model, bundle.manifest, contents[model])
        files = dict(written.manifest.files)
        for name, file in files.items():
            if uses[file.sha256] > 1 or "/" in name:
                written.path(name).replace(shared_path(name, file.sha256))
                files[name] = file.model_copy(update={"shared": True})
        for key in bundle.manifest.encoders:
            (written.folder / key).rmdir()
        write_manifest(written.folder, written.manifest.model_copy(update={"files": files}))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / MANIFEST) as scratch:
        scratch.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _is_cpu_only(name: str) -> bool:
    return ".int8." in name or not name.startswith(_FOR_THE_GPU)
