"""Windows of a photo in, feature maps out. Nothing returns to the host on the way.

The bundle's graphs do the cropping and normalising, so this serves any image network.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from PIL import Image

from relatum.arrays import Floats, Indices, Pixels
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.encoders.shared import Encoders
from relatum.errors import LimitExceeded
from relatum.runtime.batcher import Batcher, Work
from relatum.runtime.session import Tensor
from relatum.scene.boxes import FRAME, sides, whole_pixels
from relatum.scene.photo import Photo

BATCH_SIZES = {"cpu": (1,), "cuda": (1, 2, 4, 8, 12, 16, 32, 64)}
"""Batches are padded to these. cuDNN keeps plans for 8 shapes; a CPU gains nothing from any."""
ROUND_SIZES = {"cpu": 1, "cuda": 16}
"""Crops that a request computes before it checks again which ones can still matter."""
WHOLE = np.ones(2)
"""The width and height of the frame."""


class Cut(NamedTuple):
    image: Tensor
    """From `ImageEncoder.upload`."""
    window: Indices
    """`xyxy`, in its pixels."""


class ImageEncoder:
    def __init__(self, bundle: Bundle, key: str, encoders: Encoders) -> None:
        self.crop_size = bundle.manifest.encoders[key].size
        self.precision = encoders.precision_of(bundle, key)
        self._batch_sizes = BATCH_SIZES[encoders.runtime.device]
        self.round_size = min(ROUND_SIZES[encoders.runtime.device], max(self._batch_sizes))
        self._trunk = encoders.session(bundle, key, "trunk")
        self._upload, self._crop, self._join, self._take = (
            bundle.session(f"{key}/{name}.onnx", encoders.runtime)
            for name in ("upload", "crop", "join", "take")
        )
        if encoders.runtime.device == "cuda":  # Largest first keeps memory tight.
            for size in sorted(self._batch_sizes, reverse=True):
                self._trunk.keep(crops=np.zeros((size, 3, *[self.crop_size] * 2), np.float32))
        self.batcher = Batcher(self._run_batch, max(self._batch_sizes))

    def upload(self, pixels: Pixels) -> Tensor:
        """Put RGB `[height, width, 3]` on the device, for `maps` to crop."""
        return self._upload.keep(pixels=pixels)

    def crops(self, cuts: Sequence[Cut]) -> Tensor:
        """Normalised crops `[n, 3, size, size]`."""
        return self._joined(
            self._crop.keep(image=image, start=w[:2], end=w[2:]) for image, w in cuts
        )

    def maps(self, cuts: Sequence[Cut], budget: Budget) -> Tensor:
        """Feature maps `[n, channels, cells, cells]` of up to `round_size` cuts."""
        with budget.stage("crop"):
            crops = self.crops(cuts)
        with budget.stage("backbone"):
            return self.batcher.submit(crops, len(cuts), budget)

    def _joined(self, batches: Iterable[Tensor]) -> Tensor:
        return reduce(lambda a, b: self._join.keep(a=a, b=b), batches)

    def _run_batch(self, batch: Sequence[Work]) -> list[Tensor]:
        ends = list(accumulate(work.count for work in batch))
        size = next(size for size in self._batch_sizes if size >= ends[-1])
        crops = self._joined(work.crops for work in batch)
        if size > ends[-1]:
            crops = self._take.keep(batch=crops, rows=np.arange(size) % ends[-1])
        maps = self._trunk.keep(crops=crops)
        if batch[0].count == size:
            return [maps]
        return [
            self._take.keep(batch=maps, rows=np.arange(end - work.count, end))
            for work, end in zip(batch, ends, strict=True)
        ]


class FeatureMaps:
    """One request's photo as an encoder sees it: decoded and uploaded on demand.

    Windows are `xyxy` fractions of the frame. `finest` is the least width and height that any
    will have, which says how finely the photo may have to be decoded. A large photo is halved
    as often as each window's size allows, whichever other windows are read.
    """

    def __init__(
        self, photo: Photo, encoder: ImageEncoder, budget: Budget, finest: Floats = WHOLE
    ) -> None:
        self.round_size = encoder.round_size
        self.computed = 0
        self._photo, self._encoder, self._budget, self._finest = photo, encoder, budget, finest
        self._pixels: dict[tuple[int, int], Pixels] = {}
        self._images: dict[tuple[int, int], Tensor] = {}
        """Both by the halvings that the photo was decoded at, and those that it has now."""

    @cached_property
    def frame(self) -> Tensor:
        """The whole photo's map `[1, channels, cells, cells]`, which every head shares."""
        return self._compute(FRAME, None)

    def of(self, windows: Floats, decode_for: Floats | None = None) -> Tensor:
        """The maps of up to `round_size` windows `[n, 4]`.

        With `decode_for`, all are cut from the photo as a window of that size needs it.
        """
        return self.frame if np.array_equal(windows, FRAME) else self._compute(windows, decode_for)

    def crops(self, windows: Floats) -> Tensor:
        """What the encoder is given for these windows, for training it."""
        return self._encoder.crops([self._cut(window, None) for window in windows])

    def _compute(self, windows: Floats, decode_for: Floats | None) -> Tensor:
        with self._budget.stage("decode"):
            cuts = [self._cut(window, decode_for) for window in windows]
        self.computed += len(windows)
        self._budget.crops_computed += len(windows)
        return self._encoder.maps(cuts, self._budget)

    def _cut(self, window: Floats, decode_for: Floats | None) -> Cut:
        decoded = halved = self._halvings(self._finest if decode_for is None else decode_for)
        if decode_for is None and (coarse := self._halvings(WHOLE / 2)):
            if self._photo.is_jpeg:
                # It is far quicker to decode small. One decode serves most windows, and a smaller
                # one gets half of the encoder's resolution, as most did in training.
                decoded = max(decoded, min(coarse, self._halvings(2 * sides(window))))
            halved = max(decoded, self._halvings(sides(window)))
        key = decoded, halved
        height, width, _ = self._halved(*key).shape
        if key not in self._images:
            self._images[key] = self._encoder.upload(self._halved(*key))
        return Cut(self._images[key], whole_pixels(window, (width, height)))

    def _halvings(self, size: Floats) -> int:
        width, height = self._encoder.crop_size / size.clip(min=1e-6)
        return self._photo.halvings((width, height))

    def _halved(self, decoded: int, halvings: int) -> Pixels:
        if (key := (decoded, halvings)) not in self._pixels:
            self._pixels[key] = (
                self._photo.halved(decoded)
                if halvings == decoded
                else np.asarray(Image.fromarray(self._halved(decoded, halvings - 1)).reduce(2))
            )
        return self._pixels[key]


class WindowReader:
    """Gives a scorer the next pairs to score with their maps, and computes each window once."""

    def __init__(
        self,
        maps: FeatureMaps,
        windows: Floats,
        window_of: Indices,
        max_crops: int,
        decode_for: Floats | None = None,
    ) -> None:
        """`window_of` gives each candidate pair's row in `windows`."""
        self._maps, self._windows, self._window_of = maps, windows, window_of
        self._max_crops, self._decode_for = max_crops, decode_for
        self._held: tuple[Indices, Tensor] = np.zeros(0, np.int64), None
        self._used = 0

    def read(self, waiting: Indices, most: int = 128) -> tuple[Indices, Tensor, Indices]:
        """Some of the `waiting` rows, feature maps, and each row's place among the maps.

        The windows in hand are finished before the next are computed, so that few are held.
        """
        wanted = self._window_of[waiting]
        if not (in_hand := np.isin(wanted, self._held[0])).any():
            self.check(self._used + 1)
            _, firsts = np.unique(wanted, return_index=True)
            count = min(self._maps.round_size, self._max_crops - self._used)
            chosen = np.sort(wanted[np.sort(firsts)[:count]])
            if np.array_equal(self._windows[wanted[:1]], FRAME):
                chosen = wanted[:1]  # Other steps share its map.
            elif len(chosen) > 1:
                chosen = chosen[(self._windows[chosen] != FRAME).any(axis=1)]
            self._held = chosen, self._maps.of(self._windows[chosen], self._decode_for)
            self._used, in_hand = self._used + len(chosen), np.isin(wanted, chosen)
        places = np.flatnonzero(in_hand)[:most]
        return waiting[places], self._held[1], self._held[0].searchsorted(wanted[places])

    def check(self, crops: int) -> None:
        if crops > self._max_crops:
            raise LimitExceeded(
                "model",
                f"The exact answer needs more than {self._max_crops} crops (max_crops). "
                "Lower top_k, raise min_score or send fewer boxes.",
            )
