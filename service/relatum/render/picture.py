"""Draws a response over its photo: boxes, arrows, predicates and attention."""

import math
from collections import Counter, defaultdict
from copy import copy
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.contract import Attention, Entity, Request, Response
from relatum.render.placement import Placer, arrowhead, caption_spots, curve, label_spots
from relatum.render.png import encode_png
from relatum.scene.boxes import to_xyxy, whole_pixels
from relatum.scene.photo import Photo

SMALLEST, LARGEST = 800, 1600
"""The picture's longer side lies between these, whatever the photo's."""
MOST_TRIPLETS, MOST_OBJECTS = 30, 40
"""More would be unreadable."""
MOST_SPELT_OUT = 10
"""Past this many, or where captions collide, arrows get numbers and a legend."""
COLOURS = ("#ffd43b", "#4dd4ff", "#ff8fab", "#8ce99a", "#c5a3ff", "#ffa94d", "#63e6d2", "#a5c8ff")
INK, PAPER, QUIET = "#14181f", "#ffffff", "#9aa4b4"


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
        self._pen, self._placer = ImageDraw.Draw(image), Placer(image.size)
        self._triplets = response.triplets[:MOST_TRIPLETS]
        self._entities = self._shown_entities()
        crowded = len(self._triplets) + len(self._entities) > 24
        self._text_size = round(max(image.size) / (62 if crowded else 50))
        self._line = max(2, round(self._text_size / 7))
        self._colours = {
            index: COLOURS[place % len(COLOURS)] for place, index in enumerate(self._entities)
        }

    def draw(self) -> Image.Image:
        if self._triplets and self._triplets[0].attention:
            self._light_up(self._triplets[0].attention)
        boxes = {index: self._box(entity) for index, entity in self._entities.items()}
        for index, box in boxes.items():
            self._pen.rectangle(box.tolist(), outline=self._colours[index], width=self._line)
        arcs, repeats = [], Counter[tuple[int, int]]()
        for triplet in self._triplets:
            pair = triplet.subject.index, triplet.object.index
            arcs.append(curve(boxes[pair[0]], boxes[pair[1]], 9 * self._text_size, repeats[pair]))
            repeats[pair] += 1
            self._arrow(arcs[-1], self._colours[pair[0]], self._colours[pair[1]])
        labels = [
            (index, _lettering(text, self._text_size)) for index, text in self._labels().items()
        ]
        for index, mask in labels:
            spot = self._placer.place(mask.size, label_spots(boxes[index], mask.size))
            self._caption(mask, spot, self._colours[index], INK)
        words = [f"{_short(found.predicate)} {found.score:.2f}" for found in self._triplets]
        captions = self._along(arcs, words, trial := copy(self._placer))
        is_crowded = trial.clashes > self._placer.clashes or len(arcs) > MOST_SPELT_OUT
        if is_crowded:
            captions = self._along(arcs, [str(rank + 1) for rank in range(len(arcs))], self._placer)
        for triplet, (mask, spot) in zip(self._triplets, captions, strict=True):
            self._caption(mask, spot, INK, PAPER, self._colours[triplet.subject.index])
        return self._with_legend() if is_crowded else self._image

    def _along(
        self, arcs: list[Floats], texts: list[str], placer: Placer
    ) -> list[tuple[Image.Image, Floats]]:
        masks = [_lettering(text, self._text_size) for text in texts]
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
                    _short(found.subject.label or f"#{found.subject.index}"),
                    self._colours[found.subject.index],
                ),
                (_short(found.predicate), PAPER),
                (
                    _short(found.object.label or f"#{found.object.index}"),
                    self._colours[found.object.index],
                ),
                (f"{found.score:.2f}", QUIET),
            ):
                page.paste(colour, (x, y), mask := _lettering(text, size))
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
            attributes[item.subject.index].append(_short(item.attribute))
        return {
            index: ", ".join([_short(entity.label or f"#{entity.index}"), *attributes[index][:2]])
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

    def _arrow(self, arc: Floats, colour: str, head_colour: str) -> None:
        points = arc.ravel().tolist()
        self._pen.line(points, INK, self._line + 3)
        self._pen.line(points, colour, self._line + 1)
        self._pen.circle(points[:2], 2 * self._line, colour, INK)
        self._pen.polygon(arrowhead(arc, 1.1 * self._text_size).ravel().tolist(), head_colour, INK)

    def _caption(
        self, mask: Image.Image, spot: Floats, fill: str, ink: str, edge: str | None = None
    ) -> None:
        box = spot.round().astype(int).tolist()
        self._pen.rounded_rectangle(box, mask.height // (2 if edge else 6), fill, edge, width=2)
        self._image.paste(ink, (box[0], box[1]), mask)


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 24 else f"{text[:21]}..."


@lru_cache(maxsize=1024)
def _lettering(text: str, size: int) -> Image.Image:
    """The text as a mask, with its margins."""
    font = _font(size)
    mask = Image.new("L", (round(font.getlength(text)) + size, round(1.5 * size)))
    ImageDraw.Draw(mask).text((size / 2, mask.height / 2), text, 255, font, anchor="lm")
    return mask


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
