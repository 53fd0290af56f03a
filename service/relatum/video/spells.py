"""Turns one series of scores into a stretch of time: a running median, and then hysteresis.

A frame's *strength* is its score over the threshold. A frame counts only if the median of it and
the two before it is as strong, so one odd frame does nothing. Unlike an average, a median leaves
a sudden change where it was, so starts and ends keep their times.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

STAYS = 0.75
"""A spell starts at a strength of 1, and goes on at this."""
SHORTEST = 0.5
"""Seconds that a spell must have held in all, before it is an event."""
GAP = 0.75
"""Seconds that a spell may be weak, or its tracks lost, without ending."""
_EXACTNESS = 1e-6


class Sight(NamedTuple):
    """What one frame shows of a series."""

    time: float
    strength: float = 0.0
    score: float = 0.0
    labels: tuple[str | None, str | None] = (None, None)


@dataclass
class Tally:
    """What an event says of its frames."""

    best: Sight | None = None
    total: float = 0.0
    labels: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)

    def add(self, sight: Sight) -> None:
        if self.best is None or sight.score > self.best.score:
            self.best = sight
        self.total += sight.score
        self.labels[sight.labels] += 1

    @property
    def mean(self) -> float:
        return self.total / max(1, self.labels.total())


class Spell:
    def __init__(self, gap: float) -> None:
        self.start: float | None = None
        self.end: float | None = None
        """The time of the first frame since which it has not held. None while it holds."""
        self.is_over = False
        self.tally = Tally()
        self._gap, self._held, self._recent = gap, 0.0, deque[Sight](maxlen=3)

    def update(self, time: float, step: float, sight: Sight | None) -> None:
        """`step` is the time since the last frame. There is no `sight` while a track is lost."""
        level, strong = 1 if self.start is None else STAYS, []
        if sight:
            self._recent.append(sight)
            strong = [seen for seen in self._recent if seen.strength >= level]
        if sight and sight.strength >= level and len(strong) > 1:
            new = strong if self.start is None else [sight]
            self.start, self.end = new[0].time if self.start is None else self.start, None
            self._held += step * len(new)
            for seen in new:
                self.tally.add(seen)
        else:
            self.end = time if self.end is None else self.end
            may_rise = sight is not None and sight.strength >= STAYS
            self.is_over = not may_rise and lasts(self.end, time, self._gap)

    @property
    def is_sure(self) -> bool:
        return lasts(0, self._held, SHORTEST)

    def earliest_start(self, now: float) -> float:
        if self.start is not None:
            return self.start
        return next((seen.time for seen in self._recent if seen.strength >= 1), now)

    def restart(self, time: float) -> None:
        """Count only what comes from `time` on."""
        if self.start is not None and time > self.start:
            self.start = time
            self.tally.best = max(
                (seen for seen in self._recent if seen.time >= time),
                key=lambda seen: seen.score,
                default=self._recent[-1],
            )


class Absence:
    """The time in which a subject is there, and in no spell with any object that would do.

    So the subject is never without a helmet while it is also said to wear one.
    """

    def __init__(self, time: float, gap: float) -> None:
        self.start, self.tally = time, Tally()
        self.is_open = False
        self.lost_since: float | None = None
        self.partner: str | int | None = None
        """The last object that it matched."""
        self._gap, self._held, self._matched = gap, 0.0, Spell(gap)

    def update(
        self, time: float, step: float, match: Sight | None, lack: Sight | None
    ) -> float | None:
        """The time at which it ended, if that is now known.

        There is no `lack` while the subject is lost, and no `match` while its partner is.
        """
        matched = self._matched
        matched.update(time, step, match)
        if lack or self.lost_since is None:
            self.lost_since = None if lack else time
        if matched.is_sure and self.is_open:
            return matched.start
        if self.lost_since is not None and lasts(self.lost_since, time, self._gap):
            return self.lost_since
        if matched.is_sure and matched.end is None:
            self.reset(time)
        elif lack:
            if matched.is_sure and matched.end is not None:
                self.start = matched.end
            may_match = matched.earliest_start(time) < time or (match and match.strength >= 1)
            if matched.is_sure or not (may_match and self.tally.best):
                self.tally.add(lack)
            self._held += step
        if matched.is_over:
            self._matched = matched = Spell(self._gap)
        if lack and lasts(0, self._held, SHORTEST):
            self.is_open |= lasts(self.start, matched.earliest_start(time), self._gap)
        return None

    def reset(self, time: float) -> None:
        self.start, self.tally, self.is_open, self._held = time, Tally(), False, 0.0

    def settled(self, now: float) -> float:
        """Nothing that is said of the time before this will change."""
        if not self.is_open:
            return self.start
        lost = now if self.lost_since is None else self.lost_since
        return min(lost, self._matched.earliest_start(now))


def lasts(start: float, end: float, seconds: float) -> bool:
    return end - start >= seconds - _EXACTNESS
