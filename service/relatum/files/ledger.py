"""The results file, and the notes beside it that make a rerun safe.

The results file is the only record of what is done. The notes, in `RESULTS.resume`, are a header
and then JSON lists: `[id, request, photo, path]` says what a scene was when the run began, and
`[id, answer]` what was written for it. Version 1 had neither `path` nor `answer`.
Ids are indexed in a temporary database on disk, which keeps memory flat.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from relatum.errors import FileError
from relatum.files.results import Outcome
from relatum.files.text import rewriting
from relatum.storage import digest

FORMAT_VERSION = 2
_SCHEMA = """
CREATE TABLE earlier (id TEXT PRIMARY KEY, request, photo, path, answer, model, line INT);
CREATE TABLE scenes (id TEXT PRIMARY KEY, place, request, photo, path, line INT);
"""
_LINE_START = b'{"id":'


class Fingerprint(NamedTuple):
    request: str
    """Of all that decides the answer but the photo's bytes."""
    photo: str | None
    """The length and time of its file, if that is there."""
    path: str | None
    """From the data set, which may move between runs."""


class Answered(NamedTuple):
    model: str
    scene: Fingerprint


class Ledger:
    def __init__(self, path: Path, index: sqlite3.Connection, files: ExitStack) -> None:
        self._path, self._notes = path, path.with_name(f"{path.name}.resume")
        self._index, self._files = index, files
        self.header: dict[str, Any] = {}
        """An earlier run's `format_version` and `options`, if it has left any answers."""
        self.total = self.already_done = 0
        index.executescript(_SCHEMA)
        if path.exists() and path.stat().st_size:
            header = self._read_notes()
            self.header = header if self._read_answers() else {}

    def answered(self, name: object) -> Answered | None:
        """What an earlier run answered under this id."""
        query = "SELECT model, request, photo, path FROM earlier WHERE id = ? AND line"
        row = self._index.execute(query, [json.dumps(name)]).fetchone() if self.header else None
        return row and Answered(row[0], Fingerprint(*row[1:]))

    def expect(self, name: object, where: str, scene: Fingerprint, is_done: bool) -> None:
        """Register a scene of this run, and whether its earlier answer stands."""
        key = json.dumps(name)
        line = "(SELECT line FROM earlier WHERE id = ?1)" if is_done else "NULL"
        insert = f"INSERT OR IGNORE INTO scenes VALUES (?1, ?2, ?3, ?4, ?5, {line})"
        if not self._index.execute(insert, (key, ascii(where), *scene)).rowcount:
            (other,) = self._one("SELECT place FROM scenes WHERE id = ?", key)
            raise FileError(f"{where}: the id {name!r} is also that of {other}. Ids must differ.")
        self.total += 1
        self.already_done += is_done

    def is_done(self, name: object) -> bool:
        return bool(self._one("SELECT line FROM scenes WHERE id = ?", json.dumps(name))[0])

    def begin(self, options: dict[str, Any]) -> None:
        """Keep only the answers that stand, so that the other scenes are sent again."""
        lost = "SELECT id FROM earlier WHERE line AND id NOT IN (SELECT id FROM scenes)"
        if stray := self._one(lost):
            raise self.refusal(f"it was made from other scenes: none now has the id {stray[0]}")
        if self._path.exists() and self._path.stat().st_size:
            kept = self._index.execute("SELECT line FROM scenes WHERE line ORDER BY line")
            with self._path.open("rb") as old, rewriting(self._path) as new:
                lines = enumerate(old, 1)
                for (wanted,) in kept:
                    line = next(line for number, line in lines if number == wanted)
                    new.write(line.decode("utf-8-sig").rstrip() + "\n")
        self._results = self._files.enter_context(self._path.open("a", encoding="utf-8"))
        with rewriting(self._notes, like=self._path) as notes:
            print(json.dumps({"format_version": FORMAT_VERSION, "options": options}), file=notes)
            for query in (
                "SELECT id, request, photo, path FROM scenes",
                "SELECT id, answer FROM scenes JOIN earlier USING (id) WHERE scenes.line",
            ):
                notes.writelines(_lines(self._index.execute(query)))
        self._journal = self._files.enter_context(self._notes.open("a", encoding="utf-8"))
        self._files.callback(os.fsync, self._results.fileno())

    def write(self, outcomes: list[Outcome]) -> None:
        lines = [outcome.model_dump_json() for outcome in outcomes]
        ids = (json.dumps(outcome.id) for outcome in outcomes)
        self._journal.writelines(_lines(zip(ids, map(digest, map(json.loads, lines)), strict=True)))
        self._journal.flush()
        self._results.write("".join(f"{line}\n" for line in lines))
        self._results.flush()

    def refusal(self, reason: str, remedy: str = "") -> FileError:
        way_out = f"To finish it, {remedy}. To start anew, choose" if remedy else "Choose"
        return FileError(
            f"{self._path} holds results, but {reason}. {way_out} another --out, or delete it."
        )

    def _one(self, query: str, *values: object) -> Any:
        return self._index.execute(query, values).fetchone()

    def _read_notes(self) -> dict[str, Any]:
        try:
            with self._notes.open("rb") as notes:
                header = json.loads(notes.readline())
                if header["format_version"] > FORMAT_VERSION:
                    raise self.refusal("a newer release wrote it", "upgrade Relatum")
                for row in filter(None, map(_parsed, notes)):
                    if len(row) == 2:
                        self._index.execute("UPDATE earlier SET answer = ?2 WHERE id = ?1", row)
                    else:
                        insert = "REPLACE INTO earlier VALUES (?, ?, ?, ?, NULL, NULL, NULL)"
                        self._index.execute(insert, [*row, None][:4])
                return {
                    "format_version": header["format_version"],
                    "options": {**header["options"]},
                }
        except (FileNotFoundError, ValueError, TypeError, KeyError, sqlite3.ProgrammingError):
            raise self._unrelated(f"without {self._notes.name} its origin is unknown") from None

    def _read_answers(self) -> bool:
        """Whether there are any. Every other line must be this run's failure, or a torn line."""
        update = """UPDATE earlier SET answer = ?2, model = ?3, line = ?4
                    WHERE id = ?1 AND coalesce(answer = ?2, 1)"""
        with self._path.open("rb") as results:
            for number, line in enumerate(results, 1):
                match item := _parsed(line):
                    case {"id": name, "model": str(model), "triplets": list()}:
                        row = json.dumps(name), digest(item), model, number
                        is_ours = self._index.execute(update, row).rowcount > 0
                    case {"id": _, "error": {"status": int(), "code": str(), "detail": str()}}:
                        is_ours = True
                    case None:
                        is_ours = _LINE_START.startswith(line.strip(b"\0\r\n")[: len(_LINE_START)])
                    case _:
                        is_ours = False
                if not is_ours:
                    raise self._unrelated(
                        f"line {number} is not from the run in {self._notes.name}"
                    )
        return bool(self._one("SELECT 1 FROM earlier WHERE line"))

    def _unrelated(self, reason: str) -> FileError:
        return FileError(f"{self._path} exists, and {reason}. Choose another --out, or delete it.")


def _lines(rows: Iterable[object]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


@contextmanager
def open_ledger(path: Path) -> Iterator[Ledger]:
    if path.parent == Path("/dev") or (path.exists() and not path.is_file()):
        raise FileError(f"{path} is a device or a pipe. --out must be a file, to resume from.")
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        try:
            files.enter_context(FileLock(target.with_name(f".{target.name}.lock"), timeout=0))
        except Timeout:
            raise FileError(f"Another `relatum batch` is writing {path}. Wait for it.") from None
        yield Ledger(path, files.enter_context(closing(sqlite3.connect(""))), files)
