"""Finds the photo that each set of labels is for.

Names repeat from split to split and from camera to camera, so a name alone settles little.
Labels go with the photo beside them; failing that, with the one in the twin folder, whose path
ends most like theirs, as `images/val` does for `labels/val`; and only then with one that no
folder's name speaks against. Each step is a look-up in a table, so the time is linear.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from relatum.files.folders import Folder, place_of, split_of, stem_of

Place = tuple[str, ...]
_MOST_COMPARED = 8
"""With more claims and more photos of one name than this, they are in doubt, untried."""
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
"""Label Studio puts this before the name of each photo that it is given."""


class Match(NamedTuple):
    claims: list[int]
    photos: list[str]

    @property
    def is_clear(self) -> bool:
        """`a.jpg` and `a.png` in one folder are one picture, and share their labels."""
        return len(self.claims) == 1 == len({path.rpartition(os.sep)[0] for path in self.photos})


class _Folder(NamedTuple):
    path: str
    place: Place
    split: str | None
    ending: Place
    """The longest end of its place that a folder on the other side shares."""


class _File(NamedTuple):
    number: int
    name: str
    folder: _Folder


def pair(claims: Sequence[str], labels: Folder, photos: Folder, by_stem: bool) -> Iterator[Match]:
    """A claim is a label file's own path, or the path that a label file gives for a photo."""
    claimed, pictured = _places(claims), _places(photos.photos)
    wanting = _files(claims, _folders(claimed, pictured, labels.root), by_stem)
    above_photos = str(Path(photos.root).parent.parent)  # `--photos test/images` names a split.
    free = _files(photos.photos, _folders(pictured, claimed, above_photos), by_stem)
    may_pair = partial(_may_pair, any(claim.folder.ending for claim in wanting))
    for shared, spell in product(_SHARED, _SPELLINGS):
        groups: dict[Hashable, tuple[list[_File], list[_File]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((wanting, free) if wanting and free else ()):
            for file in files:
                if key := shared(file.folder):
                    groups[spell(file.name), key][side].append(file)
        paired, taken = set[int](), set[int]()
        for some, others in groups.values():
            if 0 < min(len(some), len(others)) <= _MOST_COMPARED:
                pairs = [(c, p) for c in some for p in others if may_pair(c.folder, p.folder)]
                if len(pairs) < len(some) * len(others):
                    some, others = (sorted({both[side] for both in pairs}) for side in (0, 1))
            if some and others:
                paired.update(numbers := [claim.number for claim in some])
                taken.update(photo.number for photo in others)
                yield Match(numbers, [photos.photos[photo.number] for photo in others])
        wanting = [claim for claim in wanting if claim.number not in paired]
        free = [photo for photo in free if photo.number not in taken]


_SHARED: tuple[Callable[[_Folder], Hashable], ...] = (
    lambda folder: folder.path,
    lambda folder: folder.ending,
    lambda folder: folder.split,
    lambda folder: True,
)
"""What a claim and its photo must share besides a name, from the most telling to the least."""


def _may_pair(has_twins: bool, claim: _Folder, photo: _Folder) -> bool:
    """Where some folders have twins, the others can only be matched with their own subfolders."""
    if claim.place == photo.place:
        return True
    if len({claim.split, photo.split} - {None}) > 1:
        return False
    if photo.ending:
        return claim.ending == photo.ending
    if claim.ending:
        return photo.place[: len(claim.place)] == claim.place
    return not has_twins or all(map(str.__eq__, claim.place, photo.place))


def _places(paths: Sequence[str]) -> dict[str, Place]:
    """By folder. Each starts with a mark, so that a whole place is never the end of another."""
    folders = {path.rpartition(os.sep)[0] for path in paths}
    return {folder: ("/", *place_of(folder)) for folder in folders}


def _folders(ours: dict[str, Place], theirs: dict[str, Place], root: str) -> dict[str, _Folder]:
    """Twins part ways at one depth. Below it, `monday/cam1` is no twin of `tuesday/cam1`."""
    shared = {ending for place in theirs.values() for ending in _endings(place)}
    endings = {
        place: next((ending for ending in _endings(place) if ending in shared), ())
        for place in ours.values()
    }
    starts = {place[: -len(ending)] for place, ending in endings.items() if ending}
    for place, ending in endings.items():
        if any(place[:length] in starts for length in range(len(place) - len(ending))):
            endings[place] = ()
    return {
        path: _Folder(path, place, split_of(path.removeprefix(root)), endings[place])
        for path, place in ours.items()
    }


def _endings(place: Place) -> Iterator[Place]:
    return (place[start:] for start in range(len(place)))


def _files(paths: Sequence[str], folders: dict[str, _Folder], by_stem: bool) -> list[_File]:
    parts = (path.rpartition(os.sep) for path in paths)
    return [
        _File(number, stem_of(name) if by_stem else name, folders[folder])
        for number, (folder, _, name) in enumerate(parts)
    ]


def _loosely(name: str) -> str:
    """Windows ignores case, and macOS stores an accent apart from its letter."""
    return _UPLOAD_PREFIX.sub("", unicodedata.normalize("NFC", name).casefold())


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, _loosely)
