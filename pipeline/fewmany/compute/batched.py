"""Parts for training a separate small network for each task of a batch."""

import torch
from torch import Tensor
from torch.optim.adam import adam

from fewmany.geometry import in_span


def linear_layer(
    tasks: int, inputs: int, outputs: int, generator: torch.Generator, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Weights (tasks, inputs, outputs) and a bias, drawn as nn.Linear's, alike for every task."""
    weight, bias = (
        ((2 * torch.rand(rows, outputs, generator=generator) - 1) / inputs**0.5)
        .to(device)
        .repeat(tasks, 1, 1)
        .requires_grad_()
        for rows in (inputs, 1)
    )
    return weight, bias


def narrow(support: Tensor, query: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """A task in a random orthonormal basis of its span, in which no point has an axis to itself."""
    width = support.shape[1] + query.shape[1]
    if width >= support.shape[2]:
        return support, query
    rotation = torch.linalg.qr(torch.randn(width, width, generator=generator)).Q.to(support)
    support, query = in_span(support, query)
    return support @ rotation, query @ rotation


class Adam:
    """torch's fused Adam. Its optimiser class would spend a second importing the compiler."""

    def __init__(self, parameters: list[Tensor], rate: float, weight_decay: float = 0.0) -> None:
        self.parameters, self.rate, self.weight_decay = parameters, rate, weight_decay
        self.first, self.second = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
        self.steps = [p.new_zeros(()) for p in parameters]

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                self.parameters, [g.contiguous() for g in gradients], self.first, self.second, [],
                self.steps, fused=True, lr=self.rate, weight_decay=self.weight_decay, beta1=0.9,
                beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
            )  # fmt: skip
