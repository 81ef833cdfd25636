"""Tensors on disk, as safetensors with a JSON description and a checksum."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.store import check_format, header, read_description, repair_advice
from fewmany.runtime.work import write_whole

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Weights:
    """Named tensors, and what is needed to rebuild the network around them."""

    tensors: dict[str, Tensor]
    about: dict[str, Any]

    def save(self, path: Path, kind: str, made_by: dict[str, Any]) -> None:
        tensors = {name: value.detach().cpu().contiguous() for name, value in self.tensors.items()}
        about = self.about | header(kind, made_by) | {"checksum": _checksum(tensors)}
        # One key only: safetensors writes several in an order that varies between runs.
        write_whole(path, safetensors.torch.save(tensors, {"fewmany": json.dumps(about)}))

    def restore(self, kind: Callable[..., Network]) -> Network:
        """Build the network from its recorded arguments, ready for inference."""
        with torch.random.fork_rng(devices=[]):  # its first weights would use up the caller's draws
            network = kind(**self.about["network"])
        network.load_state_dict(self.tensors)
        return network.eval()

    @classmethod
    def load(cls, path: Path, kind: str) -> "Weights":
        about = read_description(path)
        check_format(path, about, kind)
        tensors = safetensors.torch.load_file(path)
        if _checksum(tensors) != about["checksum"]:
            raise FewmanyError(f"{path} is damaged. {repair_advice(about['made_by'])}")
        return cls(tensors, about)


def _checksum(tensors: dict[str, Tensor]) -> str:
    total = hashlib.sha256()
    for name in sorted(tensors):
        total.update(name.encode())
        total.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()[:32]
