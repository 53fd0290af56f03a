"""Responses as CSV, and as a table for a terminal."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from rich.console import Console
from rich.progress import Progress, ProgressColumn
from rich.table import Table
from rich.text import Text

from relatum.contract import Entity, Notice, Response
from relatum.files.text import printable

_BOX = [f"box_{number}" for number in range(4)]
_ENTITY = ["index", "label", "id", *_BOX]
COLUMNS = [
    "scene",
    *(f"subject_{name}" for name in _ENTITY),
    "predicate",
    *(f"object_{name}" for name in _ENTITY),
    "score",
    "warnings",
]


def write_csv(responses: Iterable[Response], file: TextIO) -> None:
    """A row for each triplet. An attribute is a row with the predicate `is`.

    What `find` matched is ranked over all the scenes.
    """
    writer, matches = csv.writer(file), list[list[Any]]()
    writer.writerow(COLUMNS)
    for response in responses:
        warnings = " ".join(map(describe, response.warnings))
        rows = ([*map(inert, [*row, warnings])] for row in _rows(response))
        (writer.writerows if response.found is None else matches.extend)(rows)
    writer.writerows(sorted(matches, key=lambda row: -row[COLUMNS.index("score")]))


def _rows(response: Response) -> Iterator[list[object]]:
    def cells(entity: Entity) -> list[object]:
        return [entity.index, entity.label, entity.id, *entity.model_dump()["box"]]

    for found in response.triplets:
        yield [
            response.id,
            *cells(found.subject),
            found.predicate,
            *cells(found.object),
            found.score,
        ]
    for state in response.attributes or []:
        yield [
            response.id,
            *cells(state.subject),
            "is",
            None,
            state.attribute,
            *[None] * 5,
            state.score,
        ]


def inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if is_formula else cell


def describe(notice: Notice) -> str:
    return f"{notice.field}: {notice.message}"


def show(content: Table | str) -> None:
    """Print to standard output. A character that the terminal lacks is spelt out."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    Console().print(
        Text(content) if isinstance(content, str) else content, soft_wrap=isinstance(content, str)
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def progress_bar(*more: ProgressColumn) -> Progress:
    """On standard error, if that is a terminal."""
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        *more,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    )


def print_response(response: Response) -> None:
    """A table on standard output, and warnings on standard error."""

    def name(entity: Entity) -> Text:
        label = f"{printable(entity.label)} " if entity.label else ""
        return Text.assemble(label, (f"#{entity.index}", "dim"))

    table = Table("score", "subject", "predicate", "object", box=None, pad_edge=False)
    for found in response.triplets:
        predicate = Text(printable(found.predicate), "bold")
        table.add_row(f"{found.score:.3f}", name(found.subject), predicate, name(found.object))
    for state in response.attributes or []:
        attribute = Text(printable(state.attribute))
        table.add_row(f"{state.score:.3f}", name(state.subject), Text("is", "bold"), attribute)
    if response.objects is not None and response.camera is None:
        found_objects = (f"{name(item).plain} ({item.score:.2f})" for item in response.objects)
        show(f"Detected: {', '.join(found_objects) or 'nothing. Lower --detect-min-score'}.")
    show(table if table.rows else "No triplets.")
    for number, pattern in enumerate(response.found or (), start=1):
        without = ", ".join(f"#{index}" for index in pattern.without) or "none"
        show(f"Pattern {number}: {pattern.count} matched. Subjects without a match: {without}.")
    for notice in response.warnings:
        print(f"Warning: {printable(describe(notice))}", file=sys.stderr)
