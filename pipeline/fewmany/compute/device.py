"""The torch device, and the precision that is fastest on it."""

import os

import torch

from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.machine import worker_count


def take_machine(threads: int | None = None) -> torch.device:
    """Set torch's threads and choose the device, in a process that is fewmany's own."""
    torch.set_num_threads(threads or worker_count())
    return choose_device()


def choose_device() -> torch.device:
    """FEWMANY_DEVICE, or a GPU where there is one."""
    asked = os.environ.get("FEWMANY_DEVICE", "").strip().lower()
    if not asked:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu"] + ["cuda"] * torch.cuda.is_available()
    usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if asked not in usable:
        raise FewmanyError(f"FEWMANY_DEVICE is {asked!r}, and this machine has {', '.join(usable)}")
    return torch.device(asked)


def fast_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)
