"""Draws a response over its photo: boxes, arrows, predicates and attention."""

import math
from collections import Counter, defaultdict
from copy import copy

import numpy as np
from PIL import Image

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.contract import Attention, Entity, Request, Response
from relatum.render.pen import COLOURS, INK, PAPER, QUIET, Pen, lettering, short
from relatum.render.placement import Placer, caption_spots, curve, label_spots
from relatum.render.png import encode_png
from relatum.scene.boxes import to_xyxy, whole_pixels
from relatum.scene.photo import Photo

SMALLEST, LARGEST = 800, 1600
"""The picture's longer side lies between these, whatever the photo's."""
MOST_TRIPLETS, MOST_OBJECTS = 30, 40
"""More would be unreadable."""
MOST_SPELT_OUT = 10
"""Past this many, or where captions collide, arrows get numbers and a legend."""


def render_png(photo: Photo | None, request: Request, response: Response, budget: Budget) -> bytes:
    """Without a photo, the background is plain."""
    with budget.stage("decode"):
        image = _background(photo, response)
    with budget.stage("draw"):
        image = _Picture(image, request, response).draw()
    with budget.stage("encode"):
        return encode_png(np.asarray(image))


def _background(photo: Photo | None, response: Response) -> Image.Image:
    frame = np.array(response.image_size)
    longest = np.clip(frame.max(), SMALLEST, LARGEST)
    width, height = np.maximum(np.rint(frame * longest / frame.max()), 1).astype(int).tolist()
    if photo is None:
        return Image.new("RGB", (width, height), "#2b313b")
    image = Image.fromarray(photo.pixels(at_least=(width, height)))
    return image.resize((width, height), Image.Resampling.BILINEAR)


class _Picture:
    def __init__(self, image: Image.Image, request: Request, response: Response) -> None:
        self._image, self._request, self._response = image, request, response
        self._placer = Placer(image.size)
        self._triplets = response.triplets[:MOST_TRIPLETS]
        self._entities = self._shown_entities()
        crowded = len(self._triplets) + len(self._entities) > 24
        self._text_size = round(max(image.size) / (62 if crowded else 50))
        self._pen = Pen(image, self._text_size)
        self._colours = {
            index: COLOURS[place % len(COLOURS)] for place, index in enumerate(self._entities)
        }

    def draw(self) -> Image.Image:
        if self._triplets and self._triplets[0].attention:
            self._light_up(self._triplets[0].attention)
        boxes = {index: self._box(entity) for index, entity in self._entities.items()}
        for index, box in boxes.items():
            self._pen.box(box, self._colours[index])
        arcs, repeats = [], Counter[tuple[int, int]]()
        for triplet in self._triplets:
            pair = triplet.subject.index, triplet.object.index
            arcs.append(curve(boxes[pair[0]], boxes[pair[1]], 9 * self._text_size, repeats[pair]))
            repeats[pair] += 1
            self._pen.arrow(arcs[-1], self._colours[pair[0]], self._colours[pair[1]])
        labels = [
            (index, lettering(text, self._text_size)) for index, text in self._labels().items()
        ]
        for index, mask in labels:
            spot = self._placer.place(mask.size, label_spots(boxes[index], mask.size))
            self._pen.caption(mask, spot, self._colours[index], INK)
        words = [f"{short(found.predicate)} {found.score:.2f}" for found in self._triplets]
        captions = self._along(arcs, words, trial := copy(self._placer))
        is_crowded = trial.clashes > self._placer.clashes or len(arcs) > MOST_SPELT_OUT
        if is_crowded:
            captions = self._along(arcs, [str(rank + 1) for rank in range(len(arcs))], self._placer)
        for triplet, (mask, spot) in zip(self._triplets, captions, strict=True):
            self._pen.caption(mask, spot, INK, PAPER, self._colours[triplet.subject.index])
        return self._with_legend() if is_crowded else self._image

    def _along(
        self, arcs: list[Floats], texts: list[str], placer: Placer
    ) -> list[tuple[Image.Image, Floats]]:
        masks = [lettering(text, self._text_size) for text in texts]
        return [
            (mask, placer.place(mask.size, caption_spots(arc, mask.height)))
            for mask, arc in zip(masks, arcs, strict=True)
        ]

    def _with_legend(self) -> Image.Image:
        """The picture, with its numbered triplets spelt out below it."""
        size, (width, height) = self._text_size, self._image.size
        columns = max(1, width // (25 * size))
        rows, step = math.ceil(len(self._triplets) / columns), round(1.5 * size)
        page = Image.new("RGB", (width, height + rows * step + size), INK)
        page.paste(self._image)
        for rank, found in enumerate(self._triplets):
            x, y = rank // rows * width // columns, height + size // 2 + rank % rows * step
            for text, colour in (
                (f"{rank + 1:02}", QUIET),
                (
                    short(found.subject.label or f"#{found.subject.index}"),
                    self._colours[found.subject.index],
                ),
                (short(found.predicate), PAPER),
                (
                    short(found.object.label or f"#{found.object.index}"),
                    self._colours[found.object.index],
                ),
                (f"{found.score:.2f}", QUIET),
            ):
                page.paste(colour, (x, y), mask := lettering(text, size))
                x += mask.width - size // 2
        return page

    def _shown_entities(self) -> dict[int, Entity]:
        """Those in a triplet or with an attribute; failing any, those sent or surely detected."""
        shown = [end for triplet in self._triplets for end in (triplet.subject, triplet.object)]
        shown += [item.subject for item in self._response.attributes or []][:MOST_OBJECTS]
        sent = enumerate(self._request.objects or [])
        rest: list[Entity] = [Entity(index=index, label=o.label, box=o.box) for index, o in sent]
        rest = rest or [item for item in self._response.objects or [] if item.score > 0.5]
        return {entity.index: entity for entity in shown or rest[:MOST_OBJECTS]}

    def _labels(self) -> dict[int, str]:
        attributes = defaultdict(list)
        for item in self._response.attributes or []:
            attributes[item.subject.index].append(short(item.attribute))
        return {
            index: ", ".join([short(entity.label or f"#{entity.index}"), *attributes[index][:2]])
            for index, entity in self._entities.items()
        }

    def _box(self, entity: Entity) -> Floats:
        xyxy = to_xyxy(np.clip(entity.box, -1e12, 1e12), self._request.box_format)
        fractions = xyxy if self._request.normalized else xyxy / (self._response.image_size * 2)
        return np.asarray(fractions.clip(0, 1) * (np.array(self._image.size * 2) - 1))

    def _light_up(self, attention: Attention) -> None:
        """Dim the photo, except where the model looked for the best triplet."""
        fractions = np.array(attention.box) / (self._response.image_size * 2)
        left, top, right, bottom = whole_pixels(fractions, self._image.size).tolist()
        weights = np.array(attention.weights)
        weights = (weights - weights.min()) / max(np.ptp(weights), 1e-9)
        cells = Image.fromarray((170 * (1 - weights)).astype(np.uint8))
        shade = Image.new("L", self._image.size, 170)
        shade.paste(
            cells.resize((right - left, bottom - top), Image.Resampling.BICUBIC), (left, top)
        )
        self._image.paste(INK, mask=shade)
