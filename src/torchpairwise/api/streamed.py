"""Lazy matrices and neighbour search for a metric chosen by name, or given as a function."""

from __future__ import annotations

from typing import Any

from .. import backends, neighbors
from ..catalog.entry import Metric
from ..formula.program import broadcast_batches
from ..streaming import programs
from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..streaming.lazy import LazyPairwise
from . import binding


def lazy(
    x1: Any,
    x2: Any = None,
    metric: Any = "euclidean",
    *,
    chunk_size: int | None = None,
    backend: str | None = None,
    **options: Any,
) -> LazyPairwise:
    """The matrix of `compare(x1, x2, metric, **options)`, without computing or storing it.

    Its products, sums and top-k, and their gradients, take memory in proportion to N + M. `backend` is as in
    `torchpairwise.backend`. `chunk_size` is the side of a tile where tiles are tensors; compiled kernels have
    no use for it.
    """
    if chunk_size is not None and (type(chunk_size) is not int or chunk_size < 1):
        raise ValueError(f"chunk_size must be a positive integer or None, got {chunk_size!r}")
    bound = binding.expression(x1, x2, metric, options)
    x1 = as_tensor(x1, "x1")
    x2 = x1 if x2 is None else as_tensor(x2, "x2")
    batches = [
        tuple(operand.shape[: len(operand.shape) - (0, 1, 1, 2)[axes] - has_features])
        for operand, (axes, has_features) in zip(bound.operands, programs.axes_of(bound.text), strict=True)
    ]
    chosen = None if backend is None else backends.check_name(backend)
    shape = (*broadcast_batches(batches), x1.shape[-2], x2.shape[-2])
    return LazyPairwise(Expression(*bound[:4], chosen, chunk_size or 0), shape, x1.device)


def knn(
    x1: Any,
    x2: Any = None,
    k: int = 1,
    metric: Any = "euclidean",
    *,
    exclude_self: bool | None = None,
    **options: Any,
) -> neighbors.Neighbors:
    """For each sample of `x1 [..., N, D]`, the `k` nearest of `x2 [..., M, D]`, exactly.

    Gives `(distances, indices)`, each `[..., N, k]`, nearest first: for a kernel, largest first. Ties go to
    the lower index and NaN comes last. The distances are differentiable. Without `x2` the samples are
    searched among themselves and, unless `exclude_self=False`, none is its own neighbour; a slot which that
    leaves empty has index -1 and an infinite distance.
    """
    resolved = binding.resolve(metric)
    is_similarity = isinstance(resolved, Metric) and resolved.role == "kernel"
    exclude_self = x2 is None if exclude_self is None else bool(exclude_self)
    return neighbors.nearest(lazy(x1, x2, metric, **options), k, is_similarity, exclude_self)
