"""Lists a data set's files, and reads what its folders' names say.

Paths are absolute, and plain text: `pathlib` would take most of the time for 100,000 of them.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".pjpeg", ".mpo", ".png", ".apng", ".gif"),
    *(".webp", ".avif", ".heic", ".heif", ".hif", ".bmp", ".dib", ".tif", ".tiff"),
)
_NO_DATA = {"__MACOSX", "@eaDir", "ImageSets", "SegmentationClass", "SegmentationObject"}
"""Folders of thumbnails, and Pascal VOC's lists and masks, whose files are named like photos."""
_ROLES = re.compile(
    "(jpe?g|png|jpegimage|image|img|photo|picture|pic|frame|label|annotation|annot|ann|instance"
    "|data|obj|xml|txt|json|yolo|voc|coco|default)s?"
)
"""Words that say what kind of file a folder holds, and not which part of the data set."""
_SPLITS = {"train", "val", "test"}
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class Folder:
    """The files below a folder, which is listed only if they are asked for."""

    def __init__(self, path: Path, only: Path | None = None) -> None:
        """With `only`, that is taken to be the one photo in the folder."""
        self.path, self.only = path, only
        self.root = absolute(path)
        if only:
            self.photos = [absolute(only)]

    @cached_property
    def files(self) -> list[str]:
        """Hidden files are left out. A linked folder is followed, unless it was seen already."""
        files, seen = [], set(map(str, self.path.resolve().parents))
        folders = deque([self.root])
        while folders:
            if (real := os.path.realpath(folder := folders.popleft())) in seen:
                continue
            seen.add(real)
            with os.scandir(folder) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name):
                    if entry.name.startswith(".") or entry.name in _NO_DATA:
                        continue
                    if not entry.is_dir():
                        files.append(entry.path)
                    elif entry.is_symlink():
                        folders.append(entry.path)
                    else:
                        folders.appendleft(entry.path)
        return sorted(files)

    @cached_property
    def photos(self) -> list[str]:
        return [path for path in self.files if is_photo(path)]

    @cached_property
    def stems(self) -> set[str]:
        return set(map(stem_of, self.photos))

    def name_of(self, path: str) -> str:
        """A file's path within this folder, fit to be a scene's id."""
        name = path.removeprefix(self.root.rstrip(os.sep) + os.sep).replace(os.sep, "/")
        return os.fsencode(name).decode(errors="backslashreplace")


def absolute(path: Path | str) -> str:
    """Links stay as they are: a photo's labels lie beside the link, and not beside its target."""
    return os.path.abspath(path)  # noqa: PTH100


def exists(path: Path | str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Unlike pathlib's, it takes any text.


def located(folder: Path, name: str | Path) -> Path:
    """A path that is absolute or relative to `folder`, with either kind of slash."""
    written = folder / name
    if "\\" not in str(name) or exists(written):
        return written
    return folder / str(name).replace("\\", "/")


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


def stem_of(path: str) -> str:
    """The same for `a.jpg`, `a.txt` and `a.jpg.json`."""
    stem = path.rpartition(os.sep)[2].rpartition(".")[0]
    return stem.rpartition(".")[0] if is_photo(stem) else stem


def numbers_in(path: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", stem_of(path))]


def in_order(frames: Iterable[str]) -> list[str]:
    """`2.jpg` comes before `10.jpg`."""
    return sorted(frames, key=lambda path: (numbers_in(path), path))


def frame_numbers(frames: Sequence[str], wanted: Iterable[int]) -> Sequence[int]:
    """From 1: by the number in each name, where that fits the `wanted` ones, and else in order."""
    named = [(numbers_in(path) or [-1])[-1] for path in frames]
    numbers = [number + (0 in named[:1]) for number in named]
    distinct = set(numbers)
    lacking = max((number for number in wanted if number not in distinct), default=None)
    fits = lacking is None or lacking > len(frames)
    if fits and len(distinct) == len(frames) and -1 not in named:
        return numbers
    return range(1, len(frames) + 1)


def place_of(folder: str) -> tuple[str, ...]:
    """What tells a folder apart: `images/val2017` and `val2017/labels` are one place."""
    return tuple(filter(None, (" ".join(_words(name)) for name in Path(folder).parts)))


def topic_of(folder: str) -> list[str]:
    """The words in a path that name neither a kind of file, nor a split, nor a number."""
    return [word for word in _words(folder) if word not in _SPLITS and not word.isdigit()]


def split_of(folder: str) -> str | None:
    """The innermost of these folders that is named for a split, such as `obj_train_data`."""
    names = [name for name in Path(folder).parts if not topic_of(name)]
    return next((word for word in _words(" ".join(names))[::-1] if word in _SPLITS), None)


@lru_cache(maxsize=4096)
def _words(text: str) -> list[str]:
    words = re.findall(r"\d+|[^\W\d_]+", text.casefold())
    return [_SPELLINGS.get(word, word) for word in words if not _ROLES.fullmatch(word)]
