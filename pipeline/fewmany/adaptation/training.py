"""The `adapt` section of params.yaml, and the training of BEMS's network for many tasks at once."""

from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from fewmany.adaptation.loss import Loss
from fewmany.geometry import one_hot, unit
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.settings import Share, parse
from fewmany.training.per_task import Adam, in_own_order, linear_layer, narrow


class Adapt(Loss):
    # Whether the network works in the `span` of the task's points, or at the `full` width.
    width: Literal["span", "full"]
    hidden: PositiveInt | None  # its hidden units; null is half its width
    steps: PositiveInt  # steps of Adam for each task
    learning_rate: PositiveFloat  # Adam's learning rate
    weight_decay: NonNegativeFloat  # Adam's weight decay
    head_decay: bool  # whether the head's weights decay too, which keeps More Shots from acting
    dropout: Share  # the share of hidden units that is dropped
    seed: NonNegativeInt  # seeds the first weights and the dropout masks

    @classmethod
    def variant(cls, section: dict[str, Any], name: str) -> Self:
        """A row of `variants` lists how it differs from `shared`."""
        return parse(cls, section["shared"] | section["variants"][name], f"adapt.variants.{name}")


@torch.enable_grad()
def adapt(settings: Adapt, support: Tensor, labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
    """Train g on each task's centred, normalised points, and return Z = g(X) for both parts.

    All tasks share their first weights and dropout masks, so none depends on its batch.
    """
    support, labels, query, restore = in_own_order(support, labels, query)
    generator = torch.Generator().manual_seed(settings.seed)
    if settings.width == "span":
        support, query = narrow(support, query, generator)
    x, members = torch.cat([support, query], dim=1), one_hot(labels)
    sizes, (tasks, count, width) = [support.shape[1], query.shape[1]], x.shape
    hidden = settings.hidden or max(1, width // 2)
    first, second, head = (
        linear_layer(tasks, inputs, outputs, generator, x.device)
        for inputs, outputs in ((width, hidden), (hidden, width), (width, members.shape[2]))
    )

    def g(mask: Tensor | float) -> list[Tensor]:
        z = torch.baddbmm(second[1], torch.baddbmm(first[1], x, first[0]).relu_() * mask, second[0])
        return list((unit(z) if settings.normalise else z).split(sizes, dim=1))

    targets = [settings.target(support), settings.target(query)]
    decays = [settings.weight_decay] * 4 + [settings.weight_decay * settings.head_decay] * 2
    optimiser = Adam([*first, *second, *head], settings.learning_rate, decays)
    for step in range(1, settings.steps + 1):
        kept = torch.rand(count, hidden, generator=generator) >= settings.dropout
        embedded = g(kept.to(x) / (1 - settings.dropout))
        progress = step / settings.steps
        optimiser.step(
            settings.total(targets, embedded, members, (head[0].mT, head[1].mT), progress).sum()
        )
    adapted = [z.detach() for z in g(1.0)]
    if not all(z.isfinite().all() for z in adapted):
        raise FewmanyError("BEMS diverged: lower adapt's learning_rate or t")
    return restore(*adapted)
