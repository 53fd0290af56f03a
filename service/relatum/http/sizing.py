"""How many workers a machine gets, and each one's share of it."""

import math
import os
from importlib.metadata import distributions
from pathlib import Path

from relatum.bundle.bundle import list_bundles
from relatum.errors import SetupError
from relatum.runtime.cores import usable_cores
from relatum.settings import Settings

CORES_FOR_PHOTOS = 4
"""A worker's threads share each photo, so more workers would make a lone caller wait longer."""
BYTES_EACH = 2e9
MOST_BY_DEFAULT = 8


def worker_count(settings: Settings, cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    if settings.workers:
        return settings.workers
    if settings.device != "cpu" and any(distributions(name="onnxruntime-gpu")):
        return 1
    bundles = list_bundles(settings.models, settings.only).values()
    reads_photos = settings.detector or any(bundle.manifest.encoders for bundle in bundles)
    by_cores = (settings.threads or usable_cores(cgroup)) / (
        CORES_FOR_PHOTOS if reads_photos else 1
    )
    return max(1, math.floor(min(by_cores, _memory_limit(cgroup) / BYTES_EACH, MOST_BY_DEFAULT)))


def _memory_limit(cgroup: Path) -> float:
    """A container's, in bytes."""
    files = filter(Path.exists, (cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes"))
    limits = (file.read_text().strip() for file in files)
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)


def threads_of(settings: Settings, worker: int, workers: int) -> int:
    return max(1, len(range(worker, settings.threads or usable_cores(), workers)))


def gpus_for(workers: int) -> list[str]:
    """Each one's GPU, as `CUDA_VISIBLE_DEVICES` names it."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [*map(str, range(workers))]
    if len(gpus := visible.split(",")) < workers:
        raise SetupError(
            f"workers: each of the {workers} takes a GPU, and CUDA_VISIBLE_DEVICES names "
            f"{len(gpus)}. Lower it, or name a GPU once for each worker that is to share it."
        )
    return [gpu.strip() for gpu in gpus]
