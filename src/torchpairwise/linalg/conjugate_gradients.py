"""Conjugate gradients, for symmetric positive definite systems."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .driver import Method, SolveStatus, System, first_that_holds, no_fault
from .systems import Report, Strategy, solve_square


class CGStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    NONPOSITIVE_CURVATURE = 2
    NONFINITE = 3
    INVALID_PRECONDITIONER = 4
    STALLED = 5


class CGResult(NamedTuple):
    solution: Tensor
    residual_norm: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor


class State(NamedTuple):
    solution: Tensor
    estimate: Tensor
    fault: Tensor
    residual: Tensor
    direction: Tensor
    alignment: Tensor  # of the residual with its preconditioned self


def start(system: System, residual: Tensor) -> State:
    direction, estimate = system.precondition(residual), system.norm(residual)
    alignment = system.inner(residual, direction)
    return State(torch.zeros_like(residual), estimate, no_fault(estimate), residual, direction, alignment)


def step(system: System, state: State) -> State:
    image = system.matvec(state.direction)
    curvature = system.inner(state.direction, image)
    length = state.alignment / curvature
    residual = state.residual - length * image
    preconditioned = system.precondition(residual)
    alignment = system.inner(residual, preconditioned)
    fault = first_that_holds(
        (state.alignment <= 0, SolveStatus.INVALID_PRECONDITIONER), (curvature <= 0, SolveStatus.BREAKDOWN)
    )
    return State(
        state.solution + length * state.direction,
        system.norm(residual),
        fault,
        residual,
        preconditioned + alignment / state.alignment * state.direction,
        alignment,
    )


CG = Method(start, step)


def cg(
    A: Any,
    b: Any,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    preconditioner: Any = None,
    differentiable: bool = True,
    check: bool = True,
) -> CGResult:
    """Solve `A @ x = b` for a symmetric positive definite `A`. The arguments are those of `solve`.

    If `A` comes from `distributed.lazy`, every vector is this rank's shard, and `preconditioner` acts on it.
    """
    if hasattr(A, "as_system"):
        A.check_solve(b, initial, f"{rtol=}, {atol=}, {max_iter=}, {differentiable=}, {check=}")
        A = A.as_system()
    strategies = [Strategy(CG, preconditioner)]
    report = Report("cg", CGResult, CGStatus, check)
    return solve_square(A, b, lambda *_: strategies, (rtol, atol, max_iter), initial, differentiable, report)
