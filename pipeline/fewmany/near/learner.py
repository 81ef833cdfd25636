"""Take the base classes' means, and let the validation tasks choose how hard they pull."""

from itertools import product

import torch

from fewmany.compute.weights import Weights
from fewmany.learner import Learner, Material
from fewmany.method import Run
from fewmany.near.method import MFLNear
from fewmany.runtime.rows import group_rows

# Pairs of a sharpness and a pull. The first is the nearest prototype itself.
CANDIDATES = [(0.0, 0.0), *product((5.0, 10.0, 20.0), (0.25, 0.5, 1.0))]


class NearLearner(Learner):
    kind = "mfl-near"
    reads_tuples = False

    def train(self, material: Material) -> Weights:
        store = material.embeddings
        base, mean = (torch.from_numpy(store.read(f"base/{n}")) for n in ("embeddings", "mean"))
        members = group_rows(store.read("base/labels"))
        means = torch.stack([Run(mean).centred(base[rows]).mean(0) for rows in members])
        about = {"learner": self.kind, "curve": []}
        shape = {"classes": len(means), "width": len(mean)}
        return max(
            (
                Weights({"means": means}, about | {"network": shape | {"sharpness": s, "pull": p}})
                for s, p in CANDIDATES
            ),
            key=lambda weights: material.validate(MFLNear(run=Run(mean, functional=weights))),
        )


LEARNER = NearLearner
