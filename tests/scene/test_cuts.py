"""However large the photo, a window keeps its detail and costs few pixels."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from relatum.budget import Budget
from relatum.encoders.image import FeatureMaps
from relatum.scene.boxes import sides
from relatum.scene.photo import Photo
from relatum.scene.windows import finest_of
from tests.helpers import encoded

CUTS_ONLY = SimpleNamespace(
    crop_size=224, round_size=1, upload=lambda pixels: pixels, maps=lambda cuts, _: cuts
)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("size", [(1024, 1024), (2400, 1800), (4000, 3000)])
def test_a_cut_has_from_half_to_twice_the_encoders_resolution(kind, size):
    photo = Photo(encoded(Image.new("RGB", size), kind), 10**8)
    for side in np.random.default_rng(0).uniform(0.03, 0.5, (3, 4)):
        windows = np.pad(side[:, None] * (1, 1), [(0, 0), (2, 0)])
        maps = FeatureMaps(photo, CUTS_ONLY, Budget(), sides(windows).min(axis=0))
        for window, cut in zip(windows, maps.of(windows), strict=True):
            assert min(112, (sides(window) * size).min()) - 1 <= sides(cut.window).min() <= 449


def test_close_windows_keep_the_detail_that_the_smallest_needs():
    photo = Photo(encoded(Image.new("RGB", (2400, 1800)), "JPEG"), 10**8)
    windows = np.array([[0, 0, 0.2, 0.2], [0, 0, 0.1, 0.1]])
    cuts = FeatureMaps(photo, CUTS_ONLY, Budget()).of(windows, finest_of(windows))
    assert [cut.window.tolist() for cut in cuts] == [[0, 0, 480, 360], [0, 0, 240, 180]]
