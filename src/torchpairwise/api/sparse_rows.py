"""Binds a metric to sparse samples. It is traced as for dense ones, on stand-ins that have no rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..catalog import ENTRIES
from ..catalog.entry import Entry, Metric
from ..sparse.batch import SparseBatch
from ..sparse.decomposition import UnsuitedError, decomposed
from ..sparse.eager import eager
from ..sparse.formats import as_batch, from_dense, is_sparse
from ..sparse.rows import sparse_tiles
from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..streaming.programs import axes_of
from ..streaming.terms import of_tiles
from .arguments import arguments, check_vectors
from .formulas import bind_formula

# Float64 tells all integers apart up to here.
_EXACT_INTEGERS = 2**53


@functools.cache
def suits_sparse_rows(entry: Entry) -> bool:
    """With its default options."""
    if not isinstance(entry, Metric) or entry.features is not None:
        return False
    try:
        decomposed(
            bind_formula(entry, torch.empty(0, 8, device="cpu"), None, arguments(entry, {})).text, False
        )
    except UnsuitedError:
        return False
    return True


def _refusal(metric: Any) -> ValueError:
    name = metric.key if isinstance(metric, Entry) else "this function"
    name += " with these options" if isinstance(metric, Entry) and suits_sparse_rows(metric) else ""
    known = sorted(
        entry.name.removesuffix("_distances") for entry in ENTRIES.values() if suits_sparse_rows(entry)
    )
    return ValueError(
        f"{name} takes no sparse rows, since it is not made of sums over the stored features; use "
        f".to_dense(), or one of {', '.join(known)}"
    )


def _samples(given: Any, name: str) -> SparseBatch | Tensor:
    return as_batch(given, name) if is_sparse(given) else as_tensor(given, name)


def _as_ranks(sides: list[SparseBatch]) -> list[SparseBatch]:
    """Labels that float64 would confuse, as small numbers that are equal, or 0, where they are."""
    if not any(x.dtype == torch.int64 and (x.values.double().abs() >= _EXACT_INTEGERS).any() for x in sides):
        return sides
    labels = torch.cat([x.values for x in sides])
    ranks = (labels.unique(return_inverse=True)[1] + 1) * (labels != 0)
    return [
        x.with_values(part)
        for x, part in zip(sides, ranks.split([len(x.values) for x in sides]), strict=True)
    ]


@eager
def bind_sparse(
    x1: Any, x2: Any, metric: Any, options: Mapping[str, Any], bind_dense: Callable[..., Expression]
) -> Expression:
    """One side at least is sparse. `bind_dense` takes the other four arguments, with dense sides."""
    if isinstance(metric, Entry) and not suits_sparse_rows(metric):
        raise _refusal(metric)
    is_self = x2 is None or x2 is x1
    given = [_samples(x1, "x1"), *([] if is_self else [_samples(x2, "x2")])]
    features = check_vectors(given[0].shape, given[-1].shape)
    sides = [from_dense(x) if isinstance(x, Tensor) else x for x in given]
    dtypes = [x.dtype for x in sides]
    compares_labels = isinstance(metric, Entry) and not metric.differentiable
    if compares_labels:
        # These split or round wide values, which the sparse kernels compare as they are.
        dtypes = [dtype if dtype == torch.bool else torch.float32 for dtype in dtypes]
        sides = _as_ranks([x.with_values(x.values.detach()) for x in sides])
    stand_ins = [
        torch.empty(0, features, dtype=dtype, device=x.device) for x, dtype in zip(sides, dtypes, strict=True)
    ]
    if isinstance(metric, Metric) and metric.prepare and not compares_labels:
        for name in (p.name for p in metric.parameters if p.default is None and options.get(p.name) is None):
            raise ValueError(f"{name} is not estimated from sparse rows; compute {name} and pass it")
    dense = bind_dense(stand_ins[0], None if is_self else stand_ins[1], metric, options)
    for operand, (axes, has_features) in zip(dense.operands, axes_of(dense.text), strict=True):
        if not axes and operand.ndim > has_features:
            raise ValueError(
                f"with sparse rows a parameter takes no batch axes, got {list(operand.shape)}; loop over them"
            )
    try:
        return of_tiles(sparse_tiles(dense, sides[0], sides[-1]), dense.dtype)
    except UnsuitedError:
        raise _refusal(metric) from None
