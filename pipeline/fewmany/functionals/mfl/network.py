"""The functional T, which maps few-shot classifiers to many-shot ones (Li et al., Section IV)."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewmany.geometry import one_hot, prototypes, unit, weighted_means
from fewmany.runtime.errors import FewmanyError
from fewmany.solvers.classifiers import fit_classifiers, linear_scores
from fewmany.solvers.primal import Loss

Form = Literal["plain", "prototypes", "composite"]
MOMENTUM = 0.1  # of BatchNorm's statistics


class Branch(nn.Module):
    """Linear, BatchNorm, LeakyReLU, dropout, Linear. It starts at zero, and T as the identity.

    A whole batch drops the same units (Graham et al., 2015), so those need not be computed at all.
    Each tuple's expected loss stays what it is with a mask of its own.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.kept = max(1, round(hidden * (1 - dropout)))
        # A unit's statistics are updated only when it is kept, and so by more each time.
        norm = nn.BatchNorm1d(hidden, momentum=1 - (1 - MOMENTUM) ** (hidden / self.kept))
        self.first = nn.Sequential(nn.Linear(inputs, hidden, bias=False), norm, nn.LeakyReLU(0.01))
        self.last = nn.Linear(hidden, outputs)
        self.last.weight = nn.Parameter(torch.zeros(hidden, outputs).T)  # a unit's lie together
        nn.init.zeros_(self.last.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return self.last(self.first(inputs))
        layers: Any = self.first
        linear, norm, activation = layers
        units = torch.randperm(norm.num_features)[: self.kept].to(inputs.device)
        into, scale, shift, out = (
            part.index_select(0, units)
            for part in (linear.weight, norm.weight, norm.bias, self.last.weight.T)
        )
        mean, variance = norm.running_mean[units], norm.running_var[units]
        hidden = F.batch_norm(inputs @ into.T, mean, variance, scale, shift, True, norm.momentum)
        norm.running_mean[units], norm.running_var[units] = mean, variance
        share = norm.num_features / self.kept
        return torch.addmm(self.last.bias, activation(hidden), out, alpha=share)


class Functional(nn.Module):
    """`blocks` residual updates of a classifier f, given prototypes p.

        plain (MFL)          f + T(f)
        prototypes (MFL-P)   f + T([f, p])
        composite (ComMFL)   f + T₁(f) + T₂(p)

    With `ways` it maps a whole multinomial classifier at once; without, one class against the rest.
    """

    def __init__(
        self,
        width: int,
        form: Form,
        blocks: int,
        hidden: int,
        dropout: float,
        loss: Loss,
        ways: int | None = None,
    ) -> None:
        super().__init__()
        self.form, self.loss, self.ways = form, loss, ways
        self.arguments: dict[str, Any] = {
            "width": width,
            "form": form,
            "blocks": blocks,
            "hidden": hidden,
            "dropout": dropout,
            "loss": loss,
            "ways": ways,
        }
        f, p = (ways or 1) * (width + 1), (ways or 2) * width
        inputs = {"plain": [f], "prototypes": [f + p], "composite": [f, p]}[form]
        self.blocks = nn.ModuleList(
            nn.ModuleList(Branch(size, hidden, f, dropout) for size in inputs)
            for _ in range(blocks)
        )

    def forward(self, f: Tensor, p: Tensor) -> list[Tensor]:
        """The classifier (batch, size) as given, and after each block."""
        updates = [f]
        for block in self.blocks:
            f = f.detach()  # Algorithm 2: a block learns from its own error alone
            t, *second = block.children()
            if self.form == "plain":  # Equation 3
                f = f + t(f)
            elif self.form == "prototypes":  # Equation 4
                f = f + t(torch.cat([f, p], dim=1))
            else:  # Equation 5
                f = f + t(f) + second[0](p)
            updates.append(f)
        return updates

    def classify(
        self, support: Tensor, labels: Tensor, query: Tensor, cs: list[float], updates: int = -1
    ) -> Tensor:
        return linear_scores(self.classifiers(support, labels, cs, updates), unit(query))

    def classifiers(self, support: Tensor, labels: Tensor, cs: list[float], updates: int) -> Tensor:
        """Fit classifiers at each C, improve them, and average them."""
        support, members = unit(support), one_hot(labels)
        tasks, _, ways = members.shape
        if self.ways not in (None, ways):
            raise FewmanyError(f"this functional is for {self.ways}-way tasks, not {ways}-way ones")
        p = prototypes(support, labels)
        if self.ways is None:
            p = torch.cat([p, weighted_means(support, 1 - members)], dim=2)
        rows, device = tasks if self.ways else tasks * ways, next(self.parameters()).device
        improved = [
            self(f.reshape(rows, -1).to(device), p.reshape(rows, -1).to(device))[updates]
            for f in (fit_classifiers(support, labels, c, self.loss) for c in cs)
        ]
        return torch.stack(improved).mean(0).view(tasks, ways, -1).cpu()
