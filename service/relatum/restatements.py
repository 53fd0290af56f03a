"""Which triplets only say again what a better one says, for `distinct`."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.scene.boxes import iou
from relatum.scene.scene import Scene

SAME_THING_IOU = 0.7

_BESIDE = """next to, beside, near, by, with, adjacent to, close to, alongside, at the side of,
    stand next to, sit next to, walk next to, walk beside, park next, sleep next to"""
_UPON = """on, on the top of, on top of, atop, upon, above, over, cover, sit on, stand on, lying on,
    rest on, sleep on, park on, drive on, walk on, ride, skate on, ski on, surf on, snowboard on"""
_BEFORE = "in the front of, in front of, ahead of"
_CONVERSES = [
    (_BESIDE, _BESIDE),
    *((name, name) for name in ("touch", "across", "across from", "against", "attach to")),
    *((name, name) for name in ("far from", "far away from", "opposite", "parallel to")),
    (_UPON, "under, underneath, beneath, below, stand under, sit under, carry"),
    ("wear, has, hold, carry, with", "on, in, of, attach to, part of, belong to"),
    ("wear", "cover, worn by"),
    ("contain, has, hold", "in, inside, inside of, within"),
    (_BEFORE, "behind, stand behind, sit behind, park behind, at the back of, follow"),
    (
        "on the left of, left of, at the left side of",
        "on the right of, right of, at the right side of",
    ),
]
"""Each predicate on one side, said of a pair, restates each on the other said of its reverse."""


@dataclass(frozen=True)
class Restatements:
    things: Indices
    """`[n]`, equal for boxes on one thing."""
    meanings: list[int]
    """For each of the question's predicates, a bit that those with its meaning share."""
    converses: list[int]
    """For each, the bits of the meanings that it restates on the reversed pair."""

    @classmethod
    def of(cls, scene: Scene, meanings: list[str]) -> "Restatements":
        """`meanings` gives each of the question's predicates as trained, or else in plain form."""
        things = _things(scene) if scene.things is None else scene.things
        return cls(things, *_bits(tuple(meanings)))

    @property
    def has_twins(self) -> bool:
        return bool((self.things != np.arange(len(self.things))).any())

    def leaders(self, pairs: Indices, scores: Floats) -> Floats:
        """The best score between each two things. Nothing restates it, since only theirs could."""
        things, count = self.things[pairs.T], len(self.things)
        best = np.full(count**2, -np.inf)
        np.maximum.at(best, np.minimum(*things) * count + np.maximum(*things), scores)
        return best[best > -np.inf]

    def firsts(self, pairs: Indices, predicates: Indices) -> Array:
        """Of triplets in order, the places of those that no twin box has given before."""
        keys = np.ravel_multi_index(
            (*self.things[pairs].T, predicates), (len(self.things),) * 2 + (len(self.meanings),)
        )
        return np.sort(np.unique(keys, return_index=True)[1])

    def fresh(self, pairs: Indices, predicates: Indices, count: int) -> list[int]:
        """Of triplets in order, the places of the first `count` that restate no earlier one."""
        said: dict[tuple[int, int], int] = {}
        kept: list[int] = []
        for place, ((first, second), predicate) in enumerate(
            zip(self.things[pairs].tolist(), predicates.tolist(), strict=True)
        ):
            same, reverse = said.get((first, second), 0), said.get((second, first), 0)
            said[first, second] = same | self.meanings[predicate]
            if not (same & self.meanings[predicate] or reverse & self.converses[predicate]):
                kept.append(place)
                if len(kept) == count:
                    break
        return kept


@lru_cache(maxsize=4096)
def is_converse(meaning: str, other: str) -> bool:
    """Whether one predicate, said of a pair, restates the other said of its reverse."""
    meanings, converses = _bits((meaning, other))
    return bool(converses[0] & meanings[1])


def _things(scene: Scene) -> Indices:
    """Each box's first twin, directly or through others."""
    things = np.arange(len(scene.xyxy))
    alike = np.array(
        ((scene.groups[:, None] == scene.groups) & (things[:, None] < things)).nonzero()
    )
    twins = alike[:, iou(*scene.xyxy[alike]) >= SAME_THING_IOU]
    while twins.size and ((ends := things[twins])[0] != ends[1]).any():
        np.minimum.at(things, twins, ends[::-1])
        things = things[things]
    return things


@lru_cache(maxsize=64)
def _bits(meanings: tuple[str, ...]) -> tuple[list[int], list[int]]:
    bits = {name: 1 << place for place, name in enumerate(dict.fromkeys(meanings))}
    converses = dict.fromkeys(bits, 0)
    for sides in _CONVERSES:
        first, second = ({name.strip() for name in side.split(",")} & bits.keys() for side in sides)
        for own, others in ((first, second), (second, first)):
            for name in own:
                converses[name] |= sum(bits[other] for other in others)
    return [bits[name] for name in meanings], [converses[name] for name in meanings]
