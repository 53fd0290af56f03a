"""Makes glibc keep a request's memory for the next, and give it back once the server is idle."""

import asyncio
import ctypes
import platform
from collections.abc import Callable

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_TRIM_SECONDS = 2


def share_one_heap() -> None:
    """Otherwise each thread that starts later keeps the peak of its largest request."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        # Fresh pages cost as much as the work on them. Keeping larger blocks too raises the peak.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


async def trim_when(is_idle: Callable[[], bool]) -> None:
    """Not after each request, since the next would pay to get the pages again."""
    while _GLIBC:
        await asyncio.sleep(_TRIM_SECONDS)
        if is_idle():
            _GLIBC.malloc_trim(0)
