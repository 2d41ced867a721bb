"""Reads the sparse formats of PyTorch and SciPy. Neither checks indices by default, so this does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends.cpu.sparse import csr
from ..dispatch import is_plain
from ..streaming.inputs import as_tensor
from .batch import SparseBatch
from .eager import eager
from .pattern import Pattern, is_compiled, starts_of, summed


def is_sparse(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.layout != torch.strided
    return isinstance(value, SparseBatch) or hasattr(value, "tocoo")


@eager
def stack(matrices: Any) -> SparseBatch:
    """Check and lay out sparse matrices once, for use in many products.

    `matrices` is a list of 2-D sparse matrices of one shape, each with any number of entries, or one sparse
    tensor `[..., N, M]`. PyTorch's COO, CSR and CSC layouts and SciPy's matrices are accepted. Repeated
    entries add up. Gradients flow back to the matrices, with their pattern.
    """
    return as_batch(matrices, "matrices")


def as_batch(given: Any, name: str) -> SparseBatch:
    if isinstance(given, SparseBatch):
        return given
    if isinstance(given, (list, tuple)):
        return _stacked([as_batch(member, f"{name}[{place}]") for place, member in enumerate(given)], name)
    if not is_sparse(given):
        got = "a dense tensor; use .to_sparse()" if isinstance(given, Tensor) else type(given).__name__
        raise TypeError(f"{name} must be a sparse tensor, a SciPy sparse matrix or a list of them, got {got}")
    if len(given.shape) < 2:
        raise ValueError(f"{name} must be [..., N, M], got {list(given.shape)}")
    return _from_torch(given, name) if isinstance(given, Tensor) else _from_scipy(given, name)


def _stacked(members: list[SparseBatch], name: str) -> SparseBatch:
    kinds = list(dict.fromkeys(f"{list(member.shape)} on {member.device}" for member in members))
    if len(kinds) != 1:
        got = " and ".join(kinds[:2]) or "an empty list"
        raise ValueError(f"{name} must hold matrices of one shape on one device, got {got}")
    patterns = [member.pattern for member in members]
    pattern = Pattern(
        starts_of(torch.cat([pattern.lengths for pattern in patterns])),
        torch.cat([pattern.columns + place * pattern.width for place, pattern in enumerate(patterns)]),
        len(members) * patterns[0].width,
    )
    values = torch.cat([member.values for member in members])
    return SparseBatch(pattern, values, (len(members), *members[0].shape))


def _from_torch(tensor: Tensor, name: str) -> SparseBatch:
    if tensor.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc) or tensor.dense_dim():
        raise TypeError(
            f"{name} must be COO, CSR or CSC without dense dimensions, got {tensor.layout} with "
            f"{tensor.dense_dim()}; use .to_sparse_coo() or .to_dense().to_sparse()"
        )
    if tensor.layout == torch.sparse_csc:
        return _from_torch(tensor.mT, name).mT
    if tensor.layout == torch.sparse_csr:
        return _from_compressed(
            tensor.crow_indices(), tensor.col_indices(), tensor.values(), tensor.shape, name
        )
    if not tensor.requires_grad:
        return _from_coordinates(tensor._indices().unbind(), tensor._values(), tensor.shape, name)
    # Only a coalesced tensor has differentiable values, and coalescing would hide a bad index.
    if not tensor.is_coalesced():
        _check_coordinates(tensor._indices().unbind(), tensor.shape, name)
        tensor = tensor.coalesce()
    return _from_coordinates(tensor.indices().unbind(), tensor.values(), tensor.shape, name)


def _from_scipy(matrix: Any, name: str) -> SparseBatch:
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocoo(copy=False)
        coordinates = [as_tensor(indices, name).long() for indices in matrix.coords]
        return _from_coordinates(coordinates, as_tensor(matrix.data, name), matrix.shape, name)
    starts, columns, values = (as_tensor(x, name) for x in (matrix.indptr, matrix.indices, matrix.data))
    if matrix.format == "csr":
        return _from_compressed(starts, columns, values, matrix.shape, name)
    return _from_compressed(starts, columns, values, matrix.shape[::-1], name).mT


def _as_values(values: Tensor, name: str) -> Tensor:
    """PyTorch can hardly compute with its wider unsigned integers."""
    values = as_tensor(values, name)
    if values.dtype in (torch.uint16, torch.uint32, torch.uint64):
        return values.to(
            torch.int64 if not values.numel() or values.double().max() < 2**63 else torch.float64
        )
    return values


def _check_coordinates(coordinates: Sequence[Tensor], shape: Sequence[int], name: str) -> None:
    """The coordinates are those of the last axes."""
    for axis, indices in enumerate(coordinates, len(shape) - len(coordinates)):
        for index in map(int, indices.aminmax() if indices.numel() else ()):
            if not 0 <= index < shape[axis]:
                raise ValueError(
                    f"{name} has the index {index} on axis {axis}, outside its shape {list(shape)}; "
                    "correct the index or the shape"
                )


def _from_coordinates(coordinates: Sequence[Tensor], values: Tensor, shape: Any, name: str) -> SparseBatch:
    if any(indices.shape != values.shape for indices in coordinates):
        raise ValueError(f"{name} has {len(values)} values, but another number of indices; build it again")
    (*batch, height, width), (*places, rows, columns) = shape, coordinates
    count, values = math.prod(batch), _as_values(values, name)
    if is_compiled(rows) and is_plain(coordinates) and (ready := csr.compressed(coordinates, shape)):
        return SparseBatch(Pattern(*ready, count * width), values, shape)
    _check_coordinates(coordinates, shape, name)
    if batch:
        items = places[0]
        for length, indices in zip(batch[1:], places[1:], strict=True):
            items = indices.add(items, alpha=length)
        rows, columns = rows.add(items, alpha=height), columns.add(items, alpha=width)
    columns = columns if batch else columns.clone()
    return SparseBatch(*summed(rows, columns, values, count * height, count * width), shape)


def _from_compressed(starts: Tensor, columns: Tensor, values: Tensor, shape: Any, name: str) -> SparseBatch:
    *batch, height, width = shape
    fits = starts.shape == (*batch, height + 1) and columns.shape == values.shape
    fits = fits and columns.shape[:-1] == tuple(batch)
    lengths = starts.long().diff()
    if not fits or (lengths < 0).any() or starts[..., 0].any() or (starts[..., -1] != values.shape[-1]).any():
        raise ValueError(
            f"{name} has compressed indices that do not rise from 0 to its {values.shape[-1]} values in "
            f"{height} steps; build it again"
        )
    _check_coordinates([columns], shape, name)
    count, values = math.prod(batch), _as_values(values, name).flatten()
    columns = columns.to(torch.int64, copy=True)
    if batch:
        columns += torch.arange(count, device=columns.device).view(*batch, 1) * width
    pattern = Pattern(starts_of(lengths.flatten()), columns.flatten(), count * width)
    if pattern.is_in_order():
        return SparseBatch(pattern, values, shape)
    return SparseBatch(*summed(pattern.rows, pattern.columns, values, pattern.height, pattern.width), shape)


def from_dense(dense: Tensor) -> SparseBatch:
    """A tensor that needs a gradient keeps its zeros, since they have one too."""
    stored = torch.ones_like(dense, dtype=torch.bool) if dense.requires_grad else dense != 0
    return _from_coordinates(stored.nonzero(as_tuple=True), dense[stored], dense.shape, "")
