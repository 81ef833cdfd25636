"""A backbone by name: uint8 images in, one embedding for each out."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from fewmany.compute.weights import Weights

# Name: the module whose `build(name)` makes it.
NETWORKS = {
    "conv4": "conv4",
    "conv4-linear": "conv4",
    "conv4-smooth": "conv4",
    "resnet12": "resnet12",
    "resnet18": "torchvision_models",
    "wrn28-10": "wide_resnet",
    "swin-s": "torchvision_models",
}
IDENTITY = "identity"  # for a user's own features
TIMM = "timm/"


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, image_size: int, published: bool = False) -> None:
        """Start from random weights or, for a timm model, from its `published` ones."""
        super().__init__()
        self.name, self.image_size = name, image_size
        self.body: nn.Module = nn.Identity()
        if name.startswith(TIMM):
            self.body = import_module(f"{__name__}.timm_models").build(name, image_size, published)
        elif name != IDENTITY:
            self.body = import_module(f"{__name__}.{NETWORKS[name]}").build(name)
        scaling = getattr(self.body, "pretrained_cfg", {"mean": [0.5] * 3, "std": [0.25] * 3})
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(scaling[key]).view(-1, 1, 1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)

    def maps(self, images: Tensor) -> Tensor:
        """Images (batch, height, width, 3) from 0 to 255, to the body's output, unflattened."""
        if self.name == IDENTITY:
            return images
        # The permuted view is already channels-last, which convolves fastest.
        return self.body((images.permute(0, 3, 1, 2) - self.mean) / self.std)

    def forward(self, images: Tensor) -> Tensor:
        return self.maps(images).flatten(1)

    def weights(self, **about: Any) -> Weights:
        arguments = {"name": self.name, "image_size": self.image_size}
        return Weights(self.state_dict(), about | {"network": arguments})
