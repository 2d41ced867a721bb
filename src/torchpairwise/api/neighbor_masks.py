"""Neighbourhoods as dense boolean matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any

import torch
from torch import Tensor

from ..backends.progress import tracked
from ..catalog.entry import Entry
from ..neighbors.search import Search
from ..streaming import programs
from ..streaming.expression import Expression
from ..streaming.tiles import spans
from . import binding, operators
from .arguments import check_count
from .selectors import in_role
from .streamed import lazy

BAND_ENTRIES = 2**24


def _spatial(metric: Any) -> Any:
    metric = in_role(metric, "distance")
    if isinstance(metric, Entry) and metric.family not in ("vector", "point_cloud"):
        raise ValueError(f"metric must compare vectors or point clouds, got {metric.key}; use knn")
    return metric


def _nearest(
    x1: Any, x2: Any = None, k: int = 1, metric: Any = "euclidean", exclude_self: Any = None, **options: Any
) -> Tensor:
    metric = _spatial(metric)
    exclude_self = binding.is_self(x1, x2) if exclude_self is None else bool(exclude_self)
    check_count("k", k, 0)
    with torch.no_grad():
        matrix = lazy(x1, x2, metric, **options)
        indices = Search.among(matrix, False, exclude_self, None).nearest(k).indices
    columns = matrix.shape[-1]
    if exclude_self and 0 < k == columns:
        raise ValueError(
            f"k must be at most {columns - 1} when each of {columns} samples excludes itself; got {k}"
        )
    # A slot that padding left empty has index -1, and adds nothing.
    empty = indices.new_zeros(matrix.shape, dtype=torch.bool)
    return empty.scatter_add(-1, indices.clamp(min=0), indices >= 0)


def _at_most(entries: Expression, limit: Any) -> Tensor:
    """`entries.stored() <= limit`, holding the floats of only a band of rows."""
    *batch, rows, columns = entries.shape
    if isinstance(limit, Tensor) or torch.compiler.is_compiling() or math.prod(entries.shape) <= BAND_ENTRIES:
        return torch.le(entries.stored(), limit)
    for span in tracked(spans(rows, max(BAND_ENTRIES // (math.prod(batch) * columns), 1))):
        band = entries.restricted(torch.arange(span.start, span.stop, device=entries.device), None)
        verdicts = band.stored() <= limit
        if span.start == 0:
            within = verdicts.new_empty(entries.shape)
        within[..., span, :] = verdicts
        if programs.is_symmetric(entries.text):
            # Rounding may differ between the two triangles.
            within[..., span, span] &= verdicts[..., span].mT
            within[..., span, : span.start] = within[..., : span.start, span].mT.clone()
    return within


def _within(
    x1: Any,
    x2: Any = None,
    epsilon: float = 0.0,
    metric: Any = "euclidean",
    exclude_self: Any = None,
    **options: Any,
) -> Tensor:
    if not isinstance(epsilon, Tensor):
        if not isinstance(epsilon, (int, float, numbers.Real)):
            raise TypeError(f"epsilon must be a number, got {type(epsilon).__name__}")
        if not epsilon >= 0:
            raise ValueError(f"epsilon must be at least 0, got {epsilon}")
    with torch.no_grad():
        within = _at_most(binding.expression(x1, x2, _spatial(metric), options), epsilon)
    if binding.is_self(x1, x2) if exclude_self is None else exclude_self:
        if within.shape[-2] != within.shape[-1]:
            raise ValueError(f"exclude_self needs as many rows as columns, got shape {list(within.shape)}")
        within.diagonal(0, -2, -1).fill_(False)
    return within


_SIGNATURE = 'Tensor x1, Tensor? x2=None, {}, str metric="euclidean"'
_NEAREST = operators.selector("k_neighbors_mask", _SIGNATURE.format("int k=1"), _nearest)
_WITHIN = operators.selector("radius_neighbors_mask", _SIGNATURE.format("float epsilon=0."), _within)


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
    check_count("k", k, 0)
    return _NEAREST((x1, x2), (k, metric), {**options, "exclude_self": exclude_self})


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
    return _WITHIN((x1, x2), (epsilon, metric), {**options, "exclude_self": exclude_self})
