"""Matrices with a structure of their own: diagonal ones, grids of blocks, and projections on groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..formula.graph import ROW
from . import terms
from .entrywise import Entrywise
from .expression import Expression
from .inputs import as_tensor, check_device
from .lazy import LazyPairwise, as_lazy
from .linear import LinearMap, batch_of, floating


def eye_like(matrix: Any) -> LazyPairwise:
    """The lazy identity with the shape, dtype and device of a lazy or dense `matrix`."""
    # Of a sharded matrix, each rank gets its own block of the identity.
    matrix = as_lazy(getattr(matrix, "local", matrix))
    ones = terms.leaf("diagonal", symmetric=True).with_dtype(matrix.dtype)
    if isinstance(matrix, Entrywise):
        return LazyPairwise(terms.spanning(ones, matrix.expression))
    return LazyPairwise(terms.filling(ones, matrix.shape, matrix.device))


def diag_embed(values: Any) -> LazyPairwise:
    """The lazy matrix `[..., N, N]` with `values [..., N]` on its diagonal."""
    values = as_tensor(values, "values")
    if values.ndim == 0:
        raise ValueError("values must be [..., N], got a 0-d tensor; use values * eye_like(matrix)")
    entries: Expression = terms.leaf("on diagonal", [values], (ROW,), symmetric=True)
    return LazyPairwise(terms.filling(entries, (*values.shape, values.shape[-1]), values.device))


class Blocks(LinearMap):
    """A grid of matrices, `width` to a row and listed row by row, with None for a block of zeros."""

    def __init__(self, width: int, *blocks: LinearMap | None) -> None:
        self.grid = [blocks[start : start + width] for start in range(0, len(blocks), width)]
        self.columns = [blocks[start::width] for start in range(width)]
        heights = [_shared_size(row, -2, "row") for row in self.grid]
        self.widths = [_shared_size(column, -1, "column") for column in self.columns]
        batch = batch_of(*[block for block in blocks if block is not None])
        super().__init__([width, *blocks], (*batch, sum(heights), sum(self.widths)))

    def times(self, values: Tensor) -> Tensor:
        batch, parts = batch_of(self, values), values.split(self.widths, -2)
        bands = []
        for row in self.grid:
            products = [
                block.matmul(part) for block, part in zip(row, parts, strict=True) if block is not None
            ]
            bands.append(sum(products[1:], products[0]).expand(*batch, -1, -1))
        return torch.cat(bands, -2)

    @property
    def mT(self) -> Any:
        return Blocks(
            len(self.grid), *[None if b is None else b.mT for column in self.columns for b in column]
        )


def _shared_size(blocks: Sequence[LinearMap | None], dim: int, line: str) -> int:
    sizes = [block.shape[dim] for block in blocks if block is not None]
    if not sizes or any(size != sizes[0] for size in sizes):
        raise ValueError(f"each {line} of blocks needs matrices with one number of {line}s, got {sizes}")
    return sizes[0]


def block(blocks: Sequence[Sequence[Any]]) -> LinearMap:
    """The linear-only map of a grid of lazy or dense matrices, given as a list of rows. None is zeros."""
    if not isinstance(blocks, (list, tuple)) or not all(isinstance(row, (list, tuple)) for row in blocks):
        raise TypeError("blocks must be a list of rows, each a list of matrices, as in [[A, B], [C, D]]")
    widths = [len(row) for row in blocks]
    if not widths or any(width != widths[0] or width == 0 for width in widths):
        raise ValueError(f"blocks must have rows of one length, at least 1; got lengths {widths}")
    return Blocks(
        widths[0], *[None if matrix is None else as_lazy(matrix) for row in blocks for matrix in row]
    )


class GroupProjection(LinearMap):
    """`like` is an empty tensor that gives the dtype."""

    def __init__(self, like: Tensor, labels: Tensor) -> None:
        super().__init__([like, labels], (*labels.shape, labels.shape[-1]))
        self.labels = labels

    @property
    def is_symmetric(self) -> bool:
        return True

    def times(self, values: Tensor) -> Tensor:
        # A group's number is the place of its first member among the sorted labels.
        groups = torch.searchsorted(self.labels.sort().values, self.labels.contiguous())[..., None]
        shape = (*batch_of(self, values), *values.shape[-2:])
        members = values.to(torch.float32 if values.is_mps else torch.float64).expand(shape)
        sums = torch.zeros_like(members).scatter_add(-2, groups.expand(shape), members)
        sizes = torch.zeros_like(groups).scatter_add(-2, groups, torch.ones_like(groups))
        return sums.gather(-2, groups.expand(shape)) / sizes.gather(-2, groups)


def group_projection(labels: Any, *, like: Any) -> LinearMap:
    """The linear-only map that replaces each value by the mean of its group.

    `labels [..., N]` are int64. The map has the dtype and device of `like`, a tensor or a lazy matrix.
    """
    labels = as_tensor(labels, "labels")
    like = like if isinstance(like, LinearMap) else as_tensor(like, "like")
    if labels.dtype != torch.int64 or labels.ndim == 0:
        raise TypeError(f"labels must be int64 [..., N], got {labels.dtype} {list(labels.shape)}")
    check_device(labels, like.device, "labels")
    return GroupProjection(torch.empty(0, dtype=floating(like.dtype), device=like.device), labels)
