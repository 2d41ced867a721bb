"""Picks samples that lie far apart. Each step computes one row of their distance matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.inputs import as_integer
from ..streaming.lazy import LazyPairwise, as_lazy
from ..streaming.masks import causal
from ..streaming.selection import as_dtype


class FarthestPoints(NamedTuple):
    indices: Tensor
    distances: Tensor


def _checked(matrix: Any, k: Any) -> tuple[LazyPairwise, int]:
    matrix, k = as_lazy(matrix), as_integer(k, "k")
    if not isinstance(matrix, LazyPairwise):
        raise TypeError("D must be a tensor or a lazy matrix that has entries, got a linear-only map")
    if matrix.shape[-2] != matrix.shape[-1]:
        raise ValueError(
            f"D must be the square matrix of distances between the samples, got {list(matrix.shape)}"
        )
    if not 0 <= k <= matrix.shape[-1]:
        raise ValueError(f"k must be between 0 and the number of samples, {matrix.shape[-1]}; got {k}")
    return matrix, k


def _greedy(matrix: LazyPairwise, k: int, choose: Callable[[int, Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """`k` indices, and the distance of each from those before it.

    `choose` takes the step and each sample's distance from the chosen ones, and gives indices `[..., 1]`.
    That distance is -inf for a sample that is padding or chosen, and next to that where it is NaN.
    """
    entries = matrix.detach().expression
    entries, (*batch, _, count) = entries.with_dtype(entries.arithmetic), matrix.shape
    gaps = torch.full((*batch, count), math.inf, dtype=entries.dtype, device=matrix.device)
    if matrix.present is not None:
        gaps = torch.where(matrix.present[0] & matrix.present[1], gaps, -math.inf)
    indices, distances = gaps.new_empty((*batch, k), dtype=torch.int64), gaps.new_empty((*batch, k))
    unknown = torch.finfo(gaps.dtype).min
    for step in range(k):
        chosen = choose(step, gaps)
        indices[..., step, None], distances[..., step, None] = chosen, gaps.gather(-1, chosen)
        if step + 1 < k:
            row = entries.restricted(chosen, None).stored()[..., 0, :]
            # A sample that is NaN says nothing of the others' distances.
            is_usable = ~row.gather(-1, chosen).isnan()
            row.nan_to_num_(unknown, math.inf, unknown)
            torch.minimum(gaps, row if is_usable.all() else row.where(is_usable, math.inf), out=gaps)
            gaps.scatter_(-1, chosen, -math.inf)
    is_empty = distances == -math.inf
    distances = distances.masked_fill(distances == unknown, math.nan).masked_fill(is_empty, math.inf)
    return indices.masked_fill(is_empty, -1), distances


def farthest_point_sampling(D: Any, k: int, *, start: int = 0) -> FarthestPoints:
    """`k` different samples, each the farthest from those before it, beginning with `start`.

    `D [..., N, N]` holds their distances and may be lazy. Gives `(indices, distances)`, each `[..., k]`; the
    first distance is inf. Ties go to the lower index, and NaN samples come last. An item of a ragged batch
    that runs out of samples gets index -1.
    """
    matrix, k = _checked(D, k)
    start, count = as_integer(start, "start"), matrix.shape[-1]
    if k and not 0 <= start < count:
        raise ValueError(f"start must be the index of one of the {count} samples, got {start}")

    def choose(step: int, gaps: Tensor) -> Tensor:
        farthest = gaps.max(-1, keepdim=True).indices
        return farthest if step else torch.where(gaps[..., start, None] > 0, start, farthest)

    indices, distances = _greedy(matrix, k, choose)
    if k and matrix.expression.is_differentiated():
        chosen = indices.clamp(min=0)
        earlier = (
            matrix.detach().take(chosen, chosen).mT.topk(1, largest=False, mask=causal(-1)).indices[..., 0]
        )
        sources = torch.where(earlier < 0, -1, indices.gather(-1, earlier.clamp(min=0)))
        live = matrix.expression.at(sources, indices, distances)
        distances = torch.where(distances.isfinite(), live, distances)
    return FarthestPoints(indices, as_dtype(distances, matrix.dtype))


def kmeans_plusplus(D: Any, k: int, *, generator: torch.Generator | None = None) -> Tensor:
    """The indices `[..., k]` of different samples to start k-means from.

    `D [..., N, N]` holds the squared distances and may be lazy. The first sample is drawn uniformly, and each
    later one in proportion to its squared distance from the nearest before it.
    """
    matrix, k = _checked(D, k)

    def choose(_: int, gaps: Tensor) -> Tensor:
        # Draw uniformly from the farthest when they are infinitely far, or no distance is left.
        farthest = gaps.amax(-1, keepdim=True)
        is_uniform = (farthest == math.inf) | (farthest <= 0)
        # torch.multinomial stops at 2²⁴ samples.
        ends = torch.where(is_uniform, gaps == farthest, gaps.clamp(min=0)).cumsum(-1, dtype=torch.float64)
        device = gaps.device if generator is None else generator.device
        draws = torch.rand(farthest.shape, generator=generator, dtype=torch.float64, device=device)
        return torch.searchsorted(ends, (1 - draws.to(gaps.device)) * ends[..., -1:])

    return _greedy(matrix, k, choose)[0]
