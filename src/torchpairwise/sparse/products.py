"""Batched products with sparse factors or a sparse result."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..formula.program import broadcast_batches
from ..streaming.inputs import as_tensor
from .batch import SparseBatch
from .eager import eager
from .formats import as_batch, is_sparse
from .pattern import Pattern, summed
from .primitives import Product, Sampled, SparseProduct

Matrices = Tensor | SparseBatch


def _read(given: Any, name: str) -> Matrices:
    return (
        as_batch(given, name)
        if is_sparse(given) or isinstance(given, (list, tuple))
        else as_tensor(given, name)
    )


def _dtypes(*operands: Matrices) -> tuple[torch.dtype, torch.dtype]:
    """Of the result and of the arithmetic. Also checks the devices."""
    if len(devices := {str(operand.device) for operand in operands}) > 1:
        raise ValueError(
            f"all matrices must be on one device, got {' and '.join(sorted(devices))}; use .to()"
        )
    dtype = functools.reduce(torch.promote_types, [operand.dtype for operand in operands])
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return dtype, torch.promote_types(dtype, torch.float32)


def _product_shape(a: Matrices, b: Matrices) -> tuple[int, ...]:
    if min(len(a.shape), len(b.shape)) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"a and b must be [..., N, K] and [..., K, Q], got {list(a.shape)} and {list(b.shape)}; "
            "give a vector an axis of length 1"
        )
    return (*broadcast_batches([tuple(a.shape[:-2]), tuple(b.shape[:-2])]), a.shape[-2], b.shape[-1])


def _converted(matrices: Any, dtype: torch.dtype) -> Any:
    if matrices.dtype == dtype:
        return matrices
    return (
        matrices.to(dtype)
        if isinstance(matrices, Tensor)
        else matrices.with_values(matrices.values.to(dtype))
    )


def _returned(result: Matrices, dtype: torch.dtype, *given: Any) -> Any:
    """A sparse result stays prepared if an operand came so."""
    result = _converted(result, dtype)
    is_prepared = any(isinstance(operand, SparseBatch) for operand in given)
    return result if isinstance(result, Tensor) or is_prepared else result.to_sparse_coo()


def _sparse_by_dense(a: SparseBatch, b: Tensor, shape: Sequence[int]) -> Tensor:
    """Along a batch axis that only `b` has, its matrices are set side by side."""
    rank = len(shape) - 2
    own = (1,) * (len(shape) - len(a.shape)) + tuple(a.shape[:-2])
    beside = [axis for axis in range(rank) if own[axis] != shape[axis]]
    kept = [axis for axis in range(rank) if axis not in beside]
    order = [*kept, rank, *beside, rank + 1]
    b = b[(None,) * (len(shape) - b.ndim)]
    pattern = a.expanded(own).facing([1 if axis in beside else b.shape[axis] for axis in range(rank)])
    dense = b.permute(order).reshape(pattern.width, math.prod(b.shape[axis] for axis in (*beside, -1)))
    result = Product.of(pattern, a.values, dense)
    result = result.view([shape[axis] for axis in order])
    return result.permute([order.index(axis) for axis in range(len(shape))])


def _sparse_by_sparse(a: SparseBatch, b: SparseBatch, shape: Sequence[int]) -> SparseBatch:
    a, b = a.expanded(shape[:-2]), b.expanded(shape[:-2])
    patterns = [a.pattern, b.pattern]
    values = SparseProduct.apply(patterns, a.values, b.values)
    return SparseBatch(patterns[-1], values, shape)


def _product(a: Matrices, b: Matrices, arithmetic: torch.dtype) -> Matrices:
    shape = _product_shape(a, b)
    left, right = _converted(a, arithmetic), _converted(b, arithmetic)
    if isinstance(a, SparseBatch) and isinstance(b, SparseBatch):
        return _sparse_by_sparse(left, right, shape)
    if isinstance(a, SparseBatch):
        return _sparse_by_dense(left, right, shape).contiguous()
    if isinstance(b, SparseBatch):
        return _sparse_by_dense(right.mT, left.mT, (*shape[:-2], shape[-1], shape[-2])).mT.contiguous()
    raise TypeError("a or b must be sparse, but both are dense; use torch.matmul")


@eager
def bmm(a: Any, b: Any) -> Any:
    """The products of `a [..., N, K]` and `b [..., K, Q]`, of which one or both are sparse.

    A sparse operand is anything that `stack` takes or gives. Batch axes broadcast. The result is dense unless
    both are sparse: then it is a coalesced COO tensor, or a `SparseBatch` if an operand is one. The gradient
    of a sparse operand has its pattern.
    """
    left, right = _read(a, "a"), _read(b, "b")
    dtype, arithmetic = _dtypes(left, right)
    return _returned(_product(left, right, arithmetic), dtype, a, b)


def _check_broadcasts(shape: Sequence[int], name: str, to: Sequence[int], is_whole: bool) -> None:
    fits = len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))
    if not fits or (is_whole and tuple(shape[-2:]) != tuple(to[-2:])):
        raise ValueError(f"{name} must broadcast to the product's shape {list(to)}, got {list(shape)}")


@eager
def baddbmm(input: Any, a: Any, b: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    """`beta * input + alpha * bmm(a, b)`. The result is sparse if all three are.

    As in `torch.baddbmm`, `input` broadcasts to the product, and with `beta=0` not even its NaNs count.
    """
    added, left, right = _read(input, "input"), _read(a, "a"), _read(b, "b")
    (dtype, arithmetic), shape = _dtypes(added, left, right), _product_shape(left, right)
    _check_broadcasts(added.shape, "input", shape, isinstance(added, SparseBatch))
    added, product = _converted(added, arithmetic), _product(left, right, arithmetic)
    if isinstance(added, SparseBatch) and isinstance(product, SparseBatch):
        terms = [(product, alpha)] + [(added.expanded(shape[:-2]), beta)] * (beta != 0)
        entries = [(term.pattern.rows, term.pattern.columns, term.values * scale) for term, scale in terms]
        rows, columns, values = map(torch.cat, zip(*entries, strict=True))
        total = summed(rows, columns, values, product.pattern.height, product.pattern.width)
        return _returned(SparseBatch(*total, shape), dtype, input, a, b)
    dense = product.to_dense() if alpha == 1 else product.to_dense() * alpha
    return (dense if beta == 0 else dense.add(added.to_dense(), alpha=beta)).to(dtype)


@eager
def sampled_bmm(pattern: Any, a: Any, b: Any) -> Any:
    """The products of dense `a [..., N, K]` and `b [..., K, M]`, at the stored entries of `pattern` only.

    `pattern [..., N, M]` is anything that `stack` takes or gives, and its values do not matter. Batch axes
    broadcast. The result is a coalesced COO tensor, or a `SparseBatch` if `pattern` is one.
    """
    places, left, right = as_batch(pattern, "pattern"), as_tensor(a, "a"), as_tensor(b, "b")
    (dtype, arithmetic), shape = _dtypes(left, right), _product_shape(left, right)
    _dtypes(places, left)
    if tuple(places.shape[-2:]) != shape[-2:]:
        raise ValueError(
            f"pattern must be [..., {shape[-2]}, {shape[-1]}] like a @ b, got {list(places.shape)}"
        )
    places = places.expanded(broadcast_batches([tuple(places.shape[:-2]), shape[:-2]]))
    facing: Pattern = places.facing(right.shape[:-2])
    rows = left.to(arithmetic).expand(*places.shape[:-1], -1).flatten(0, -2)
    values = Sampled.of(facing, rows, right.to(arithmetic).mT.flatten(0, -2))
    return _returned(places.with_values(values), dtype, pattern)
