"""One run over a data set: resume it, send what is left, and sum it up."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.progress import MofNCompleteColumn

from relatum.client import Client
from relatum.contract.problem import Failure
from relatum.files.hints import BoxFrame
from relatum.files.ledger import open_ledger
from relatum.files.results import Outcome, answers_in
from relatum.files.resuming import resume
from relatum.files.scenes import SceneEntry
from relatum.files.sending import Sender, calls_of
from relatum.files.sources import DataSet
from relatum.files.tables import counted, progress_bar
from relatum.files.text import printable
from relatum.files.upright import made_upright

FAILURES_SHOWN = 5


@dataclass
class Summary:
    total: int
    resumed: int
    failed: int = 0
    first_failures: list[str] = field(default_factory=list)
    warned: Counter[str] = field(default_factory=Counter)
    """How many scenes had each kind of warning."""
    first_warnings: dict[str, str] = field(default_factory=dict)
    searched: int = 0
    matched: int = 0
    with_unmatched: int = 0
    """Scenes where some subject of a pattern has no match."""

    def count(self, outcome: Outcome) -> None:
        if isinstance(outcome, Failure):
            self.failed += 1
            if self.failed <= FAILURES_SHOWN:
                self.first_failures.append(outcome.error.detail)
            return
        if outcome.found is not None:
            self.searched += 1
            self.matched += any(pattern.count for pattern in outcome.found)
            self.with_unmatched += any(pattern.without for pattern in outcome.found)
        self.warned.update({notice.code for notice in outcome.warnings})
        for notice in outcome.warnings:
            self.first_warnings.setdefault(notice.code, f"{outcome.id!r}: {notice.message}")

    def describe(self, seconds: float) -> str:
        warnings = [
            f"Warning: {code} in {count} of the scenes, such as {self.first_warnings[code]}"
            for code, count in self.warned.most_common()
        ]
        counts = (
            f"{counted(self.total, 'scene')}: {self.total - self.resumed - self.failed} "
            f"answered in {seconds:.1f} s, {self.resumed} already done, {self.failed} failed."
        )
        finds = (
            f"{self.matched} of {self.searched} photos matched; "
            f"{self.with_unmatched} have a subject without a match."
        )
        lines = [*self.first_failures, *warnings, counts, *[finds] * bool(self.searched)]
        return "\n".join(map(printable, lines))


def run_data_set(
    data: DataSet,
    options: dict[str, Any],
    box_frame: BoxFrame | None,
    client: Client,
    concurrency: int,
    out: Path,
) -> Summary:
    """A scene's own fields win over `options`."""

    def prepare(scene: SceneEntry, image: bytes) -> SceneEntry:
        return scene if data.is_requests else made_upright(scene, image, box_frame)

    with open_ledger(out) as ledger:
        catalogue = client.models()
        left = resume(ledger, data, options, box_frame, catalogue)
        summary = Summary(ledger.total, ledger.already_done)
        for answer in answers_in(out):
            summary.count(answer)
        calls = calls_of(left, catalogue.limits.max_batch_items)
        with progress_bar(MofNCompleteColumn()) as progress:
            bar = progress.add_task("scenes", total=summary.total, completed=summary.resumed)
            for outcomes in Sender(client, concurrency, prepare).outcomes(calls):
                ledger.write(outcomes)
                for outcome in outcomes:
                    summary.count(outcome)
                progress.advance(bar, len(outcomes))
    return summary
