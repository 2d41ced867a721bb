"""LSQR (Paige and Saunders), for least-squares problems of any shape and rank."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.linear import LinearMap
from .arguments import as_columns, as_map, nonnegative, refuse_transforms, stopping_rule
from .conjugate_gradients import CG, CGResult, CGStatus
from .driver import Method, System, no_fault
from .implicit import with_gradient
from .systems import Report, Strategy, inverse_of, run, starting_point, system_of


class LSQRStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    BREAKDOWN = 2
    NONFINITE = 3
    STALLED = 4


class LSQRResult(NamedTuple):
    solution: Tensor
    residual_norm: Tensor
    normal_residual_norm: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor


class State(NamedTuple):
    solution: Tensor
    estimate: Tensor
    fault: Tensor
    # The last vectors of the bidiagonalisation, and the length that the right one had.
    left: Tensor
    right: Tensor
    alpha: Tensor
    # What its QR factorisation leaves on the diagonal, and of the right-hand side.
    diagonal: Tensor
    remainder: Tensor
    direction: Tensor


def start(system: System, residual: Tensor) -> State:
    left, beta = system.normalize(residual)
    right, alpha = system.normalize(system.rmatvec(left))
    return State(
        torch.zeros_like(right), alpha * beta, no_fault(alpha), left, right, alpha, alpha, beta, right
    )


def step(system: System, state: State) -> State:
    left, beta = system.normalize(system.matvec(state.right) - state.alpha * state.left)
    right, alpha = system.normalize(system.rmatvec(left) - beta * state.right)
    pivot = state.diagonal.hypot(beta)
    cosine, sine = state.diagonal / pivot, beta / pivot
    return State(
        solution=state.solution + cosine * state.remainder / pivot * state.direction,
        estimate=(sine * state.remainder * alpha * cosine).abs(),
        fault=state.fault,
        left=left,
        right=right,
        alpha=alpha,
        diagonal=-cosine * alpha,
        remainder=sine * state.remainder,
        direction=right - sine * alpha / pivot * state.direction,
    )


LSQR = Method(start, step, least_squares=True)


class Damped(LinearMap):
    """The matrix above `damp·I`, which turns the penalty into more equations."""

    def __init__(self, matrix: LinearMap, damp: float) -> None:
        *batch, rows, columns = matrix.shape
        super().__init__([matrix, damp], (*batch, rows + columns, columns))
        self.matrix, self.damp = matrix, damp

    def times(self, values: Tensor) -> Tensor:
        return torch.cat([self.matrix @ values, self.damp * values], -2)

    def transposed_times(self, values: Tensor) -> Any:
        upper, lower = values.split(list(self.matrix.shape[-2:]), -2)
        return self.matrix.mT @ upper + self.damp * lower


def lsqr(
    A: Any,
    b: Any,
    *,
    damp: float = 0.0,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    differentiable: bool = True,
    check: bool = True,
) -> LSQRResult:
    """Minimise `‖A @ x - b‖² + damp²·‖x‖²` for a lazy or dense `A [..., N, M]` and `b [N]` or `[..., N, R]`.

    Each column must reach `‖Aᵀ(b - A @ x) - damp²·x‖ <= max(atol, rtol·‖Aᵀb‖)`; the rest is as in `solve`.
    Without `initial`, a deficient problem gets its solution of least norm. Gradients need `damp > 0`.
    """
    matrix, damp, stopping = as_map(A), nonnegative(damp, "damp"), stopping_rule(rtol, atol, max_iter)
    columns, (rows, unknowns) = as_columns(matrix, b, "b"), matrix.shape[-2:]
    refuse_transforms("lsqr", matrix, columns.values, differentiable=differentiable)
    differentiable = differentiable and torch.is_grad_enabled()
    differentiable = differentiable and (columns.values.requires_grad or matrix.requires_grad)
    if differentiable and damp == 0:
        raise ValueError(
            "the gradient of a least-squares solution needs damp > 0; pass damp, or differentiable=False, or "
            "use batched_lstsq for a dense matrix"
        )
    stacked = Damped(matrix, damp) if damp else matrix
    padded = torch.nn.functional.pad(columns.values.detach(), (0, 0, 0, stacked.shape[-2] - rows))
    outcome = run(
        stacked.detach(), [Strategy(LSQR)], padded, starting_point(columns, initial, unknowns), stopping
    )
    solution = outcome.solution.to(padded.dtype)
    if differentiable:
        backward = Report("lsqr", CGResult, CGStatus, check)
        inverse = inverse_of(stacked.mT @ stacked, [Strategy(CG)], stopping, backward)
        solution = with_gradient(inverse, matrix.mT @ columns.values, solution)
    residual_norm = system_of(matrix, torch.float64).norm(outcome.residual[..., :rows, :])
    result: LSQRResult = Report("lsqr", LSQRResult, LSQRStatus, check).present(
        outcome, columns, solution, residual_norm
    )
    return result


def lstsq(
    A: Any,
    b: Any,
    *,
    method: str = "lsqr",
    damp: float = 0.0,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    differentiable: bool = True,
    check: bool = True,
) -> LSQRResult:
    """`lsqr` under the name of its problem."""
    if method != "lsqr":
        raise ValueError(f"method must be 'lsqr', got {method!r}; for dense matrices see batched_lstsq")
    return lsqr(
        A,
        b,
        damp=damp,
        rtol=rtol,
        atol=atol,
        max_iter=max_iter,
        initial=initial,
        differentiable=differentiable,
        check=check,
    )
