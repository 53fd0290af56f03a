"""One run over a clip: score its frames, write its events, and sum it up."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from relatum.errors import RelatumError
from relatum.files.tables import describe, progress_bar
from relatum.video.clip import Clip
from relatum.video.events import Event, clock
from relatum.video.outputs import Outputs
from relatum.video.scoring import Answer, Scoring
from relatum.video.watcher import MOST_TRIPLETS, Watcher

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class Stop(threading.Event):
    signal = 0


@contextmanager
def stopping_on_signals() -> Iterator[Stop]:
    """The first signal asks the run to finish its files. A second one does not wait for that."""
    stop = Stop()
    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask(number: int, _: object) -> None:
        restore()
        stop.signal = number
        stop.set()

    for number in before:
        signal.signal(number, ask)
    try:
        yield stop
    finally:
        restore()


@dataclass
class Summary:
    frames: int = 0
    events: int = 0
    end: float = 0.0
    """The time up to which events were looked for."""
    failure: Exception | None = None
    warnings: dict[str, str] = field(default_factory=dict)
    """The first of each kind."""

    def count(self, answer: Answer | None, changes: list[Event]) -> None:
        self.events += sum(event.end is not None for event in changes)
        self.frames += answer is not None
        if answer and answer.response:
            texts = {notice.code: describe(notice) for notice in answer.response.warnings}
            if len(answer.response.triplets) == MOST_TRIPLETS:
                texts["top_k"] = "only the best 10,000 triplets were read. Narrow them with --find."
            for code, text in texts.items():
                self.warnings.setdefault(code, f"At {clock(answer.time)}, {text}")


def run_clip(
    clip: Clip, scoring: Scoring, watcher: Watcher, paths: Sequence[Path], stop: Stop
) -> Summary:
    """However the run ends, its open events are closed and written.

    No file is touched until the first frame is answered, so a bad question spoils none.
    """
    summary, outputs = Summary(), None
    with ExitStack() as stack, progress_bar() as progress:
        bar = progress.add_task(clock(0), total=clip.duration)
        try:
            for answer in scoring.answers(clip, stop):
                outputs = outputs or Outputs(paths, clip, stack)
                changes = watcher.update(answer.time, answer.response, answer.objects)
                outputs.add(answer, changes, watcher.settled)
                summary.count(answer, changes)
                summary.end = answer.time + 1 / scoring.fps
                status = f"{clock(answer.time)}, events: {summary.events}"
                progress.update(bar, completed=answer.time, description=status)
        except (RelatumError, OSError) as error:
            if outputs is None:
                raise
            summary.failure = error
        is_whole = not (summary.failure or stop.is_set())
        summary.end = clip.reached if is_whole else min(summary.end, clip.reached)
        if outputs or is_whole:
            outputs = outputs or Outputs(paths, clip, stack)
            changes = watcher.close(summary.end)
            outputs.add(None, changes, summary.end)
            summary.count(None, changes)
    return summary
