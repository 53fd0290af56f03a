"""Opens the file, folder or pipe that a user names, as a data set of scenes."""

import gc
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from relatum.errors import FileError
from relatum.files.folders import Folder, absolute, is_photo
from relatum.files.formats import RELATUM, YOLO, Format, format_of, load, requests, suffix_of
from relatum.files.hints import Hints
from relatum.files.labels import read_folder, scene_for, with_listed_photos
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry
from relatum.files.text import numbered_lines, printable

STANDARD_INPUT = Path("-")
_NOT_A_SOURCE = {
    "mp4|mov|m4v|mkv|webm|avi|mpe?g|wmv": "is a video. Use `relatum video`",
    "zip|tar|t?gz|7z|rar": "is an archive. Unpack it, and name its folder",
    "ya?ml|names": "holds class names. Name the data set's folder",
}


@dataclass(frozen=True)
class DataSet:
    scenes: Callable[[], Iterable[SceneEntry]]
    """Any number of times. JSON Lines are streamed; the other formats are held in memory."""
    reading: Reading
    is_requests: bool = False
    """False where the scenes were made from another tool's files."""


@contextmanager
def open_data_set(source: Path, hints: Hints) -> Iterator[DataSet]:
    """A pipe can be read only once, so it is copied. Its paths start from the current folder."""
    with ExitStack() as stack:
        if source.is_dir():
            read = partial(_folder, source)
        elif source.is_file() and source.parent not in (Path("/dev"), Path("/dev/fd")):
            read = partial(_file, source, source.name, source.parent)
        else:
            copy = Path(stack.enter_context(TemporaryDirectory()), "input")
            piped = nullcontext(sys.stdin.buffer) if source == STANDARD_INPUT else source.open("rb")
            with piped as stream, copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            read = partial(_file, copy, "the piped input", Path())
        # The collector would spend more time on these millions of small objects than reading does.
        gc.disable()
        try:
            data = read(hints)
            gc.freeze()
            stack.callback(gc.unfreeze)
        except FileError as error:  # It may quote any file's name.
            raise FileError(printable(str(error))) from None
        finally:
            gc.enable()
        yield data


def one_photo(photo: Path | None, objects: Path | None, hints: Hints) -> DataSet:
    """A data set of one scene, from a file of labels in any format."""
    photos = Folder(photo.parent if photo else Path(), only=photo)
    reading = Reading(hints, Folder(objects.parent if objects else Path()), photos)
    scene, kind = SceneEntry(None, str(photo), photo=photo), RELATUM
    if objects:
        file = LabelFile(Path(absolute(objects)), str(objects), load(objects))
        kind = _required_format(file, reading)
        if not (photo or kind.is_for_one_photo):
            raise FileError(f"{objects} can hold many photos' boxes. Name the photo.")
        reading.note("Format", kind.title)
        scenes = list(kind.read(file, reading))
        scene = scenes[0] if kind.is_for_one_photo else scene_for(file, scenes, reading)
        scene = replace(scene, photo=photo or scene.photo)
    scenes = [scene.checked().without_truth()]
    return DataSet(lambda: scenes, reading, kind is RELATUM)


def scene_of(photo: Path | None, objects: Path | None, hints: Hints | None = None) -> SceneEntry:
    (scene,) = one_photo(photo, objects, hints or Hints()).scenes()
    return scene


def _folder(path: Path, hints: Hints) -> DataSet:
    labels = Folder(path)
    reading = Reading(hints, labels, Folder(hints.photos) if hints.photos else labels)
    scenes = read_folder(reading)
    return DataSet(lambda: scenes, reading)


def _file(path: Path, name: str, folder: Path, hints: Hints) -> DataSet:
    for suffixes, advice in _NOT_A_SOURCE.items():
        if re.fullmatch(suffixes, path.suffix[1:].lower()):
            raise FileError(f"{path} {advice}.")
    if is_photo(path.name):
        raise FileError(f"{path} is one photo. Name its folder, or use `relatum predict`.")
    beside = Path(absolute(folder))
    has_no_photos = beside.name.lower() in ("annotations", "gt", "det")
    photos = Folder(hints.photos or (beside.parent if has_no_photos else folder))
    reading = Reading(hints, Folder(folder), photos)
    if _is_json_lines(path):
        return _requests(lambda: requests.read_lines(path, name, folder), reading)
    file = LabelFile(beside / path.name, name, load(path))
    if (kind := _required_format(file, reading)) is RELATUM:
        return _requests(lambda: requests.read_many(file.content, name, folder), reading)
    if kind.is_for_one_photo:
        raise FileError(f"{path} holds one photo's labels. Name its folder.")
    reading.note("Format", kind.title)
    scenes = with_listed_photos([(file.path, scene) for scene in kind.read(file, reading)], reading)
    return DataSet(lambda: scenes, reading)


def _requests(scenes: Callable[[], Iterable[SceneEntry]], reading: Reading) -> DataSet:
    reading.note("Format", "Relatum requests")
    return DataSet(scenes, reading, is_requests=True)


def _is_json_lines(path: Path) -> bool:
    """By how the file starts, since its name often says otherwise."""
    if path.suffix.lower() == ".xml":
        return False
    lines = (line for _, line in numbered_lines(path))
    first, second = next(lines, ""), next(lines, "")
    if first.startswith("{") and first.endswith("}"):
        return bool(second) or not (path.suffix.lower() == ".json" or '"annotations"' in first)
    is_one_value = re.match(r"\[\s*([{\]]|$)|\{$", first)
    return not first or not (is_one_value or path.suffix.lower() == suffix_of(path))


def _required_format(file: LabelFile, reading: Reading) -> Format:
    """Text and JSON that are nothing else get the errors of the likeliest format."""
    kind = format_of(file, reading)
    if kind is None and suffix_of(file.path) == ".txt":
        return YOLO
    if kind is None and requests.may_be(file.content):
        return RELATUM
    if kind is None:
        raise FileError(f"{file.name} is in no format that Relatum reads. --help lists them.")
    return kind
