"""Photos that a browser and the server might see differently."""

from PIL import ExifTags, Image

from tests.helpers import encoded, picture

UPRIGHT_SIZE = [400, 512]


def upright():
    return picture().crop((0, 0, *UPRIGHT_SIZE))


def awkward_photo(kind):
    """`upright`, as a file. A WebP or a TIFF is stored on its side, with EXIF that turns it."""
    if kind == "HEIF":
        return encoded(upright(), kind)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(upright().transpose(Image.Transpose.ROTATE_90), kind, exif=exif)
