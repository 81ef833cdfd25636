"""The loss of BEMS, reconstructed from the paper's prose and from ISDA (Wang et al., 2021).

    L = λ_S ‖X_S X_Sᵀ − Z_S Z_Sᵀ‖² + λ_Q ‖X_Q X_Qᵀ − Z_Q Z_Qᵀ‖² + μ (L_MS(S) + L_MS(Q))

Every function takes a leading task axis and returns one loss for each task.
"""

from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from fewmany.geometry import closeness, soft, weighted_means
from fewmany.runtime.settings import Settings

Term = Literal["augmented", "plain", "none"]


class Loss(Settings):
    """Each ablation of the paper's sections 4.6 and 4.8 is a setting here."""

    lambda_support: NonNegativeFloat  # λ₁, the weight of Better Embedding on the support
    lambda_query: NonNegativeFloat  # λ₂, its weight on the queries
    t: NonNegativeFloat  # the strength of More Shots' augmentation at the last step
    # What is rebuilt: the points' `topology` (their Gram matrix) or their `features`.
    reconstruct: Literal["topology", "features"]
    support_term: Term  # More Shots on the support: `augmented`, `plain` cross-entropy, or `none`
    query_term: Term  # the same on the queries, with pseudo-labels
    # The paper leaves the rest open.
    reduction: Literal["sum", "mean"]  # how the squared errors of Better Embedding are combined
    shots_weight: PositiveFloat  # μ, the weight of More Shots, which is a mean over the points
    # What the head's logits are multiplied by. On unit vectors they would otherwise stay near zero.
    logit_scale: PositiveFloat
    normalise: bool  # whether the new embeddings have unit length
    temperature: PositiveFloat  # how sharp the queries' pseudo-labels are
    pseudo_gradient: bool  # whether the gradient flows through the pseudo-labels

    def target(self, x: Tensor) -> Tensor:
        """What Better Embedding rebuilds."""
        return x @ x.mT if self.reconstruct == "topology" else x

    def total(
        self,
        targets: list[Tensor],
        embedded: list[Tensor],
        members: Tensor,
        head: tuple[Tensor, Tensor],
        progress: float,
    ) -> Tensor:
        """Equation 12. `targets` and `embedded` hold the support's and then the queries'."""
        support, query = embedded
        parts = (
            (self.lambda_support, self.support_term, members),
            (self.lambda_query, self.query_term, self.pseudo_labels(support, members, query)),
        )
        weights, bias = (self.logit_scale * part for part in head)
        total = support.new_zeros(len(support))
        for (weight, term, p), target, z in zip(parts, targets, embedded, strict=True):
            if weight:
                total = total + self.better_embedding(weight, z, target)
            if term != "none":
                alpha = self.t * progress * (term == "augmented")
                total = total + self.shots_weight * more_shots(z, p, weights, bias, alpha)
        return total

    def better_embedding(self, weight: float, z: Tensor, target: Tensor) -> Tensor:
        """One of the two terms of Equation 2."""
        if self.reconstruct == "topology":
            error = _GramError.apply(z, target)
        else:
            error = (z - target).square().sum((1, 2))
        return weight * error / (target[0].numel() if self.reduction == "mean" else 1)

    def pseudo_labels(self, support: Tensor, members: Tensor, query: Tensor) -> Tensor:
        """Equation 5."""
        found = soft(self.temperature * closeness(query, weighted_means(support, members)))
        return found if self.pseudo_gradient else found.detach()


class _GramError(torch.autograd.Function):
    """Equation 1, ‖ZZᵀ − G‖². The residual R is symmetric, so the gradient is simply 4RZ."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, gram: Tensor) -> Tensor:
        residual = torch.baddbmm(gram, z, z.mT, beta=-1)
        ctx.save_for_backward(residual, z)
        return torch.linalg.vector_norm(residual, dim=(1, 2)).square()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        residual, z = ctx.saved_tensors
        return (residual @ z).mul_(4 * outer[:, None, None]), None


def more_shots(z: Tensor, p: Tensor, weights: Tensor, bias: Tensor, alpha: float) -> Tensor:
    """The bound on the cross-entropy when each zᵢ is replaced by endless draws from N(zᵢ, αΣ_yᵢ).

        meanᵢ Σⱼ pᵢⱼ log Σₖ exp(vₖⱼ·zᵢ + bₖ − bⱼ + (α/2) vₖⱼᵀ Σ_yᵢ vₖⱼ),     vₖⱼ = wₖ − wⱼ

    z is (tasks, n, width), p (tasks, n, ways), weights (tasks, ways, width), bias (tasks, ways, 1).
    yᵢ is the arg max of pᵢ. Σ is never formed: vᵀΣv is the variance of the projections v·z. No
    gradient flows through Σ. This is the bound of Theorems 1 and 2 (Equations 6 to 11).
    """
    p = p.mT  # from here on the points are the last axis
    scores = torch.baddbmm(bias, weights, z.mT)
    exponents = scores[:, :, None]  # (tasks, k, j, n)
    if alpha:
        members = torch.zeros_like(p).scatter_(1, p.argmax(1, keepdim=True), 1)
        shares = members / members.sum(2, keepdim=True).clamp(min=1)
        projected = weights @ z.detach().mT
        deviations = projected - projected @ shares.mT @ members
        squares = (deviations[:, :, None] - deviations[:, None]).square().flatten(1, 2)
        variances = (squares @ shares.mT * (alpha / 2)) @ members
        exponents = exponents + variances.unflatten(1, (p.shape[1], -1))
    return (p * (exponents.logsumexp(1) - scores)).sum(1).mean(1)
