"""Finds the photo that each set of labels is for.

Names repeat from split to split and from camera to camera, so a name alone settles little.
Labels go with the photo beside them; failing that, with the one in the twin folder, as
`labels/val` is to `images/val`; and only then with one that no folder's name speaks against.
Each step is a look-up in a table, so the time is linear.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from relatum.files.folders import Folder, place_of, split_of, stem_of

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
"""Label Studio puts this before the name of each photo that it is given."""


class Match(NamedTuple):
    claims: list[int]
    photos: list[str]

    @property
    def is_clear(self) -> bool:
        """`a.jpg` and `a.png` in one folder are one picture, and share their labels."""
        return len(self.claims) == 1 == len({path.rpartition(os.sep)[0] for path in self.photos})


class _File(NamedTuple):
    number: int
    folder: str
    name: str
    place: tuple[str, ...]
    split: str | None


def pair(claims: Sequence[str], labels: Folder, photos: Folder, by_stem: bool) -> Iterator[Match]:
    """A claim is a label file's own path, or the path that a label file gives for a photo."""
    above_photos = str(Path(photos.root).parent.parent)
    wanting = _files(claims, labels.root, by_stem)
    free = _files(photos.photos, above_photos, by_stem)
    claimed, pictured = ({file.place for file in files} for files in (wanting, free))
    is_mirrored = not claimed.isdisjoint(pictured)

    def may_pair(claim: _File, photo: _File) -> bool:
        if claim.place == photo.place:
            return True
        if photo.place in claimed or len({claim.split, photo.split} - {None}) > 1:
            return False
        if claim.place in pictured:
            return photo.place[: len(claim.place)] == claim.place
        return not is_mirrored or all(map(str.__eq__, claim.place, photo.place))

    for key in _keys(max(map(len, claimed), default=0)):
        if not (wanting and free):
            return
        groups: dict[Hashable, tuple[list[_File], list[_File]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((wanting, free)):
            for file in files:
                groups[key(file)][side].append(file)
        matches = []
        for some, others in groups.values():
            if len(some) == 1:
                others = [photo for photo in others if may_pair(some[0], photo)]
            elif len(others) == 1:
                some = [claim for claim in some if may_pair(claim, others[0])]
            if some and others:
                matches.append((some, others))
                yield Match([c.number for c in some], [photos.photos[p.number] for p in others])
        paired, taken = ({f.number for match in matches for f in match[side]} for side in (0, 1))
        wanting = [claim for claim in wanting if claim.number not in paired]
        free = [photo for photo in free if photo.number not in taken]


def _files(paths: Sequence[str], root: str, by_stem: bool) -> list[_File]:
    files = []
    for number, path in enumerate(paths):
        folder, _, name = path.rpartition(os.sep)
        name = stem_of(name) if by_stem else name
        split = split_of(folder.removeprefix(root))
        files.append(_File(number, folder, name, place_of(folder), split))
    return files


def _keys(depth: int) -> Iterator[Callable[[_File], Hashable]]:
    """What a claim and its photo must share, from the most telling to the least."""
    yield lambda file: (file.name, file.folder)
    yield lambda file: (file.name, file.place)
    for spell in (str, _loosely):
        for words in range(depth, 0, -1):
            yield partial(_by_ending, spell, words)
        yield partial(_by_split, spell)
        yield partial(_by_ending, spell, 0)


def _by_ending(spell: Callable[[str], str], words: int, file: _File) -> Hashable:
    return spell(file.name), file.place[-words:] if words else ()


def _by_split(spell: Callable[[str], str], file: _File) -> Hashable:
    return (spell(file.name), file.split) if file.split else file


def _loosely(name: str) -> str:
    """Windows ignores case, and macOS stores an accent apart from its letter."""
    return _UPLOAD_PREFIX.sub("", unicodedata.normalize("NFC", name).casefold())
