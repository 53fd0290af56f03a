"""Pixels and windows in, feature maps out. Nothing returns to the host on the way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from relatum.arrays import Array, Indices, Pixels
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import HubWeights
from relatum.errors import SetupError
from relatum.job import Job
from relatum.runtime.batcher import Batcher, Work
from relatum.runtime.session import Precision, Runtime, Tensor
from relatum.runtime.weights import load_weights

BATCH_SIZES = {"cpu": (1,), "cuda": (1, 2, 4, 8, 12, 16, 32, 64)}
"""Batches are padded to these. cuDNN keeps plans for 8 shapes; a CPU gains nothing from any."""
ROUND_SIZES = {"cpu": 1, "cuda": 16}
"""Crops that a request computes before it checks again which ones can still matter."""
DEFAULT_PRECISIONS: dict[str, Precision] = {"cpu": "int8", "cuda": "fp16"}


def backbone_identity(bundle: Bundle) -> tuple[str, ...]:
    """Bundles with the same identity compute the same features, and can share a backbone."""
    spec, files = bundle.manifest.backbone, bundle.manifest.files
    graphs = [files[name].sha256 for name in sorted(files) if name.startswith("backbone/")]
    return (spec.weights.sha256 if spec and spec.weights else "", *graphs)


class Backbone:
    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        precision: Precision | None = None,
        weights_of: Callable[[HubWeights], Mapping[str, Array]] = load_weights,
    ) -> None:
        spec = bundle.manifest.backbone
        assert spec is not None
        self.crop_size = spec.crop_size
        self.precision = precision or DEFAULT_PRECISIONS[runtime.device]
        trunk = f"backbone/trunk.{self.precision}.onnx"
        if runtime.device == "cuda" and bundle.manifest.files[trunk].cpu_only:
            raise SetupError(f"{self.precision} runs on the CPU only. On CUDA, use fp16 or fp32.")
        self._batch_sizes = BATCH_SIZES[runtime.device]
        self.round_size = min(ROUND_SIZES[runtime.device], max(self._batch_sizes))
        self._upload, self._crop, self._join, self._take = (
            bundle.session(f"backbone/{name}.onnx", runtime)
            for name in ("upload", "crop", "join", "take")
        )
        self._trunk = runtime.open(
            bundle.read(trunk),
            weights=weights_of(spec.weights) if spec.weights else None,
            heavy=True,
        )
        for size in sorted(self._batch_sizes, reverse=True):  # Largest first keeps memory tight.
            self._run_blank(size)
        self.batcher = Batcher(
            self._run_batch, max(self._batch_sizes), lambda: self._run_blank(self._batch_sizes[0])
        )

    def upload(self, pixels: Pixels) -> Tensor:
        """Put RGB `[height, width, 3]` on the device, for `maps` to crop."""
        return self._upload.keep(pixels=pixels)

    def crops(self, image: Tensor, windows: Indices) -> Tensor:
        """Normalised crops `[n, 3, size, size]` of `windows` `[n, 4]`, in the image's pixels."""
        return self._joined(self._crop.keep(image=image, start=w[:2], end=w[2:]) for w in windows)

    def maps(self, image: Tensor, windows: Indices, job: Job) -> Tensor:
        """Feature maps `[n, channels, cells, cells]` of up to `round_size` windows."""
        with job.stage("crop"):
            crops = self.crops(image, windows)
        with job.stage("backbone"):
            return self.batcher.submit(crops, len(windows), job)

    def _joined(self, batches: Iterable[Tensor]) -> Tensor:
        return reduce(lambda a, b: self._join.keep(a=a, b=b), batches)

    def _run_blank(self, size: int) -> None:
        self._trunk.keep(crops=np.zeros((size, 3, self.crop_size, self.crop_size), np.float32))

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
