"""The progress bar of every long step."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

LOG_SECONDS = 15
_LOG_LINE = "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}]\n"


def progress(
    items: Iterable[T], title: str, unit: str = "scene", total: int | None = None
) -> Iterable[T]:
    """A bar on a terminal. Where errors go to a log, it is a line every `LOG_SECONDS`."""
    if sys.stderr.isatty():
        return tqdm(items, title, total, unit=unit, leave=False)
    return tqdm(
        items,
        title,
        total,
        leave=False,
        position=0,
        delay=LOG_SECONDS,
        mininterval=LOG_SECONDS,
        maxinterval=2 * LOG_SECONDS,
        bar_format=_LOG_LINE,
    )
