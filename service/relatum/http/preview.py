"""A photo in a form that any browser shows, and shows as the models see it."""

import io

from PIL import Image

from relatum.budget import Budget
from relatum.scene.photo import Photo

SIZE_HEADER = "X-Image-Size"
LONGEST_SIDE = 2048
QUALITY = 85


def preview_jpeg(photo: Photo, budget: Budget) -> bytes:
    """Upright, with no metadata, and never enlarged."""
    scale = min(LONGEST_SIDE / max(photo.size), 1)
    width, height = (max(round(side * scale), 1) for side in photo.size)
    with budget.stage("decode"):
        image = Image.fromarray(photo.pixels(at_least=(width, height)))
    with budget.stage("encode"):
        file = io.BytesIO()
        image.resize((width, height), Image.Resampling.BICUBIC).save(file, "JPEG", quality=QUALITY)
        return file.getvalue()
