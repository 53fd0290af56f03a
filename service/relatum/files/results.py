"""Reads a run's results, and writes responses in the format that a file's name asks for."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from pydantic import TypeAdapter, ValidationError

from relatum.contract import Response
from relatum.contract.problem import Failure
from relatum.errors import FileError
from relatum.files.graphs import node_link, write_dot
from relatum.files.tables import write_csv
from relatum.files.text import numbered_lines, rewriting

Outcome = Response | Failure
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Outcome)
Writer = Callable[[Iterable[Response], TextIO], None]


def _write_graphs(responses: Iterable[Response], file: TextIO) -> None:
    file.writelines(json.dumps(node_link(response)) + "\n" for response in responses)


def _write_json(responses: Iterable[Response], file: TextIO) -> None:
    file.writelines(response.model_dump_json() + "\n" for response in responses)


WRITERS: dict[str, Writer] = {
    ".graph.json": _write_graphs,
    ".graph.jsonl": _write_graphs,
    ".json": _write_json,
    ".csv": write_csv,
    ".dot": write_dot,
}
"""By the end of the name, the longest first. JSON is written a line to a response."""


def ending_of(path: Path, allowed: Iterable[str]) -> str:
    for ending in (allowed := list(allowed)):
        if path.name.lower().endswith(ending):
            return ending
    raise FileError(f"Cannot tell what to write to {path}. End its name in {', '.join(allowed)}.")


def write_results(responses: Iterable[Response], path: Path) -> None:
    write = WRITERS[ending_of(path, WRITERS)]
    with rewriting(path) as file:
        write(responses, file)


def answers_in(results: Path) -> Iterator[Response]:
    """The responses of a results file, without its failures."""
    for number, line in numbered_lines(results):
        try:
            outcome = _OUTCOME.validate_json(line)
        except ValidationError:
            raise FileError(
                f"{results}, line {number} is not a result of `relatum batch`."
            ) from None
        if isinstance(outcome, Response):
            yield outcome
