"""Camera memory in an SQLite file. A frame is one transaction, so a kill loses none."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import monotonic, sleep

import numpy as np

from relatum.arrays import Array
from relatum.cameras.entries import CAPACITY, ENTRY, horizon
from relatum.cameras.store import FORMAT_VERSION, too_many_cameras
from relatum.contract.camera import Term
from relatum.errors import SetupError, StoreError

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS cameras (camera TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS frames (
    camera TEXT, term TEXT, time REAL, frame INTEGER, entries BLOB,
    PRIMARY KEY (camera, term, time, frame)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
"""
_PATIENCE = 10
"""Seconds to wait for another process that has the file."""
_BANK = "FROM frames WHERE camera = ? AND term = ?"
_FIRST = "ORDER BY time, frame LIMIT 1"


class SqliteStore:
    def __init__(self, path: Path, max_cameras: int) -> None:
        self._max_cameras = max_cameras
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=_PATIENCE, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise SetupError(
                    f"A newer release wrote the camera memory {path}. Upgrade Relatum."
                )
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(
                f"Cannot keep camera memory in {path} ({error}). "
                "Set RELATUM_MEMORY to a writable file or a redis:// URL."
            ) from error

    def read(self, camera: str, term: Term) -> Array:
        with self._transaction() as db:
            rows = db.execute(f"SELECT entries {_BANK}", (camera, term))
            return np.frombuffer(b"".join([entries for (entries,) in rows]), ENTRY)

    def write(self, camera: str, frame: Mapping[Term, Array]) -> None:
        with self._transaction() as db:
            is_new = db.execute("INSERT OR IGNORE INTO cameras VALUES (?)", (camera,)).rowcount
            if (
                is_new
                and db.execute("SELECT count(*) FROM cameras").fetchone()[0] > self._max_cameras
            ):
                raise too_many_cameras(self._max_cameras)
            for term, entries in frame.items():
                time = float(entries["time"][0])
                key = camera, term, time, int(entries["frame"][0])
                db.execute("REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", (*key, entries.tobytes()))
                self._trim((camera, term), horizon(time))

    def delete(self, camera: str) -> bool:
        with self._transaction() as db:
            db.execute("DELETE FROM frames WHERE camera = ?", (camera,))
            found = db.execute("DELETE FROM cameras WHERE camera = ?", (camera,)).rowcount > 0
            db.commit()
            # Until it is emptied, the write-ahead log holds the pages as they were.
            deadline = monotonic() + _PATIENCE
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if monotonic() > deadline:
                    raise StoreError("Another program is reading camera memory. Delete it again.")
                sleep(0.02)  # SQLite waits for readers, but not for another checkpoint.
            return found

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _trim(self, bank: tuple[str, Term], horizon: float) -> None:
        db, frames = self._db, f"SELECT time, frame, length(entries) {_BANK}"
        (size,) = db.execute(f"SELECT sum(length(entries)) {_BANK}", bank).fetchone()
        while size > CAPACITY[bank[1]] * ENTRY.itemsize:
            time, frame, length = (
                db.execute(f"{frames} AND time > ? {_FIRST}", (*bank, horizon)).fetchone()
                or db.execute(f"{frames} {_FIRST}", bank).fetchone()
            )
            db.execute(f"DELETE {_BANK} AND time = ? AND frame = ?", (*bank, time, frame))
            size -= length

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise StoreError(f"Camera memory is unavailable ({error}).") from error
