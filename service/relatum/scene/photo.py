"""A caller's photo, upright and as a person sees it, decoded no finer than is needed."""

import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from urllib.parse import unquote

import numpy as np
import pybase64
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from relatum.arrays import Pixels
from relatum.contract import Request
from relatum.errors import InvalidRequest, LimitExceeded

register_heif_opener()
# The configurable pixel limit in `Photo` takes the place of Pillow's warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF")
LONGEST_SIDE = 4095
"""Larger photos are halved until they fit, which bounds the memory that cropping takes."""

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_LARGE_PIXELS = 16_000_000
_LARGE_DECODE = threading.Lock()
"""A large photo can take hundreds of megabytes while it is decoded, so they take turns."""
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def decode_base64(text: str) -> bytes:
    """Read base64 in any usual dress: wrapped, unpadded, URL-safe or a `data:` URL."""
    text = text.strip()
    if text[:5].lower() == "data:":
        text = unquote(text.partition(",")[2])
    elif "://" in text[:16]:
        raise InvalidRequest("image", "The service never fetches a URL. Send the photo's bytes.")
    try:
        bare = text.encode("ascii").translate(_URL_SAFE, b" \t\r\n=")
        return pybase64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True)
    except ValueError:
        raise InvalidRequest(
            "image", "This is not base64. Send the photo's bytes, encoded, and not its path."
        ) from None


def read_photo(request: Request, image: bytes | None, max_pixels: int) -> "Photo | None":
    """The request's photo, from whichever of the two it came in."""
    if request.image is not None:
        if image is not None:
            raise InvalidRequest("image", "Send the photo as a file or as base64, not both.")
        image = decode_base64(request.image)
    return None if image is None else Photo(image, max_pixels)


class Photo:
    """An encoded photo. Making one reads only the header; `pixels` decodes."""

    def __init__(self, data: bytes, max_pixels: int) -> None:
        if not data:
            raise InvalidRequest("image", "The file is empty (0 bytes). Send a photo.")
        self.data = data
        self._is_sound = False
        with self._opened() as image:
            if image.width * image.height > max_pixels:
                raise _too_large(f"{image.width}x{image.height}, over the limit of {max_pixels:,}")
            orientation = _orientation(image, data)
            self._turn = _UPRIGHT.get(orientation)
            sideways = orientation in (5, 6, 7, 8)
            self.size = (image.height, image.width) if sideways else image.size
            """Width and height, upright."""

    def pixels(self, at_least: tuple[float, float]) -> Pixels:
        """Upright RGB, uint8 `[height, width, 3]`.

        The photo is halved for as long as its width and height stay `at_least` those given,
        and in any case until it fits `LONGEST_SIDE`.
        """
        is_large = self.size[0] * self.size[1] > _LARGE_PIXELS
        with _LARGE_DECODE if is_large else nullcontext(), self._opened() as image:
            reduced = _reduced(image, 2 ** self.halvings(at_least))
            self._is_sound = True
            return np.asarray(reduced if self._turn is None else reduced.transpose(self._turn))

    def halvings(self, at_least: tuple[float, float]) -> int:
        spare = min(self.size[0] / at_least[0], self.size[1] / at_least[1])
        excess = max(self.size) / LONGEST_SIDE
        return max(0, math.floor(math.log2(spare)), math.ceil(math.log2(excess)))

    def verify(self) -> None:
        """Fail as `pixels` would on a damaged file, at the least cost."""
        if not self._is_sound:
            self.pixels((1, 1))

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            yield Image.open(io.BytesIO(self.data), formats=FORMATS)
        except UnidentifiedImageError:
            raise InvalidRequest(
                "image", f"The file is not an image. Send one of {', '.join(FORMATS)}."
            ) from None
        except Image.DecompressionBombError:
            raise _too_large("too many") from None
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError):
            raise InvalidRequest(
                "image", "The image is truncated or damaged. Send the whole file."
            ) from None


def _orientation(image: Image.Image, data: bytes) -> int:
    # Pillow turns a TIFF itself, and decodes a whole PNG to look for EXIF after its pixels.
    has_none = (
        image.format == "PNG" and b"eXIf" not in data and b"Raw profile type exif" not in data
    )
    if image.format == "TIFF" or has_none:
        return 1
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _too_large(amount: str) -> LimitExceeded:
    return LimitExceeded(
        "image",
        f"The photo has {amount} pixels (max_pixels). "
        "Send a smaller copy, with image_size set to the original's.",
    )


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """Shrink by `factor`. A JPEG does up to 8 of it while decoding, which is much cheaper."""
    width, height = image.size
    drafted = image.draft(None, (max(1, width // factor), max(1, height // factor)))
    if drafted:
        factor //= round(width / drafted[1][2])
    image = _opaque(image)
    return (image.reduce(factor) if factor > 1 else image).convert("RGB")


def _opaque(image: Image.Image) -> Image.Image:
    """8-bit grey or RGB, with anything transparent shown over white."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.mode == "F":
        white = 1 if np.asarray(image).max() <= 1 else 255
        return image.point(lambda value: value * (255 / white)).convert("L")
    if image.has_transparency_data:
        overlay = image if image.mode == "RGBA" else image.convert("RGBA")
        backdrop = Image.new("RGB", image.size, "white")
        backdrop.paste(overlay, mask=overlay)
        return backdrop
    return image if image.mode in ("RGB", "L") else image.convert("RGB")
