"""From an opened file of any format and colour mode to a smaller RGB image, in little memory."""

import struct
from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image

from relatum.arrays import Array

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_EXIF_AS_TEXT = b"Raw profile type exif"
_MOST_CHUNKS = 200_000
_BAND_PIXELS = 1_000_000
_USUAL_WHITES = (1, 255, 65_535)


def reduced(image: Image.Image, data: bytes, factor: int) -> Image.Image:
    """`image`, which was opened from `data`, in RGB and shrunk by `factor`."""
    width, height = image.size
    size = max(1, width // factor), max(1, height // factor)
    if image.format == "WEBP":
        image, factor = _webp(data, min(factor, width, height)), max(1, factor // min(image.size))
    elif drafted := image.draft(None, size):  # A JPEG shrinks by up to 8 while it is decoded.
        factor //= round(width / drafted[1][2])
    if image.mode in ("RGB", "L") and not image.has_transparency_data:
        return (image.reduce(factor) if factor > 1 else image).convert("RGB")
    return _in_bands(image, factor, _to_grey(image) if image.mode[0] in "IF" else _over_white)


def bare_png(data: bytes) -> bytes:
    """A PNG with only its pixels and, ahead of them, its EXIF.

    Editors leave megabytes of history in text chunks, which Pillow would unpack or refuse.
    """
    head, pixels, view, start = [], [], memoryview(data), len(PNG_SIGNATURE)
    for _ in range(_MOST_CHUNKS):
        if start + 8 > len(data):
            break
        length, kind = struct.unpack_from(">I4s", data, start)
        chunk = view[start : (start := start + length + 12)]
        if kind in (b"IDAT", b"IEND"):
            pixels.append(chunk)
        elif kind in (b"IHDR", b"PLTE", b"tRNS", b"eXIf") or chunk[8:29] == _EXIF_AS_TEXT:
            head.append(chunk)
    return b"".join([PNG_SIGNATURE, *head, *pixels])


def _webp(data: bytes, factor: int) -> Image.Image:
    """Pillow holds four full-size copies of a WebP. libvips shrinks it while decoding."""
    import pyvips  # Slow to import, and most servers never see a WebP.

    pyvips.cache_set_max(0)
    try:
        return Image.fromarray(pyvips.Image.webpload_buffer(data, scale=1 / factor).numpy())
    except pyvips.Error as error:
        raise OSError(error.message) from None


def _in_bands(
    image: Image.Image, factor: int, convert: Callable[[Image.Image], Image.Image]
) -> Image.Image:
    """Convert and shrink a few rows at a time, so that there is no second full-size copy."""
    width, height = image.size
    result = Image.new("RGB", (-(-width // factor), -(-height // factor)))
    rows = factor * max(1, _BAND_PIXELS // (width * factor))
    for top in range(0, height, rows):
        band = convert(image.crop((0, top, width, min(top + rows, height))))
        result.paste(band.reduce(factor), (0, top // factor))
    return result


def _over_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    backdrop, overlay = Image.new("RGB", image.size, "white"), image.convert("RGBA")
    backdrop.paste(overlay, mask=overlay)
    return backdrop


def _to_grey(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """What brings parts of this image, with its 16 or 32 bits to a pixel, down to 8."""
    # Pillow reads a TIFF's unsigned 32-bit numbers as signed.
    is_unsigned = image.mode == "I" and image.getexif().get(ExifTags.Base.SampleFormat, 1) == 1

    def numbers(part: Image.Image) -> Array:
        return np.asarray(part).view(np.uint32) if is_unsigned else np.asarray(part)

    if image.mode.startswith("I;16"):
        black, white = 0.0, 65_535.0
    else:
        black, white = _levels(numbers(image.resize((256, 256), Image.Resampling.NEAREST)))

    def convert(part: Image.Image) -> Image.Image:
        levels = np.interp(np.nan_to_num(numbers(part), nan=black), (black, white), (0, 255))
        return Image.fromarray(np.rint(levels).astype(np.uint8))

    return convert


def _levels(sample: Array) -> tuple[float, float]:
    """Black and white, which such a file doesn't state: a usual range if it about fills one,
    and else its own."""
    real = sample[np.abs(sample) < 1e30]  # Not NaN, nor the huge numbers that stand for no data.
    low, high = np.percentile(real, (0.1, 99.9)).tolist() if real.size else (0, 0)
    for white in _USUAL_WHITES:
        if low > -white / 4 and white / 4 < high < white * 1.25:
            return 0, white
    return low, high if high > low else low + 1
