"""Squared distances as a matrix product: how the fast peers compute them, and what that costs."""

import numpy as np
import torch
from torch import Tensor

from benchmarks.accuracy import exact_rows, sampled_rows
from benchmarks.problem import Problem

# Chunked peers hold this many entries at a time: enough for an efficient product, few enough for the cache.
CHUNK_ENTRIES = 2**19
# The accuracy guard recomputes a pair whose d² is below this share of its centred squared norms.
GUARD_THRESHOLD = 1 / 4


def factors(x: Tensor, y: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
    """`[..., N, D + 2]` and `[..., D + 2, M]`, whose product is `scale * d²` with no further pass."""
    x_norms, y_norms = (side.square().sum(-1, keepdim=True) for side in (x, y))
    left = torch.cat([-2 * x, x_norms, torch.ones_like(x_norms)], -1)
    right = torch.cat([y, torch.ones_like(y_norms), y_norms], -1)
    return scale * left, right.mT


def numpy_factors(problem: Problem, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """As `factors`, unbatched and without torch, whose threads would compete with those of NumPy's BLAS."""
    x, y = problem.x.numpy(), problem.y.numpy()
    x_norms, y_norms = (np.einsum("id,id->i", side, side)[:, None] for side in (x, y))
    left = np.hstack([-2 * x, x_norms, np.ones_like(x_norms)])
    right = np.hstack([y, np.ones_like(y_norms), y_norms])
    return scale * left, right.T


def chunk_rows(problem: Problem) -> int:
    """Never so few that the product degenerates into passes over y."""
    return max(64, CHUNK_ENTRIES // problem.y.shape[:-1].numel())


def flops(problem: Problem) -> float:
    """Per pair, for one matrix product over the features."""
    return 2 * problem.x.shape[-1]


def guarded_flops(problem: Problem) -> float:
    """`flops`, plus the direct form, at twice the cost, for the sampled share of pairs under the guard.

    The direct form for every pair is the ceiling, since that needs no guard.
    """
    item = problem.items[0]
    centre = item.y.double().mean(0)
    x_norms, y_norms = ((side - centre).square().sum(-1) for side in (item.x[sampled_rows(item.x)], item.y))
    guarded = exact_rows(item, "sqeuclidean") < GUARD_THRESHOLD * (x_norms[:, None] + y_norms)
    return flops(problem) * min(2, 1 + 2 * guarded.double().mean().item())
