"""CIFAR-FS: CIFAR-100 (Krizhevsky, 2009) in the class split of Bertinetto et al. (2019)."""

import hashlib
import http.client
import io
import tarfile
import urllib.request
from collections.abc import Iterable

import numpy as np
from PIL import Image

from fewmany.datasets.collection import Collection
from fewmany.datasets.images import square
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.progress import bar
from fewmany.runtime.settings import Split

URL = "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz"
SHA256 = "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
SIZE = 168_513_733

VALIDATION = """
    beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle
    otter sea shark television tractor
"""
NOVEL = """
    baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail
    sweet_pepper table telephone wardrobe whale woman worm
"""


def split_classes(classes: Iterable[str]) -> dict[str, Split]:
    held_out: dict[str, Split] = dict.fromkeys(VALIDATION.split(), "validation")
    held_out.update(dict.fromkeys(NOVEL.split(), "novel"))
    return {name: held_out.get(name, "base") for name in classes}


def download(url: str = URL, sha256: str = SHA256) -> bytes:
    advice = "Try again, or name your own copy: fewmany preset cifar-fs --source PATH"
    content = bytearray()
    try:
        with urllib.request.urlopen(url, timeout=60) as reply, bar("CIFAR-100", SIZE) as advance:
            while len(content) <= SIZE and (block := reply.read(1 << 20)):
                content += block
                advance(len(block))
    except (OSError, http.client.HTTPException) as error:
        raise FewmanyError(f"{url} cannot be downloaded: {error}. {advice}") from None
    if hashlib.sha256(content).hexdigest() != sha256:
        page = content.lstrip().startswith(b"<")
        got = "a web page" if page else f"{len(content):,} bytes that are cut off or altered"
        raise FewmanyError(f"{url} fails its checksum: it sent {got}. {advice}")
    return bytes(content)


def read_archive(archive: bytes, size: int) -> Collection:
    """A record is a coarse label, a fine label, and three planes of 32 by 32 bytes."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        files = {
            member.name.rpartition("/")[2]: file.read()
            for member in tar
            if (file := tar.extractfile(member))
        }
    classes = files["fine_label_names.txt"].decode().split()
    records = np.frombuffer(files["train.bin"] + files["test.bin"], np.uint8).reshape(-1, 3074)
    images = records[:, 2:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    labels = [classes[index] for index in records[:, 1]]
    return Collection(
        names=[f"record {index}" for index in range(len(records))],
        labels=labels,
        splits=split_classes(labels),
        load=lambda index: square(Image.fromarray(images[index]), size),
    )
