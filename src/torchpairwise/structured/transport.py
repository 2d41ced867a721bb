"""Optimal transport between the points of two samples, for a batch of pairs.

A primitive finds the plan or the potentials, and the cost is then written in terms of those, for autograd.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..linalg.failure import ConvergenceError
from ..optimize.transport import sinkhorn
from ..optimize.transport_ascent import SinkhornStatus
from ..optimize.transport_dual import Dual
from ..streaming.expression import Expression
from ..streaming.lazy import LazyPairwise
from .primitives import broadcast, change, is_differentiated, primitive

# The error of the marginals, which is also that of the gradient. The cost's is about its square.
TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-11}
MOST_ITERATIONS = 10_000

_COST = "str program, float[] numbers, ScalarType dtype, str backend"


def _empty_plans(tensors: list[Tensor]) -> list[Tensor]:
    _, a, b = broadcast(tensors, (2, 1, 1))
    shape = (*a.shape[:-1], a.shape[-1] + b.shape[-1])
    return [a.new_zeros(shape, dtype=dtype) for dtype in (torch.int64, torch.int64, a.dtype, a.dtype)]


@primitive("", _empty_plans)
def _exact_plans(tensors: list[Tensor]) -> list[Tensor]:
    """From float64 costs `[..., P, Q]` and masses: the rows, columns and masses of a plan's entries, of which
    there are fewer than P + Q, and both potentials. A cost that is not finite gives NaN masses."""
    try:
        import ot
    except ModuleNotFoundError as error:
        advice = "pip install 'torchpairwise-jit[transport]', or use the Sinkhorn divergence"
        raise ModuleNotFoundError(f"exact transport needs the POT package; {advice}", name="ot") from error
    problem = broadcast([tensor.cpu() for tensor in tensors], (2, 1, 1))
    results = _empty_plans(problem)
    rows, columns, masses, potentials = (result.numpy() for result in results)
    # The solver's tolerances are absolute.
    largest = problem[0].amax((-2, -1)).clamp(min=1e-300)
    costs, a, b, scales = (t.numpy() for t in (problem[0] / largest[..., None, None], *problem[1:], largest))
    for pair in itertools.product(*map(range, a.shape[:-1])):
        if not math.isfinite(scales[pair]):
            masses[pair] = math.nan
            continue
        plan, log = ot.emd(
            a[pair].copy(), b[pair].copy(), costs[pair].copy(), 2**62, log=True, check_marginals=False
        )
        if log["warning"]:
            raise RuntimeError(f"exact transport failed: {log['warning']}")
        i, j = plan.nonzero()
        rows[pair][: len(i)], columns[pair][: len(i)], masses[pair][: len(i)] = i, j, plan[i, j]
        # The solver leaves the potential of a point without mass below the best that it could have.
        u = (costs[pair] - log["v"])[:, b[pair] > 0].min(1)
        v = (costs[pair].T - u)[:, a[pair] > 0].min(1)
        potentials[pair][: len(u)], potentials[pair][len(u) :] = u * scales[pair], v * scales[pair]
    return [result.to(tensors[0].device) for result in results]


def exact_plan(costs: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    """The rows, columns and masses of the entries of an optimal plan, with no derivatives."""
    return _exact_plans([costs, a, b])[:3]


def exact(costs: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The least `Σ π·costs`, with its derivatives in the masses too. For few points."""
    rows, columns, plan, potentials = _exact_plans([costs, a, b])
    paid = costs.flatten(-2).gather(-1, rows * costs.shape[-1] + columns)
    total = (plan * paid).sum(-1)
    if not is_differentiated(a, b):
        return total
    moved = torch.cat(broadcast([change(a), change(b)], (1, 1)), -1)
    total = total + (potentials * moved).sum(-1)
    return total + (_response(rows, columns + a.shape[-1], plan, moved) * change(paid)).sum(-1)


def _response(rows: Tensor, columns: Tensor, plan: Tensor, moved: Tensor) -> Tensor:
    """How the entries of a plan follow its marginals, which only second derivatives notice."""
    ends = torch.arange(moved.shape[-1], device=moved.device)[:, None]
    incidence = ((rows[..., None, :] == ends) | (columns[..., None, :] == ends)) & (plan[..., None, :] > 0)
    return (torch.linalg.pinv(incidence.double(), rtol=1e-10) @ moved[..., None])[..., 0]


def _dual(cost: Expression, a: Tensor, b: Tensor) -> Dual:
    a, b, _ = broadcast([a, b, a.new_zeros(()).expand(cost.shape[:-2])], (1, 1, 0))
    return Dual(LazyPairwise(cost), a, b, 1.0, math.inf, cost.dtype)


def _as_cost(
    tensors: list[Tensor], text: str, numbers: list[float], dtype: torch.dtype, backend: str
) -> Dual:
    return _dual(Expression(text, tuple(tensors[2:]), tuple(numbers), dtype, backend), *tensors[:2])


def _empty_potentials(tensors: list[Tensor], _: Any, *cost: Any) -> list[Tensor]:
    dual = _as_cost(tensors, *cost)
    return [side.new_empty(side.shape) for side in (dual.a, dual.b)]


@primitive(f"int? steps, {_COST}", _empty_potentials)
def _potentials(tensors: list[Tensor], steps: int | None, *cost: Any) -> list[Tensor]:
    """At ε = 1, from both masses and the operands of the cost."""
    dual = _as_cost(tensors, *cost)
    if steps is not None:
        f, g = torch.zeros_like(dual.a), torch.zeros_like(dual.b)
        for _ in range(steps):
            f = dual.best_rows(g)
            g = dual.mT.best_rows(f)
        return [f.contiguous(), g.contiguous()]
    tolerance = TOLERANCES[dual.dtype]
    result = sinkhorn(
        dual.cost, dual.a, dual.b, epsilon=1, rtol=tolerance, max_iter=MOST_ITERATIONS, check=False
    )
    if (result.status == SinkhornStatus.ITERATION_LIMIT).any():
        raise ConvergenceError(
            f"entropic transport has not converged in {MOST_ITERATIONS} iterations; use a larger "
            "regularization, or max_iter for a fixed budget",
            result,
        )
    return [result.f.clone(memory_format=torch.contiguous_format), result.g.contiguous()]


def _empty_solution(tensors: list[Tensor], *cost: Any) -> list[Tensor]:
    values, _ = broadcast([tensors[0], _as_cost(tensors[3:], *cost).a], (1, 1))
    return [values.new_zeros(values.shape)]


@primitive(_COST, _empty_solution)
def _curvature_solution(tensors: list[Tensor], *cost: Any) -> list[Tensor]:
    """From a right-hand side and both potentials, and then as for `_potentials`."""
    (values, f, g), (zeros,) = tensors[:3], _empty_solution(tensors, *cost)
    # Short of a second derivative, the right-hand side is zero.
    return [zeros + _as_cost(tensors[3:], *cost).mT.solve_curvature(g, f, values) if values.any() else zeros]


class _InverseCurvature(torch.autograd.Function):
    """A linear function of its first tensor, which is its own transpose."""

    generate_vmap_rule = True

    @staticmethod
    def forward(cost: Callable[[], tuple[Any, ...]], *tensors: Tensor) -> Tensor:
        return _curvature_solution(tensors, *cost())[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.cost, _, *constants = inputs
        ctx.save_for_backward(*constants)
        ctx.save_for_forward(*constants)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        constants = ctx.saved_tensors
        return None, _InverseCurvature.apply(ctx.cost, incoming, *constants), *[None] * len(constants)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor, *__: Any) -> Any:
        return _InverseCurvature.backward(ctx, tangent)[1]


def entropic(cost: Expression, a: Tensor, b: Tensor, steps: int | None) -> Tensor:
    """The least `Σ π·cost + KL(π, a⊗b)`, or the dual objective after a number of `steps` from zero."""
    problem = [tensor.detach() for tensor in (a, b, *cost.operands)]
    description = cost.text, list(cost.numbers), cost.dtype, cost.settings().backend
    f, g = _potentials(problem, steps, *description)
    total = (a.detach() * f).sum(-1) + (b.detach() * g).sum(-1)
    if not is_differentiated(a, b, *cost.operands):
        return total
    # By the envelope theorem, first derivatives may hold f fixed. The gradient for a mass of 0 does not pass
    # through its logarithm, so that part of it is added here.
    dual = _dual(cost, a, b)
    columns = dual.mT.best_rows(f)
    total = total + change((a * f - a * (a == 0)).sum(-1) + (b * columns).sum(-1))
    if steps is not None:
        return total
    # What the objective gains as f follows the inputs.
    slope = a.detach() * change(dual.best_rows(columns))
    gain: Tensor = (slope * _InverseCurvature.apply(lambda: description, slope, f, g, *problem)).sum(-1)
    return total + gain / 2
