"""Truncated Newton in the primal, for problems with many points, or many classes at once.

It minimises ½‖W‖² + C Σ ℓ over scores F = W Xᵀ + b, with conjugate gradients for each step.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from fewmany.runtime.errors import FewmanyError

Loss = Literal["logistic", "svm", "multinomial"]
Linear = Callable[[np.ndarray], np.ndarray]


def derivatives(loss: Loss, scores: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, Linear]:
    """The gradient in the scores (tasks, classifiers, points), and the Hessian as a function."""
    if loss == "multinomial":
        p = np.exp(scores - scores.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        return p - members, lambda d: p * (d - (p * d).sum(1, keepdims=True))
    signs = 2 * members - 1
    if loss == "svm":
        curvature = 2 * (signs * scores < 1).astype(scores.dtype)
        return curvature * (scores - signs), lambda d: curvature * d
    wrong = 1 / (1 + np.exp((signs * scores).clip(max=40)))
    curvature = wrong * (1 - wrong)
    return -signs * wrong, lambda d: curvature * d


def solve_primal(
    x: np.ndarray, members: np.ndarray, c: float, loss: Loss, tolerance: float = 1e-4
) -> np.ndarray:
    """Fit classifiers to points `x` (tasks, n, width), and return (tasks, classifiers, width + 1).

    `members` (tasks, classifiers, n) is 1 where a point is of the classifier's class. The last
    column of the result is the intercept. Arithmetic is in the type of `x`.
    """
    members = members.astype(x.dtype)
    axes = (1, 2) if loss == "multinomial" else (2,)  # what makes up one independent problem

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a * b).sum(axes, keepdims=True)

    def score(w: np.ndarray) -> np.ndarray:
        return w[..., :-1] @ x.mT + w[..., -1:]

    def penalty(w: np.ndarray) -> np.ndarray:
        slope = w.copy()
        if loss != "svm":
            # A common shift of multinomial intercepts changes nothing, so hold their mean at zero.
            slope[..., -1] = w[..., -1].mean(1, keepdims=True) if loss == "multinomial" else 0
        return slope

    def pull_back(w: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return penalty(w) + c * np.concatenate([slopes @ x, slopes.sum(2, keepdims=True)], axis=2)

    w = np.zeros((*members.shape[:2], x.shape[2] + 1), x.dtype)
    scores = np.zeros_like(members)
    active = np.ones_like(dot(w, w), bool)
    for _ in range(200):
        slopes, curve = derivatives(loss, scores, members)
        gradient = pull_back(w, slopes) * active
        step = _conjugate_gradients(lambda v: pull_back(v, curve(score(v))), -gradient, dot)  # noqa: B023
        move = score(step)

        # Halve a step that ends far up the other side of its valley.
        length = np.ones_like(dot(w, w))
        for _ in range(20):
            slopes, _ = derivatives(loss, scores + length * move, members)
            uphill = dot(penalty(w + length * step), step) + c * dot(slopes, move)
            overshot = uphill > -0.5 * dot(gradient, step)
            if not overshot.any():
                break
            length[overshot] /= 2
        w += length * step
        scores += length * move
        active &= dot(step, step) > tolerance**2 * np.maximum(dot(w, w), 1e-4)
        if not active.any():
            return w
    raise FewmanyError(f"a classifier did not converge at C = {c}: try a smaller C")


def _conjugate_gradients(
    hessian: Linear, target: np.ndarray, dot: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Solve hessian(s) = target, each problem until its residual is a twentieth of the target."""
    solution, residual, direction = np.zeros_like(target), target.copy(), target
    size = dot(residual, residual)
    enough = np.maximum(size / 400, 1e-30)
    for _ in range(250):
        if not (going := size > enough).any():
            break
        image = hessian(direction)
        length = going * size / np.maximum(dot(direction, image), 1e-30)
        solution += length * direction
        residual -= length * image
        size, before = dot(residual, residual), size
        direction = residual + going * size / np.maximum(before, 1e-30) * direction
    return solution
