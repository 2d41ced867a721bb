"""Distances between covariance matrices and between Gaussians, in float64.

The derivatives of an eigendecomposition are infinite at repeated eigenvalues, where those of a matrix
function are not. So each function is taken of detached matrices, and then expanded to second order in their
change, which is zero and carries the derivatives.
"""

from __future__ import annotations

import math
from typing import Any, cast

import torch
from torch import Tensor

from .. import backends
from ..backends.cpu import rotations
from ..streaming.expression import Expression
from ..streaming.inputs import widened
from .primitives import change, has_kernels, is_differentiated, primitive, processor
from .samples import Parts, Samples, checked, each_side, rooted, tiled, vectors

# Asymmetry and negative eigenvalues pass as rounding up to this many times D·eps.
TOLERANCE = 64
# Where two eigenvalues are relatively this close, a derivative is more accurate than a difference.
CLOSE = 1e-5
# LAPACK is faster for larger matrices.
LARGEST_ROTATED = 48


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def symmetric(matrices: Tensor, side: Samples) -> Tensor:
    """Checked and made exactly symmetric. One with a NaN, which LAPACK refuses, becomes the identity."""
    matrices = widened(matrices)
    matrices = torch.where(matrices.detach().amax((-2, -1), True).isnan(), _identity(matrices), matrices)
    fixed = matrices.detach()
    allowed = _tolerance(matrices, side) * fixed.abs().amax((-2, -1))
    message = f"{side.name} has a covariance that is not finite and symmetric; use (C + C.mT) / 2"
    matrices = checked(matrices, (fixed - fixed.mT).abs().amax((-2, -1)) <= allowed, message)
    return (matrices + matrices.mT) / 2


def _tolerance(matrices: Tensor, side: Samples) -> float:
    # In half precision the product would soon excuse anything.
    return min(TOLERANCE * matrices.shape[-1] * side.eps, 0.1)


def definite(matrices: Tensor, side: Samples) -> Tensor:
    matrices = symmetric(matrices, side)
    message = f"{side.name} has a covariance that is not positive definite; add a little to its diagonal"
    return checked(matrices, torch.linalg.cholesky_ex(matrices.detach())[1] == 0, message)


def cholesky(matrices: Tensor) -> Tensor:
    factor: Tensor = torch.linalg.cholesky_ex(matrices)[0]
    return factor


def half_logdet(factor: Tensor) -> Tensor:
    return factor.diagonal(0, -2, -1).log().sum(-1)


@primitive(
    "bool with_vectors, str backend", lambda tensors, wanted, _: rotations.empty_results(tensors[0], wanted)
)
def _rotated(tensors: list[Tensor], with_vectors: bool, backend: str) -> list[Tensor]:
    return rotations.left_singular(tensors[0], with_vectors, processor(backend))


def _has_kernel(matrices: Tensor) -> bool:
    return has_kernels(matrices) and matrices.shape[-1] <= LARGEST_ROTATED


def _singular_values(matrices: Tensor) -> Tensor:
    """In any order, and detached."""
    if _has_kernel(matrices):
        return _rotated([matrices], False, backends.choice.name)[0]
    return cast(Tensor, torch.linalg.svdvals(matrices.detach()))


def _left_singular(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The vectors and the values of invertible matrices, in any order, and detached."""
    if _has_kernel(matrices):
        values, rows = _rotated([matrices], True, backends.choice.name)
        return rows.mT, values
    return cast(tuple[Tensor, Tensor], torch.linalg.svd(matrices.detach())[:2])


def _product(a: Tensor, b: Tensor) -> Tensor:
    """For a grid of pairs this is one large product, where `@` would copy both sides for each pair."""
    return torch.einsum("...ij,...jk->...ik", a, b)


def _is_close(values: Tensor) -> Tensor:
    return (values[..., None] - values[..., None, :]).abs() <= CLOSE * values[..., None]


def _logarithm(matrices: Tensor) -> Tensor:
    # The singular values of a factor are positive, and lose half as many digits as eigenvalues do.
    basis, roots = _left_singular(cholesky(matrices.detach()))
    result = torch.diag_embed(2 * roots.log())
    if is_differentiated(matrices):
        values, shift = roots.square(), basis.mT @ change(matrices) @ basis
        a, b, close = values[..., None], values[..., None, :], _is_close(values)
        gaps, low = a - b, a.minimum(b)
        slopes = torch.where(gaps == 0, 1 / a, (gaps.abs() / low).log1p() / gaps.abs())
        bends = torch.where(close, -4.5 / (2 * a + b).square(), (1 / a - slopes) / gaps)
        first = slopes * shift
        apart, together = first @ shift, (bends * shift) @ shift
        result = (
            result
            + first
            + torch.where(
                close, (together + together.mT) / 2, (apart - apart.mT) / torch.where(close, 1, gaps)
            )
        )
    logarithm: Tensor = basis @ result @ basis.mT
    return logarithm


def _frobenius(x: Any, y: Any, squared: bool) -> Any:
    total = (x - y).square().sum()
    return total if squared else total.sqrt()


def log_euclidean(x: Samples, y: Samples, squared: bool) -> Expression:
    def coordinates(side: Samples) -> Tensor:
        (matrices,) = side.tensors
        rows, columns = torch.triu_indices(*matrices.shape[-2:], device=matrices.device)
        upper = _logarithm(definite(matrices, side))[..., rows, columns]
        upper = torch.where(rows == columns, upper, upper * math.sqrt(2))
        return upper.masked_fill(matrices.detach().amax((-2, -1)).isnan()[..., None], math.nan)

    return vectors(_frobenius, *each_side(x, y, coordinates), squared)


def _elements(x: Samples) -> int:
    return 4 * x.tensors[-1].shape[-1] ** 2


def affine_invariant(x: Samples, y: Samples, squared: bool) -> Expression:
    def prepared(side: Samples) -> Parts:
        matrices = definite(side.tensors[0], side)
        factor = cholesky(matrices)
        return matrices, factor, torch.linalg.solve_triangular(factor, _identity(factor), upper=False)

    def distance(a: Parts, b: Parts) -> Tensor:
        ratio = _product(a[2], b[1])
        if not is_differentiated(ratio):
            return 4 * _singular_values(ratio).log().square().sum(-1)
        basis, roots = _left_singular(ratio)
        values, turned = roots.square(), basis.mT @ ratio
        shift, logarithms = change(turned @ turned.mT), values.log()
        slopes, middles = 2 * logarithms / values, (values[..., None] + values[..., None, :]) / 2
        differences = (slopes[..., None] - slopes[..., None, :]) / (values[..., None] - values[..., None, :])
        bends = torch.where(_is_close(values), 2 * (1 - middles.log()) / middles.square(), differences)
        total = (logarithms.square() + slopes * shift.diagonal(0, -2, -1)).sum(-1)
        return total + (bends * shift.square()).sum((-2, -1)) / 2

    return tiled(x, y, prepared, distance, _elements(x), rooted(squared), identity=1)


def stein(x: Samples, y: Samples, squared: bool) -> Expression:
    def prepared(side: Samples) -> Parts:
        matrices = definite(side.tensors[0], side)
        return matrices / 2, half_logdet(cholesky(matrices))

    def distance(a: Parts, b: Parts) -> Tensor:
        return 2 * half_logdet(cholesky(a[0] + b[0])) - (a[1] + b[1])

    return tiled(x, y, prepared, distance, _elements(x), rooted(squared), identity=1)


def gaussians(side: Samples) -> Parts:
    """The means, the covariances, which may be singular, and a detached factor of each."""
    means, matrices = widened(side.tensors[0]), symmetric(side.tensors[1], side)
    values, basis = torch.linalg.eigh(matrices.detach())
    largest = values[..., -1:].abs()
    message = f"{side.name} has a covariance that is not positive semi-definite; add a little to its diagonal"
    values = checked(values, (values >= -_tolerance(matrices, side) * largest).all(-1), message)
    return means, matrices, basis * _resolved(values, largest).sqrt()[..., None, :]


def _resolved(values: Tensor, largest: Tensor) -> Tensor:
    """With 0 for the eigenvalues or singular values that rounding cannot tell from it."""
    return torch.where(values > values.shape[-1] * torch.finfo(values.dtype).eps * largest, values, 0)


def squared_wasserstein(a: Parts, b: Parts) -> Tensor:
    """Of `gaussians`. Directions in which a singular covariance has an infinite derivative get none."""
    (m, A, F), (n, B, G) = a[:3], b[:3]
    F, G = F.detach(), G.detach()
    total = (m - n).square().sum(-1) + (F.square().sum((-2, -1)) + G.square().sum((-2, -1)))
    if not is_differentiated(A, B):
        return total - 2 * _singular_values(_product(F.mT, G)).sum(-1)
    left, values, right = torch.linalg.svd(_product(F.mT, G))
    total, values = total - 2 * values.sum(-1), _resolved(values, values[..., :1])
    scales = torch.where(values > 0, values.rsqrt(), 0)[..., None, :]
    # In these two dual bases, both covariances are the diagonal of the singular values.
    shifts = [
        basis.mT @ change(C) @ basis for C, basis in ((A, G @ right.mT * scales), (B, F @ left * scales))
    ]
    sums = values[..., None] + values[..., None, :]
    first = (change(A) + change(B) - shifts[0] - shifts[1]).diagonal(0, -2, -1).sum(-1)
    second = ((shifts[0] - shifts[1]).square() * torch.where(sums > 0, 0.5 / sums, 0)).sum((-2, -1))
    return total + first + second


def gaussian_wasserstein(x: Samples, y: Samples, squared: bool) -> Expression:
    return tiled(x, y, gaussians, squared_wasserstein, _elements(x), rooted(squared), identity=2)
