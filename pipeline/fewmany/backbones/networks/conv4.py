"""Conv4: four blocks of 64 channels. Its width is 256 at 32 px and 1,600 at 84 px."""

from torch import nn

from fewmany.backbones.networks.norm_pool import NormPool


def build(name: str) -> nn.Module:
    """Two forms end in another way, so that their features take either sign.

    `conv4-linear` leaves out the last ReLU, and `conv4-smooth` ends with GELU and an average pool.
    """
    layers: list[nn.Module] = []
    for channels in (3, 64, 64, 64):
        layers += [
            nn.Conv2d(channels, 64, 3, padding=1, bias=False),
            NormPool(64),  # pooling before ReLU is the same function on a quarter of the values
            nn.ReLU(),
        ]
    if name == "conv4-linear":
        del layers[-1]
    elif name == "conv4-smooth":
        layers[-2:] = [nn.BatchNorm2d(64), nn.GELU(), nn.AvgPool2d(2)]
    return nn.Sequential(*layers)
