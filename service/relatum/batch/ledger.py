"""The results file, and the notes beside it that make a rerun safe.

The results file is the only record of what is done, so the two can never disagree. Ids are
indexed in a temporary database on disk, which keeps memory flat for any number of scenes.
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


def _key(name: object) -> str:
    return json.dumps(name)


class Ledger:
    def __init__(self, path: Path, index: sqlite3.Connection) -> None:
        self._path = path
        self._notes = path.with_name(f"{path.name}.resume")
        self._index = index
        self._file: BinaryIO | None = None
        self.already_done = 0
        index.execute(
            "CREATE TABLE scenes (id TEXT PRIMARY KEY, place TEXT, done INT) WITHOUT ROWID"
        )

    def expect(self, name: object, where: str) -> str | None:
        """Register a scene. Returns where its id stood before, if it did."""
        try:
            self._index.execute("INSERT INTO scenes VALUES (?, ?, 0)", (_key(name), where))
        except sqlite3.IntegrityError:
            return str(self._column("place", name))
        return None

    def is_done(self, name: object) -> bool:
        return bool(self._column("done", name))

    def resume(self, origin: dict[str, Any]) -> None:
        """Keep the answers of an earlier run with the same `origin`, and refuse any other's."""
        origin = {"format_version": FORMAT_VERSION} | origin
        if self._path.exists() and self._path.stat().st_size:
            self._check_origin(origin)
            self._keep_answers()
        with replacing(self._notes) as scratch:
            scratch.write_text(json.dumps(origin), encoding="utf-8")
        self._file = self._path.open("ab")

    def write(self, lines: list[str]) -> None:
        assert self._file is not None
        self._file.write("".join(f"{line}\n" for line in lines).encode())
        self._file.flush()

    def close(self) -> None:
        if self._file:
            os.fsync(self._file.fileno())
            self._file.close()

    def _column(self, column: str, name: object) -> object:
        query = f"SELECT {column} FROM scenes WHERE id = ?"
        return self._index.execute(query, (_key(name),)).fetchone()[0]

    def _check_origin(self, origin: dict[str, Any]) -> None:
        try:
            earlier = dict(json.loads(self._notes.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            reason = f"{self._notes.name} is missing or damaged, so its origin is unknown"
        else:
            changed = [name for name in origin if origin[name] != earlier.get(name)]
            if not changed:
                return
            reason = f"it was made with other {' and '.join(changed)}"
        raise FileError(
            f"{self._path} holds results, but {reason}. Choose another --out, or delete it."
        )

    def _keep_answers(self) -> None:
        """Drop failures and torn lines, so that their scenes are sent again."""
        claim = "UPDATE scenes SET done = 1 WHERE id = ? AND NOT done"
        with (
            replacing(self._path) as scratch,
            scratch.open("wb") as kept,
            self._path.open("rb") as old,
        ):
            for line in old:
                answer = _answer(line)
                if answer and self._index.execute(claim, (_key(answer["id"]),)).rowcount:
                    kept.write(line.rstrip() + b"\n")
                    self.already_done += 1
            kept.flush()
            os.fsync(kept.fileno())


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
