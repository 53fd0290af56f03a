"""`/v1/preview`, through which the playground opens every photo."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.helpers import encoded, picture, post, problem
from tests.playground.photos import awkward_photo, upright

PATH = "/v1/preview"


@pytest.mark.parametrize("kind", ["WEBP", "HEIF", "TIFF"])
def test_it_is_an_upright_jpeg_with_no_exif(http, kind):
    reply = http.post(PATH, files={"image": awkward_photo(kind)})
    image = Image.open(io.BytesIO(reply.content))
    assert (image.format, dict(image.getexif())) == ("JPEG", {})
    assert reply.headers["x-image-size"] == "400x512"
    assert np.abs(np.asarray(image, int) - np.asarray(upright())).mean() < 6


@pytest.mark.parametrize(("size", "shrunk"), [((4096, 1024), (2048, 512)), ((1, 9000), (1, 2048))])
def test_a_large_photo_is_shrunk_and_its_own_size_is_given(http, size, shrunk):
    reply = post(http, {}, encoded(picture().resize(size), "JPEG"), PATH)
    assert Image.open(io.BytesIO(reply.content)).size == shrunk
    assert reply.headers["x-image-size"] == "{}x{}".format(*size)


@pytest.mark.parametrize("image", [None, b"not a photo"])
def test_anything_but_a_photo_is_refused(http, image):
    assert problem(post(http, {}, image, PATH))["field"] == "image"
