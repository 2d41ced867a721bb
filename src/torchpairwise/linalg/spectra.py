"""The leading eigenpairs and singular triplets.

Both search the span of the current vectors, their residuals and their last change, as LOBPCG does. The basis
is kept orthonormal by Householder QR, which cannot break down when those become dependent.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.linear import LinearMap
from .arguments import as_columns, as_map, as_square, count, refuse_gradients, stopping_rule
from .driver import DEFAULT_RTOL, RUNNING, Stopping, System, first_that_holds
from .failure import check_status
from .symmetry import random_columns, require_symmetric
from .systems import system_of


class EigenStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    RANK_DEFICIENT_INITIAL = 2
    NONFINITE = 3
    NON_PSD = 4
    LOSS_OF_ORTHOGONALITY = 5
    STALLED = 6


class SVDStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    RANK_DEFICIENT_INITIAL = 2
    NONFINITE = 3
    LOSS_OF_ORTHOGONALITY = 4
    STALLED = 5


class EigenResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor
    residual_norm: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor


class SVDResult(NamedTuple):
    singular_values: Tensor
    left_vectors: Tensor
    right_vectors: Tensor
    residual_norm: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor


class Ritz(NamedTuple):
    """The best approximations within a basis, largest first. `A @ right ≈ left·values`."""

    values: Tensor  # [..., 1, width]
    coordinates: Tensor  # of the right vectors in the basis
    left: Tensor
    residual: Tensor
    lowest: Tensor  # of all the values


def _eigenpairs(system: System, basis: Tensor, image: Tensor, width: int) -> Ritz:
    small = basis.mT @ image
    values, vectors = torch.linalg.eigh((small + small.mT) / 2)
    top, coordinates = values.flip(-1)[..., None, :width], vectors.flip(-1)[..., :width]
    left = basis @ coordinates
    return Ritz(top, coordinates, left, image @ coordinates - left * top, values[..., 0])


def _singular_triplets(system: System, basis: Tensor, image: Tensor, width: int) -> Ritz:
    left, values, right = torch.linalg.svd(image, full_matrices=False)
    left, top, coordinates = left[..., :width], values[..., None, :width], right.mT[..., :width]
    return Ritz(top, coordinates, left, system.rmatvec(left) - basis @ coordinates * top, values[..., -1])


class Found(NamedTuple):
    values: Tensor
    left: Tensor
    right: Tensor
    residual_norm: Tensor
    tolerance: Tensor
    iterations: Tensor
    status: Tensor  # an EigenStatus


def _first_basis(matrix: LinearMap, initial: Tensor | None, width: int) -> tuple[Tensor, Tensor]:
    """The user's columns, filled up with random ones, and their status."""
    start = random_columns(matrix, width).expand(*matrix.shape[:-2], -1, -1)
    given = start[..., :0] if initial is None else initial.double()
    start = torch.cat([given, start.expand(*given.shape[:-1], -1)[..., given.shape[-1] :]], -1)
    basis, triangle = torch.linalg.qr(start.nan_to_num(0, 0, 0))
    pivots = triangle.diagonal(dim1=-2, dim2=-1)[..., : given.shape[-1]].abs()
    eps = 0 if initial is None else torch.finfo(initial.dtype).eps
    return basis, first_that_holds(
        (~given.isfinite().flatten(-2).all(-1), EigenStatus.NONFINITE),
        ((pivots <= 16 * eps * given.norm(dim=-2)).any(-1), EigenStatus.RANK_DEFICIENT_INITIAL),
        otherwise=RUNNING,
    )


def _search(
    matrix: LinearMap,
    extract: Callable[[System, Tensor, Tensor, int], Ritz],
    k: int,
    width: int,
    initial: Tensor | None,
    dtype: torch.dtype,
    stopping: Stopping,
) -> Found:
    system, eps = system_of(matrix, dtype), torch.finfo(dtype).eps
    rtol = DEFAULT_RTOL if stopping.rtol is None else stopping.rtol
    basis, status = _first_basis(matrix, initial, width)
    image, iterations = system.matvec(basis), torch.zeros_like(status)
    while True:
        is_finite = image.isfinite().flatten(-2).all(-1)
        image = torch.where(is_finite[..., None, None], image, 0)
        ritz = extract(system, basis, image, width)
        scale = ritz.values[..., 0, 0].maximum(-ritz.lowest)
        tolerance = (rtol * scale).clamp(min=stopping.atol)
        estimate = system.norm(ritz.residual[..., :k])[..., 0, :].amax(-1)
        iterations = iterations + (status == RUNNING)
        status = first_that_holds(
            (status != RUNNING, status),
            (~is_finite, EigenStatus.NONFINITE),
            (ritz.lowest < -(eps**0.5) * scale, EigenStatus.NON_PSD),
            # Until the true residual says otherwise.
            (estimate <= (tolerance / 2).maximum(4 * eps * scale), EigenStatus.STALLED),
            (iterations >= stopping.max_iter, EigenStatus.ITERATION_LIMIT),
            otherwise=RUNNING,
        )
        if not (status == RUNNING).any():
            break
        previous = torch.eye(basis.shape[-1], width, device=basis.device).expand_as(ritz.coordinates)
        kept = torch.linalg.qr(torch.cat([ritz.coordinates, previous], -1)).Q
        basis, image = basis @ kept, image @ kept
        fresh = torch.linalg.qr(torch.cat([basis, ritz.residual.nan_to_num(0, 0, 0)], -1)).Q[
            ..., basis.shape[-1] :
        ]
        basis, image = torch.cat([basis, fresh], -1), torch.cat([image, system.matvec(fresh)], -1)

    values, left, right = (t[..., :k].to(dtype) for t in (ritz.values, ritz.left, basis @ ritz.coordinates))
    exact = system_of(matrix, torch.float64)
    norms = exact.norm(exact.matvec(right) - left.double() * values)
    if extract is _singular_triplets:
        norms = norms.hypot(exact.norm(exact.rmatvec(left) - right.double() * values))
    is_open = (status == EigenStatus.STALLED) | (status == EigenStatus.ITERATION_LIMIT)
    status = torch.where(is_open & (norms[..., 0, :].amax(-1) <= tolerance), 0, status)
    values = torch.where((status == EigenStatus.NONFINITE)[..., None], torch.nan, values[..., 0, :])
    return Found(values, left, right, norms[..., 0, :], tolerance, iterations, status)


def _arguments(
    solver: str, matrix: LinearMap, k: int, subspace_size: int | None, initial: Any
) -> tuple[int, int, Tensor | None, torch.dtype]:
    """`k`, the width, the initial right vectors and the working dtype."""
    most = min(matrix.shape[-2:])
    k = count(k, "k", 1, most)
    width = min(most, 2 * k + 8) if subspace_size is None else count(subspace_size, "subspace_size", k, most)
    none = torch.empty(matrix.shape[-1], 0, dtype=matrix.dtype, device=matrix.device)
    start = as_columns(matrix.mT, none if initial is None else initial, "initial").values
    refuse_gradients(solver, matrix, start)
    if subspace_size is None:
        width = min(max(width, start.shape[-1]), most)
    count(start.shape[-1], "the number of columns of initial", 0, width)
    return k, width, None if initial is None else start.detach(), start.dtype


def eigh(
    A: Any,
    *,
    k: int,
    subspace_size: int | None = None,
    max_iter: int = 100,
    rtol: float = 1e-5,
    atol: float = 0.0,
    initial: Any = None,
    check: bool = True,
) -> EigenResult:
    """The `k` largest eigenvalues of a symmetric positive semidefinite `A`, descending, and their vectors.

    Each pair must reach `‖A @ v - λ·v‖ <= max(atol, rtol·λ₁)`. An iteration is one product with
    `subspace_size` columns, `2k + 8` by default, the first of which may be given as `initial [..., N, R]`.
    """
    matrix = as_square(A)
    arguments = _arguments("eigh", matrix, k, subspace_size, initial)
    require_symmetric("eigh", matrix)
    found = _search(matrix.detach(), _eigenpairs, *arguments, stopping_rule(rtol, atol, max_iter))
    values, status = found.values, found.status
    # A negative value of a matrix that passed as semidefinite is a rounded zero.
    values = torch.where(status[..., None] == 0, values.clamp(min=0), values)
    result = EigenResult(values, found.right, found.residual_norm, found.iterations, status == 0, status)
    if check:
        check_status("eigh", EigenStatus, result, found.residual_norm.amax(-1), found.tolerance)
    return result


def svd(
    A: Any,
    *,
    k: int,
    subspace_size: int | None = None,
    max_iter: int = 100,
    rtol: float = 1e-5,
    atol: float = 0.0,
    initial: Any = None,
    check: bool = True,
) -> SVDResult:
    """The `k` largest singular values of `A [..., N, M]`, with `left_vectors [..., N, k]` and
    `right_vectors [..., M, k]`. `initial` holds right vectors; the rest is as for `eigh`."""
    matrix = as_map(A)
    arguments = _arguments("svd", matrix, k, subspace_size, initial)
    found = _search(matrix.detach(), _singular_triplets, *arguments, stopping_rule(rtol, atol, max_iter))
    status = found.status.clamp(max=SVDStatus.STALLED)
    result = SVDResult(*found[:4], found.iterations, status == 0, status)
    if check:
        check_status("svd", SVDStatus, result, found.residual_norm.amax(-1), found.tolerance)
    return result
