"""Restarted GMRES, for any square system.

This is the "adaptive simpler" form (Jiránek and Rozložník). It keeps directions whose images are orthonormal,
so every step updates the solution, and there is no Hessenberg matrix to solve with.
"""

from __future__ import annotations

from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .arguments import count
from .driver import Method, SolveStatus, System, no_fault
from .minimum_residual import NEGLIGIBLE
from .systems import Report, Strategy, solve_square

# After a step that shrank the residual this much, the residual is the better-conditioned next direction.
GOOD_STEP = 0.9


class GMRESStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    BREAKDOWN = 2
    NONFINITE = 3
    STALLED = 4


class GMRESResult(NamedTuple):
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
    seed: Tensor  # of the next direction
    scale: Tensor  # the largest image of a seed so far
    # [restart, ..., N, R], newest first. Unused places are zero.
    directions: Tensor
    images: Tensor
    used: Tensor


def start(system: System, residual: Tensor, restart: int) -> State:
    seed, length = system.normalize(residual)
    empty = residual.new_zeros(min(restart, residual.shape[-2]), *residual.shape)
    none = no_fault(length)
    return State(torch.zeros_like(residual), length, none, residual, seed, length * 0, empty, empty, none)


def step(system: System, state: State) -> State:
    direction = system.precondition(state.seed)
    image = system.matvec(direction)
    scale = state.scale.maximum(system.norm(image))
    # One pass of Gram-Schmidt loses orthogonality; two do not.
    for _ in range(2):
        overlaps = system.inner(state.images, image)
        image = image - (overlaps * state.images).sum(0)
        direction = direction - (overlaps * state.directions).sum(0)
    image, length = system.normalize(image)
    direction = direction / length

    distance = system.inner(image, state.residual)
    residual = state.residual - distance * image
    unit_residual, estimate = system.normalize(residual)
    used = (state.used + 1) % len(state.images)
    return State(
        solution=state.solution + distance * direction,
        estimate=estimate,
        fault=(length <= NEGLIGIBLE * scale) * int(SolveStatus.BREAKDOWN),
        residual=residual,
        seed=torch.where((used == 0) | (estimate <= GOOD_STEP * state.estimate), unit_residual, image),
        scale=scale,
        directions=torch.cat([direction[None], state.directions[:-1]]) * (used > 0),
        images=torch.cat([image[None], state.images[:-1]]) * (used > 0),
        used=used,
    )


def restarted(restart: int) -> Method:
    return Method(partial(start, restart=count(restart, "restart", least=1)), step)


def gmres(
    A: Any,
    b: Any,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    restart: int = 20,
    preconditioner: Any = None,
    differentiable: bool = True,
    check: bool = True,
) -> GMRESResult:
    """Solve `A @ x = b` for any square `A`. The arguments are as in `solve`; `max_iter` counts products."""
    strategies = [Strategy(restarted(restart), preconditioner)]
    report = Report("gmres", GMRESResult, GMRESStatus, check)
    return solve_square(A, b, lambda *_: strategies, (rtol, atol, max_iter), initial, differentiable, report)
