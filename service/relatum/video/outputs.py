"""Writes each event as it closes, in the formats that the files' names ask for."""

import csv
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from relatum.files.results import ending_of
from relatum.files.tables import inert, show
from relatum.files.text import printable
from relatum.video.clip import Clip
from relatum.video.events import COLUMNS, Event
from relatum.video.film import Film, open_film
from relatum.video.scoring import Answer

ENDINGS = (".jsonl", ".csv", ".mp4")


class Outputs:
    def __init__(self, paths: Sequence[Path], clip: Clip, stack: ExitStack) -> None:
        """With no paths, events are printed. The files stay open for as long as `stack`."""
        self._films: list[Film] = []
        self._writers: list[Callable[[Event], object]] = [] if paths else [_print]
        for path in sorted(paths, key=lambda path: ending_of(path, ENDINGS) != ".mp4"):
            if (ending := ending_of(path, ENDINGS)) == ".mp4":
                self._films.append(stack.enter_context(open_film(path, clip)))
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            # Each line goes out at once, so that even a kill loses no event that has closed.
            file = stack.enter_context(path.open("w", buffering=1, encoding="utf-8", newline=""))
            self._writers.append(_csv_writer(file) if ending == ".csv" else _json_writer(file))

    def add(self, answer: Answer | None, changes: list[Event], settled: float) -> None:
        """Take a scored frame, and the events that it opened or closed."""
        for event in changes:
            for write in self._writers if event.end is not None else ():
                write(event)
        for film in self._films:
            film.add(answer, changes, settled)


def _print(event: Event) -> None:
    show(printable(str(event)))


def _json_writer(file: TextIO) -> Callable[[Event], object]:
    return lambda event: file.write(json.dumps(event.as_json()) + "\n")


def _csv_writer(file: TextIO) -> Callable[[Event], object]:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    return lambda event: writer.writerow(map(inert, event.as_row()))
