"""Neighbourhoods as dense boolean matrices."""

from __future__ import annotations

import numbers
from typing import Any

import torch
from torch import Tensor

from ..catalog.entry import Entry
from ..neighbors.search import Search
from . import binding, operators
from .arguments import check_count
from .selectors import METRIC_OPTIONS, compare, in_role
from .streamed import lazy


def _spatial(metric: Any) -> Any:
    metric = in_role(metric, "distance")
    if isinstance(metric, Entry) and metric.family not in ("vector", "point_cloud"):
        raise ValueError(f"metric must compare vectors or point clouds, got {metric.key}; use knn")
    return metric


def k_neighbors_mask(
    x1: Any,
    x2: Any = None,
    k: int = 1,
    metric: Any = "euclidean",
    *,
    exclude_self: bool | None = None,
    **options: Any,
) -> Tensor:
    """A bool matrix `[..., N, M]` that is true at each row's `k` nearest columns, exactly `k` of them.

    Ties go to the lower column. Without `x2`, no sample is its own neighbour unless `exclude_self=False`.
    """
    metric = _spatial(metric)
    exclude_self = binding.is_self(x1, x2) if exclude_self is None else bool(exclude_self)
    check_count("k", k, 0)
    with torch.no_grad():
        matrix = lazy(x1, x2, metric, **options)
        indices, columns = (
            Search.among(matrix, False, exclude_self, None).nearest(k).indices,
            matrix.shape[-1],
        )
    if exclude_self and 0 < k == columns:
        raise ValueError(
            f"k must be at most {columns - 1} when each of {columns} samples excludes itself; got {k}"
        )
    # A slot that padding left empty has index -1, and adds nothing.
    empty = indices.new_zeros(matrix.shape, dtype=torch.bool)
    return empty.scatter_add(-1, indices.clamp(min=0), indices >= 0)


def radius_neighbors_mask(
    x1: Any,
    x2: Any = None,
    epsilon: float = 0.0,
    metric: Any = "euclidean",
    *,
    exclude_self: bool | None = None,
    **options: Any,
) -> Tensor:
    """A bool matrix `[..., N, M]` that is true where the distance is at most `epsilon`.

    Without `x2`, no sample is its own neighbour unless `exclude_self=False`.
    """
    if not isinstance(epsilon, Tensor):
        if not isinstance(epsilon, (int, float, numbers.Real)):
            raise TypeError(f"epsilon must be a number, got {type(epsilon).__name__}")
        if not epsilon >= 0:
            raise ValueError(f"epsilon must be at least 0, got {epsilon}")
    with torch.no_grad():
        within = compare(x1, x2, _spatial(metric), mode="all_pairs", **options) <= epsilon
    if binding.is_self(x1, x2) if exclude_self is None else exclude_self:
        if within.shape[-2] != within.shape[-1]:
            raise ValueError(f"exclude_self needs as many rows as columns, got shape {list(within.shape)}")
        within.diagonal(0, -2, -1).fill_(False)
    return within


_SAMPLES, _METRIC = "Tensor x1, Tensor? x2=None", f'str metric="euclidean", {METRIC_OPTIONS}'
operators.define("k_neighbors_mask", f"{_SAMPLES}, int k=1, {_METRIC}", k_neighbors_mask)
operators.define("radius_neighbors_mask", f"{_SAMPLES}, float epsilon=0., {_METRIC}", radius_neighbors_mask)
