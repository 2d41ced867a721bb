"""MINRES (Paige and Saunders), for symmetric systems that may be indefinite."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .driver import Method, SolveStatus, System, no_fault
from .systems import Report, Strategy, solve_square

# A pivot this far below the matrix's norm is a rounded zero.
NEGLIGIBLE = 1e-14


class MINRESStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    BREAKDOWN = 2
    NONFINITE = 3
    STALLED = 4


class MINRESResult(NamedTuple):
    solution: Tensor
    residual_norm: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor


class State(NamedTuple):
    solution: Tensor
    estimate: Tensor
    fault: Tensor
    # The last two Lanczos vectors, the entry that couples them, and the largest entry so far.
    vector: Tensor
    previous_vector: Tensor
    beta: Tensor
    scale: Tensor
    # The last rotation of the tridiagonal matrix's QR factorisation, and its next column so far.
    cosine: Tensor
    sine: Tensor
    near: Tensor
    far: Tensor
    direction: Tensor
    previous_direction: Tensor


def start(system: System, residual: Tensor) -> State:
    vector, length = system.normalize(residual)
    zeros, zero = torch.zeros_like(residual), torch.zeros_like(length)
    return State(
        zeros, length, no_fault(zero), vector, zeros, zero, zero, zero - 1, zero, zero, zero, zeros, zeros
    )


def step(system: System, state: State) -> State:
    image = system.matvec(state.vector) - state.beta * state.previous_vector
    alpha = system.inner(state.vector, image)
    vector, beta = system.normalize(image - alpha * state.vector)
    scale = state.scale.maximum(alpha.hypot(beta))

    above = state.cosine * state.near + state.sine * alpha
    diagonal = state.sine * state.near - state.cosine * alpha
    pivot = diagonal.hypot(beta)
    cosine, sine = diagonal / pivot, beta / pivot
    direction = (state.vector - state.far * state.previous_direction - above * state.direction) / pivot
    return State(
        solution=state.solution + cosine * state.estimate * direction,
        estimate=sine * state.estimate,
        fault=(pivot <= NEGLIGIBLE * scale) * int(SolveStatus.BREAKDOWN),
        vector=vector,
        previous_vector=state.vector,
        beta=beta,
        scale=scale,
        cosine=cosine,
        sine=sine,
        near=-state.cosine * beta,
        far=state.sine * beta,
        direction=direction,
        previous_direction=state.direction,
    )


MINRES = Method(start, step)


def minres(
    A: Any,
    b: Any,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    differentiable: bool = True,
    check: bool = True,
) -> MINRESResult:
    """Solve `A @ x = b` for a symmetric `A`. The arguments are those of `solve`."""
    strategies = [Strategy(MINRES)]
    report = Report("minres", MINRESResult, MINRESStatus, check)
    return solve_square(A, b, lambda *_: strategies, (rtol, atol, max_iter), initial, differentiable, report)
