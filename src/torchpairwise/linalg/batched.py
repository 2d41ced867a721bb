"""Batches of dense least-squares problems.

The normal equations, formed in float64 and refined once for float64 inputs, are as accurate as QR while the
condition number is moderate. The items where it is not are solved again by the singular value decomposition.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import backends
from ..backends.cpu import least_squares as kernels
from ..dispatch import is_differentiated, is_plain
from ..formula.program import broadcast_batches
from ..streaming.inputs import as_tensor
from ..streaming.statistics import root
from .arguments import beside, refuse_transforms, working_dtype

# Of the trace of the inverse Gram matrix, with columns scaled to unit length. Up to here the error of the
# normal equations is below that of QR: κ²ε₆₄ < κε₃₂ for one pass, and (κ²ε₆₄)² < κε₆₄ for two.
MOST_CONDITION = 1e9
_DOUBLE_EPS = torch.finfo(torch.float64).eps


class BatchedLstsqResult(NamedTuple):
    solution: Tensor
    rank: Tensor
    residual_norm: Tensor


def _normal_equations(
    x: Tensor, y: Tensor, weights: Tensor | None, ridge: Tensor, passes: int, compiled: bool
) -> list[Tensor]:
    """The solutions, the residual norms and the condition numbers."""
    features = x.shape[2]
    if not compiled or passes > 1:
        x, y = x.double(), y.double()
    if compiled:
        whole = kernels.gram(x, y, weights)
        gram, moments = whole[:, :features, :features], whole[:, :features, features:]
        squares = whole.diagonal(dim1=1, dim2=2)[:, features:]
    else:
        weighted = x if weights is None else x * weights
        gram, (moments, squares) = weighted.mT @ x, _moments(x, y, weights)
    identity = torch.eye(features, dtype=torch.float64, device=x.device)
    gram = gram + ridge * identity

    factor, failed = torch.linalg.cholesky_ex(gram.detach())
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    diagonal = gram.detach().diagonal(dim1=1, dim2=2)
    condition = (inverse.square().sum(1) * diagonal).sum(1)
    is_sound = (failed == 0) & (diagonal > kernels.SMALLEST_SQUARES).all(1) & (condition <= MOST_CONDITION)
    if is_differentiated([gram]):
        # A failed factor would put NaN into the gradient of an item that is solved another way.
        factor = torch.linalg.cholesky_ex(torch.where(is_sound[:, None, None], gram, identity))[0]
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)

    solution = torch.zeros_like(moments)
    for refining in range(passes):
        if refining:
            moments, squares = _moments(x, y - (solution.mT @ x.mT).mT, weights)
        half = inverse @ (moments - ridge * solution)
        change = inverse.mT @ half
        squares = squares - (half.square() + ridge * change * (2 * solution + change)).sum(1)
        solution = solution + change
    is_sound = is_sound & squares.isfinite().all(1)
    return [solution, root(squares.clamp(min=0)), torch.where(is_sound, condition, math.nan)]


def _moments(x: Tensor, residual: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    weighted = residual if weights is None else weights * residual
    # BLAS is several times faster with the thin factor on the left.
    return (weighted.mT @ x).mT, (weighted * residual).sum(1)


def _by_singular_values(x: Tensor, y: Tensor, weights: Tensor | None, ridge: Tensor) -> list[Tensor]:
    """The solutions, the residual norms and the ranks, for any items."""
    features, eps = x.shape[2], torch.finfo(x.dtype).eps
    weights = x.new_ones(*x.shape[:2], 1) if weights is None else weights
    if (weights < 0).any():
        raise ValueError(f"weights must be at least 0, got {weights[weights < 0].min().item():g}")
    is_finite = torch.cat([t.isfinite().flatten(1) for t in (x, y, weights, ridge)], 1).all(1)[:, None, None]
    x, y, weights, ridge = (torch.where(is_finite, t, 0).double() for t in (x, y, weights, ridge))
    identity = torch.eye(features, dtype=torch.float64, device=x.device)
    system = torch.cat([root(weights) * x, root(ridge) * identity], 1)

    # The rank is judged on columns of equal length, so that it does not depend on their units. The cut-off
    # covers the rounding of the inputs and of the decomposition, neither of which grows with the rows.
    peaks = system.detach().abs().amax(1, keepdim=True)
    lengths = peaks * torch.linalg.vector_norm(system.detach() / peaks, dim=1, keepdim=True)
    shortest = lengths.nan_to_num(math.inf, math.inf).amin(2, keepdim=True).nan_to_num(posinf=1)
    lengths = torch.where(peaks > 0, lengths, shortest)
    scaled = system / lengths
    inverse = torch.linalg.pinv(scaled, rtol=math.sqrt(features) * (2 * eps + 32 * _DOUBLE_EPS))
    row_space = inverse @ scaled
    rank = row_space.detach().diagonal(dim1=1, dim2=2).sum(1).round().long()

    inverse, solution = inverse / lengths.mT, y.new_zeros(len(x), features, y.shape[2])
    for _ in range(2):
        residual = torch.cat([root(weights) * (y - x @ solution), -root(ridge) * solution], 1)
        solution = solution + inverse @ residual
    if is_differentiated([weights, ridge]):
        # This is zero, and carries the derivative for a zero weight or ridge, which a root does not have.
        slope = x.mT @ (weights * (weights == 0) * (y - x @ solution)) - ridge * (ridge == 0) * solution
        solution = solution + inverse @ (inverse.mT @ slope)

    # That is the shortest solution in scaled units. Remove its part in the null space of the original ones.
    null_space = (identity - row_space) * (shortest / lengths).mT
    q, r = torch.linalg.qr(torch.cat([null_space, row_space], 1))
    along = torch.linalg.solve_triangular(r, q[:, :features].mT @ solution, upper=True)
    solution = torch.where((rank < features)[:, None, None], solution - null_space @ along, solution)
    norm = root((weights * (y - x @ solution).square()).sum(1, keepdim=True))
    solution, norm = (torch.where(is_finite, value, math.nan) for value in (solution, norm))
    return [solution, norm[:, 0], rank]


def _solve(x: Tensor, y: Tensor, weights: Tensor | None, ridge: Tensor) -> list[Tensor]:
    """For `x [B, S, F]`, `y [B, S, R]`, `weights [B, S, 1]` and `ridge [B, 1, 1]`."""
    given = [t for t in (x, y, weights, ridge) if t is not None]
    columns, passes = x.shape[2] + y.shape[2], 2 if x.dtype == torch.float64 else 1
    compiled = backends.choice.name != "reference" and is_plain(given) and not is_differentiated(given)
    compiled = compiled and x.numel() > 0 and y.numel() > 0 and columns <= kernels.WIDE
    if compiled and columns <= kernels.NARROW and len(x) >= kernels.LEAST_ITEMS:
        solution, norm, condition = kernels.solve(x, y, weights, ridge, passes)
    else:
        solution, norm, condition = _normal_equations(x, y, weights, ridge, passes, compiled)
    rank = torch.full((len(x),), x.shape[2], device=x.device)

    is_sound = condition <= MOST_CONDITION
    if weights is not None and not compiled:
        is_sound &= (weights >= 0).flatten(1).all(1)
    if is_sound.all():
        return [solution, norm, rank]
    hard = (~is_sound).nonzero()[:, 0]
    again = _by_singular_values(x[hard], y[hard], None if weights is None else weights[hard], ridge[hard])
    return [old.index_put((hard,), new) for old, new in zip((solution, norm, rank), again, strict=True)]


def batched_lstsq(x: Any, y: Any, *, weights: Any = None, ridge: Any = 0.0) -> BatchedLstsqResult:
    """Minimise `Σ weights·(x @ solution - y)² + ridge·‖solution‖²` for each item of a batch.

    `x` is `[..., S, F]`. `y` is `[..., S]` if it has fewer axes than `x`, and otherwise `[..., S, R]`.
    `weights` is `[..., S]`, and `ridge` a number or a tensor `[...]`. Batch axes broadcast.

    Gives the `solution`, `[..., F]` or `[..., F, R]`; the `rank`, which counts the ridge's rows; and the
    weighted `residual_norm`, which does not. A deficient item gets its solution of least norm. An item with a
    NaN or an infinity gets NaN and rank 0.
    """
    x, y = as_tensor(x, "x"), as_tensor(y, "y")
    if x.ndim < 2 or x.shape[-1] == 0:
        raise ValueError(f"x must be [..., samples, features] with at least one feature, got {list(x.shape)}")
    *_, rows, features = x.shape
    is_vector = y.ndim < x.ndim
    if y.ndim == 0 or y.shape[-1 if is_vector else -2] != rows:
        raise ValueError(
            f"for x of shape {list(x.shape)}, y must be [..., {rows}] with fewer axes than x or "
            f"[..., {rows}, R] with as many; got {list(y.shape)}"
        )
    promoted = torch.promote_types(x.dtype, y.dtype)
    dtype = working_dtype(promoted)
    tensors = {"x": x.to(dtype), "y": beside(x, y[..., None] if is_vector else y, "y").to(dtype)}
    tensors["ridge"] = beside(x, ridge, "ridge").double()[..., None, None]
    if weights is not None:
        weights = beside(x, weights, "weights")
        if weights.shape[-1:] != (rows,):
            raise ValueError(f"weights must be [..., {rows}], one per sample; got {list(weights.shape)}")
        tensors["weights"] = weights.to(torch.promote_types(dtype, weights.dtype))[..., None]
    refuse_transforms("batched_lstsq", *tensors.values(), differentiable=False)
    if (tensors["ridge"] < 0).any():
        raise ValueError(f"ridge must be at least 0, got {tensors['ridge'].min().item():g}")

    batch = broadcast_batches([t.shape[:-2] for t in tensors.values()])
    flat = {n: t.expand(*batch, -1, -1).reshape(math.prod(batch), *t.shape[-2:]) for n, t in tensors.items()}
    solution, norm, rank = _solve(flat["x"], flat["y"], flat.get("weights"), flat["ridge"])
    targets = () if is_vector else y.shape[-1:]
    result = promoted if promoted.is_floating_point else dtype
    return BatchedLstsqResult(
        solution.to(result).reshape((*batch, features, *targets)),
        rank.reshape(batch),
        norm.reshape((*batch, *targets)),
    )
