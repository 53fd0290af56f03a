"""Recipes that agree on a stage train it once: `cat` and `cat-fast` share `spatial`'s nets."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from relatum.settings import cache_folder
from relatum.storage import digest
from relatum_export.training.checkpoint import load, save
from relatum_export.training.loop import training_device

_PACKAGE = Path(__file__).parent.parent


def reused(
    train: Callable[[], Any],
    settings: Iterable[object],
    code: Iterable[str],
    data: Iterable[Tensor],
) -> Any:
    """`train()`, or what it gave for the same settings, source files and data."""
    contents = [(_PACKAGE / f"{name}.py").read_bytes() for name in code]
    contents += [tensor.cpu().contiguous().numpy().tobytes() for tensor in data]
    key = digest(*settings, [hashlib.sha256(item).digest() for item in contents])
    path = cache_folder() / "trained" / f"{key}.pt"
    if not path.exists():
        save(path, train())
    return load(path, training_device())
