"""Augment a whole batch at once, which costs far less than a transform for each image."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor


def shift_and_mirror(images: np.ndarray, mirror: bool, rng: np.random.Generator) -> np.ndarray:
    """Shift each image (batch, size, size, 3) by up to an eighth, and mirror half of them."""
    count, size = images.shape[:2]
    margin = size // 8
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode="reflect")
    windows = sliding_window_view(padded, (size, size, 3), axis=(1, 2, 3))
    rows, columns = rng.integers(2 * margin + 1, size=(2, count))
    shifted = windows[np.arange(count), rows, columns, 0]
    if mirror:
        chosen = rng.random(count) < 0.5
        shifted[chosen] = shifted[chosen, :, ::-1]
    return shifted


def jitter_colours(images: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """Scale each image's brightness, contrast and saturation by up to 1 ± `strength`."""
    factors = rng.uniform(1 - strength, 1 + strength, (3, len(images), 1, 1))
    pixels = images.flatten(1, 2).float()
    brightness, contrast, saturation = torch.from_numpy(factors).to(pixels)
    # All three are linear in a pixel's colour, so they make one matrix and one offset.
    mix = saturation * torch.eye(3).to(pixels) + (1 - saturation) / 3
    offset = brightness * (1 - contrast) * pixels.mean((1, 2), keepdim=True)
    return (
        torch.baddbmm(offset, pixels, brightness * contrast * mix).clamp_(0, 255).view(images.shape)
    )
