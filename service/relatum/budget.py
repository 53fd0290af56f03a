"""One request's budget: when to give up on it, and what it has spent."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic, perf_counter

from relatum.errors import Cancelled, DeadlineExceeded


@dataclass
class Budget:
    deadline: float = math.inf
    """On the `time.monotonic` clock."""
    request_id: str = ""
    cancelled: bool = False
    """Any thread may set this; the work stops at its next `check`."""
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time spent in each stage, less that in any stage within it."""
    crops_computed: int = 0
    crops_pruned: int = 0
    """Ordered pairs that needed no backbone pass of their own."""

    def check(self) -> None:
        """Raise if the answer is no longer wanted."""
        if self.cancelled:
            raise Cancelled("The caller hung up.")
        if monotonic() > self.deadline:
            raise DeadlineExceeded(
                "The request passed its deadline. Lower top_k, or use the model 'cat-fast'."
            )

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, which starts only if the answer is still wanted."""
        self.check()
        start, before = perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - before
            self.seconds[name] += perf_counter() - start - inner
