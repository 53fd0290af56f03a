"""One run over a source of scenes: check it, resume, send what is left."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from relatum.client import Client
from relatum.contract import Response
from relatum.contract.problem import Catalogue, Failure
from relatum.errors import FileError
from relatum.files.ledger import open_ledger
from relatum.files.scenes import SceneEntry
from relatum.files.sending import Outcome, calls_of, send
from relatum.files.tables import printable
from relatum.files.text import numbered_lines
from relatum.storage import digest

FAILURES_SHOWN = 5
Source = Callable[[], Iterable[SceneEntry]]
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Outcome)


@dataclass
class Summary:
    total: int
    resumed: int
    answered: int = 0
    failed: int = 0
    first_failures: list[str] = field(default_factory=list)

    def count(self, outcome: Outcome) -> None:
        if not isinstance(outcome, Failure):
            self.answered += 1
            return
        self.failed += 1
        if self.failed <= FAILURES_SHOWN:
            self.first_failures.append(outcome.error.detail)

    def describe(self, seconds: float) -> str:
        counts = (
            f"{self.total} scenes: {self.answered} answered in {seconds:.1f} s, "
            f"{self.resumed} already done, {self.failed} failed."
        )
        return "\n".join([*map(printable, self.first_failures), counts])


def run_batch(
    source: Source, options: dict[str, Any], client: Client, out: Path, concurrency: int
) -> Summary:
    """`source` is read twice, as a stream. A scene's own fields win over `options`."""
    with open_ledger(out) as ledger:
        catalogue = client.models()
        for entry in source():
            request = _request_fingerprint(entry.with_defaults(options), catalogue)
            ledger.expect(entry.id, entry.where, request, _file_fingerprint(entry.photo))
        ledger.resume(options)
        summary = Summary(ledger.total, ledger.already_done)
        left = (e.with_defaults(options) for e in source() if not ledger.is_done(e.id))
        calls = calls_of(left, catalogue.limits.max_batch_items)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True)
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as progress:
            bar = progress.add_task("scenes", total=summary.total, completed=summary.resumed)
            for outcomes in _as_completed(client, calls, concurrency):
                ledger.write([outcome.model_dump_json() for outcome in outcomes])
                for outcome in outcomes:
                    summary.count(outcome)
                progress.advance(bar, len(outcomes))
    return summary


def _request_fingerprint(entry: SceneEntry, catalogue: Catalogue) -> str:
    """Of all that decides the answer but the photo's bytes. A folder may move between runs."""
    name = entry.fields.get("model") or catalogue.default
    checksums = [model.checksum for model in catalogue.models if model.name == name]
    return digest(
        json.dumps(entry.fields, sort_keys=True), entry.photo and entry.photo.name, checksums
    )


def _file_fingerprint(path: Path | None) -> str | None:
    if path is None or not os.path.isfile(path):  # noqa: PTH113  This one never raises.
        return None
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _as_completed(
    client: Client, calls: Iterator[list[SceneEntry]], concurrency: int
) -> Iterator[list[Outcome]]:
    """Keep `concurrency` calls in flight, and read ahead no further than that."""
    threads = ThreadPoolExecutor(concurrency)
    pending: set[Future[list[Outcome]]] = set()
    try:
        while True:
            while len(pending) < concurrency and (call := next(calls, None)):
                pending.add(threads.submit(send, client, call))
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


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
