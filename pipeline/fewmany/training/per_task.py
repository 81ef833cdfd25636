"""Parts for training a separate small network for each task of a batch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from fewmany.geometry import in_span, one_hot

Restore = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def in_own_order(
    support: Tensor, labels: Tensor, query: Tensor
) -> tuple[Tensor, Tensor, Tensor, Restore]:
    """Each task with its points sorted by value, and its classes numbered as they then appear.

    Random draws go by position, so they now follow the points and not the order that those came in.
    The function puts rows for the support and the queries back. Copies all get the first one's.
    """
    tasks = torch.arange(len(labels), device=labels.device)[:, None]
    known, known_back = _sorting(torch.cat([support, labels[..., None]], dim=2))
    unknown, unknown_back = _sorting(query)
    labels = labels[tasks, known]
    numbers = one_hot(labels).argmax(1).argsort(1).argsort(1)
    return (
        support[tasks, known],
        numbers[tasks, labels],
        query[tasks, unknown],
        lambda support, query: (support[tasks, known_back], query[tasks, unknown_back]),
    )


def _sorting(points: Tensor) -> tuple[Tensor, Tensor]:
    """The order that sorts each task's rows, and where each row's first copy then stands."""
    ranks = np.stack([np.unique(x, axis=0, return_inverse=True)[1] for x in points.cpu().numpy()])
    places = np.stack([np.searchsorted(np.sort(rank), rank) for rank in ranks])
    order, back = torch.from_numpy(np.stack([ranks.argsort(1), places])).to(points.device)
    return order, back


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

    def __init__(self, parameters: list[Tensor], rate: float, decays: Sequence[float] = ()) -> None:
        """`decays` has each parameter's weight decay, if any."""
        self.parameters, self.rate = parameters, rate
        self.decays = decays or [0.0] * len(parameters)
        self.states = [
            (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters
        ]

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        each = zip(self.parameters, gradients, self.states, self.decays, strict=True)
        with torch.no_grad():
            for parameter, gradient, (first, second, steps), decay in each:
                adam(
                    [parameter], [gradient.contiguous()], [first], [second], [], [steps],
                    fused=True, lr=self.rate, weight_decay=decay, beta1=0.9, beta2=0.999, eps=1e-8,
                    amsgrad=False, maximize=False,
                )  # fmt: skip
