"""What the readers of one data set share: its folders, its class names, and what they found."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from relatum.errors import FileError
from relatum.files.classes import Classes, classes_among, covers, may_hold_names, read_classes
from relatum.files.folders import Folder, frame_numbers, in_order, is_photo
from relatum.files.hints import ClassIds, Hints
from relatum.files.scenes import SceneEntry, Shape, gather

FOLDERS_ABOVE = 2
"""How far above a data set its class names may lie: `data.yaml` is that far from `labels/val`."""


class LabelFile(NamedTuple):
    path: Path
    name: str
    """For messages: its path within the data set."""
    content: Any
    """Text, a JSON value or an XML element, as its name's ending says."""


class Reading:
    def __init__(self, hints: Hints, labels: Folder, photos: Folder) -> None:
        self.hints, self.labels, self.photos = hints, labels, photos
        self.findings: dict[str, dict[str, None]] = defaultdict(dict)
        """By topic, what a user should know of how their files were read."""
        self.used: set[str] = set()
        """The files that were read."""
        self._classes: dict[Path, Classes | None] = {}

    def note(self, topic: str, finding: object) -> None:
        self.findings[topic][str(finding)] = None

    def classes_for(self, folder: Path) -> Classes | None:
        """From `--names`, or else from the nearest file beside these labels or above them."""
        if self.hints.names:
            return self._named
        root = Path(self.labels.root)
        for above in (folder, *folder.parents):
            if above.is_relative_to(root) and (classes := self._classes_in(above)):
                return classes
        for above in root.parents[:FOLDERS_ABOVE]:
            classes = self._classes_in(above)
            if classes and covers(classes, root.relative_to(above)):
                return classes
        return None

    def names_of(self, classes: Classes, ids: ClassIds) -> dict[str, str]:
        """Each class's name by its number. `ids` is how the format counts, unless the user says."""
        self.used.add(str(classes.path.absolute()))
        shown = self.hints.names or os.path.relpath(classes.path)
        if classes.has_own_ids and not self.hints.class_ids:
            self.note("Class names", shown)
            return classes.names
        ids = self.hints.class_ids or ids
        self.note("Class names", f"{shown} ({ids.replace('-', ' ').replace('coco', 'COCO ids')})")
        return classes.numbered(ids)

    def clip(
        self, file: LabelFile, shapes: Mapping[int, Iterable[Shape]], **frame: Any
    ) -> Iterator[SceneEntry]:
        """A scene for each frame of a clip, from a file of tracks' shapes by frame from 1."""
        frames = in_order(self._photo_folders[self._frames_folder(file)])
        photos = dict(zip(frame_numbers(frames, shapes.keys()), frames, strict=True))
        for number in sorted(photos.keys() | shapes.keys()):
            where, photo = f"{file.name}, frame {number}", photos.get(number)
            scene = gather(number, where, shapes.get(number, ()), photo, **frame)
            yield scene if photo else scene.failed("no photo is this frame")

    def _frames_folder(self, file: LabelFile) -> str:
        if self.photos.only:
            return self.photos.root
        clip = file.path.parent
        clip = clip.parent if clip.name in ("gt", "det") else clip
        named = self._folders_by_name
        found = named.get(file.path.stem) or named.get(clip.name) or list(self._photo_folders)
        found = [folder for folder in found if Path(folder).is_relative_to(clip)] or found
        if len(found) != 1:
            raise FileError(
                f"{file.path} holds tracks, and {len(found)} folders could hold their frames. "
                "Name one with --photos."
            )
        return found[0]

    @cached_property
    def _named(self) -> Classes | None:
        return read_classes(self.hints.names) if self.hints.names else None

    def _classes_in(self, folder: Path) -> Classes | None:
        if folder not in self._classes:
            names = os.listdir(folder) if os.access(folder, os.R_OK) else []  # noqa: PTH208
            self._classes[folder] = classes_among(
                [folder / name for name in names if may_hold_names(name) and name[0] != "."]
            )
        return self._classes[folder]

    @cached_property
    def _photo_folders(self) -> dict[str, list[str]]:
        folders = defaultdict(list)
        for path in filter(is_photo, self.photos.files):
            folders[path.rpartition(os.sep)[0]].append(path)
        return folders

    @cached_property
    def _folders_by_name(self) -> dict[str, list[str]]:
        """A clip's frames are in a folder that is named for it, or in that folder's `img1`."""
        named = defaultdict(list)
        for folder in self._photo_folders:
            for name in Path(folder).parts[-2:]:
                named[name].append(folder)
        return named
