"""The results file, and the notes beside it that make a rerun safe.

The results file is the only record of what is done. The notes say what each scene was when
it was sent. Ids are indexed in a temporary database on disk, which keeps memory flat.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from relatum.errors import FileError
from relatum.storage import replacing

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE scenes (
    id TEXT PRIMARY KEY, place TEXT, request TEXT, photo TEXT,
    old_request TEXT, old_photo TEXT, done INT DEFAULT 0
) WITHOUT ROWID
"""


class Ledger:
    def __init__(self, path: Path, index: sqlite3.Connection) -> None:
        self._path = path
        self._notes = path.with_name(f"{path.name}.resume")
        self._index = index
        self._file: BinaryIO | None = None
        self.total = self.already_done = 0
        index.execute(_SCHEMA)

    def expect(self, name: object, where: str, request: str, photo: str | None) -> None:
        """Register a scene, with fingerprints of its request and of its photo's file."""
        insert = "INSERT OR IGNORE INTO scenes (id, place, request, photo) VALUES (?, ?, ?, ?)"
        if not self._index.execute(
            insert, (json.dumps(name), ascii(where), request, photo)
        ).rowcount:
            (earlier,) = self._row("place", name)
            raise FileError(f"{where}: the id {name!r} is also that of {earlier}. Ids must differ.")
        self.total += 1

    def is_done(self, name: object) -> bool:
        return bool(self._row("done", name)[0])

    def resume(self, options: dict[str, Any]) -> None:
        """Keep an earlier run's answers, or refuse if any of them answers something else."""
        if self._path.exists() and self._path.stat().st_size:
            self._read_notes(options)
            self._keep_answers()
        scenes = self._index.execute("SELECT id, request, coalesce(photo, old_photo) FROM scenes")
        with replacing(self._notes) as scratch, scratch.open("w", encoding="utf-8") as notes:
            print(json.dumps({"format_version": FORMAT_VERSION, "options": options}), file=notes)
            notes.writelines(json.dumps(scene) + "\n" for scene in scenes)
        self._file = self._path.open("ab")

    def write(self, lines: list[str]) -> None:
        assert self._file is not None
        self._file.write("".join(f"{line}\n" for line in lines).encode())
        self._file.flush()

    def close(self) -> None:
        if self._file:
            os.fsync(self._file.fileno())
            self._file.close()

    def _row(self, columns: str, name: object) -> Any:
        query = f"SELECT {columns} FROM scenes WHERE id = ?"
        return self._index.execute(query, (json.dumps(name),)).fetchone()

    def _read_notes(self, options: dict[str, Any]) -> None:
        update = "UPDATE scenes SET old_request = ?, old_photo = ? WHERE id = ?"
        try:
            with self._notes.open("rb") as notes:
                header = json.loads(notes.readline())
                if header["format_version"] > FORMAT_VERSION:
                    raise self._refusal("a newer release wrote it")
                if header["options"] != options:
                    raise self._refusal(f"it was made with other options, {header['options']}")
                rows = ((request, photo, key) for key, request, photo in map(json.loads, notes))
                self._index.executemany(update, rows)
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            raise self._refusal(f"without {self._notes.name} its origin is unknown") from None

    def _keep_answers(self) -> None:
        """Drop failures and torn lines, so that their scenes are sent again."""
        with (
            replacing(self._path) as scratch,
            scratch.open("wb") as kept,
            self._path.open("rb") as old,
        ):
            for line in old:
                if (answer := _answer(line)) and self._claim(answer["id"]):
                    kept.write(line.rstrip() + b"\n")
                    self.already_done += 1
            kept.flush()
            os.fsync(kept.fileno())

    def _claim(self, name: object) -> bool:
        """Whether an old answer stands. It doesn't if its photo has been replaced since."""
        if self._row("request = old_request", name) != (1,):
            raise self._refusal(f"it was made from other scenes or models: see the id {name!r}")
        same_photo = "coalesce(photo = old_photo, 1)"
        claim = f"UPDATE scenes SET done = 1 WHERE id = ? AND NOT done AND {same_photo}"
        return self._index.execute(claim, (json.dumps(name),)).rowcount > 0

    def _refusal(self, reason: str) -> FileError:
        return FileError(
            f"{self._path} holds results, but {reason}. Choose another --out, or delete it."
        )


def _answer(line: bytes) -> dict[str, Any] | None:
    try:
        item = json.loads(line)
    except ValueError:
        return None
    return item if isinstance(item, dict) and {"id", "triplets"} <= item.keys() else None


@contextmanager
def open_ledger(path: Path) -> Iterator[Ledger]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FileError(f"Another `relatum batch` is writing {path}. Wait for it.") from None
    try:
        with closing(sqlite3.connect("")) as index, closing(Ledger(path, index)) as ledger:
            yield ledger
    finally:
        lock.release()
