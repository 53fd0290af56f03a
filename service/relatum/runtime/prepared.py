"""Large graphs as ONNX Runtime has prepared them, kept on disk.

Preparing folds and quantises the hub's weights, which takes seconds. A prepared graph opens in a
tenth of a second, and its weights are mapped from the file, so all processes share one copy.
"""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

GRAPH, WEIGHTS = "graph.onnx", "weights.bin"
_SEAL = 1_000_000_000
"""The time that a finished file is dated. Any later write changes it, and so shows."""


def prepared_graph(folder: Path, write: Callable[[Path], object]) -> Path | None:
    """The graph in `folder`, which `write` is asked to make if need be. None if it can't be."""
    if not _is_sealed(folder):
        from filelock import FileLock  # Slow to import, and needed only once.

        with suppress(OSError):  # A read-only cache costs time at every start, and nothing else.
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not _is_sealed(folder):
                    _make(folder, write)
    return folder / GRAPH if _is_sealed(folder) else None


def _make(folder: Path, write: Callable[[Path], object]) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # Another process may have the old files mapped.
    folder.mkdir()
    try:
        write(folder / GRAPH)
        for path in (folder / WEIGHTS, folder / GRAPH):
            with path.open("r+b") as file:
                os.fsync(file)
            os.utime(path, (_SEAL, _SEAL))
    except Exception as error:  # Such as a full disk. ONNX Runtime's errors have no common base.
        log.info("Could not keep a prepared graph in %s: %s", folder, error)
        shutil.rmtree(folder, ignore_errors=True)


def _is_sealed(folder: Path) -> bool:
    try:
        return all((folder / name).stat().st_mtime == _SEAL for name in (GRAPH, WEIGHTS))
    except OSError:
        return False
