"""Where entropic transport sends each point of one cloud in another."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..linalg.arguments import count, positive, refuse_transforms
from ..optimize.transport import dual_of, masses, sinkhorn
from ..streaming.inputs import as_tensor
from .streamed import lazy

_COSTS = {1: "euclidean", 2: "sqeuclidean"}
MOST_ITERATIONS = 10_000


def _transported(
    x: Any,
    y: Any,
    weights: tuple[Any, Any],
    epsilon: float,
    max_iter: Any,
    p: int,
    chunk_size: Any,
    relative: bool,
) -> Tensor:
    if p not in _COSTS:
        raise ValueError(f"p must be 1 or 2, got {p!r}")
    x, y = as_tensor(x, "x"), as_tensor(y, "y")
    cost = lazy(x, y, _COSTS[p], chunk_size=chunk_size)
    a, b = masses(cost, weights[0], -2, "source_weights"), masses(cost, weights[1], -1, "target_weights")
    a, b = a / a.sum(-1, keepdim=True), b / b.sum(-1, keepdim=True)
    dual = dual_of(cost, a, b, positive(epsilon, "regularization"))
    if max_iter is None:
        refuse_transforms("a barycentric map without max_iter", cost, a, b)
        f, g, *_ = sinkhorn(cost, a, b, epsilon=epsilon, max_iter=MOST_ITERATIONS, differentiable=False)
        dual = dual.resolving(f, g)
        if torch.is_grad_enabled() and (cost.requires_grad or a.requires_grad or b.requires_grad):
            g = dual.differentiable_columns(f, g)
    else:
        g = torch.zeros_like(dual.b)
        for _ in range(count(max_iter, "max_iter", 1)):
            g = dual.mT.best_rows(dual.best_rows(g))
    # Far from the origin, a mean of the points themselves would lose the displacement's digits.
    centre = (dual.b[..., None, :] @ y.double()).detach().to(dual.dtype)
    offsets = dual.logits(g).softmax_matmul(y - centre)
    return torch.where(dual.a[..., None] > 0, offsets + (centre - x if relative else centre), 0).to(
        cost.dtype
    )


def sinkhorn_barycentric_map(
    x: Any,
    y: Any,
    *,
    source_weights: Any = None,
    target_weights: Any = None,
    regularization: float = 0.1,
    max_iter: int | None = None,
    p: int = 2,
    chunk_size: int | None = None,
) -> Tensor:
    """For each point of `x [..., N, D]`, the mean of the points of `y [..., M, D]` that its mass goes to.

    The cost is the Euclidean distance to the power `p`, 1 or 2. The weights are scaled to a total of 1, and a
    point of `x` without any gets 0. The plan is solved to convergence, and the gradient includes its
    response. An explicit `max_iter` is instead that many plain Sinkhorn iterations from zero.
    """
    return _transported(
        x, y, (source_weights, target_weights), regularization, max_iter, p, chunk_size, False
    )


def sinkhorn_displacement(
    x: Any,
    y: Any,
    *,
    source_weights: Any = None,
    target_weights: Any = None,
    regularization: float = 0.1,
    max_iter: int | None = None,
    p: int = 2,
    chunk_size: int | None = None,
) -> Tensor:
    """`sinkhorn_barycentric_map(x, y, ...) - x`, or 0 for a point of `x` without weight."""
    return _transported(x, y, (source_weights, target_weights), regularization, max_iter, p, chunk_size, True)
