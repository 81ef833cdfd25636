"""ResNet-18 and Swin-S from torchvision, untrained and without their classifiers."""

from torch import nn
from torchvision import models


def build(name: str) -> nn.Module:
    if name == "swin-s":
        network = models.swin_s()
        network.head = nn.Identity()
    else:
        # Few-shot images are small, so the stem keeps their resolution.
        network = models.resnet18()
        network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        network.maxpool = network.fc = nn.Identity()
    return network
