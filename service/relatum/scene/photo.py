"""A caller's photo, upright and as a person sees it, decoded no finer than is needed."""

import binascii
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
import pybase64
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from relatum.arrays import Pixels
from relatum.budget import Allowance
from relatum.contract import Request
from relatum.errors import InvalidRequest, LimitExceeded
from relatum.scene.decoding import PNG_SIGNATURE, bare_png, reduced

register_heif_opener()
# `max_pixels` takes the place of Pillow's limit, at half of which it calls an AVIF damaged.
Image.MAX_IMAGE_PIXELS = 180_000_000
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Blocks this large go back to the system as soon as they are freed.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]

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
_MOST_TO_A_SIDE = 65_535
"""A JPEG's own limit. Decoders need memory for each row, and for whole rows at once."""
_DECODING = Allowance(96_000_000)
"""Pixels that all threads together may be decoding."""
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_JPEG_END = b"\xff\xd9"


def decode_base64(text: str) -> bytes:
    """Read base64 in any usual dress: wrapped, unpadded, URL-safe or a `data:` URL."""
    try:
        bare = text.encode("ascii").translate(None, b" \t\r\n=")
        if bare[:5].lower() == b"data:":
            bare = bare.partition(b",")[2]
        elif b"://" in bare[:16]:
            message = "The service never fetches a URL. Send the photo's bytes."
            raise InvalidRequest("image", message)
        if b"%" in bare and b"%%" not in bare:
            # `unquote` takes 200 bytes for each escape. Quoted-printable's are the same, with `=`.
            bare = binascii.a2b_qp(bare.replace(b"%", b"=")).translate(None, b" \t\r\n=")
        return pybase64.b64decode(
            bare.translate(_URL_SAFE) + b"=" * (-len(bare) % 4), validate=True
        )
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
        self._file = bare_png(data) if data.startswith(PNG_SIGNATURE) else data
        self._is_sound = False
        with _opened(self._file) as image:
            _check_size(image, max_pixels)
            self.is_jpeg = image.format in ("JPEG", "MPO")
            self._is_progressive = "progressive" in image.info
            orientation = _orientation(image)
            self._turn = _UPRIGHT.get(orientation)
            sideways = orientation in (5, 6, 7, 8)
            self.size = (image.height, image.width) if sideways else image.size
            """Width and height, upright."""

    def pixels(self, at_least: tuple[float, float]) -> Pixels:
        """Upright RGB, uint8 `[height, width, 3]`.

        The photo is halved for as long as its width and height stay `at_least` those given,
        and in any case until it fits `LONGEST_SIDE`.
        """
        return self.halved(self.halvings(at_least))

    def halved(self, times: int) -> Pixels:
        try:
            pixels = self._decoded(self._file, times)
        except InvalidRequest:
            if not (self.is_jpeg and self._restore_end()):
                raise
            pixels = self._decoded(self._file, times)
        self._is_sound = True
        return pixels

    def halvings(self, at_least: tuple[float, float]) -> int:
        spare = min(self.size[0] / at_least[0], self.size[1] / at_least[1])
        excess = max(self.size) / LONGEST_SIDE
        return max(0, math.floor(math.log2(spare)), math.ceil(math.log2(excess)))

    def verify(self) -> None:
        """Fail as `pixels` would on a damaged file, at little cost."""
        if not self._is_sound:
            self.pixels((32, 32))

    def _decoded(self, file: bytes, halvings: int) -> Pixels:
        factor, whole = 2**halvings, self.size[0] * self.size[1]
        # The result is copied about three times on its way to an array.
        with _DECODING.taking(whole + 3 * whole // factor**2), _opened(file) as image:
            small = reduced(image, file, factor)
            return np.asarray(small if self._turn is None else small.transpose(self._turn))

    def _restore_end(self) -> bool:
        """Add a JPEG's end marker, if it lacks no more: then noise after it changes no pixel."""
        body = self._file.rstrip(b"\xff")
        ended, noisy = body + _JPEG_END, body + b"\xaa" * 16 + _JPEG_END * self._is_progressive
        halvings = self.halvings(self.size)
        with suppress(InvalidRequest):
            if np.array_equal(self._decoded(ended, halvings), self._decoded(noisy, halvings)):
                self._file = ended
                return True
        return False


@contextmanager
def _opened(file: bytes) -> Iterator[Image.Image]:
    try:
        with closing(Image.open(io.BytesIO(file), formats=FORMATS)) as image:
            yield image
    except UnidentifiedImageError:
        raise InvalidRequest(
            "image", f"The file is not an image. Send one of {', '.join(FORMATS)}."
        ) from None
    except Image.DecompressionBombError:
        raise _too_large("too many pixels (max_pixels)") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError):
        raise InvalidRequest(
            "image", "The image is truncated or damaged. Send the whole file."
        ) from None


def _check_size(image: Image.Image, max_pixels: int) -> None:
    width, height = image.size
    if image.format == "TIFF":  # It is decoded by the tile, and a tile may be the larger.
        width = max(width, image.getexif().get(ExifTags.Base.TileWidth, 0))
        height = max(height, image.getexif().get(ExifTags.Base.TileLength, 0))
    if width * height > max_pixels:
        raise _too_large(f"{width}x{height} pixels, over the limit of {max_pixels:,} (max_pixels)")
    if max(width, height) > _MOST_TO_A_SIDE:
        raise _too_large(f"a side of more than {_MOST_TO_A_SIDE:,} pixels")


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns it itself.
        return 1
    # A PNG's own method decodes it all, in case EXIF follows the pixels.
    exif = Image.Image.getexif(image) if image.format == "PNG" else image.getexif()
    return int(exif.get(ExifTags.Base.Orientation, 1))


def _too_large(amount: str) -> LimitExceeded:
    return LimitExceeded(
        "image",
        f"The photo has {amount}. Send a smaller copy, with image_size set to the original's.",
    )
