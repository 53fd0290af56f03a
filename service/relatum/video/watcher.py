"""Follows the answers for a stream of frames, and says when events open and close."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from relatum.contract import ModelInfo, Object, Pattern, Response, parse_request
from relatum.errors import InvalidRequest, SetupError
from relatum.restatements import is_converse
from relatum.scene.kinds import is_a
from relatum.scene.labels import tidy
from relatum.scene.predicates import PredicateIndex, parse_predicate
from relatum.values import Detections, ObjectsLike, json_of
from relatum.video.events import Event, Track
from relatum.video.spells import GAP, STAYS, Absence, Sight, Spell, Tally

MOST_TRIPLETS = 10_000
"""In one frame's answer; the most that a request may ask for."""
Id = str | int


class _Key(NamedTuple):
    subject: Id
    predicate: str
    object: Id


class _Match(NamedTuple):
    strength: float
    score: float
    partner: Id | None


class Watcher:
    """Send `options` with each frame's request, and give `update` the answers in order."""

    def __init__(
        self,
        model: ModelInfo,
        find: Sequence[Pattern | Mapping[str, Any]] | None = None,
        *,
        predicates: Sequence[str] | None = None,
        min_score: float | None = None,
        distinct: bool = True,
        gap: float = GAP,
    ) -> None:
        """The arguments mean what they do in a request. With neither `find` nor `predicates`,
        all the model's predicates are watched. `gap` is the longest break within an event."""
        if model.other_threshold is None:
            raise SetupError("This server doesn't give its models' thresholds. Upgrade it.")
        if find and predicates:
            raise InvalidRequest("find", "Send find or predicates, not both.")
        if not 0 < gap < math.inf:
            raise InvalidRequest("gap", "Give a number of seconds above 0.")
        asked = find or [{"predicate": phrase} for phrase in predicates or ()] or [{}]
        request = parse_request(json_of({"find": asked, "min_score": min_score or 0}))
        self._patterns = list({p.model_dump_json(): p for p in request.find or ()}.values())
        self._model, self._other, self._min_score = model, model.other_threshold, min_score
        self._trained, self._index = [*model.thresholds], PredicateIndex([*model.thresholds])
        self._thresholds = lru_cache(4096)(self._thresholds_of)
        self._finds, self._distinct, self._gap = bool(find), distinct, gap
        self._spells: dict[_Key, Spell] = {}
        self._open: dict[tuple[Id, Id], dict[str, Spell]] = {}
        self._absences: dict[tuple[Id, int], Absence] = {}
        self._time, self._step = -math.inf, 0.0
        self.options: dict[str, Any] = {
            "model": model.name,
            "find": [
                pattern.model_dump() | {"min_score": STAYS * self._lowest(pattern)}
                for pattern in self._patterns
            ],
            "distinct": False,
            "top_k": MOST_TRIPLETS,
        }
        """Request fields. They also ask for the weaker scores that keep an open event going."""

    def update(self, time: float, answer: Response | None, objects: ObjectsLike) -> list[Event]:
        """The events that this frame opens, whose `end` is None, and those that it closes.

        `objects` are those that were sent, each with its track's id. A frame with none needs
        no `answer`.
        """
        if not self._time < time < math.inf:
            raise InvalidRequest("time", f"Give frames in order: {time} follows {self._time}.")
        self._step, self._time = time - self._time if self._time > -math.inf else 0.0, time
        listed = _listed(objects, answer)
        sights, matches = self._read(answer, listed)
        tracks = {item.id: item for item in listed if item.id is not None}
        return [*self._follow_pairs(sights, tracks), *self._follow_subjects(matches, tracks)]

    def close(self, time: float | None = None) -> list[Event]:
        """Close every open event, at `time` or else when the next frame was due."""
        end = self._time + self._step if time is None else time
        events = [
            _event(key, spell, end if spell.end is None else spell.end)
            for key, spell in self._spells.items()
            if self._is_open(key)
        ]
        events += [
            self._lack(key, absence, end if absence.lost_since is None else absence.lost_since)
            for key, absence in self._absences.items()
            if absence.is_open
        ]
        self._spells, self._open, self._absences = {}, {}, {}
        return sorted(events, key=lambda event: (event.start, -event.score))

    @property
    def settled(self) -> float:
        """No later frame can move a start or an end to before this time."""
        now = self._time
        times = [absence.settled(now) for absence in self._absences.values()]
        for key, spell in self._spells.items():
            holds_until = now if spell.end is None else spell.end
            times.append(holds_until if self._is_open(key) else spell.earliest_start(now))
        return min(times, default=now)

    def _meaning(self, phrase: str) -> str:
        column = self._index.column(phrase)
        return self._trained[column] if column >= 0 else parse_predicate(phrase)[0]

    def _threshold(self, pattern: Pattern, phrase: str) -> float:
        own = self._model.thresholds.get(self._meaning(phrase), self._other)
        given = (pattern.min_score, self._min_score, own)
        return max(1e-9, next(score for score in given if score is not None))

    def _lowest(self, pattern: Pattern) -> float:
        phrases = self._model.predicates if pattern.predicate is None else [pattern.predicate]
        return min(self._threshold(pattern, phrase) for phrase in phrases)

    def _thresholds_of(
        self, subject: str | None, phrase: str, object_: str | None
    ) -> dict[int, float]:
        """For each pattern that such a triplet fits."""
        is_offered = self._meaning(phrase) in self._model.predicates
        return {
            number: self._threshold(pattern, phrase)
            for number, pattern in enumerate(self._patterns)
            if (
                is_offered if pattern.predicate is None else tidy(phrase) == tidy(pattern.predicate)
            )
            and _fits(subject, pattern.subject)
            and _fits(object_, pattern.object)
        }

    def _read(
        self, answer: Response | None, objects: list[Object]
    ) -> tuple[dict[_Key, Sight], dict[tuple[Id, int], _Match]]:
        """Each triplet of two tracks, and for each pattern, the best that each track is in."""
        sights: dict[_Key, Sight] = {}
        matches: dict[tuple[Id, int], _Match] = {}
        for found in answer.triplets if answer else ():
            subject, other = objects[found.subject.index], objects[found.object.index]
            thresholds = self._thresholds(subject.label, found.predicate, other.label)
            if subject.id == other.id or not thresholds:  # Two boxes of one track, or of none.
                continue
            for number, threshold in thresholds.items():
                for own, partner in ((subject.id, other.id), (other.id, subject.id)):
                    match = _Match(found.score / threshold, found.score, partner)
                    if own is not None and match.strength > matches.get((own, number), (0,))[0]:
                        matches[own, number] = match
            strength = found.score / min(thresholds.values())
            if subject.id is not None and other.id is not None and strength >= STAYS:
                sight = Sight(self._time, strength, found.score, (subject.label, other.label))
                sights.setdefault(_Key(subject.id, found.predicate, other.id), sight)
        return sights, matches

    def _follow_pairs(self, sights: dict[_Key, Sight], tracks: dict[Id, Object]) -> Iterator[Event]:
        self._spells |= {key: Spell(self._gap) for key in sights if key not in self._spells}
        rising = []
        for key, spell in list(self._spells.items()):
            is_seen = key.subject in tracks and key.object in tracks
            sight = sights.get(key, Sight(self._time)) if is_seen else None
            spell.update(self._time, self._step, sight)
            if spell.is_over:
                del self._spells[key]
                if self._is_open(key):
                    pair = key.subject, key.object
                    del self._open[pair][key.predicate]
                    if not self._open[pair]:
                        del self._open[pair]
                    yield _event(key, spell, spell.end)
            elif spell.is_sure and spell.end is None and not self._is_open(key):
                rising.append((key, spell))
        for key, spell in sorted(rising, key=lambda item: -item[1].tally.mean):
            if self._distinct and (other := self._restated_by(key, spell)):
                spell.restart(self._time if other.end is None else other.end)
            else:
                self._open.setdefault((key.subject, key.object), {})[key.predicate] = spell
                yield _event(key, spell, None)

    def _is_open(self, key: _Key) -> bool:
        return key.predicate in self._open.get((key.subject, key.object), ())

    def _restated_by(self, key: _Key, spell: Spell) -> Spell | None:
        """An open event of the reversed pair that says the same, and no less surely."""
        for phrase, other in self._open.get((key.object, key.subject), {}).items():
            is_as_good = phrase == key.predicate or other.tally.mean >= spell.tally.mean
            if is_as_good and is_converse(self._meaning(key.predicate), self._meaning(phrase)):
                return other
        return None

    def _follow_subjects(
        self, matches: dict[tuple[Id, int], _Match], tracks: dict[Id, Object]
    ) -> Iterator[Event]:
        time, lacks = self._time, {}
        for number, pattern in enumerate(self._patterns if self._finds else ()):
            for track, item in tracks.items():
                if _fits(item.label, pattern.subject):
                    score = matches[track, number].score if (track, number) in matches else 0
                    lacks[track, number] = Sight(
                        time, 0, item.score * (1 - score), (item.label, None)
                    )
        self._absences |= {k: Absence(time, self._gap) for k in lacks if k not in self._absences}
        for key, absence in list(self._absences.items()):
            sight: Sight | None = None
            if key in lacks and (match := matches.get(key)) and match.strength >= STAYS:
                sight, absence.partner = Sight(time, match.strength), match.partner
            elif key in lacks and absence.partner in tracks:
                sight = Sight(time)
            was_open, end = absence.is_open, absence.update(time, self._step, sight, lacks.get(key))
            if absence.is_open and (end is not None or not was_open):
                yield self._lack(key, absence, end)
            if end is not None and key in lacks:
                absence.reset(time)
            elif end is not None:
                del self._absences[key]

    def _lack(self, key: tuple[Id, int], absence: Absence, end: float | None) -> Event:
        pattern = self._patterns[key[1]]
        (label, _), figures = _summed_up(absence.tally, absence.start, end)
        return Event(Track(key[0], label), pattern.predicate, None, *figures, pattern.object)


def _event(key: _Key, spell: Spell, end: float | None) -> Event:
    assert spell.start is not None
    (subject, object_), figures = _summed_up(spell.tally, spell.start, end)
    return Event(Track(key.subject, subject), key.predicate, Track(key.object, object_), *figures)


def _summed_up(
    tally: Tally, start: float, end: float | None
) -> tuple[tuple[str | None, str | None], tuple[float, float | None, float, float]]:
    """The commonest labels; and the start, the end, the best score and its time."""
    assert tally.best is not None
    labels, best = tally.labels.most_common(1)[0][0], tally.best
    end = None if end is None else round(end, 3)
    return labels, (round(start, 3), end, round(best.score, 4), round(best.time, 3))


def _fits(label: str | None, kind: str | None) -> bool:
    return kind is None or is_a(label, kind)


def _listed(objects: ObjectsLike, answer: Response | None) -> list[Object]:
    """With labels as camera memory revised them. Trackers write -1 for a box with no track."""
    if isinstance(objects, Detections) and objects.tracker_id is None and len(objects.xyxy):
        raise InvalidRequest("objects", "The detections have no tracker_id. Track them first.")
    listed = parse_request(json_of({"objects": objects})).objects or []
    for item in listed:
        item.id = None if item.id == -1 else item.id
    if answer is None:
        return listed
    ends = (end for found in answer.triplets for end in (found.subject, found.object))
    if max((end.index for end in ends), default=-1) >= len(listed):
        raise InvalidRequest("objects", "Give the objects that this answer is about.")
    for item, revised in zip(listed, answer.objects or (), strict=False):
        item.label, item.score = revised.label, revised.score
    return listed
