"""Bounded queues between the event loop and the threads that do the work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TypeVar

from starlette.types import Receive

from relatum.budget import Budget
from relatum.errors import Overloaded
from relatum.http.board import Count

T = TypeVar("T")

_FULL = "The queue is full (max_queue). Wait for Retry-After, and try again."


class Lane:
    """Only the event loop's thread calls these methods."""

    def __init__(self, name: str, threads: int, capacity: int, depth: Count) -> None:
        self.depth, self._capacity = depth, capacity
        self._threads = ThreadPoolExecutor(threads, name)

    def check_room(self) -> None:
        if self.depth.total >= self._capacity:
            raise Overloaded(_FULL)

    def _join(self) -> None:
        """It counts itself before it looks, so two workers never both take the last place."""
        self.depth.own += 1
        if self.depth.total > self._capacity:
            self.depth.own -= 1
            raise Overloaded(_FULL)

    async def run_here(self, work: Callable[[], T], budget: Budget) -> T:
        """Run `work` on the event loop. It must take little longer than handing it over would."""
        queued = monotonic()
        self._join()
        try:
            await asyncio.sleep(0)  # Calls that arrived with it are admitted or refused first.
            budget.seconds["queue"] = monotonic() - queued
            result = work()
            await asyncio.sleep(0)  # Doing theirs before any reply suits the CPU's caches.
            return result
        finally:
            self.depth.own -= 1

    async def run(self, work: Callable[[], T], budget: Budget, receive: Receive) -> T:
        """Run `work` on a thread, and give it up if the caller leaves or the deadline passes."""
        self._join()
        try:
            return await self._on_a_thread(work, budget, receive)
        finally:
            self.depth.own -= 1

    async def _on_a_thread(self, work: Callable[[], T], budget: Budget, receive: Receive) -> T:
        # A thread pool holds cancelled work until its turn, so the body is let go by hand.
        queued, pending = monotonic(), [work]

        def start() -> T:
            budget.seconds["queue"] = monotonic() - queued
            return pending.pop()()

        loop = asyncio.get_running_loop()
        result = loop.run_in_executor(self._threads, start)

        async def watch_caller(give_up: Callable[[], object]) -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            budget.cancelled = True
            give_up()

        watcher = loop.create_task(watch_caller(result.cancel))
        timer = loop.call_later(budget.deadline - queued + _GRACE_SECONDS, result.cancel)
        try:
            return await result
        except asyncio.CancelledError:
            budget.check()
            budget.cancelled = True
            raise
        finally:
            pending.clear()
            watcher.cancel()
            timer.cancel()
            # An error refers to this frame, and through these the circle would keep the body alive.
            del result, watcher

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


_GRACE_SECONDS = 0.5
"""Work notices its own deadline, and a batch still returns what it has. This is the backstop."""
