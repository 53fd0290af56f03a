"""Users' text files: read with errors that name the file and the line, and written safely."""

import csv
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from lxml import etree

from relatum.errors import FileError
from relatum.storage import replacing

_XML = etree.XMLParser(remove_comments=True, remove_pis=True)
_EMPTY_CELL = re.compile(r"\d\s*+[,;]\s*+[,;][\s,;]*+\S")
"""Between two numbers. Passing over it would move the later ones into other columns."""


class SeveralValues(FileError):
    """A file holds one JSON value after another, as JSON Lines do."""


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered from 1 as an editor shows them."""
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if text := line.strip():
                yield number, text


def number_rows(text: str | Iterable[str]) -> Iterator[tuple[int, list[float]]]:
    """Each line's numbers, with its own. It has none if it holds anything else.

    Spaces, commas or semicolons part the numbers. Where spaces or semicolons do, a comma within
    a number is its decimal mark. `#` starts a comment.
    """
    for number, line in enumerate(text.split("\n") if isinstance(text, str) else text, start=1):
        line = line.partition("#")[0].replace('"', "")
        words = line.replace(";", " ").split()
        if "," in line:
            words = [word.strip(",").replace(",", "." if len(words) > 4 else " ") for word in words]
            words = " ".join(words).split()
        if words:
            try:
                values = list(map(float, words))
            except ValueError:
                values = []
            has_hole = ("," in line or ";" in line) and _EMPTY_CELL.search(line)
            yield number, values if math.isfinite(sum(values)) and not has_hole else []


def csv_rows(
    path: Path, columns: tuple[str, ...], optional: tuple[str, ...] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """These columns of each row that is not blank, with its line number."""
    with open_text(path) as file:
        start = file.read(200)
        file.seek(0)
        reader = csv.reader(file, delimiter=max(",;\t", key=start.count), skipinitialspace=True)
        header = [name.strip().casefold() for name in next(filter(any, reader), [])]
        if missing := [name for name in columns if name.casefold() not in header]:
            raise FileError(
                f"{path}, line {reader.line_num}: no column {missing[0]}. "
                "The file must start with its header."
            )
        for row in filter(any, reader):
            cells = dict(zip(header, map(str.strip, row), strict=False))
            yield reader.line_num, {n: cells.get(n.casefold(), "") for n in columns + optional}


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        kind = SeveralValues if error.msg == "Extra data" else FileError
        raise kind(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from None
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not JSON that can be read ({error}).") from None


def read_xml(path: Path) -> Any:
    """The root element. Unlike Python's own parser, lxml reads any encoding that is declared."""
    try:
        return etree.fromstring(path.read_bytes().lstrip(), _XML)
    except etree.XMLSyntaxError as error:
        raise FileError(f"{path} is not XML: {error.msg}.") from None


@contextmanager
def rewriting(path: Path, like: Path | None = None) -> Iterator[TextIO]:
    """Replace a file in one step. A link stays a link, and a private file stays private.

    `like` is another file to take the permissions from.
    """
    with (
        replacing(path.resolve()) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        if (original := like or path).exists():
            shutil.copymode(original, scratch)
        yield file
        file.flush()
        os.fsync(file.fileno())


def printable(text: str) -> str:
    """Control characters spelt out, so that none reaches a terminal or a graph."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
