"""Inverses of a low-rank matrix plus a diagonal, which are cheap to apply."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..formula.program import broadcast_batches
from ..streaming.inputs import as_tensor
from ..streaming.linear import LinearMap
from .arguments import as_map, as_square, beside, nonnegative, working_dtype
from .cholesky import sampled_cholesky
from .dense import Dense, bands

# At this multiple of √N, building the preconditioner costs as much as a few products.
RANK_PER_ROOT = 4.4
# Up to this bound on its condition number, a preconditioner keeps some digits in float32.
MILD_CONDITION = 5e5
MOST_RANK, MOST_FACTOR_ENTRIES = 1024, 2**28
STAIR = 160


class LowRankInverse(LinearMap):
    """The inverse of `P = F·Fᵀ + D`, by Woodbury's identity.

    `features` is `F`, `shift` the diagonal of `D` as `[..., N, 1]`, and `core` the Cholesky factor of
    `I + Fᵀ·D⁻¹·F`. The identity cancels, so it is applied in float64 unless `P` is well conditioned.
    """

    def __init__(self, features: Tensor, shift: Tensor, core: Tensor) -> None:
        size = features.shape[-2]
        super().__init__([features, shift, core], (*core.shape[:-2], size, size))
        self.features, self.shift, self.core = Dense(features), shift, core
        self.dtype = features.dtype
        self.is_mild = bool((torch.linalg.matrix_norm(core.detach()) ** 2 <= MILD_CONDITION).all())

    @property
    def is_symmetric(self) -> bool:
        return True

    def times(self, values: Tensor) -> Any:
        dtype = values.dtype if self.is_mild else torch.float64
        weights = (self.features.mT @ (values / self.shift).to(dtype)).double()
        weights = torch.linalg.solve_triangular(self.core, weights, upper=False)
        weights = torch.linalg.solve_triangular(self.core.mT, weights, upper=True)
        return (values.to(dtype) - self.features @ weights.to(dtype)) / self.shift

    def logdet(self) -> Tensor:
        """Of `P`."""
        return self.shift.log().sum((-2, -1)) + 2 * self.core.diagonal(dim1=-2, dim2=-1).log().sum(-1)

    def whiten(self, values: Tensor, transposed: bool = False) -> Any:
        """The product of float64 `values` with `W`, or with `Wᵀ`, where `W·Wᵀ = P⁻¹`.

        With `G = D^-½·F` and `L` the core, `W = D^-½·(I - G·L⁻ᵀ·(L + I)⁻¹·Gᵀ)`.
        """
        scale = self.shift.rsqrt()
        factors = self.core + torch.eye(self.core.shape[-1], device=self.device), self.core
        first, second = factors[::-1] if transposed else factors
        values = values * scale if transposed else values
        weights = torch.linalg.solve_triangular(first, self.features.mT @ (values * scale), upper=False)
        weights = torch.linalg.solve_triangular(second.mT, weights, upper=True)
        values = values - scale * (self.features @ weights)
        return values if transposed else values * scale


def _inverse(features: Tensor, shift: Tensor) -> LowRankInverse:
    """`shift` is float64 `[..., N, 1]`."""
    rank, batch = features.shape[-1], broadcast_batches([features.shape[:-2], shift.shape[:-2]])
    items = math.prod(batch)
    gram = torch.eye(rank, dtype=torch.float64, device=features.device).repeat(items, 1, 1)
    for rows, band in bands(features, torch.float64):
        scaled = (band * shift[..., rows, :].rsqrt()).reshape(items, *band.shape[-2:])
        # PyTorch has no product for one triangle, and a staircase saves most of the other.
        for start in range(0, rank, STAIR):
            stop = start + STAIR
            gram[:, start:stop, :stop].baddbmm_(scaled[..., start:stop].mT, scaled[..., :stop])
    gram = (gram.tril() + gram.tril(-1).mT).view(*batch, rank, rank)
    return LowRankInverse(features, shift, torch.linalg.cholesky_ex(gram)[0])


def _checked_inverse(features: Tensor, shift: Any, name: str = "shift") -> LowRankInverse:
    size, shift = features.shape[-2], beside(features, shift, name).double()
    if shift.shape[-1:] not in ((), (1,), (size,)):
        raise ValueError(f"{name} must be a number or [..., {size}], got shape {list(shift.shape)}")
    if not (is_valid := (shift > 0) & (shift < math.inf)).all():
        raise ValueError(f"{name} must be positive and finite, got {shift[~is_valid][0].item():g}")
    features = features.to(working_dtype(features.dtype))
    return _inverse(features, shift.expand(*shift.shape[:-1], size)[..., None])


def jacobi(values: Any) -> LinearMap:
    """The lazy inverse of the diagonal matrix with the positive `values [..., N]`."""
    values = as_tensor(values, "values")
    if values.ndim == 0:
        raise ValueError("values must be [..., N], got a 0-d tensor; pass the matrix's diagonal")
    return _checked_inverse(values.new_empty(*values.shape, 0), values, "values")


def lowrank_inverse(features: Any, shift: Any) -> LinearMap:
    """The lazy inverse of `features @ features.mT + diag(shift)`.

    `features` is `[..., N, K]`, and `shift` a positive number or one for each row.
    """
    return _checked_inverse(as_map(features, "features").to_dense(), shift)


def nystrom_inverse(cross: Any, landmarks: Any, shift: Any, *, jitter: float = 0.0) -> LinearMap:
    """The lazy inverse of `cross @ inv(landmarks + jitter·I) @ cross.mT + diag(shift)`.

    `cross [..., N, K]` is the kernel between all points and `K` of them, and `landmarks [..., K, K]` the
    kernel among those. If that is singular, as when landmarks repeat, its pseudoinverse is taken.
    """
    cross, inner = as_map(cross, "cross").to_dense(), as_square(landmarks, "landmarks").to_dense()
    if cross.shape[-1] != inner.shape[-1]:
        got = f"{list(inner.shape)} and {list(cross.shape)}"
        raise ValueError(f"landmarks must have a row for each column of cross, got {got}")
    dtype = working_dtype(cross.dtype, inner.dtype)
    identity = torch.eye(inner.shape[-1], dtype=torch.float64, device=inner.device)
    inner = inner.double() + nonnegative(jitter, "jitter") * identity
    values, vectors = torch.linalg.eigh(inner.detach())
    is_signal = values > torch.finfo(dtype).eps * values[..., -1:]
    whitening = vectors * torch.where(is_signal, values.rsqrt(), 0)[..., None, :]
    # This is the identity, and carries a gradient that repeated eigenvalues do not spoil.
    root = torch.linalg.cholesky(whitening.mT @ inner @ whitening + identity * ~is_signal[..., None])
    whitening = torch.linalg.solve_triangular(root.mT, whitening, upper=True, left=False)
    return _checked_inverse((Dense(cross) @ whitening).to(dtype), shift)


@torch.no_grad()
def kernel_preconditioner(matrix: LinearMap, dtype: torch.dtype) -> LowRankInverse | None:
    """For a matrix that was built as a kernel plus a positive diagonal."""
    kernel, shift = matrix.split_diagonal()
    if shift is None or 0 in matrix.shape or not ((shift > 0) & (shift < math.inf)).all():
        return None
    size, shift = matrix.shape[-1], shift.double()
    if kernel is None or not kernel.entrywise:
        return _inverse(shift.new_empty(size, 0), shift[..., None])
    rank = min(
        int(RANK_PER_ROOT * size**0.5), MOST_RANK, size, MOST_FACTOR_ENTRIES // math.prod(matrix.shape[:-1])
    )
    return _inverse(sampled_cholesky(kernel, shift, rank, dtype), shift[..., None])
