"""Lazy matrices and neighbour search for a metric chosen by name, or given as a function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import backends
from ..catalog.entry import Entry
from ..dispatch.replay import replayed, step
from ..neighbors.search import Neighbors, Pairs, Search
from ..sparse.formats import is_sparse
from ..streaming import ragged, spellings, terms
from ..streaming.expression import Expression
from ..streaming.inputs import as_integer, as_tensor, check_chunk_size, is_dense
from ..streaming.lazy import LazyPairwise
from . import binding

spellings.register()

# Options that a metric estimates from all the samples when they are not given.
_ESTIMATED = ("V", "VI")


def lazy(
    x1: Any,
    x2: Any = None,
    metric: Any = "euclidean",
    *,
    chunk_size: int | None = None,
    backend: str | None = None,
    x1_lengths: Any = None,
    x2_lengths: Any = None,
    **options: Any,
) -> LazyPairwise:
    """The matrix of `compare(x1, x2, metric, **options)`, without computing or storing it.

    Its products, reductions and top-k, and their gradients, take memory in proportion to N + M. `backend` is
    as in `torchpairwise.backend`. `chunk_size` is the side of a tile where tiles are tensors; compiled
    kernels have no use for it.

    `x1_lengths` and `x2_lengths`, integers `[...]`, say how many samples of each batch item are real. The
    rest are padding, which may hold anything and which every consumer leaves out.
    """
    given = x1, x2, metric, chunk_size, backend, x1_lengths, x2_lengths
    return replayed("lazy", (*given, *options, *options.values()), lambda: _lazy(*given, **options))


def _lazy(x1: Any, x2: Any, *given: Any, **options: Any) -> LazyPairwise:
    entries, present, samples = _bound(x1, x2, *given, **options)
    facts = entries.text, entries[2:], torch.Size(entries.shape), entries.device
    x, y = samples if _are_points(*samples, facts[2]) else (None, None)
    return step(_matrix, facts, present, x, y, *entries.operands)


def _matrix(facts: Any, present: Any, x: Any, y: Any, *operands: Any) -> LazyPairwise:
    text, rest, shape, device = facts
    return LazyPairwise(
        Expression(text, operands, *rest), present, None if x is None else (x, y), 0, shape, device
    )


def _bound(
    x1: Any,
    x2: Any,
    metric: Any,
    chunk_size: int | None = None,
    backend: str | None = None,
    x1_lengths: Any = None,
    x2_lengths: Any = None,
    **options: Any,
) -> tuple[Expression, ragged.Sides | None, tuple[Any, Any]]:
    """A lazy matrix's entries, which of its samples are not padding, and the samples."""
    name, side = None if backend is None else backends.check_name(backend), check_chunk_size(chunk_size)
    if x2 is x1 and x1_lengths is x2_lengths:
        x2 = x2_lengths = None
    x1, x2, present = _converted(x1, "x1"), _converted(x2, "x2"), None
    if x1_lengths is not None or x2_lengths is not None:
        if is_sparse(x1) or is_sparse(x2):
            raise TypeError("sparse rows take no lengths; leave the padding out with a mask")
        resolved = binding.resolve(metric)
        names = [parameter.name for parameter in resolved.parameters] if isinstance(resolved, Entry) else []
        if "x1_lengths" in names:
            # These are the lengths of single samples, such as clouds or sequences.
            options = {**options, "x1_lengths": x1_lengths, "x2_lengths": x2_lengths}
        else:
            if missing := [name for name in _ESTIMATED if name in names and options.get(name) is None]:
                raise ValueError(
                    f"{missing[0]} is required with lengths, since padding would enter its estimate"
                )
            rank = (
                resolved.sample_ndims[0]
                if isinstance(resolved, Entry)
                else getattr(resolved, "sample_ndim", 1)
            )
            x1, x2, present = ragged.unpadded(x1, x2, x1_lengths, x2_lengths, rank)
    if name is None:
        entries = binding.expression(x1, x2, metric, options)
    else:
        # A structured comparison does its per-sample work, and chooses its kernels, here.
        with backends.backend(name):
            entries = binding.expression(x1, x2, metric, options)
    if name or side:
        entries = Expression(*entries[:4], name or entries.backend, side or entries.chunk_size, entries.wide)
    if present is not None:
        # The lengths may bring batch axes.
        entries = terms.first(entries, ragged.condition(present))
    return entries, present, (x1, x1 if x2 is None else x2)


def _converted(samples: Any, name: str) -> Any:
    """Arrays become tensors here, once, so that the matrix can recognise its samples among its operands."""
    return as_tensor(samples, name) if hasattr(samples, "strides") else samples


def _are_points(x1: Any, x2: Any, shape: Sequence[int]) -> bool:
    """Whether the samples of a matrix of this shape are vectors of one space."""
    if not (is_dense(x1) and is_dense(x2) and 2 <= x1.ndim <= len(shape) and 2 <= x2.ndim <= len(shape)):
        return False
    return x1.shape[-1] == x2.shape[-1] and (x1.shape[-2], x2.shape[-2]) == tuple(shape[-2:])


def _search(x1: Any, x2: Any, metric: Any, exclude_self: bool | None, mask: Any, options: Any) -> Search:
    exclude_self = binding.is_self(x1, x2) if exclude_self is None else bool(exclude_self)
    matrix = LazyPairwise(*_bound(x1, x2, metric, **options)[:2])
    return Search.among(matrix, binding.is_similarity(metric, x1), exclude_self, mask)


def knn(
    x1: Any,
    x2: Any = None,
    k: int = 1,
    metric: Any = "euclidean",
    *,
    exclude_self: bool | None = None,
    mask: Any = None,
    max_distance: float | None = None,
    **options: Any,
) -> Neighbors:
    """For each sample of `x1 [..., N, D]`, the `k` nearest of `x2 [..., M, D]`, exactly.

    Gives `(distances, indices)`, each `[..., N, k]`, nearest first: for a similarity, largest first. Ties go
    to the lower index and NaN comes last. The distances are differentiable.

    Without `x2` the samples are searched among themselves and, unless `exclude_self=False`, none is its own
    neighbour. `mask` keeps the pairs where it is True, and `max_distance` those at most that far apart, or at
    least that similar. A slot left empty has index -1 and an infinite distance. `options` are as for `lazy`.
    """

    def find() -> Neighbors:
        search = _search(x1, x2, metric, exclude_self, mask, options)
        return (search if max_distance is None else search.within(max_distance, "max_distance")).nearest(k)

    return replayed(
        "knn", (x1, x2, k, metric, exclude_self, mask, max_distance, *options, *options.values()), find
    )


def radius_count(
    x1: Any,
    x2: Any = None,
    *,
    radius: float,
    metric: Any = "euclidean",
    exclude_self: bool | None = None,
    mask: Any = None,
    **options: Any,
) -> Tensor:
    """For each sample of `x1`, how many of `x2` are at most `radius` away, as int64 `[..., N]`.

    For a similarity, it counts those at least that similar. The other arguments are as for `knn`.
    """

    def count() -> Tensor:
        return (
            _search(x1, x2, metric, exclude_self, mask, options).within(radius, "radius").candidates.counts()
        )

    return replayed(
        "radius_count", (x1, x2, radius, metric, exclude_self, mask, *options, *options.values()), count
    )


def radius_graph(
    x1: Any,
    x2: Any = None,
    *,
    radius: float,
    metric: Any = "euclidean",
    exclude_self: bool | None = None,
    mask: Any = None,
    **options: Any,
) -> Tensor:
    """The differentiable distances of the pairs that `radius_count` counts, as a sparse CSR matrix `[N, M]`.

    Distances of 0 are stored too. A batch of B items gives one block-diagonal matrix `[B·N, B·M]`. A result
    larger than memory raises MemoryError.
    """
    return _search(x1, x2, metric, exclude_self, mask, options).within(radius, "radius").graph()


def radius_pairs(
    x1: Any,
    x2: Any = None,
    *,
    radius: float,
    metric: Any = "euclidean",
    exclude_self: bool | None = None,
    mask: Any = None,
    max_pairs: int = 2**20,
    **options: Any,
) -> Iterator[Pairs]:
    """The entries of `radius_graph` in order, as chunks `(rows, columns, distances)` of at most `max_pairs`.

    Memory does not grow with the number of pairs. Without `x2`, each pair comes once, its lower index first;
    a named metric that is asymmetric, or a pair of encoders, gives both directions.
    """
    if as_integer(max_pairs, "max_pairs") < 1:
        raise ValueError(f"max_pairs must be at least 1, got {max_pairs}")
    search = _search(x1, x2, metric, exclude_self, mask, options).within(radius, "radius")
    once = binding.is_self(x1, x2) and not binding.is_directed(metric, x1)
    return (search.each_pair_once() if once else search).pairs(int(max_pairs))
