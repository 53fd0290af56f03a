"""Finds bundles on disk, and refuses any that is damaged or too new."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from relatum.bundle.manifest import FORMAT_VERSION, MANIFEST, Manifest
from relatum.errors import BundleError
from relatum.runtime.session import Runtime, Session
from relatum.scene.labels import Vocabulary

SHIPPED = Path(__file__).parent.parent / "models"
LABELS = "labels.json"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    def __contains__(self, name: str) -> bool:
        return name in self.manifest.files

    def read(self, name: str) -> bytes:
        """A file's bytes, checked against the manifest."""
        if name not in self:
            raise _damaged(self.folder, f"its manifest doesn't list {name}")
        try:
            data = (self.folder / name).read_bytes()
        except OSError as error:
            raise _damaged(self.folder, f"{name} cannot be read ({error.strerror})") from None
        if hashlib.sha256(data).hexdigest() != self.manifest.files[name].sha256:
            raise _damaged(self.folder, f"{name} doesn't match its checksum")
        return data

    def session(self, name: str, runtime: Runtime) -> Session:
        return runtime.open(self.read(name), cpu_only=self.manifest.files[name].cpu_only)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.model_validate_json(self.read(LABELS))


def find_bundles(path: Path | None = None) -> list[Bundle]:
    """Open a bundle, or every bundle in a folder; by default, the shipped ones."""
    path = path or SHIPPED
    folders = [path] if _is_bundle(path) else sorted(filter(_is_bundle, path.glob("[!.]*/")))
    if not folders:
        raise BundleError(f"{path} is neither a bundle nor a folder of bundles: no {MANIFEST}.")
    bundles: dict[str, Bundle] = {}
    for bundle in map(open_bundle, folders):
        first = bundles.setdefault(bundle.manifest.name, bundle)
        if first is not bundle:
            raise BundleError(
                f"{first.folder} and {bundle.folder} are both named {first.manifest.name!r}. "
                "Remove one, or change its name."
            )
    return list(bundles.values())


def _is_bundle(folder: Path) -> bool:
    """A bundle that lost its manifest counts, so that it is reported and not passed over."""
    return (folder / MANIFEST).exists() or (folder / LABELS).exists()


def open_bundle(folder: Path) -> Bundle:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BundleError(
                f"The bundle {folder} has format version {fields['format_version']}, newer than "
                f"the {FORMAT_VERSION} that this release reads. Upgrade Relatum."
            )
        bundle = Bundle(folder, Manifest.model_validate(fields))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
    for name in bundle.manifest.files:
        bundle.read(name)
    return bundle


def _damaged(folder: Path, reason: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {reason}. Copy or export it again.")
