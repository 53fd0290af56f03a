"""Photos as people really send them."""

import base64
import struct
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from relatum.errors import InvalidRequest
from relatum.scene.photo import Photo
from tests.helpers import OBJECTS, PATH, PHOTO, answer, b64, encoded, picture, post, problem, scores

REQUEST = {"model": "cat-fast", "objects": OBJECTS, "top_k": 3}


def pixels(data, at_least=(10_000, 10_000)):
    return Photo(data, 10**8).pixels(at_least).astype(float)


def gap(data, image):
    return np.abs(pixels(data) - np.asarray(image.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photo_is_read_upright(kind, orientation):
    stored, exif = picture().resize((96, 64)), Image.Exif()
    exif[0x0112] = orientation
    stored.info["exif"] = exif.tobytes()
    data, upright = (
        encoded(stored, kind, exif=exif.tobytes(), quality=95),
        ImageOps.exif_transpose(stored),
    )
    assert Photo(data, 10**8).size == upright.size
    assert gap(data, upright) < 8


@pytest.mark.parametrize(
    ("mode", "kind", "settings"),
    [
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (9, 9))]}),
        ("P", "PNG", {}),
        ("1", "PNG", {}),
        ("P", "GIF", {}),
        *(("RGB", kind, {}) for kind in ("WEBP", "AVIF", "HEIF", "BMP", "TIFF")),
    ],
)
def test_every_format_gives_the_answer_of_its_rgb_copy(http, mode, kind, settings):
    image = picture().convert(mode)
    data = encoded(image, kind, **settings)
    assert gap(data, image) < 5
    expected = scores(answer(http, REQUEST, encoded(image.convert("RGB"))))
    assert scores(answer(http, REQUEST, data)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bit_grey_is_its_eight_bit_copy(kind):
    grey = picture().convert("L")
    assert gap(encoded(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), kind), grey) == 0


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [
        (np.float32, 0, 1),
        (np.float32, -0.02, 1.02),
        (np.float32, 0, 255),
        (np.float32, 0, 6),
        (np.float32, -1, 1),
        (np.int32, 0, 255),
        (np.int32, 0, 4095),
        (np.int32, 0, 65_535),
        (np.int32, -1024, 3000),
        (np.int32, 0, 2**31 - 1),
    ],
)
def test_a_tiff_of_32_bits_is_its_eight_bit_copy_whatever_its_range(kind, black, white):
    grey = picture().convert("L")
    values = (black + np.asarray(grey) / 255 * (white - black)).astype(kind)
    if kind is np.float32:
        values[0, :8] = [np.nan, np.inf, -3.4e38, 1e6] * 2
    assert gap(encoded(Image.fromarray(values), "TIFF"), grey) < 3


def test_unsigned_32_bit_numbers_do_not_wrap_around():
    grey = picture().convert("L")
    data = encoded(Image.fromarray((np.asarray(grey, np.uint32) << 24).view(np.int32)), "TIFF")
    signed, unsigned = (struct.pack("<HHIH", 339, 3, 1, kind) for kind in (2, 1))
    assert gap(data.replace(signed, unsigned, 1), grey) < 3


@pytest.mark.parametrize(
    "settings", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str
)
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(settings):
    data = encoded(picture().resize((64, 64)), "JPEG", **settings)
    for cut in (1, 2):
        assert (pixels(data[:-cut]) == pixels(data)).all()
    for cut in range(8, 150):
        with pytest.raises(InvalidRequest, match="truncated"):
            pixels(data[:-cut])


@pytest.mark.parametrize("megabytes", [2, 70])
def test_a_png_is_read_however_long_its_editing_history(megabytes):
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<rdf:li/> " * 100_000 * megabytes, zip=True)
    assert gap(encoded(picture(), pnginfo=notes), picture()) == 0


def test_exif_after_a_pngs_pixels_still_turns_it():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(Image.new("RGB", (30, 20)), exif=exif)
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    moved = data[:start] + data[end:-12] + data[start:end] + data[-12:]
    assert Photo(moved, 10**8).size == (20, 30)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("PNG", {"compress_level": 1}),
        ("WEBP", {"lossless": True, "method": 0}),
        (
            "WEBP",
            {"method": 0, "save_all": True, "append_images": [Image.new("RGB", (1500, 1100))]},
        ),
    ],
)
def test_shrinking_while_decoding_gives_the_shrunken_photo(kind, settings):
    image = picture().resize((1500, 1100))
    shrunken = pixels(encoded(image.convert("RGBA"), kind, **settings), (224, 224))
    assert np.abs(shrunken - np.asarray(image.reduce(4))).mean() < 3


def test_a_48_megapixel_avif_is_not_taken_for_damaged():
    data = encoded(Image.new("L", (8000, 6000), 90), "AVIF", speed=10)
    assert pixels(data, (224, 224)).mean() == pytest.approx(90, abs=2)


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_colour_under_transparent_pixels_stays_hidden(kind):
    image = picture().convert("RGBA")
    image.putalpha(0)
    assert (pixels(encoded(image, kind, exact=True), (100, 100)) == 255).all()


def test_a_48_megapixel_photo_is_decoded_no_finer_than_needed(http):
    data = encoded(picture().resize((8000, 6000)), "JPEG")
    assert pixels(data, (224, 224)).shape == (375, 500, 3)
    assert pixels(data).shape == (3000, 4000, 3)
    request = {"model": "cat", "objects": OBJECTS, "image_size": [512, 512], "top_k": 2}
    expected = scores(answer(http, request, PHOTO))
    assert scores(answer(http, request, data)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
@pytest.mark.parametrize("size", [(1, 1), (9000, 2), (3, 5000)])
def test_a_photo_of_an_odd_shape_is_answered(http, size, kind):
    request = {"model": "cat", "objects": OBJECTS, "image_size": [512, 512], "top_k": 1}
    assert answer(http, request, encoded(picture().resize(size), kind))["triplets"]


@pytest.mark.parametrize(
    "text",
    [
        base64.encodebytes(PHOTO).decode().replace("\n", "\r\n"),
        b64(PHOTO + b"\0" * ((1 - len(PHOTO)) % 3)).rstrip("="),
        base64.urlsafe_b64encode(PHOTO).decode(),
        f"data:image/jpeg;base64,{b64(PHOTO)}",
        f"data:image/jpeg;base64,{quote(base64.encodebytes(PHOTO), safe='')}",
    ],
    ids=["wrapped", "unpadded", "url-safe", "data-url", "escaped"],
)
def test_base64_in_any_dress_is_the_same_photo(http, text):
    assert answer(http, REQUEST | {"image": text}) == answer(http, REQUEST, PHOTO)


def with_huge_tiles():
    """Pillow won't write a tile's size, so two private tags are renumbered."""
    data = encoded(Image.new("L", (9, 9)), "TIFF", tiffinfo={65_322: 32_000, 65_323: 32_000})
    for tag in (322, 323):
        data = data.replace(struct.pack("<H", 65_000 + tag), struct.pack("<H", tag))
    return data


@pytest.mark.parametrize("path", [PATH, f"{PATH}/render"])
@pytest.mark.parametrize("model", ["cat", "spatial"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"some text", "not an image"),
        (PHOTO[: len(PHOTO) // 2], "truncated"),
        (encoded(Image.new("1", (10_000, 10_000))), "max_pixels"),
        (encoded(Image.new("1", (20_000, 20_000))), "max_pixels"),
        (encoded(Image.new("1", (1, 70_000))), "a side"),
        (with_huge_tiles(), "max_pixels"),
    ],
    ids=["empty", "text", "half", "100 MP", "400 MP", "thread", "huge tiles"],
)
def test_a_bad_file_is_refused_with_its_cause(http, path, model, data, cause):
    found = problem(post(http, REQUEST | {"model": model}, data, path))
    assert found["field"] == "image"
    assert cause in found["detail"]


@pytest.mark.parametrize(
    ("text", "cause"), [("http://127.0.0.1/a.jpg", "bytes"), ("photos/horse.jpg", "not its path")]
)
def test_an_address_is_never_followed(http, text, cause):
    assert cause in problem(post(http, REQUEST | {"image": text}))["detail"]


def test_a_corrupted_file_is_a_422_or_an_answer(http):
    rng = np.random.default_rng(0)
    request = REQUEST | {"model": "spatial", "image_size": [512, 512]}
    for kind in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF"):
        clean = np.frombuffer(encoded(picture().resize((32, 32)), kind), np.uint8)
        for _ in range(25):
            data = clean.copy()
            data[rng.integers(0, min(300, len(data)), 3)] = rng.integers(0, 256, 3)
            assert post(http, request, data.tobytes()).status_code in (200, 422), kind
