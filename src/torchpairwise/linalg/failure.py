"""How a solver says that it did not succeed."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from torch import Tensor

_ADVICE = {
    "ITERATION_LIMIT": "Raise max_iter, loosen rtol, improve the conditioning, or use float64.",
    "STALLED": "Rounding stopped the progress, or there is no solution: use float64, or loosen rtol.",
    "NONFINITE": "An input holds NaN or infinity, or a product overflowed.",
    "NONPOSITIVE_CURVATURE": "A is not positive definite at this precision: add to its diagonal, "
    "use float64, or use minres.",
    "INVALID_PRECONDITIONER": "The preconditioner must be symmetric positive definite, and approximate A⁻¹.",
    "BREAKDOWN": "A seems to be singular, with b outside its range: use lstsq, or add to the diagonal. "
    "With method='cg', it may be indefinite: use method='minres'.",
    "RANK_DEFICIENT_INITIAL": "The columns of initial must be independent.",
    "NON_PSD": "A has a negative eigenvalue: add to its diagonal, or use svd.",
    "LOSS_OF_ORTHOGONALITY": "Use float64.",
    "INVALID_INITIAL": "initial must be finite and not zero.",
    "INFEASIBLE": "No point satisfies lower, upper and equality together.",
    "NONCONVEX": "Q must be positive semidefinite.",
    "PROJECTION_FAILED": "Rounding keeps the equality from holding: rescale it, or use float64.",
}


class ConvergenceError(RuntimeError):
    """A solver missed its tolerance. `result` is what it returns with `check=False`."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def describe_failure(
    solver: str, statuses: type[IntEnum], result: Any, reached: Tensor, wanted: Tensor, quantity: str
) -> str | None:
    """The message for the first failure in `result.status`, if there is one."""
    failed = result.status != 0
    if not failed.any():
        return None
    first = tuple(failed.nonzero()[0].tolist())
    name = statuses(int(result.status[first])).name
    which = f" for {int(failed.sum())} of {failed.numel()} problems, first at {list(first)}" * bool(first)
    return (
        f"{solver} did not converge{which}: {name} after {int(result.iterations[first])} iterations, with "
        f"{quantity} {reached[first]:.3g} against a tolerance of {wanted[first]:.3g}. {advice(name)}"
    )


def advice(status_name: str) -> str:
    return f"{_ADVICE[status_name]} With check=False the result is returned instead."


def check_status(
    solver: str,
    statuses: type[IntEnum],
    result: Any,
    reached: Tensor,
    wanted: Tensor,
    quantity: str = "residual",
) -> None:
    if message := describe_failure(solver, statuses, result, reached, wanted, quantity):
        raise ConvergenceError(message, result)
