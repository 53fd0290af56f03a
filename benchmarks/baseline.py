"""What Relatum is compared with, in eager PyTorch and fp32."""

import io
import random
from collections.abc import Callable
from itertools import permutations
from time import perf_counter

import numpy as np
import torch
from PIL import Image

from benchmarks.scenes import Case
from relatum_export.networks.regions import Projection
from relatum_export.networks.trunk import Trunk
from relatum_export.networks.visual import Regions, VisualHead
from relatum_export.recipe import Visual


def timed(work: Callable[[], object], device: str) -> float:
    start = perf_counter()
    with torch.inference_mode():
        work()
    if device == "cuda":
        torch.cuda.synchronize()
    return perf_counter() - start


class PaperMethod:
    """One VGG-16 pass for each ordered pair's union crop, then CAT. It pays nothing for HTTP."""

    def __init__(self, device: str) -> None:
        self._device, self._rng = device, random.Random(0)
        self._sample = 64 if device == "cuda" else 2
        self._trunk = Trunk("vgg16.tv_in1k").to(device).eval()
        # The head's weights are untrained, which doesn't change its time.
        projection, seen = Projection(torch.ones(1, 512, 14, 14), None), torch.ones(2, 2, 70)
        self._head = (
            VisualHead(projection, torch.randn(2, 300), seen, None, Visual()).to(device).eval()
        )

    def seconds(self, case: Case) -> float:
        """Decoding, plus a sample of the pairs as one batch, scaled up to all of them."""
        image = Image.open(io.BytesIO(case.photo))
        decoding = timed(image.load, "cpu")
        pairs = list(permutations([item["box"] for item in case.objects], 2))
        sample = self._rng.sample(pairs, min(len(pairs), self._sample))
        return decoding + timed(lambda: self._score(image, sample), self._device) * len(
            pairs
        ) / len(sample)

    def _score(self, image: Image.Image, pairs: list[tuple[list[float], ...]]) -> None:
        crops = []
        for pair in np.array(pairs) * (image.size * 2):
            union = (*pair[:, :2].min(0).tolist(), *pair[:, 2:].max(0).tolist())
            crops.append(
                np.asarray(
                    image.resize((224, 224), Image.Resampling.BILINEAR, union).convert("RGB")
                )
            )
        batch = torch.tensor(np.stack(crops), device=self._device) / 255
        batch = (batch - batch.new_tensor(self._trunk.mean)) / batch.new_tensor(self._trunk.std)
        cells = self._trunk(batch.permute(0, 3, 1, 2).contiguous()).flatten(2).transpose(1, 2)
        labels = torch.ones(len(pairs), dtype=torch.long, device=self._device)
        self._head.score(Regions(cells, cells[:, :0, 0]), labels, labels)[0].softmax(1).cpu()


def fp16_teraflops() -> float:
    """What the GPU reaches on a large matrix product."""
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
    return 2 * 8192**3 / min(timed(lambda: matrix @ matrix, "cuda") for _ in range(20)) / 1e12
