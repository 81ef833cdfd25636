"""ResNet-12 as the MFL paper uses it: widths 64 to 512, with dropout and then DropBlock."""

import torch
from torch import Tensor, nn
from torchvision.ops import drop_block2d


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels in (inputs, width, width):
            convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.1)]
        self.path = nn.Sequential(*layers[:-1])
        self.shortcut = nn.Sequential(
            nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        )
        self.finish = nn.Sequential(nn.MaxPool2d(2), nn.LeakyReLU(0.1))

    def forward(self, maps: Tensor) -> Tensor:
        return self.finish(self.path(maps) + self.shortcut(maps))


class RampedDropBlock(nn.Module):
    """DropBlock whose rate climbs to 0.1 over 40,000 steps. Blocks shrink to fit a small map."""

    steps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        self.steps += 1
        side = maps.shape[-1]
        block = min(5, side - 1 + side % 2)
        return drop_block2d(maps, 0.1 * min(1, self.steps.item() / 40_000), block)


def build(name: str) -> nn.Module:
    return nn.Sequential(
        Block(3, 64), nn.Dropout(0.1),
        Block(64, 128), nn.Dropout(0.1),
        Block(128, 256), RampedDropBlock(),
        Block(256, 512), RampedDropBlock(),
        nn.AdaptiveAvgPool2d(1),
    )  # fmt: skip
