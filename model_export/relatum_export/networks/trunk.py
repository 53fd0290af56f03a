"""The convolutional backbone, up to its last map at one sixteenth of the crop's size."""

from typing import Any

import timm
from torch import Tensor, nn

CROP_SIZE = 224
STRIDE = 16


class Trunk(nn.Module):
    """Any timm network. VGG's parameters keep their names in the hub's file."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.is_vgg = name.startswith("vgg")
        network: Any = timm.create_model(name, pretrained=True, features_only=not self.is_vgg)
        self.mean: tuple[float, ...] = network.pretrained_cfg["mean"]
        self.std: tuple[float, ...] = network.pretrained_cfg["std"]
        if self.is_vgg:
            self.features = network.features[:-1]  # conv5_3 and its ReLU, without the last pool.
        else:
            self._stage = network.feature_info.reduction().index(STRIDE)
            self.features = network

    def forward(self, crops: Tensor) -> Tensor:
        """Normalised RGB `[n, 3, 224, 224]` to `[n, channels, 14, 14]`."""
        maps: Tensor = self.features(crops) if self.is_vgg else self.features(crops)[self._stage]
        return maps
