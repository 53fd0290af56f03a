"""Opens users' text files, with errors that name the file and the line."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from relatum.errors import FileError


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered from 1 as an editor shows them."""
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if text := line.strip():
                yield number, text


def csv_rows(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    """These columns of each row that is not blank, with its line number."""
    with open_text(path) as file:
        reader = csv.reader(file, skipinitialspace=True)
        header = [name.strip().casefold() for name in next(filter(any, reader), [])]
        if missing := [name for name in columns if name.casefold() not in header]:
            raise FileError(
                f"{path}, line {reader.line_num}: no column {missing[0]}. "
                "The file must start with its header, and separate values by commas."
            )
        places = {name: header.index(name.casefold()) for name in columns}
        for row in filter(any, reader):
            cells = row + [""] * len(header)
            yield reader.line_num, {name: cells[place].strip() for name, place in places.items()}


def read_json(path: Path) -> Any:
    with open_text(path) as file:
        text = file.read()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise FileError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from None
