"""Finds bundles on disk, and refuses any that is damaged or too new."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from relatum.arrays import Array
from relatum.bundle.manifest import FORMAT_VERSION, MANIFEST, Manifest, migrated
from relatum.errors import BundleError, SetupError, suggest
from relatum.runtime.session import Runtime, Session
from relatum.scene.labels import Vocabulary
from relatum.storage import digest

SHIPPED = Path(__file__).parent.parent / "models"
SHARED = SHIPPED / "shared"
"""Files that several shipped bundles have in common, each under its checksum."""
LABELS = "labels.json"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @property
    def checksum(self) -> str:
        """Of the files alone, so that a migration of the manifest leaves it as it was."""
        return digest(sorted((name, file.sha256) for name, file in self.manifest.files.items()))

    def encoder_identity(self, key: str) -> tuple[str, ...]:
        """Encoders with one identity compute the same features. Camera memory stores a hash."""
        weights, files = self.manifest.encoders[key].weights, self.manifest.files
        graphs = [files[name].sha256 for name in sorted(files) if name.startswith(f"{key}/")]
        return (weights.sha256 if weights else "", *graphs)

    def path(self, name: str) -> Path:
        file = self.manifest.files[name]
        return shared_path(name, file.sha256) if file.shared else self.folder / name

    def read(self, name: str) -> bytes:
        """A file's bytes, checked against the manifest."""
        if name not in self.manifest.files:
            raise self.damaged(f"its manifest doesn't list {name}")
        try:
            data = self.path(name).read_bytes()
        except OSError as error:
            raise self.damaged(f"{name} cannot be read ({error.strerror})") from None
        if hashlib.sha256(data).hexdigest() != self.manifest.files[name].sha256:
            raise self.damaged(f"{name} doesn't match its checksum")
        return data

    def read_all(self) -> dict[str, bytes]:
        return {name: self.read(name) for name in self.manifest.files}

    def session(
        self, name: str, runtime: Runtime, weights: Mapping[str, Array] | None = None
    ) -> Session:
        """A graph that is given `weights`, even none, is an encoder's, and gets every core."""
        graph, cpu_only = self.read(name), self.manifest.files[name].cpu_only
        return runtime.open(graph, weights=weights, cpu_only=cpu_only, heavy=weights is not None)

    def damaged(self, reason: str) -> BundleError:
        return _damaged(self.folder, reason)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.model_validate_json(self.read(LABELS))


def shared_path(name: str, sha256: str) -> Path:
    return SHARED / f"{sha256[:12]}.{Path(name).name}"


def find_bundles(places: Sequence[Path] = (), only: Sequence[str] = ()) -> list[Bundle]:
    """Open the bundles in `places`, by default the shipped ones, and keep those named in `only`."""
    return [*map(_checked, list_bundles(places, only).values())]


def list_bundles(places: Sequence[Path] = (), only: Sequence[str] = ()) -> dict[str, Bundle]:
    """The same by name, with no file read but their manifests."""
    bundles: dict[str, Bundle] = {}
    for folder in dict.fromkeys(f for place in places or [SHIPPED] for f in _folders(place)):
        bundle = _unchecked(folder)
        first = bundles.setdefault(bundle.manifest.name, bundle)
        if first is not bundle:
            raise BundleError(
                f"{first.folder} and {bundle.folder} are both named {first.manifest.name!r}. "
                "Remove one, or change its name."
            )
    for name in only:
        if name not in bundles:
            raise SetupError(f"only: no model is named {name!r}. {suggest(name, bundles)}")
    return {name: bundles[name] for name in only or bundles}


def _folders(place: Path) -> list[Path]:
    """A place is a bundle, a folder of bundles, or else a shipped model's name."""
    if _is_bundle(place):
        return [place]
    folders = sorted(filter(_is_bundle, place.glob("[!.]*/")))
    if not folders and not _is_bundle(SHIPPED / place):
        raise BundleError(f"{place} is neither a bundle nor a folder of bundles: no {MANIFEST}.")
    return folders or [SHIPPED / place]


def _is_bundle(folder: Path) -> bool:
    """A bundle that lost its manifest counts, so that it is reported and not passed over."""
    return (folder / MANIFEST).exists() or (folder / LABELS).exists()


def open_bundle(folder: Path) -> Bundle:
    return _checked(_unchecked(folder))


def _unchecked(folder: Path) -> Bundle:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BundleError(
                f"The bundle {folder} has format version {fields['format_version']}, newer than "
                f"the {FORMAT_VERSION} that this release reads. Upgrade Relatum."
            )
        return Bundle(folder, Manifest.model_validate(migrated(fields)))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read ({error})") from None


def _checked(bundle: Bundle) -> Bundle:
    for name in bundle.manifest.files:
        bundle.read(name)
    return bundle


def _damaged(folder: Path, reason: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {reason}. Copy or export it again.")
