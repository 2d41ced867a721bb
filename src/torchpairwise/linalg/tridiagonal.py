"""The Lanczos process, and what comes straight from it: functions of a matrix and predictive variances."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.linear import LinearMap
from .arguments import Columns, as_columns, as_map, as_square, beside, count, real, refuse_gradients
from .driver import DEFAULT_RTOL, Product, first_that_holds
from .failure import ConvergenceError, advice
from .symmetry import random_columns, require_symmetric
from .systems import system_of

# Without a budget from the user, the steps double from the first of these until they suffice.
BUDGETS = (32, 64, 128, 256, 512, 1024)

Spectral = Callable[[Tensor], Tensor]


class LanczosStatus(IntEnum):
    COMPLETED = 0
    BREAKDOWN = 1
    INVALID_INITIAL = 2
    NONFINITE = 3


class LanczosResult(NamedTuple):
    basis: Tensor
    alpha: Tensor
    beta: Tensor
    iterations: Tensor
    status: Tensor


class MatrixFunctionResult(NamedTuple):
    action: Tensor
    error_estimate: Tensor
    iterations: Tensor


class LOVECache(NamedTuple):
    root: Tensor


class Process:
    """The Lanczos process for each column of float64 `start [..., N, R]`, which can be carried further.

    Here the columns are a batch axis: `basis` is `[..., R, steps, N]`, `alpha` and `beta` `[..., R, steps]`.
    All three are zero after a column has exhausted its subspace, unless `extend` has `spares [N, steps]`.
    It then goes on from the part of a spare that is outside that subspace.
    """

    def __init__(self, matvec: Product, start: Tensor, eps: float, reorthogonalize: bool = True) -> None:
        self.matvec, self.eps, self.reorthogonalize = matvec, eps, reorthogonalize
        self.length = torch.linalg.vector_norm(start, dim=-2)
        self.vector = torch.where(self.length[..., None] == 0, 0, start.mT / self.length[..., None])
        self.basis = start.new_zeros(*self.length.shape, 0, start.shape[-2])
        self.alpha, self.beta = (start.new_zeros(*self.length.shape, 0) for _ in range(2))
        self.iterations = torch.zeros_like(self.length, dtype=torch.int64)

    def _outside(self, vector: Tensor, first: int, last: int) -> Tensor:
        earlier = self.basis[..., first : last + 1, :]
        return vector - (vector[..., None, :] @ earlier.mT @ earlier)[..., 0, :]

    def extend(self, steps: int, spares: Tensor | None = None) -> Process:
        done, pad = self.alpha.shape[-1], torch.nn.functional.pad
        self.basis = pad(self.basis, (0, 0, 0, steps - done))
        self.alpha, self.beta = pad(self.alpha, (0, steps - done)), pad(self.beta, (0, steps - done))
        for step in range(done, steps):
            if not (is_alive := (self.vector != 0).any(-1)).any():
                break
            self.basis[..., step, :], self.iterations = self.vector, self.iterations + is_alive
            image = self.matvec(self.vector.mT).mT
            self.alpha[..., step] = (image * self.vector).sum(-1)
            # The second pass removes what cancellation left in the first.
            for first in (max(step - 1, 0), 0 if self.reorthogonalize else max(step - 1, 0)):
                image = self._outside(image, first, step)
            beta = torch.linalg.vector_norm(image, dim=-1)
            is_noise = beta <= max(4 * self.eps, 1e-13) * self.alpha.abs().maximum(self.beta).amax(-1)
            self.beta[..., step] = torch.where(is_noise | (step + 1 == image.shape[-1]), 0, beta)
            self.vector = torch.where(self.beta[..., step, None] > 0, image / beta[..., None], 0)
            if spares is not None and (is_spent := is_alive & is_noise).any():
                spare = self._outside(self._outside(spares[:, step], 0, step), 0, step)
                self.vector = torch.where(
                    is_spent[..., None], spare / spare.norm(dim=-1, keepdim=True), self.vector
                )
        return self

    def matrix(self, steps: int) -> Tensor:
        """The tridiagonal matrix. Places that were never reached are uncoupled, and copy its first entry."""
        first = torch.where(self.iterations > 0, self.alpha[..., 0], 1)[..., None]
        is_reached = torch.arange(steps, device=first.device) < self.iterations[..., None]
        upper = self.beta[..., : steps - 1].diag_embed(1)
        return torch.where(is_reached, self.alpha[..., :steps], first).diag_embed() + upper + upper.mT

    def apply(self, function: Spectral, steps: int) -> Tensor:
        """The coordinates in the basis of `function(A) @ start`, after `steps` steps."""
        matrix = self.matrix(steps)
        is_finite = matrix.isfinite().flatten(-2).all(-1, keepdim=True)
        values, vectors = torch.linalg.eigh(torch.where(is_finite[..., None], matrix, 1))
        weights = torch.where(is_finite, function(values), torch.nan) * vectors[..., 0, :]
        coordinates = (vectors @ weights[..., None])[..., 0] * self.length[..., None]
        return torch.nn.functional.pad(coordinates, (0, self.alpha.shape[-1] - steps))

    def refine(
        self, function: Spectral, max_iter: int | None, suffices: Callable[[Tensor, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The coordinates, their change over the last quarter of the steps, and whether that `suffices`."""
        for budget in BUDGETS if max_iter is None else [max_iter]:
            steps = max(min(budget, self.basis.shape[-1]), 1)
            coordinates = self.extend(steps).apply(function, steps)
            change = coordinates - (self.apply(function, steps * 3 // 4) if steps > 1 else 0)
            change = change * (self.beta[..., -1:] != 0)
            is_finite = coordinates.isfinite().all(-1)
            is_done = is_finite & (suffices(coordinates, change) | (max_iter is not None))
            if (is_done | ~is_finite).all():
                break
        return coordinates, change, is_done


def lanczos(
    A: Any, k: int, *, initial: Any, reorthogonalize: bool = True, check: bool = True
) -> LanczosResult:
    """`k` steps from `initial [N]` on a symmetric `A`: an orthonormal `basis [..., N, k]` in which `A` is
    tridiagonal, with diagonal `alpha [..., k]` and off-diagonal `beta [..., k - 1]`.

    For `initial [..., N, R]`, `R` is the results' last batch axis. The status BREAKDOWN is no failure: the
    subspace was exhausted after `iterations` steps, and the rest of the results is zero.
    """
    matrix = as_square(A)
    k, start = count(k, "k", 1, matrix.shape[-1]), as_columns(matrix, initial, "initial")
    return _tridiagonalize("lanczos", matrix, k, start, check, reorthogonalize=reorthogonalize)


def _tridiagonalize(
    solver: str,
    matrix: LinearMap,
    k: int,
    start: Columns,
    check: bool,
    reorthogonalize: bool = True,
    spares: Tensor | None = None,
) -> LanczosResult:
    refuse_gradients(solver, matrix, start.values)
    require_symmetric(solver, matrix)
    dtype = start.values.dtype
    matvec = system_of(matrix.detach(), dtype).matvec
    process = Process(matvec, start.values.detach().double(), torch.finfo(dtype).eps, reorthogonalize)
    process.extend(k, spares)
    status = first_that_holds(
        ((process.length == 0) | ~process.length.isfinite(), LanczosStatus.INVALID_INITIAL),
        (~(process.alpha + process.beta).isfinite().all(-1), LanczosStatus.NONFINITE),
        (process.iterations < k, LanczosStatus.BREAKDOWN),
    )
    reals = (part.to(dtype) for part in (process.basis.mT, process.alpha, process.beta[..., :-1]))
    parts = (*reals, process.iterations, status)
    result = LanczosResult(*(part.squeeze(status.ndim - 1) if start.is_vector else part for part in parts))
    if check and (status > LanczosStatus.BREAKDOWN).any():
        name = LanczosStatus(int(status.max())).name
        raise ConvergenceError(f"{solver} failed: {name}. {advice(name)}", result)
    return result


def _multiply(
    name: str, function: Spectral, A: Any, values: Any, max_iter: int | None, block_size: int, check: bool
) -> MatrixFunctionResult:
    matrix = as_square(A)
    columns = as_columns(matrix, values, "values")
    refuse_gradients(name, matrix, columns.values)
    require_symmetric(name, matrix)
    max_iter, dtype = None if max_iter is None else count(max_iter, "max_iter", 1), columns.values.dtype
    matvec, blocks = system_of(matrix.detach(), dtype).matvec, []
    for block in columns.values.detach().double().split(count(block_size, "block_size", 1), -1):
        process = Process(matvec, block, torch.finfo(dtype).eps)
        coordinates, change, is_done = process.refine(
            function, max_iter, lambda whole, change: change.norm(dim=-1) <= DEFAULT_RTOL * whole.norm(dim=-1)
        )
        action = (coordinates[..., None, :] @ process.basis)[..., 0, :].mT.to(dtype)
        blocks.append((action, change.norm(dim=-1), process.iterations, is_done & action.isfinite().all(-2)))
    *parts, is_done = (columns.vectors(torch.cat(part, -1)) for part in zip(*blocks, strict=True))
    result = MatrixFunctionResult(*parts)
    if check and not is_done.all():
        raise unfinished(name, result, result.action, result.error_estimate)
    return result


def unfinished(name: str, result: Any, value: Tensor, error: Tensor) -> ConvergenceError:
    cause = "is not finite: an input holds NaN, the result overflows, or A is not positive definite"
    if value.isfinite().all():
        cause = (
            f"still changed by {error.max():.3g} after {BUDGETS[-1]} steps; make A better conditioned, or "
            "pass max_iter to accept the result of a fixed budget"
        )
    return ConvergenceError(f"{name} {cause}. With check=False the result is returned instead.", result)


def expm_multiply(
    A: Any,
    values: Any,
    *,
    scale: float = 1.0,
    max_iter: int | None = None,
    block_size: int = 16,
    check: bool = True,
) -> MatrixFunctionResult:
    """`matrix_exp(scale·A) @ values` for a symmetric `A`, `block_size` columns at a time.

    It takes 32 Lanczos steps, and more until the relative `error_estimate` is within 1e-5. An explicit
    `max_iter` is a fixed budget.
    """
    scale = real(scale, "scale")
    return _multiply("expm_multiply", lambda t: (scale * t).exp(), A, values, max_iter, block_size, check)


def inv_sqrt_multiply(
    A: Any, values: Any, *, max_iter: int | None = None, block_size: int = 16, check: bool = True
) -> MatrixFunctionResult:
    """`A^-½ @ values` for a symmetric positive definite `A`. The options are as for `expm_multiply`."""
    return _multiply("inv_sqrt_multiply", torch.rsqrt, A, values, max_iter, block_size, check)


def love_cache(A: Any, rank: int, *, initial: Any, check: bool = True) -> LOVECache:
    """A `root [..., N, rank]` with `root @ root.mT ≈ A⁻¹`, from below, for `predictive_variance`.

    `A` is a kernel plus noise. `initial` is `[N]` or `[..., N, 1]`; the targets are a good choice.
    """
    matrix = as_square(A)
    start = as_columns(matrix, initial, "initial").values
    if start.shape[-1] != 1:
        raise ValueError(f"initial must be [N] or [..., N, 1], got shape {list(start.shape)}")
    rank = count(rank, "rank", 1, matrix.shape[-1])
    # Separate clusters, or targets with a symmetry, leave directions that no number of steps would reach.
    basis, alpha, beta, steps, _ = _tridiagonalize(
        "love_cache", matrix, rank, Columns(start, False), check, spares=random_columns(matrix, rank)
    )
    is_unused = torch.arange(rank, device=matrix.device) >= steps[..., None]
    factor, failed = torch.linalg.cholesky_ex((alpha.double() + is_unused).diag_embed() + beta.diag_embed(-1))
    root = torch.linalg.solve_triangular(factor.mT, basis.double(), upper=True, left=False)
    result = LOVECache(
        torch.where(failed[..., None, None] == 0, root, torch.nan)[..., 0, :, :].to(basis.dtype)
    )
    if check and failed.any():
        raise ConvergenceError(f"love_cache failed. {advice('NONPOSITIVE_CURVATURE')}", result)
    return result


def predictive_variance(cache: LOVECache, cross: Any, prior_variance: Any) -> Tensor:
    """`prior_variance - diag(cross @ A⁻¹ @ cross.mT)`, never negative, for the kernel `cross [..., Q, N]`
    between queries and training points. A cache of too low a rank errs towards a larger variance."""
    if not isinstance(cache, LOVECache):
        raise TypeError(f"cache must come from love_cache, got {type(cache).__name__}")
    matrix = as_map(cross, "cross")
    if matrix.shape[-1] != cache.root.shape[-2]:
        raise ValueError(f"cross must be [..., Q, {cache.root.shape[-2]}], got shape {list(matrix.shape)}")
    explained = (matrix @ cache.root).square().sum(-1)
    prior = beside(matrix, prior_variance, "prior_variance")
    if prior.ndim > explained.ndim or prior.shape[-1:] not in ((), (1,), explained.shape[-1:]):
        raise ValueError(
            f"prior_variance must be a number or one for each query, {list(explained.shape)}; got shape "
            f"{list(prior.shape)}"
        )
    variance: Tensor = prior - explained
    return variance.clamp(min=0)
