"""Pretraining beside the usual torchvision DataLoader loop, on the same images.

python -m benchmarks.pretraining data/datasets/cifar-fs.zarr
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torchvision import transforms

from benchmarks.common import row, seconds
from fewmany.backbones.pretraining import Pretrain, pretrain
from fewmany.catalogue import DEFAULTS
from fewmany.runtime.machine import keep_freed_memory
from fewmany.runtime.seeds import read_params
from fewmany.storage.store import Store

BATCH, STEPS = 128, 60


class Images(torch.utils.data.Dataset):
    def __init__(self, store):
        self.images, self.labels = store.read("base/images"), store.read("base/labels").clip(min=0)
        size = self.images.shape[1]
        steps = [transforms.RandomCrop(size, padding=size // 8), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose(
            [*steps, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
        )

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


def usual_rate(images, workers):
    blocks = [
        (nn.Conv2d(c, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2))
        for c in (3, 64, 64, 64)
    ]
    network = nn.Sequential(
        *(layer for block in blocks for layer in block),
        nn.Flatten(),
        nn.LazyLinear(images.labels.max() + 1),
    )
    batches = iter(torch.utils.data.DataLoader(images, BATCH, shuffle=True, num_workers=workers))
    network(next(batches)[0])
    optimiser = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)

    def train():
        for x, y in islice(batches, STEPS):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x), y).backward()
            optimiser.step()

    return BATCH * STEPS / seconds(train)[0]


def main(path):
    store = Store(path, "datasets")
    images = Images(store)
    usual = max(usual_rate(images, workers) for workers in (0, 1))
    keep_freed_memory()
    settings = Pretrain(
        **read_params(DEFAULTS)["pretrain"] | {"epochs": 1, "mirror": True, "batch_size": BATCH}
    )

    def epoch():
        with tempfile.TemporaryDirectory() as work:
            pretrain(settings, store, lambda _: 0.0, torch.device("cpu"), Path(work))

    ours = len(images) / seconds(epoch, 2)[0]
    row(
        "Pretraining, images a second",
        f"{ours:,.0f}; the usual loop {usual:,.0f}: {ours / usual:.1f} times",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
