"""The one loop around every linear solver.

A method is a pair of pure functions with no control flow on values. `start(system, r)` begins to solve
`A·x = r` from zero, and `step(system, state)` takes one iteration. Vectors are float64 `[..., N, R]` and
scalars `[..., 1, R]`, whatever the precision of the products. Each state has a `solution`, an `estimate` of
the norm that is judged, and a `fault`, which is 0 or a `SolveStatus`. Fields of a state may be one tensor, so
clone them before tracing `step`.

A recurrence's estimate drifts from the truth, so the driver believes only residuals that it has evaluated in
float64, and starts the method again on those that fall short.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

DEFAULT_RTOL = 1e-5
HIGHEST_FLOOR = 1e-2
# A cycle that leaves more than this share of the true residual has stalled.
LEAST_PROGRESS = 0.7
RUNNING = -1

Product = Callable[[Tensor], Tensor]


class SolveStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    BREAKDOWN = 2
    NONFINITE = 3
    INVALID_PRECONDITIONER = 4
    STALLED = 5


def column_inner(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-2, keepdim=True)


def unchanged(values: Tensor) -> Tensor:
    return values


class System(NamedTuple):
    """All that a method knows of the matrix. Every sum over the rows of a vector goes through `inner`."""

    matvec: Product
    rmatvec: Product = unchanged
    precondition: Product = unchanged
    inner: Callable[[Tensor, Tensor], Tensor] = column_inner

    def norm(self, values: Tensor) -> Tensor:
        return self.inner(values, values).sqrt()

    def normalize(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Unit columns and their former lengths. A zero column stays zero."""
        length = self.norm(values)
        return values / torch.where(length == 0, 1, length), length


class Method(NamedTuple):
    start: Callable[[System, Tensor], Any]
    step: Callable[[System, Any], Any]
    least_squares: bool = False  # whether `Aᵀr` is judged in place of `r`


class Stopping(NamedTuple):
    rtol: float | None = None
    atol: float = 0.0
    max_iter: int = 1000


class Outcome(NamedTuple):
    solution: Tensor
    residual: Tensor
    error: Tensor  # the norm that is judged
    tolerance: Tensor
    iterations: Tensor
    status: Tensor


def first_that_holds(*cases: tuple[Tensor, Any], otherwise: Any = 0) -> Tensor:
    result = otherwise
    for condition, value in reversed(cases):
        result = torch.where(condition, value, result)
    return result


def no_fault(estimate: Tensor) -> Tensor:
    return torch.zeros_like(estimate, dtype=torch.int64)


def _safe_norm(system: System, values: Tensor) -> Tensor:
    """A norm whose squares neither overflow nor vanish."""
    total = system.inner(values, values.sign())
    return total * system.norm(values / torch.where(total == 0, 1, total))


def _cycle(
    method: Method, system: System, residual: Tensor, goal: Tensor, budget: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Step each column until its estimate meets `goal`. Gives the solutions, the faults and the steps."""
    state = method.start(system, residual)
    active, steps, faults = budget > 0, torch.zeros_like(budget), torch.zeros_like(budget)
    while active.any():
        new = method.step(system, state)
        fault = first_that_holds(
            (new.fault != 0, new.fault), (~new.estimate.isfinite(), SolveStatus.NONFINITE)
        )
        faults, active = torch.where(active, fault, faults), active & (fault == 0)
        state = new if active.all() else type(state)(*map(torch.where, [active] * len(new), new, state))
        steps = steps + active
        active = active & (state.estimate > goal) & (steps < budget)
    return state.solution, faults, steps


def iterate(
    method: Method,
    system: System,
    exact: System,
    b: Tensor,
    initial: Tensor | None,
    stopping: Stopping,
    dtype: torch.dtype,
) -> Outcome:
    """Solve for float64 `b [..., N, R]`. The products of `system` have the precision of `dtype`, and the
    solution is representable in it. Those of `exact` have the precision of float64."""
    judged = exact.rmatvec if method.least_squares else unchanged
    eps, defect = torch.finfo(dtype).eps, judged(b)
    reference = error = _safe_norm(system, defect)
    rtol = DEFAULT_RTOL if stopping.rtol is None else stopping.rtol
    tolerance = (rtol * reference).clamp(min=stopping.atol)
    x, residual = torch.zeros_like(defect), b
    if initial is not None:
        x = torch.where(reference == 0, 0, initial.to(dtype).double())
        residual = b - exact.matvec(x)
        error = _safe_norm(system, judged(residual))

    def rounding_floor(x: Tensor, defect: Tensor) -> Tensor:
        # A defect that rounding left already leans towards the largest singular directions.
        for _ in range(2):
            defect = system.matvec(system.normalize(defect)[0])
            defect = system.rmatvec(defect) if method.least_squares else defect
        return (eps * system.norm(defect) * system.norm(x)).minimum(HIGHEST_FLOOR * reference)

    iterations = no_fault(error)
    status = first_that_holds(
        (~error.isfinite(), SolveStatus.NONFINITE), (error <= tolerance, 0), otherwise=RUNNING
    )
    margin = 0.9
    while (active := status == RUNNING).any():
        goal = (margin * tolerance / error).clamp(min=eps)
        budget = active * (stopping.max_iter - iterations)
        change, fault, steps = _cycle(method, system, torch.where(active, residual / error, 0), goal, budget)
        iterations = iterations + steps
        new_x = torch.where(steps > 0, x + error * change, x).to(dtype).double()
        new_residual = b - exact.matvec(new_x)
        new_error = _safe_norm(system, defect := judged(new_residual))
        if (
            stopping.rtol is None
            and dtype != torch.float64
            and (short := active & (new_error > tolerance)).any()
        ):
            tolerance = torch.where(short, tolerance.fmax(rounding_floor(new_x, defect)), tolerance)
        verdict = first_that_holds(
            (new_error <= tolerance, 0),
            (~new_error.isfinite(), SolveStatus.NONFINITE),
            (fault != 0, fault),
            (iterations >= stopping.max_iter, SolveStatus.ITERATION_LIMIT),
            (new_error > LEAST_PROGRESS * error, SolveStatus.STALLED),
            otherwise=RUNNING,
        )
        # Short of the budget, an iterate with a larger residual may still be nearer the solution.
        better = active & ((new_error < error) | (verdict == 0) | (verdict == SolveStatus.ITERATION_LIMIT))
        x, residual = torch.where(better, new_x, x), torch.where(better, new_residual, residual)
        error, status = torch.where(better, new_error, error), torch.where(active, verdict, status)
        margin = 0.25
    return Outcome(x, residual, error, tolerance, iterations, status)
