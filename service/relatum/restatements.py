"""Which triplets only say again what a better one says, for `distinct`."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from relatum.arrays import Array, Indices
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
        return cls(_things(scene), *_bits(tuple(meanings)))

    def groups(self, pairs: Indices) -> Indices:
        """Only triplets of one group can restate each other, so its best is always kept."""
        things = self.things[pairs]
        return np.asarray(things.min(axis=1) * len(self.things) + things.max(axis=1))

    def firsts(self, pairs: Indices, predicates: Indices) -> Array:
        """Of triplets in order, the places of those that no twin box has given before."""
        if (self.things == np.arange(len(self.things))).all():
            return np.arange(len(pairs))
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


def _things(scene: Scene) -> Indices:
    """Each box's first twin, directly or through others."""
    twins = (scene.groups[:, None] == scene.groups) & (
        iou(scene.xyxy[:, None], scene.xyxy) >= SAME_THING_IOU
    )
    things = np.arange(len(twins))
    while (
        things
        != (lower := np.where(twins, things, things[:, None]).min(axis=1, initial=len(twins)))
    ).any():
        things = lower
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
