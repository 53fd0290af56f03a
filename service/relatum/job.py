"""What travels with one request: when to give up on it, and what it has cost."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic, perf_counter

from relatum.errors import Cancelled, DeadlineExceeded


@dataclass
class Job:
    deadline: float = math.inf
    """On the `time.monotonic` clock."""
    cancelled: bool = False
    """Any thread may set this; the work stops at its next `check`."""
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time spent in each stage. Stages do not overlap."""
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
        start = perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += perf_counter() - start
