"""Exports DETR for the service's `--detector`."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import DetrForObjectDetection, logging

from relatum.detector import CHECKSUM, CLASSES, GRAPH, REPOSITORY
from relatum.example import EXAMPLE_PHOTO
from relatum.storage import replacing, sha256_of
from relatum_export.export.graphs import export_graph


class Detr(nn.Module):
    mean: Tensor
    std: Tensor
    real: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.model = DetrForObjectDetection.from_pretrained(REPOSITORY, attn_implementation="eager")
        names = {int(key): name for key, name in (self.model.config.id2label or {}).items()}
        real = sorted(number for number, name in names.items() if name != "N/A")
        self.classes = [names[number] for number in real]
        self.register_buffer("real", torch.tensor(real))
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]))
        self.register_buffer("std", 255 * torch.tensor([0.229, 0.224, 0.225]))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 `[size, size, 3]` to class chances `[100, classes]` and `cxcywh` fractions."""
        image = ((pixels.float() - self.mean) / self.std).permute(2, 0, 1)[None]
        found = self.model(pixel_values=image)
        return found.logits[0].softmax(-1).index_select(1, self.real), found.pred_boxes[0]


def export_detector(folder: Path, size: int) -> None:
    """The checksum is written last, so an interrupted export is simply done again."""
    logging.set_verbosity_error()
    network = Detr()
    with Image.open(EXAMPLE_PHOTO) as photo:
        pixels = torch.tensor(np.asarray(photo.resize((size, size))))
    samples = [{"pixels": pixels}, {"pixels": pixels.flip(1)}]
    graph = export_graph(network, samples, ["chances", "cxcywh"], axes={})
    with replacing(folder / GRAPH) as scratch:
        scratch.write_bytes(graph)
    (folder / CLASSES).write_bytes("\n".join(network.classes).encode())
    (folder / CHECKSUM).write_text(sha256_of(folder / GRAPH))
