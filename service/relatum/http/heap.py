"""Makes glibc give a large request's memory back. Other allocators do so on their own."""

import asyncio
import ctypes
import platform
from collections.abc import Callable

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8
_TRIM_SECONDS = 2


def share_one_heap() -> None:
    """Otherwise each thread that starts later keeps the peak of its largest request."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


async def trim_when(is_idle: Callable[[], bool]) -> None:
    """Not after each request, since the next would pay to get the pages again."""
    while _GLIBC:
        await asyncio.sleep(_TRIM_SECONDS)
        if is_idle():
            _GLIBC.malloc_trim(0)
