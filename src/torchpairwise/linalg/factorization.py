"""Dense factorisations as a method, so that the driver checks and refines their solutions too."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..streaming.linear import LinearMap
from .driver import Method, SolveStatus, System, no_fault
from .systems import Strategy

Solver = Callable[[Tensor, bool], Tensor]  # takes values, and whether the matrix is transposed

# After torch.set_num_threads, PyTorch with MKL gives wrong pivots for a batch of larger matrices, or hangs.
LARGEST_BATCHED_LU = 64


class State(NamedTuple):
    solution: Tensor
    estimate: Tensor
    fault: Tensor
    residual: Tensor


def start(system: System, residual: Tensor) -> State:
    estimate = system.norm(residual)
    return State(torch.zeros_like(residual), estimate, no_fault(estimate), residual)


def step(system: System, state: State) -> State:
    solution = system.precondition(state.residual)
    # Zero, unless the solution is not finite.
    return State(solution, system.inner(solution, torch.zeros_like(solution)), state.fault, state.residual)


DIRECT = Method(start, step)


def stored(matrix: LinearMap, dtype: torch.dtype) -> Tensor:
    dense: Tensor = (matrix if matrix.dtype == dtype else matrix.double()).to_dense()
    return dense.to(dtype)


def _lu(dense: Tensor) -> Solver:
    if dense.is_cpu and dense.shape[-1] > LARGEST_BATCHED_LU and dense.shape[:-2].numel() > 1:
        items = [torch.linalg.lu_factor_ex(item)[:2] for item in dense.flatten(0, -3)]
        factors, pivots = (
            torch.stack(parts).unflatten(0, dense.shape[:-2]) for parts in zip(*items, strict=True)
        )
    else:
        factors, pivots, _ = torch.linalg.lu_factor_ex(dense)
    return lambda values, transposed: torch.linalg.lu_solve(factors, pivots, values, adjoint=transposed)


def _cholesky_or_lu(dense: Tensor) -> Solver:
    # The transpose is the same matrix in LAPACK's order.
    factor, failed = torch.linalg.cholesky_ex(dense.mT)
    if failed.any():
        return _lu(dense)
    # torch.cholesky_solve would copy the factor.
    solve = torch.linalg.solve_triangular
    return lambda values, _: solve(factor.mT, solve(factor, values, upper=False), upper=True)


def _pseudoinverse(dense: Tensor) -> Solver:
    if not (is_finite := dense.isfinite().flatten(-2).all(-1)[..., None, None]).any():
        return lambda values, _: values * torch.nan
    inverse = torch.where(is_finite, torch.linalg.pinv(torch.where(is_finite, dense, 0)), torch.nan)
    return lambda values, transposed: (inverse.mT if transposed else inverse) @ values


class Factored(LinearMap):
    """The inverse of a matrix, which `solver` factorises on first use."""

    def __init__(self, matrix: LinearMap, precision: torch.dtype, solver: Callable[[], Solver]) -> None:
        super().__init__([matrix, precision, solver], matrix.shape)
        self.precision, self.solver = precision, solver

    def times(self, values: Tensor) -> Tensor:
        return self.solver()(values.to(self.precision), False)

    def transposed_times(self, values: Tensor) -> Tensor:
        return self.solver()(values.to(self.precision), True)


def direct_strategies(matrix: LinearMap, dtype: torch.dtype, is_symmetric: bool) -> list[Strategy]:
    """The cheapest factorisation, then one in float64, then one for a matrix that is exactly singular."""

    def strategy(
        factorize: Callable[[Tensor], Solver], precision: torch.dtype, *rescues: SolveStatus
    ) -> Strategy:
        solver = functools.cache(lambda: factorize(stored(matrix, precision)))
        return Strategy(DIRECT, Factored(matrix, precision, solver), rescues)

    return [
        strategy(_cholesky_or_lu if is_symmetric else _lu, dtype),
        strategy(_lu, torch.float64, SolveStatus.STALLED, SolveStatus.NONFINITE),
        strategy(_pseudoinverse, torch.float64, SolveStatus.NONFINITE),
    ]
