"""Any model that timm publishes on the Hugging Face hub, without its classifier."""

from typing import Any

import huggingface_hub
import timm
import torch
from torch import nn

from fewmany.runtime.errors import FewmanyError


def build(name: str, image_size: int, published: bool) -> nn.Module:
    architecture = name.removeprefix("timm/")
    try:
        config = timm.get_pretrained_cfg(architecture, allow_unregistered=False)
    except RuntimeError:
        raise FewmanyError(f"timm has no model called {architecture}") from None
    assert config is not None
    options: dict[str, Any] = {"img_size": image_size} if config.fixed_input_size else {}
    if published:
        if not config.hf_hub_id:
            raise FewmanyError(f"timm publishes no weights for {architecture}")
        file = _download(config.hf_hub_id)
        options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
    try:
        model = timm.create_model(architecture, pretrained=published, num_classes=0, **options)
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, image_size, image_size))
    except (AssertionError, RuntimeError, TypeError) as error:
        raise FewmanyError(
            f"{architecture} does not run on {image_size} px images; its own size is "
            f"{config.input_size[1]} px. {error}"
        ) from None
    return model


def _download(repository: str) -> str:
    """Fetch the safetensors file by name. Left to itself, timm would fall back to a pickle."""
    cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(cached, str):
        return cached
    try:
        return huggingface_hub.hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # the hub's client raises its own errors and its HTTP library's
        raise FewmanyError(f"{repository} cannot be downloaded: {error}") from None
