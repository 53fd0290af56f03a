"""An event, and how it is spelt in JSON, in CSV and for a person."""

from dataclasses import asdict, dataclass
from typing import Any

COLUMNS = (
    *("subject_id", "subject_label", "predicate", "object_id", "object_label"),
    *("start", "end", "score", "best_time", "missing"),
)


@dataclass(frozen=True)
class Track:
    id: str | int
    label: str | None
    """The one that it had most often during the event."""

    def __str__(self) -> str:
        name, label = str(self.id), self.label or "track"
        return name if name.startswith(label) else f"{label} {name}"


@dataclass(frozen=True)
class Event:
    """A relationship that lasted, or with no `object`, a subject that went without a match."""

    subject: Track
    predicate: str | None
    """None only where a pattern with any predicate had no match."""
    object: Track | None
    start: float
    end: float | None
    """None while the event is open."""
    score: float
    """The highest of any of its frames."""
    best_time: float
    """The time of that frame."""
    missing: str | None = None
    """With no `object`: the one that the pattern asked for, unless any would have done."""

    @property
    def lack(self) -> str:
        return f"not {self.predicate or 'related to'} {self.missing or 'anything'}"

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        if self.object:
            del fields["missing"]
        return fields

    def as_row(self) -> list[Any]:
        """In the order of `COLUMNS`."""
        other = (self.object.id, self.object.label) if self.object else (None, None)
        figures = self.start, self.end, self.score, self.best_time
        return [self.subject.id, self.subject.label, self.predicate, *other, *figures, self.missing]

    def __str__(self) -> str:
        deed = f"{self.predicate} {self.object}" if self.object else self.lack
        span = f"since {clock(self.start)}"
        if self.end is not None:
            span = f"from {clock(self.start)} to {clock(self.end)}"
        return f"{self.subject} {deed} {span}"


def clock(seconds: float) -> str:
    """As in `0:12.4` or `1:02:03.0`."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{start}:{tenths / 10:04.1f}"
