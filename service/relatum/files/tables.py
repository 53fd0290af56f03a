"""Responses as CSV, and as a table for a terminal."""

import csv
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from relatum.contract import Entity, Response

_BOX = [f"box_{number}" for number in range(4)]
_ENTITY = ["index", "label", "id", *_BOX]
COLUMNS = [
    "scene",
    *(f"subject_{name}" for name in _ENTITY),
    "predicate",
    *(f"object_{name}" for name in _ENTITY),
    "score",
]


def write_csv(responses: Iterable[Response], file: TextIO) -> None:
    """A row for each triplet. An attribute is a row with the predicate `is`."""
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for response in responses:
        writer.writerows(map(_inert, row) for row in _rows(response))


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


def _inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if is_formula else cell


def printable(text: str) -> str:
    """Control characters spelt out, so that none reaches a terminal or a graph."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_response(response: Response) -> None:
    """A table on standard output, and warnings on standard error."""

    def name(entity: Entity) -> Text:
        return Text.assemble(printable(entity.label or ""), (f" #{entity.index}", "dim"))

    table = Table("score", "subject", "predicate", "object", box=None, pad_edge=False)
    for found in response.triplets:
        predicate = Text(printable(found.predicate), "bold")
        table.add_row(f"{found.score:.3f}", name(found.subject), predicate, name(found.object))
    for state in response.attributes or []:
        attribute = Text(printable(state.attribute))
        table.add_row(f"{state.score:.3f}", name(state.subject), Text("is", "bold"), attribute)
    Console().print(table if table.rows else "No triplets.")
    for notice in response.warnings:
        print(f"Warning: {notice.field}: {notice.message}", file=sys.stderr)
