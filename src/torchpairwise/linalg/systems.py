"""From a user's matrix and right-hand sides to the driver, and back to a result with a gradient."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..streaming.linear import LinearMap
from .arguments import Columns, as_columns, as_square, refuse_transforms, stopping_rule
from .driver import Method, Outcome, Product, SolveStatus, Stopping, System, column_inner, iterate, unchanged
from .failure import ConvergenceError, describe_failure
from .implicit import Inverse, with_gradient


class Strategy(NamedTuple):
    """A method, and the failures of the strategies before it that it may overcome."""

    method: Method
    preconditioner: Any = None
    rescues: tuple[SolveStatus, ...] = ()


def _product(matrix: LinearMap, dtype: torch.dtype) -> Product:
    return lambda values: matrix.matmul(values.to(dtype)).double()


def _split_product(matrix: LinearMap, dtype: torch.dtype) -> Product:
    """Adding a diagonal apart spares the kernel a test for each pair, and rounding cannot absorb it."""
    widened = matrix.double() if matrix.entrywise and dtype == torch.float64 else matrix
    rest, diagonal = widened.split_diagonal()
    if rest is None or diagonal is None or widened.dtype != dtype:
        return _product(matrix, dtype)
    return lambda values: _product(rest, dtype)(values) + diagonal[..., None] * values


def system_of(matrix: LinearMap, dtype: torch.dtype, precondition: Product = unchanged) -> System:
    """A matrix whose vectors are spread over several processes brings its own `column_inner`."""
    inner = getattr(matrix, "column_inner", column_inner)
    return System(
        _split_product(matrix, dtype), lambda values: _product(matrix.mT, dtype)(values), precondition, inner
    )


def _keeping_shape(precondition: Product) -> Product:
    """A result that merely broadcasts would become more problems."""

    def checked(values: Tensor) -> Tensor:
        if (result := precondition(values)).shape != values.shape:
            raise ValueError(
                f"preconditioner must keep the shape of the columns [..., N, R] that it acts on, but turned "
                f"{list(values.shape)} into {list(result.shape)}"
            )
        return result

    return checked


def _precondition(given: Any, matrix: LinearMap, dtype: torch.dtype, transposed: bool) -> Product:
    if given is None:
        return unchanged
    if callable(given):
        return _keeping_shape(lambda values: given(values.to(dtype)).detach().double())
    inverse = as_square(given, "preconditioner").detach()
    if inverse.shape[-1] != matrix.shape[-1]:
        raise ValueError(
            f"preconditioner must have A's shape, {list(matrix.shape)}; got {list(inverse.shape)}"
        )
    return _keeping_shape(_product(inverse.mT if transposed else inverse, dtype))


class Report(NamedTuple):
    """How a public solver presents an outcome."""

    name: str
    result: Callable[..., Any]
    statuses: type[IntEnum]
    check: bool

    def present(
        self, outcome: Outcome, b: Columns, solution: Tensor, *norms: Tensor, last: bool = True
    ) -> Any:
        """Without `last`, no caller will see the status, so a failure that is not raised is a warning."""
        # STALLED is last in every enumeration, and the numbers before it agree.
        status = outcome.status.clamp(max=max(self.statuses))
        diagnostics = map(b.scalars, (*norms, outcome.error, outcome.iterations, status == 0, status))
        result = self.result(b.vectors(solution), *diagnostics)
        name = self.name if last else f"the gradient of {self.name}"
        reached, wanted = b.scalars(outcome.error), b.scalars(outcome.tolerance)
        if self.check or not last:
            message = describe_failure(name, self.statuses, result, reached, wanted, "residual")
            if message and self.check:
                raise ConvergenceError(message, result)
            if message:
                warnings.warn(message.rpartition(" With check=False")[0], RuntimeWarning, stacklevel=2)
        return result


@torch.no_grad()
def run(
    matrix: LinearMap,
    strategies: Sequence[Strategy],
    b: Tensor,
    initial: Tensor | None,
    stopping: Stopping,
    transposed: bool = False,
) -> Outcome:
    """Try the strategies in turn. `b` has the working dtype, and `matrix` is detached."""
    matrix, best = matrix.mT if transposed else matrix, None
    exact = system_of(matrix, torch.float64)
    for method, preconditioner, rescues in strategies:
        if best is not None and not (again := torch.isin(best.status, best.status.new_tensor(rescues))).any():
            continue
        system = system_of(matrix, b.dtype, _precondition(preconditioner, matrix, b.dtype, transposed))
        wanted = b if best is None else torch.where(again, b, 0)
        outcome = iterate(method, system, exact, wanted.double(), initial, stopping, b.dtype)
        if best is not None:
            better = again & ((outcome.status == 0) | (outcome.error < best.error))
            outcome = Outcome(*(torch.where(better, *pair) for pair in zip(outcome, best, strict=True)))
        best = outcome
    assert best is not None
    return best


def inverse_of(
    matrix: LinearMap, strategies: Sequence[Strategy], stopping: Stopping, report: Report
) -> Inverse:
    """The solves of a backward pass. `atol` is in the units of `b`, and so says nothing about them."""
    detached, relative = matrix.detach(), Stopping(stopping.rtol or None, 0.0, stopping.max_iter)

    def solve(values: Tensor, transposed: bool) -> Tensor:
        outcome = run(detached, strategies, values, None, relative, transposed)
        solution = outcome.solution.to(values.dtype)
        # A gradient that is not finite flows on, as it does everywhere else; loss scaling relies on that.
        is_finite = system_of(detached, values.dtype).inner(values, torch.zeros_like(values)).isfinite()
        outcome = outcome._replace(status=outcome.status * is_finite)
        report.present(outcome, Columns(values, False), solution, last=False)
        return torch.where(is_finite, solution, torch.nan)

    return Inverse(matrix, solve)


def starting_point(b: Columns, initial: Any, rows: int) -> Tensor | None:
    return None if initial is None else b.matching(initial, "initial", rows).detach()


def solve_square(
    A: Any,
    b: Any,
    choose: Callable[[LinearMap, torch.dtype], Sequence[Strategy]],
    tolerances: tuple[Any, Any, Any],
    initial: Any,
    differentiable: bool,
    report: Report,
) -> Any:
    """`choose` gives the strategies for the detached matrix and the working dtype."""
    matrix, stopping = as_square(A), stopping_rule(*tolerances)
    columns = as_columns(matrix, b, "b")
    refuse_transforms(report.name, matrix, columns.values, differentiable=differentiable)
    initial = starting_point(columns, initial, matrix.shape[-1])
    detached, dtype = matrix.detach(), columns.values.dtype
    strategies = choose(detached, dtype)
    outcome = run(detached, strategies, columns.values.detach(), initial, stopping)
    solution = outcome.solution.to(dtype)
    if differentiable:
        solution = with_gradient(inverse_of(matrix, strategies, stopping, report), columns.values, solution)
    return report.present(outcome, columns, solution)
