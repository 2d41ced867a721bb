"""Traces and log-determinants, exact or estimated from random probes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..dispatch import is_differentiated
from ..streaming.linear import LinearMap
from .arguments import as_columns, as_square, count, refuse_transforms, stopping_rule, working_dtype
from .automatic import SolveResult, automatic_strategies
from .dense import Dense
from .driver import SolveStatus
from .factorization import stored
from .implicit import Inverse, hidden_product, product_gradients, with_gradient
from .preconditioners import LowRankInverse, jacobi, kernel_preconditioner
from .symmetry import require_symmetric
from .systems import Report, inverse_of, system_of
from .tridiagonal import Process, unfinished

# Lanczos steps suffice when a probe's value has settled to this multiple of its length. Probes differ from
# each other by about their length.
QUADRATURE_TOLERANCE = 0.01


class TraceResult(NamedTuple):
    estimate: Tensor
    standard_error: Tensor
    samples: Tensor


class LogdetResult(NamedTuple):
    estimate: Tensor
    standard_error: Tensor
    samples: Tensor
    iterations: Tensor


def _is_exact(method: str, random: str, **options: Any) -> bool:
    if method not in ("exact", random):
        raise ValueError(f"method must be 'exact' or {random!r}, got {method!r}")
    if method == "exact" and (unused := [name for name, value in options.items() if value is not None]):
        raise TypeError(f"method='exact' takes no {unused[0]}; leave it out, or use method={random!r}")
    return method == "exact"


def _probes(matrix: LinearMap, num_probes: int | None, probes: Any, seed: int | None) -> Tensor:
    """`[..., N, P]` in the working dtype. Batch items share the ones that are drawn here."""
    if (num_probes is None) == (probes is None) or (probes is not None and seed is not None):
        raise ValueError("a random method needs either num_probes, with a seed if you like, or probes")
    if probes is None:
        generator = None if seed is None else torch.Generator(matrix.device).manual_seed(count(seed, "seed"))
        shape = (matrix.shape[-1], count(num_probes, "num_probes", 1))
        signs = torch.randint(
            2, shape, generator=generator, device=matrix.device, dtype=working_dtype(matrix.dtype)
        )
        probes = 2 * signs - 1
    columns = as_columns(matrix, probes, "probes").values
    count(columns.shape[-1], "the number of probes", 1)
    return columns


def _summary(samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One probe has a standard error of NaN."""
    number, values = samples.shape[-1], samples.detach()
    squares = (values - values.mean(-1, keepdim=True)).square().sum(-1)
    return samples.mean(-1), (squares / (number * (number - 1))).sqrt(), samples


def _exactly(value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return value, torch.zeros_like(value), value.new_empty(*value.shape, 0)


def trace(
    A: Any,
    *,
    method: str,
    num_probes: int | None = None,
    probes: Any = None,
    seed: int | None = None,
    block_size: int = 16,
    differentiable: bool = True,
    check: bool = True,
) -> TraceResult:
    """The trace, by `method` `"exact"` or `"hutchinson"`.

    The second averages the `samples` `zᵀAz` over `num_probes` random sign vectors, or over the columns of
    `probes`, `block_size` at a time. There is no tolerance to miss, so `check` changes nothing.
    """
    matrix: Any = as_square(A) if differentiable else as_square(A).detach()
    size, block_size = matrix.shape[-1], count(block_size, "block_size", 1)
    if not _is_exact(method, "hutchinson", num_probes=num_probes, probes=probes, seed=seed):
        columns = _probes(matrix, num_probes, probes, seed)
        blocks = (columns if differentiable else columns.detach()).split(block_size, -1)
        return TraceResult(*_summary(torch.cat([(z * (matrix @ z)).sum(-2) for z in blocks], -1)))
    dtype = working_dtype(matrix.dtype)
    if isinstance(matrix, Dense) or matrix.entrywise:
        diagonal = matrix.diagonal()
    else:
        places = torch.arange(size, device=matrix.device)
        parts = [
            (matrix @ (places[:, None] == some).to(dtype))[..., some, some - some[:1]]
            for some in places.split(block_size)
        ]
        diagonal = torch.cat(parts, -1)
    return TraceResult(*_exactly(diagonal.sum(-1, dtype=dtype)))


class _LogdetGradient(torch.autograd.Function):
    """Zeros `[..., P]` with the derivative `(A⁻¹·left)ᵀ·dA·right`, whose mean is `tr(A⁻¹·dA)`."""

    @staticmethod
    def forward(inverse: Inverse, left: Tensor, right: Tensor, solved: Tensor, *_: Tensor) -> Tensor:
        return torch.zeros_like(left.sum(-2))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.inverse = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        left, right, solved, *tensors = ctx.saved_tensors
        matrix = ctx.inverse.matrix.with_tensors(tensors)
        solved = with_gradient(Inverse(matrix, ctx.inverse.solve), left, solved) * incoming[..., None, :]
        return (
            None,
            None,
            None,
            None,
            *product_gradients(matrix, tensors, ctx.needs_input_grad[4:], solved, right),
        )


def logdet(
    A: Any,
    *,
    method: str,
    num_probes: int | None = None,
    probes: Any = None,
    seed: int | None = None,
    block_size: int = 16,
    differentiable: bool = True,
    max_iter: int | None = None,
    gradient: str | None = None,
    solve_rtol: float | None = None,
    solve_atol: float | None = None,
    solve_max_iter: int | None = None,
    preconditioner: Any = None,
    check: bool = True,
) -> LogdetResult:
    """The log-determinant of a symmetric positive definite matrix.

    `method="exact"` stores and factorises it. `"slq"` is stochastic Lanczos quadrature, with probes as in
    `trace`. It takes 32 steps, and more until the bias is far below the standard error; an explicit
    `max_iter` is a fixed budget. Its gradient comes from solves with the same probes, which take the
    `solve_` options.

    A `preconditioner` from `jacobi`, `lowrank_inverse` or `nystrom_inverse` lowers both bias and variance. A
    kernel plus a diagonal gets one by itself, unless you supply the `probes`.
    """
    matrix = as_square(A) if differentiable else as_square(A).detach()
    if gradient not in (None, "solve"):
        raise ValueError(f"gradient must be None or 'solve', got {gradient!r}")
    random = {"num_probes": num_probes, "probes": probes, "seed": seed, "max_iter": max_iter}
    if _is_exact(method, "slq", **random, preconditioner=preconditioner):
        refuse_transforms("logdet", matrix, differentiable=False)
        dense = stored(matrix, working_dtype(matrix.dtype))
        require_symmetric("logdet", matrix if matrix.is_symmetric else Dense(dense))
        factor, failed = torch.linalg.cholesky_ex(dense)
        value = torch.where(failed == 0, 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1), math.nan)
        result = LogdetResult(*_exactly(value), torch.zeros_like(failed, dtype=torch.int64))
        if check and not value.isfinite().all():
            raise unfinished("logdet", result, value, value)
        return result

    if preconditioner is not None and not isinstance(preconditioner, LowRankInverse):
        raise TypeError(
            "preconditioner must come from jacobi, lowrank_inverse or nystrom_inverse, whose determinants "
            f"are known; got {type(preconditioner).__name__}"
        )
    stopping = stopping_rule(
        solve_rtol, solve_atol or 0.0, 1000 if solve_max_iter is None else solve_max_iter
    )
    refuse_transforms("logdet", matrix)
    require_symmetric("logdet", matrix)
    columns, detached = _probes(matrix, num_probes, probes, seed).detach(), matrix.detach()
    chosen = preconditioner
    if chosen is None and probes is None:
        chosen = kernel_preconditioner(detached, columns.dtype)
    chosen = (jacobi(columns.new_ones(matrix.shape[-1])) if chosen is None else chosen).detach()
    max_iter = None if max_iter is None else count(max_iter, "max_iter", 1)
    blocks = [
        _quadrature(detached, chosen, z, max_iter)
        for z in columns.split(count(block_size, "block_size", 1), -1)
    ]
    samples, change, steps, is_done = (torch.cat(part, -1) for part in zip(*blocks, strict=True))
    samples = (samples + chosen.logdet()[..., None]).to(columns.dtype)

    is_wanted = is_differentiated(matrix.tensors) or (torch.is_grad_enabled() and matrix.requires_grad)
    if is_wanted and (is_done.all() or not check):
        given = chosen if preconditioner is not None or chosen.core.shape[-1] else None
        strategies = automatic_strategies(detached, columns.dtype, given)
        inverse = inverse_of(matrix, strategies, stopping, Report("logdet", SolveResult, SolveStatus, check))
        # With W·Wᵀ = P⁻¹, these are W·z and W⁻ᵀ·z, whose outer product averages to the identity.
        right = chosen.whiten(columns.double())
        left = chosen.shift * right + chosen.features @ (chosen.features.mT @ right)
        left, right = left.to(columns.dtype), right.to(columns.dtype)
        solved = inverse.solve(left, False)
        samples = samples + _LogdetGradient.apply(inverse, left, right, solved, *matrix.tensors)
        samples = samples + (solved * hidden_product(matrix, right)).sum(-2)
    result = LogdetResult(*_summary(samples), steps.amax(-1))
    if check and not is_done.all():
        raise unfinished("logdet", result, samples, change)
    return result


def _quadrature(
    matrix: LinearMap, preconditioner: LowRankInverse, probes: Tensor, max_iter: int | None
) -> tuple[Tensor, ...]:
    """`zᵀ·log(WᵀAW)·z` for each probe, its last change, the steps, and whether they sufficed."""
    matvec = system_of(matrix, probes.dtype).matvec
    process = Process(
        lambda values: preconditioner.whiten(matvec(preconditioner.whiten(values)), transposed=True),
        probes.double(),
        torch.finfo(probes.dtype).eps,
    )
    coordinates, change, is_done = process.refine(
        torch.log, max_iter, lambda _, change: change[..., 0].abs() <= QUADRATURE_TOLERANCE
    )
    return (
        coordinates[..., 0] * process.length,
        change[..., 0].abs() * process.length,
        process.iterations,
        is_done,
    )
