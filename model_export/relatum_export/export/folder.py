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

_KEPT = SHARED / "kept.txt"
_FOR_THE_GPU = ("backbone/", "text/", "visual.", "head.", "attributes.", "pooling.")


def write_bundle(
    folder: Path, manifest: Manifest, files: Mapping[str, bytes], name_shared: bool = False
) -> Bundle:
    """Write the whole bundle beside `folder`, then put it in the place of any earlier one.

    With `name_shared`, a file that is among the package's shared ones is named and not copied.
    """
    if folder.exists() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise FileError(f"{folder} exists and is not a bundle. Choose another folder.")
    fresh, listed = folder.with_name(f".{uuid.uuid4().hex}"), {}
    for name, data in sorted(files.items()):
        sha256 = hashlib.sha256(data).hexdigest()
        is_shared = name_shared and shared_path(name, sha256).exists()
        own = {"sha256": sha256, "cpu_only": _is_cpu_only(name), "shared": is_shared}
        listed[name] = manifest.files.get(name, File()).model_copy(update=own)
        if not is_shared:
            (fresh / name).parent.mkdir(parents=True, exist_ok=True)
            (fresh / name).write_bytes(data)
    write_manifest(fresh, manifest.model_copy(update={"files": listed}))
    shutil.rmtree(folder, ignore_errors=True)
    fresh.rename(folder)
    return open_bundle(folder)


def ship_bundles(bundles: Sequence[Bundle]) -> None:
    """Add or replace shipped models. Encoders' graphs, and any file held twice, are shared.

    So is all of a model that can be taught. Users' taught bundles name its files, which is why
    none of those is ever removed.
    """
    every = {bundle.manifest.name: bundle for bundle in (*find_bundles(), *bundles)}
    contents = {name: bundle.read_all() for name, bundle in every.items()}
    uses = Counter(file.sha256 for b in every.values() for file in b.manifest.files.values())
    kept = set(_KEPT.read_text().split()) if _KEPT.exists() else set()
    shared = {}
    for model, bundle in every.items():
        is_taught_from = bundle.manifest.scorer.kind == "any_words"
        for name, file in bundle.manifest.files.items():
            if is_taught_from or uses[file.sha256] > 1 or "/" in name:
                shared[path := shared_path(name, file.sha256)] = contents[model][name]
                kept |= {path.name} if is_taught_from else set()
    for path in SHARED.iterdir():
        if path.name not in kept:
            path.unlink()
    _KEPT.write_text("".join(f"{name}\n" for name in sorted(kept)))
    for path, data in shared.items():
        path.write_bytes(data)
    for model, bundle in every.items():
        write_bundle(SHIPPED / model, bundle.manifest, contents[model], name_shared=True)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / MANIFEST) as scratch:
        scratch.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _is_cpu_only(name: str) -> bool:
    return ".int8." in name or not name.startswith(_FOR_THE_GPU)
