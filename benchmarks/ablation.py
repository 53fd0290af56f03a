"""`python -m benchmarks.ablation DATA`: what each part of Context-LGM adds, on V-COCO's states."""

from pathlib import Path

import numpy as np
import torch
import typer

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.runtime.onnx import open_runtime
from relatum_export.data.corpus import read_source
from relatum_export.data.features import CachedEncoder, caching_encoders
from relatum_export.recipe import read_recipe
from relatum_export.training.attributes import fit_lgm, precisions, read_objects
from relatum_export.training.table import rows_where

VARIANTS = [(name, False) for name in ("object", "pooled", "transformer", "generative")]
VARIANTS += [("generative", True)]


def main(data: Path, seeds: int = 3) -> None:
    bundle, shipped = open_bundle(SHIPPED / "cat-fast"), read_recipe("cat-fast").attributes
    assert shipped is not None
    backbone, source = (
        CachedEncoder(bundle, "backbone", caching_encoders(open_runtime())),
        shipped.data[0],
    )
    settings, vocabulary = shipped, bundle.vocabulary()
    split = read_source(source, data, "test")
    train = read_objects(split.train, settings, backbone, vocabulary)
    test = read_objects(split.test, settings, backbone, vocabulary, train.projection)
    for variant, neighbours in VARIANTS:
        rate = settings.neighbour_learning_rate * neighbours
        changed = settings.model_copy(update={"variant": variant, "neighbour_learning_rate": rate})
        found = []
        for seed in range(seeds):
            torch.manual_seed(seed)
            net = fit_lgm(train, rows_where(train.fold >= 0), changed)
            found.append(100 * precisions(net, test, rows_where(test.fold >= 0))[0].mean())
        print(
            f"{variant}, {neighbours=}: mAP {np.mean(found):.1f}, by seed {np.round(found, 1)}",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
