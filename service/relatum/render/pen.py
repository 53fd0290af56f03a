"""The marks that pictures and films share: boxes, arrows and captions."""

from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from relatum.arrays import Floats
from relatum.render.placement import arrowhead

COLOURS = ("#ffd43b", "#4dd4ff", "#ff8fab", "#8ce99a", "#c5a3ff", "#ffa94d", "#63e6d2", "#a5c8ff")
INK, PAPER, QUIET = "#14181f", "#ffffff", "#9aa4b4"


class Pen:
    def __init__(self, image: Image.Image, text_size: int) -> None:
        self._image, self._draw, self._text_size = image, ImageDraw.Draw(image), text_size
        self._line = max(2, round(text_size / 7))

    def box(self, xyxy: Floats, colour: str) -> None:
        self._draw.rectangle(xyxy.tolist(), outline=colour, width=self._line)

    def arrow(self, arc: Floats, colour: str, head_colour: str) -> None:
        points = arc.ravel().tolist()
        self._draw.line(points, INK, self._line + 3)
        self._draw.line(points, colour, self._line + 1)
        self._draw.circle(points[:2], 2 * self._line, colour, INK)
        self._draw.polygon(arrowhead(arc, 1.1 * self._text_size).ravel().tolist(), head_colour, INK)

    def caption(
        self, mask: Image.Image, spot: Floats, fill: str, ink: str, edge: str | None = None
    ) -> None:
        box = spot.round().astype(int).tolist()
        self._draw.rounded_rectangle(box, mask.height // (2 if edge else 6), fill, edge, width=2)
        self._image.paste(ink, (box[0], box[1]), mask)


def short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 24 else f"{text[:21]}..."


@lru_cache(maxsize=1024)
def lettering(text: str, size: int) -> Image.Image:
    """The text as a mask, with its margins."""
    font = _font(size)
    mask = Image.new("L", (round(font.getlength(text)) + size, round(1.5 * size)))
    ImageDraw.Draw(mask).text((size / 2, mask.height / 2), text, 255, font, anchor="lm")
    return mask


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
