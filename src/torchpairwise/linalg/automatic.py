"""`solve`, which chooses a method and a preconditioner for the matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.linear import LinearMap
from .conjugate_gradients import CG
from .dense import Dense
from .driver import SolveStatus
from .factorization import direct_strategies
from .generalized_residual import restarted
from .minimum_residual import MINRES
from .preconditioners import kernel_preconditioner
from .symmetry import seems_symmetric
from .systems import Report, Strategy, solve_square

# A lazy matrix is stored and factorised up to this side, and this many entries in its batch.
LARGEST_FACTORIZED, MOST_STORED_ENTRIES = 4096, 2**27
# The options that each method has a use for.
_OPTIONS = {
    "auto": ("preconditioner", "restart"),
    "cg": ("preconditioner",),
    "minres": (),
    "gmres": ("preconditioner", "restart"),
}


class SolveResult(NamedTuple):
    solution: Tensor
    residual_norm: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor


def automatic_strategies(
    matrix: LinearMap, dtype: torch.dtype, preconditioner: Any = None, restart: int = 20
) -> list[Strategy]:
    is_symmetric = seems_symmetric(matrix, dtype, 64 * torch.finfo(dtype).eps)
    is_small = matrix.shape[-1] <= LARGEST_FACTORIZED and math.prod(matrix.shape) <= MOST_STORED_ENTRIES
    if preconditioner is None and (is_small or isinstance(matrix, Dense)):
        return direct_strategies(matrix, dtype, is_symmetric)
    if not is_symmetric:
        return [Strategy(restarted(restart), preconditioner)]
    if preconditioner is None:
        preconditioner = kernel_preconditioner(matrix, dtype)
    return [Strategy(CG, preconditioner), Strategy(MINRES, rescues=(SolveStatus.BREAKDOWN,))]


def solve(
    A: Any,
    b: Any,
    *,
    method: str = "auto",
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    preconditioner: Any = None,
    restart: int | None = None,
    differentiable: bool = True,
    check: bool = True,
) -> SolveResult:
    """Solve `A @ x = b` for a lazy or dense `A [..., N, N]` and `b [N]` or `[..., N, R]`.

    `method` is `"cg"`, `"minres"`, `"gmres"` or `"auto"`. That factorises a tensor or a small lazy matrix,
    and otherwise iterates, with a preconditioner if the matrix is a kernel plus a diagonal. A
    `preconditioner` of your own approximates `A⁻¹`: a lazy or dense matrix, or a function of `[..., N, R]`.

    Each column must reach `‖b - A @ x‖ <= max(atol, rtol·‖b‖)`, evaluated in float64. `rtol=None` is 1e-5,
    raised in float32 to the rounding floor `eps·‖A‖‖x‖/‖b‖`, but to no more than 1e-2. A miss raises
    `ConvergenceError`, unless `check=False`. The solution is differentiable in `A` and `b` to any order.
    """
    if method not in _OPTIONS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _OPTIONS))}, got {method!r}")
    for name, value in (("preconditioner", preconditioner), ("restart", restart)):
        if value is not None and name not in _OPTIONS[method]:
            raise TypeError(f"method={method!r} takes no {name}; leave it out, or use method='gmres'")
    length = 20 if restart is None else restart
    named = {"cg": CG, "minres": MINRES, "gmres": restarted(length)}

    def choose(matrix: LinearMap, dtype: torch.dtype) -> Sequence[Strategy]:
        if method == "auto":
            return automatic_strategies(matrix, dtype, preconditioner, length)
        return [Strategy(named[method], preconditioner)]

    report = Report("solve", SolveResult, SolveStatus, check)
    return solve_square(A, b, choose, (rtol, atol, max_iter), initial, differentiable, report)
