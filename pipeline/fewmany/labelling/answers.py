"""From embeddings to probabilities, for the command line and the estimator alike."""

import numpy as np
import torch
from torch import Tensor

from fewmany.evaluation.scoring import answers
from fewmany.geometry import unit
from fewmany.labelling.model import Model
from fewmany.method import Method
from fewmany.runtime.errors import FewmanyError

MAX_PAIRS = 500_000_000  # of a query and a class: 2 GB of probabilities
BLOCK_PAIRS = 1 << 23  # the cosines that `outliers` holds at once


# A caller's autocast would round the scores, and in inference mode BEMS could not train.
@torch.inference_mode(False)
@torch.autocast("cpu", enabled=False)
@torch.no_grad()
def probabilities(
    method: Method, name: str, support: np.ndarray, labels: np.ndarray, query: np.ndarray
) -> np.ndarray:
    """(queries, classes), for labels from 0 up."""
    ways = int(labels.max()) + 1
    method.check_size(name, ways, len(support) + len(query))
    if ways * len(query) > MAX_PAIRS:
        raise FewmanyError(
            f"{len(query):,} queries by {ways:,} classes is past the limit of {MAX_PAIRS:,}"
        )
    if ways == 1:
        return np.ones((len(query), 1))
    typed = ((support, "float32"), (labels, "int64"), (query, "float32"))
    scores = method(*(torch.from_numpy(np.require(x, kind, ["C", "W"]))[None] for x, kind in typed))
    answers(scores)  # refuses NaN
    return scores[0].double().softmax(1).numpy()


@torch.autocast("cpu", enabled=False)
def outliers(
    model: Model, support: np.ndarray, labels: np.ndarray, query: np.ndarray, share: float
) -> np.ndarray:
    """Which queries lie further from every class than all but `share` of its own members would.

    An image's score is its cosine to the nearest support image. Each support image, scored against
    the others, shows what a true member gets (conformal prediction).
    """
    if not 0 < share < 1:
        raise FewmanyError(f"the share to reject is {share}: it must lie between 0 and 1")
    known, unknown = (
        unit(torch.tensor(x, dtype=torch.float32) - model.base_mean) for x in (support, query)
    )

    def nearest(points: Tensor, below: float = torch.inf) -> Tensor:
        blocks = (part @ known.T for part in points.split(1 + BLOCK_PAIRS // len(known)))
        return torch.cat([c.masked_fill_(c > below, -1).amax(1) for c in blocks])

    # A support image is not scored against itself, or any copy of it.
    scores = nearest(known[np.bincount(labels)[labels] > 1], below=1 - 1e-6).sort().values
    rank = int(share * (len(scores) + 1) + 1e-9)
    if rank == 0:
        needed = int(np.ceil(1 / share)) - 1
        raise FewmanyError(
            f"rejecting a share of {share} needs {needed} support images in classes of two or "
            f"more, and there are {len(scores)}. Add examples, or raise the share."
        )
    return (nearest(unknown) < scores[rank - 1]).numpy()
