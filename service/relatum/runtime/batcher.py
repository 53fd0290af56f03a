"""One inference thread that serves many requests' crops, in batches and in turn."""

import logging
import math
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import monotonic

from relatum.budget import Budget
from relatum.errors import DeviceError, RelatumError
from relatum.runtime.session import Tensor
from relatum.runtime.watch import STUCK_SECONDS

log = logging.getLogger(__name__)


@dataclass
class Work:
    """One round of one request's crops."""

    crops: Tensor
    count: int
    budget: Budget
    result: Future[Tensor] = field(default_factory=Future)


class Batcher:
    """Runs whatever is waiting as one batch, first come first served, and never waits for more.

    A request sends one short round at a time and then queues again, so a large request
    takes turns with small ones.
    """

    def __init__(self, run: Callable[[Sequence[Work]], list[Tensor]], capacity: int) -> None:
        self.on_batch: Callable[[int], None] = lambda crops: None
        """Told the size of each batch."""
        self._run = run
        self._capacity = capacity
        self._queue: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._failure: str | None = None
        self._busy_since = math.inf
        self._thread = threading.Thread(target=self._serve, name="backbone", daemon=True)
        self._thread.start()

    @property
    def healthy(self) -> bool:
        return self._failure is None and monotonic() - self._busy_since < STUCK_SECONDS

    def submit(self, crops: Tensor, count: int, budget: Budget) -> Tensor:
        """Block until these crops' feature maps are ready, or the request is given up."""
        work = Work(crops, count, budget)
        with self._lock:
            if self._failure:
                raise DeviceError(self._failure)
            self._queue.put(work)
        while True:
            try:
                return work.result.result(timeout=0.25)
            except TimeoutError:
                budget.check()
                if not self.healthy:
                    raise DeviceError("The inference device has stopped answering.") from None

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(timeout=10)

    def _serve(self) -> None:
        waiting: list[Work] = []
        try:
            while self._receive(waiting):
                if batch := self._next_batch(waiting):
                    self._busy_since = monotonic()
                    self._answer(batch)
                    self._busy_since = math.inf
                waiting = [work for work in waiting if not work.result.done()]
            self._fail(waiting, "The backbone has been closed.")
        except BaseException as error:
            log.exception("The inference device has failed.")
            self._fail(waiting, f"The inference device has failed ({type(error).__name__}).")

    def _receive(self, waiting: list[Work]) -> bool:
        """Move queued work to `waiting`, blocking if there is none. False once closed."""
        while not waiting or not self._queue.empty():
            if (work := self._queue.get()) is None:
                return False
            waiting.append(work)
        return True

    def _next_batch(self, waiting: list[Work]) -> list[Work]:
        batch, room = [], self._capacity
        for work in waiting:
            try:
                work.budget.check()
            except RelatumError as error:
                work.result.set_exception(error)
                continue
            if work.count <= room:
                batch.append(work)
                room -= work.count
        return batch

    def _answer(self, batch: list[Work]) -> None:
        try:
            results = self._run(batch)
        except Exception as error:
            if len(batch) > 1:
                for work in batch:
                    self._answer([work])
                return
            batch[0].result.set_exception(error)
            return
        self.on_batch(sum(work.count for work in batch))
        for work, result in zip(batch, results, strict=True):
            work.result.set_result(result)

    def _fail(self, waiting: list[Work], reason: str) -> None:
        with self._lock:
            self._failure = reason
        while not self._queue.empty():
            waiting.extend(filter(None, [self._queue.get()]))
        for work in waiting:
            if not work.result.done():
                work.result.set_exception(DeviceError(reason))
