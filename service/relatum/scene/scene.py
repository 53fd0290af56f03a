"""The scene: all that scoring needs to know about a request's photo and objects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relatum.arrays import Array, Floats, Indices
from relatum.contract import Notice, Request
from relatum.errors import InvalidRequest, LimitExceeded, quote
from relatum.scene.labels import GENERIC, Vocabulary, tidy
from relatum.scene.layout import frame_of, read_boxes
from relatum.scene.photo import Photo


@dataclass(frozen=True)
class Scene:
    """The `n` objects that have any area, in the caller's order."""

    size: tuple[int, int]
    """Width and height of the caller's frame."""
    photo: Photo | None
    indices: Indices
    """`[n]`, each object's position in the request."""
    xyxy: Floats
    """float32 `[n, 4]`, fractions of the frame."""
    ids: list[str | int | None]
    """The caller's own names for the objects."""
    names: list[str | None]
    """Their labels, as sent."""
    labels: Indices
    """`[n]`, rows of the label tables."""
    confidences: Floats
    """`[n]`, from 0 to 1."""
    pairs: Indices | None
    """`[m, 2]`, the distinct pairs that the caller vouches for, as positions in this scene."""
    read_as: dict[str, str | None]
    warnings: list[Notice]
    allowed: Array | None = None
    """bool `[n, n]`, where the question leaves only some pairs worth scoring."""
    things: Indices | None = None
    """`[n]`, equal for boxes on one thing, once `distinct` has had to work that out."""

    @cached_property
    def candidate_pairs(self) -> Indices:
        """`[m, 2]`: those vouched for, or else all, as far as they are allowed."""
        count = len(self.xyxy)
        allowed = np.ones((count, count), bool) if self.allowed is None else self.allowed.copy()
        allowed.flat[:: count + 1] = False
        if self.pairs is None:
            return np.array(allowed.nonzero()).T
        return np.asarray(self.pairs[allowed[*self.pairs.T]])

    def graph_inputs(self) -> dict[str, Array]:
        """What a bundle's graphs may take of a whole scene."""
        aspect = np.array([self.size[0] / self.size[1]], np.float32)
        return {"xyxy": self.xyxy, "labels": self.labels, "aspect": aspect, "groups": self.groups}

    @cached_property
    def groups(self) -> Indices:
        """`[n]`, equal for objects that read alike. Unknown names are alike only if the same."""
        first: dict[object, int] = {}
        found = [
            first.setdefault((self.read_as[name] or tidy(name)) if name else place, place)
            for place, name in enumerate(self.names)
        ]
        return np.array(found, np.int64)


def read_scene(
    request: Request, photo: Photo | None, vocabulary: Vocabulary, max_objects: int | None = None
) -> Scene:
    objects = request.objects or []
    if max_objects and len(objects) > max_objects:
        message = f"There are more than {max_objects} objects (max_objects)."
        raise LimitExceeded("objects", f"{message} Send the most confident ones.")
    size, frame_warnings = frame_of(request, photo)
    xyxy, has_area, box_warnings = read_boxes(request, size)
    rows, label_warnings = _read_labels(request, vocabulary)
    (indices,) = has_area.nonzero()
    kept = [objects[index] for index in indices.tolist()]
    return Scene(
        size=size,
        photo=photo,
        indices=indices,
        xyxy=xyxy[indices],
        ids=[item.id for item in kept],
        names=[item.label for item in kept],
        labels=np.array([rows[item.label] for item in kept], dtype=np.int64),
        confidences=np.array([item.score for item in kept]),
        pairs=_read_pairs(request, indices),
        read_as={label: vocabulary.read_as(label) for label in rows if label is not None},
        warnings=frame_warnings + box_warnings + label_warnings,
    )


def _read_labels(
    request: Request, vocabulary: Vocabulary
) -> tuple[dict[str | None, int], list[Notice]]:
    rows: dict[str | None, int] = {}
    notices = []
    for index, item in enumerate(request.objects or []):
        if (label := item.label) in rows:
            continue
        rows[label] = vocabulary.row(label)
        if rows[label] != GENERIC:
            continue
        field = f"objects[{index}].label"
        if label is None and not vocabulary.any_words:
            raise InvalidRequest(field, "Send a label. Only 'cat-open' takes a box without one.")
        if label and not tidy(label).replace(".", "").strip("0123456789"):
            message = f"{quote(label)} is not a name. Send the class name, such as 'person'."
            raise InvalidRequest(field, message)
        if label and not vocabulary.any_words:
            message = f"The model doesn't know {quote(label)}, and read it as a generic object."
            notices.append(Notice(code="unknown_label", field=field, message=message))
    return rows, notices


def _read_pairs(request: Request, indices: Indices) -> Indices | None:
    if request.pairs is None:
        return None
    count = len(request.objects or [])
    for number, (subject, object_) in enumerate(request.pairs):
        if max(subject, object_) >= count:
            message = f"There are {count} objects, and indices start at 0."
            raise InvalidRequest(f"pairs[{number}]", message)
        if subject == object_:
            raise InvalidRequest(f"pairs[{number}]", "A pair needs two different objects.")
    positions = np.full(count, -1)
    positions[indices] = np.arange(len(indices))
    distinct = sorted({(subject, object_) for subject, object_ in request.pairs})
    pairs = positions[np.array(distinct, dtype=np.int64).reshape(-1, 2)]
    return pairs[(pairs >= 0).all(axis=1)]
