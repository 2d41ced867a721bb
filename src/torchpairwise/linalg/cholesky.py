"""Low-rank factors of a positive semidefinite matrix, from a few of its columns."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.lazy import LazyPairwise, as_lazy
from ..streaming.linear import LinearMap
from .arguments import as_square, count, nonnegative, refuse_gradients, working_dtype
from .dense import Dense
from .symmetry import SEED, require_symmetric

PIVOTS_AT_ONCE = 32


class PivotedCholeskyResult(NamedTuple):
    factor: Tensor
    pivots: Tensor
    error: Tensor
    rank: Tensor


def _with_entries(matrix: LinearMap, dtype: torch.dtype) -> LazyPairwise:
    entries = as_lazy(matrix.matrix) if isinstance(matrix, Dense) else matrix
    if not isinstance(entries, LazyPairwise):
        raise TypeError(f"A must have entries to pivot on, got the linear-only map {matrix!r}")
    return LazyPairwise(entries.padded_with_zeros().with_dtype(dtype))


def pivoted_cholesky(
    A: Any, rank: int, *, rtol: float = 0.0, atol: float = 0.0, check: bool = True
) -> PivotedCholeskyResult:
    """A `factor [..., N, rank]` with `factor @ factor.mT ≈ A`, pivoting on the largest remaining diagonal.

    An item stops at its own `rank`, when `error`, the trace of what remains, is within
    `max(atol, rtol·trace(A))` or only rounding is left. Its unused columns are 0 and their `pivots` are -1.
    A matrix that proves not to be positive semidefinite raises ValueError or, with `check=False`, gets an
    `error` of NaN.
    """
    square = as_square(A)
    refuse_gradients("pivoted_cholesky", square)
    dtype, (*batch, size, _) = working_dtype(square.dtype), square.shape
    matrix, rank = _with_entries(square.detach(), dtype), count(rank, "rank", most=size)
    diagonal = remaining = matrix.diagonal().double()
    tolerance = (nonnegative(rtol, "rtol") * diagonal.sum(-1)).clamp(min=nonnegative(atol, "atol"))
    rows = torch.arange(size, device=matrix.device).expand(*batch, size)
    factor = diagonal.new_zeros(*batch, rank, size, dtype=dtype)
    pivots = rows.new_full((*batch, rank), -1)
    for step in range(rank):
        noise = (4 + step**0.5) * torch.finfo(dtype).eps * diagonal
        largest, pivot = torch.where(remaining > noise, remaining, 0).max(-1, keepdim=True)
        active = (largest > 0) & (remaining.sum(-1) > tolerance)[..., None]
        if not active.any():
            break
        earlier = factor[..., :step, :]
        overlap = earlier.take_along_dim(pivot[..., None], -1).mT
        column = (matrix.take(pivot, None).to_dense() - overlap @ earlier)[..., 0, :]
        factor[..., step, :] = column = torch.where(active, column * largest.rsqrt(), 0)
        pivots[..., step] = torch.where(active, pivot, -1)[..., 0]
        remaining = remaining - column.square()
        remaining = torch.where(active & (rows == pivot), 0, remaining)
    # The pivots stand for the whole, a product with which would cost more than the factor.
    used = pivots.clamp(min=0)
    require_symmetric("pivoted_cholesky", Dense(matrix.take(used, used).to_dense()))
    is_valid = (remaining >= -(torch.finfo(dtype).eps ** 0.5) * diagonal.abs()).all(-1)
    if check and not is_valid.all():
        raise ValueError("A must be finite and positive semidefinite, but a pivot is negative or NaN")
    error = torch.where(is_valid, remaining.clamp(min=0).sum(-1), torch.nan)
    return PivotedCholeskyResult(factor.mT, pivots, error, (pivots >= 0).sum(-1))


def sampled_cholesky(kernel: LinearMap, shift: Tensor, rank: int, dtype: torch.dtype) -> Tensor:
    """A factor `[..., N, at most rank]` that is good beside `diag(shift)`, for any symmetric `kernel`.

    Pivots are drawn in blocks, in proportion to the remaining diagonal. Unlike the largest entries, which
    are outliers, these follow the mass of the data; and a block takes matrix products, not vector ones.
    """
    matrix = _with_entries(kernel, dtype)
    *batch, size, _ = matrix.shape
    diagonal = remaining = matrix.diagonal()
    generator = torch.Generator(matrix.device).manual_seed(SEED)
    factor, used = diagonal.new_empty(*batch, rank, size), 0
    while used < rank:
        # The sum of these bounds the preconditioned condition number, less one.
        chances = (remaining / shift).nan_to_num(0, 0).clamp(min=0).reshape(-1, size).amax(0)
        if chances.sum() <= 1:
            break
        keys = chances / torch.empty_like(chances).exponential_(generator=generator)
        pivots = keys.topk(min(PIVOTS_AT_ONCE, rank - used)).indices
        earlier = factor[..., :used, :]
        # The factor's next rows serve as scratch space, which keeps the peak memory near its size.
        columns, scratch = matrix.take(pivots, None).to_dense(), factor[..., used : used + len(pivots), :]
        columns -= torch.matmul(earlier[..., pivots].mT, earlier, out=scratch)
        scales = diagonal[..., pivots].double().rsqrt()[..., None].nan_to_num(0, 0)
        values, vectors = torch.linalg.eigh((scales * columns[..., pivots] * scales.mT).nan_to_num(0, 0, 0))
        is_signal = values > 8 * math.sqrt(PIVOTS_AT_ONCE) * torch.finfo(dtype).eps
        width = int(is_signal.sum(-1).max())
        if width == 0:
            break
        whitening = scales * vectors * torch.where(is_signal, values.rsqrt(), 0)[..., None, :]
        added = torch.matmul(whitening[..., -width:].mT.to(dtype), columns, out=scratch[..., :width, :])
        remaining, used = remaining - torch.square(added, out=columns[..., :width, :]).sum(-2), used + width
        del columns
    return factor[..., :used, :].mT
