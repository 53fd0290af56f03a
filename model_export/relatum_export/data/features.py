"""Feature maps from the serving code, cached crop by crop so that work resumes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from relatum.arrays import Floats, Pixels
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.bundle.hub import Hub
from relatum.encoders.image import WHOLE, Cut, FeatureMaps, ImageEncoder
from relatum.encoders.shared import Encoders
from relatum.runtime.session import Precision, Runtime, Tensor
from relatum.scene.boxes import FRAME
from relatum.scene.scene import Scene
from relatum.settings import Settings, cache_folder
from relatum.storage import digest, replacing


class CachedEncoder(ImageEncoder):
    """The served encoder, but each crop's map is kept on disk, as float16."""

    def __init__(self, bundle: Bundle, key: str, encoders: Encoders) -> None:
        super().__init__(bundle, key, encoders)
        name = digest(bundle.encoder_identity(key), self.precision)
        self._folder = cache_folder() / "features" / name

    def upload(self, pixels: Pixels) -> Tensor:
        name = digest(pixels.shape, hashlib.sha256(pixels.tobytes()).digest())
        return self._folder / name, super().upload(pixels)

    def crops(self, cuts: Sequence[Cut]) -> Tensor:
        bare = [Cut(image, window) for (_, image), window in cuts]
        return self._on_host(super().crops(bare), len(cuts))

    def maps(self, cuts: Sequence[Cut], budget: Budget) -> Tensor:
        paths: list[Path] = [image[0] / "{}_{}_{}_{}.npy".format(*box) for image, box in cuts]
        if missing := [row for row, path in enumerate(paths) if not path.exists()]:
            maps = self._on_host(super().maps([cuts[row] for row in missing], budget), len(missing))
            for row, one in zip(missing, maps, strict=True):
                with replacing(paths[row]) as scratch:
                    np.save(scratch, one.astype(np.float16))
        return np.stack([np.load(path) for path in paths]).astype(np.float32)

    def _on_host(self, batch: Tensor, count: int) -> Floats:
        return self._take.run(batch=batch, rows=np.arange(count))[0]

    def extract(
        self,
        scene: Scene,
        windows: Floats = FRAME,
        finest: Floats = WHOLE,
        decode_for: Floats | None = None,
    ) -> Floats:
        """Maps `[n, channels, cells, cells]` of any number of a scene's windows `[n, 4]`."""
        assert scene.photo is not None
        maps, step = FeatureMaps(scene.photo, self, Budget(), finest), self.round_size
        rounds = (windows[start : start + step] for start in range(0, len(windows), step))
        return np.concatenate([maps.of(some, decode_for) for some in rounds])


def caching_encoders(runtime: Runtime, precision: Precision | None = None) -> Encoders:
    settings = Settings.read()
    hub = Hub(settings.cache, settings.weights)
    return Encoders(runtime, hub, precision, stand_ins={ImageEncoder: CachedEncoder})
