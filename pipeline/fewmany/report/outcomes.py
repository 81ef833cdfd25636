"""Try a method on piles, and keep what the comparison across domains needs of each."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from fewmany.geometry import unit
from fewmany.method import Judging, Method
from fewmany.tasks.piles import STRANGER, Pile
from fewmany.tasks.scoring import answers
from fewmany.views import embedding_of

BINS = 10  # of confidence. The last holds the answers that were given at 0.9 or more.


@torch.no_grad()
def outcomes(method: Method, piles: Iterable[Pile]) -> np.ndarray:
    """(piles, 1 + 3 · BINS): the AUROC, then each bin's answers, right answers and confidence."""
    return np.array([_outcome(method, pile) for pile in piles])


def _outcome(method: Method, pile: Pile) -> np.ndarray:
    support, query = (
        (points if method.reads_views else embedding_of(points).contiguous())[None]
        for points in (pile.support, pile.query)
    )
    if isinstance(method, Judging):
        scores, strangeness = method.judge(support, pile.labels[None], query)
    else:  # `--reject` gives any other method the distance to the nearest example
        scores = method(support, pile.labels[None], query)
        strangeness = -(unit(embedding_of(query)) @ unit(embedding_of(support)).mT).amax(2)
    member = pile.truth != STRANGER
    shape = (1, len(pile.query), int(pile.labels.max()) + 1)
    right = (answers(scores, shape)[0] == pile.truth.numpy())[member]
    confidence = scores[0, member].softmax(1).amax(1).numpy()
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    sums = [np.bincount(bins, weights, BINS) for weights in (None, right, confidence)]
    return np.concatenate([[_auroc(strangeness[0, ~member], strangeness[0, member])], *sums])


def _auroc(strangers: Tensor, members: Tensor) -> float:
    """The chance that a stranger scores above a member; NaN without strangers."""
    return (strangers[:, None] - members).sign().mean().item() / 2 + 0.5
