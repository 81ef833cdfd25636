"""Distribution Calibration (Yang et al., 2021): fit to samples with the base classes' spread.

For a support point x and its two nearest base classes, samples come from a Gaussian of mean
(μ₁ + μ₂ + x)/3 and covariance (Σ₁ + Σ₂)/2 + α on every entry.
"""

from functools import cached_property

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from threadpoolctl import threadpool_limits
from torch import Tensor

from fewmany.geometry import closeness, one_hot, signed_power
from fewmany.method import Method
from fewmany.solvers.classifiers import linear_scores
from fewmany.solvers.primal import solve_primal


class DistributionCalibration(Method):
    reads_lengths = True
    reads_base_classes = True

    power: PositiveFloat = 0.5  # the exponent of Tukey's transform
    neighbours: PositiveInt = 2  # how many base classes lend their statistics to an example
    alpha: NonNegativeFloat = 0.21  # α, which is added to every entry of the covariance
    samples: PositiveInt = 750  # samples drawn for each class
    seed: NonNegativeInt = 0  # seeds the samples

    @cached_property
    def statistics(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each base class's mean, draws from N(0, Σ) for each, and draws from N(0, α)."""
        assert self.run.base_classes is not None
        generator = torch.Generator().manual_seed(self.seed)
        classes = self.run.base_classes()
        means = torch.stack([x.mean(0) for x in classes])
        noise = [
            torch.randn(self.samples, len(x), generator=generator)
            @ (x - mean)
            / (len(x) - 1) ** 0.5
            for x, mean in zip(classes, means, strict=True)
        ]
        return (
            means,
            torch.stack(noise),
            torch.randn(self.samples, 1, generator=generator) * self.alpha**0.5,
        )

    def sample(self, support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """One task's samples and their labels. A class's points take turns to supply them."""
        means, noise, common = self.statistics
        nearest = closeness(support[None], means[None])[0].topk(self.neighbours).indices
        centres = (support + means[nearest].sum(1)) / (self.neighbours + 1)
        draws = torch.arange(self.samples)
        members = [(labels == label).nonzero()[:, 0] for label in labels.unique()]
        sources = torch.stack([rows[draws % len(rows)] for rows in members])  # (ways, samples)
        spread = noise[nearest[sources], draws[:, None]].sum(2) / self.neighbours**0.5
        return (centres[sources] + spread + common).flatten(0, 1), labels[sources].flatten()

    # The loop alternates between torch and NumPy, whose waiting threads would take torch's cores.
    @threadpool_limits.wrap(limits=1, user_api="blas")
    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        classifiers = []
        # One task's 3,750 samples already fill the matrix products, and the processor's cache.
        for points, classes in zip(signed_power(support, self.power), labels, strict=True):
            samples, sampled = self.sample(points, classes)
            x, members = (
                torch.cat([points, samples]),
                one_hot(torch.cat([classes, sampled])[None]).mT,
            )
            mean = x.mean(0)  # centring changes only the intercept, and the solver's speed
            fitted = solve_primal(
                (x - mean)[None].numpy(), members.numpy(), 1.0, "multinomial", 1e-2
            )
            fitted[..., -1] -= fitted[..., :-1] @ mean.numpy()
            classifiers.append(torch.from_numpy(fitted))
        return linear_scores(torch.cat(classifiers), signed_power(query, self.power))


METHOD = DistributionCalibration
