"""Entropic optimal transport on any lazy cost."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..dispatch import is_differentiated
from ..formula.program import broadcast_batches
from ..linalg.arguments import count, nonnegative, positive, refuse_transforms, working_dtype
from ..linalg.failure import check_status
from ..streaming.inputs import as_vector
from ..streaming.lazy import LazyPairwise, as_lazy
from .transport_ascent import SinkhornStatus, ascend
from .transport_dual import MOST_ROUNDING, Dual
from .transport_start import approach

# How well the totals of a balanced problem must agree.
MASS_TOLERANCE = 1e-6


class SinkhornResult(NamedTuple):
    f: Tensor
    g: Tensor
    objective: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor
    marginal_error: Tensor


def masses(cost: LazyPairwise, given: Any, dim: int, name: str) -> Tensor:
    """Float64 masses along `dim` of the cost, uniform by default. Padding has none."""
    size = cost.shape[dim]
    present = (
        torch.ones(size, dtype=torch.bool, device=cost.device) if cost.present is None else cost.present[dim]
    )
    if given is None:
        weights = present.double() / present.sum(-1, keepdim=True).clamp(min=1)
    else:
        weights = torch.where(present, as_vector(given, size, cost.device, name).double(), 0)
    if not (is_valid := (weights >= 0) & (weights < math.inf)).all():
        raise ValueError(f"{name} must be finite and at least 0, got {weights[~is_valid][0].item():g}")
    if not (weights.sum(-1) > 0).all():
        raise ValueError(f"{name} must have a positive total, got 0; the cost has shape {list(cost.shape)}")
    return weights


def dual_of(C: Any, a: Any, b: Any, epsilon: Any, reach: Any = None) -> Dual:
    cost = as_lazy(C)
    if not isinstance(cost, LazyPairwise):
        raise TypeError(f"C must have entries, got the linear-only map {cost!r}")
    rows, columns = masses(cost, a, -2, "a"), masses(cost, b, -1, "b")
    batch = broadcast_batches([cost.shape[:-2], rows.shape[:-1], columns.shape[:-1]])
    reach = math.inf if reach is None or reach == math.inf else positive(reach, "reach")
    rows, columns = rows.expand(*batch, -1), columns.expand(*batch, -1)
    return Dual(cost, rows, columns, positive(epsilon, "epsilon"), reach, working_dtype(cost.dtype))


def _balanced(dual: Dual) -> Dual:
    """With totals that agree exactly, since their difference is a floor under the marginal error."""
    totals = dual.a.detach().sum(-1, keepdim=True), dual.b.detach().sum(-1, keepdim=True)
    if (differs := (totals[0] - totals[1]).abs() > MASS_TOLERANCE * totals[0].maximum(totals[1])).any():
        got = " and ".join(f"{total[differs][0].item():.8g}" for total in totals)
        raise ValueError(f"a and b must have equal totals, got {got}; normalise them, or pass reach")
    return dual._replace(b=dual.b * (totals[0] / totals[1]))


def _initial_rows(dual: Dual, initial: Any) -> Tensor:
    if initial is None:
        return torch.zeros_like(dual.a)
    if not isinstance(initial, (tuple, list)) or len(initial) < 2:
        raise TypeError(f"initial must be a pair of potentials (f, g), got {type(initial).__name__}")
    as_vector(initial[1], dual.b.shape[-1], dual.b.device, "initial g")
    return (
        as_vector(initial[0], dual.a.shape[-1], dual.a.device, "initial f")
        .detach()
        .double()
        .expand_as(dual.a)
    )


def sinkhorn(
    C: Any,
    a: Any = None,
    b: Any = None,
    *,
    epsilon: float,
    max_iter: int = 1000,
    rtol: float = 1e-6,
    atol: float = 0.0,
    reach: float | None = None,
    epsilon_scaling: float | None = None,
    initial: Any = None,
    check_every: int = 10,
    differentiable: bool = True,
    check: bool = True,
) -> SinkhornResult:
    """Minimise `Σ π·C + epsilon·KL(π, a⊗b)` over plans `π` with row sums `a` and column sums `b`.

    `C [..., N, M]` is lazy or dense. The masses are uniform by default, may hold zeros, are not normalised,
    and must have equal totals. With `reach`, they need not: the sums pay `reach·KL` for straying instead.

    The L1 `marginal_error` of the rows must reach `max(atol, rtol·total mass)`. `epsilon_scaling`, between 0
    and 1, is the factor by which ε comes down from the scale of the cost; None chooses. `initial` is an
    earlier `(f, g)`. An accelerator is asked whether it has converged every `check_every` iterations.

    The potentials `f` and `g` are detached float64. The `objective` has first and second derivatives.
    """
    dual = dual_of(C, a, b, epsilon, reach)
    refuse_transforms("sinkhorn", dual.cost, dual.a, dual.b, differentiable=differentiable)
    dual = _balanced(dual) if dual.reach == math.inf else dual
    rtol, atol = nonnegative(rtol, "rtol"), nonnegative(atol, "atol")
    max_iter, check_every = count(max_iter, "max_iter", 1), count(check_every, "check_every", 1)
    if epsilon_scaling is not None and not positive(epsilon_scaling, "epsilon_scaling") < 1:
        raise ValueError(f"epsilon_scaling must be between 0 and 1, got {epsilon_scaling}")

    fixed = dual.detach()
    is_symmetric = fixed.cost.is_symmetric and torch.equal(fixed.a, fixed.b)
    f, spent = _initial_rows(fixed, initial), torch.zeros_like(fixed.a[..., :1], dtype=torch.int64)
    if epsilon_scaling is not None or (initial is None and not is_symmetric):
        # Half of the iterations are kept for the problem itself.
        given = None if initial is None else f
        f, spent = approach(fixed, given, epsilon_scaling, spent + max_iter // 2, check_every)
    point, steps, status = ascend(fixed, f, is_symmetric, rtol, atol, max_iter - spent, check_every)
    f, g, objective, status = point.f, point.g, point.value[..., 0], status[..., 0]

    if differentiable and (
        is_differentiated([dual.a, dual.b]) or (torch.is_grad_enabled() and dual.cost.requires_grad)
    ):
        objective = objective + dual.resolving(f, g, max(rtol, MOST_ROUNDING)).differentiable_zero(f, g)
    result = SinkhornResult(
        f, g, objective.to(dual.dtype), (spent + steps)[..., 0], status == 0, status, point.error[..., 0]
    )
    if check:
        tolerance = (rtol * point.mass[..., 0]).clamp(min=atol)
        check_status("sinkhorn", SinkhornStatus, result, result.marginal_error, tolerance, "marginal error")
    return result


def sinkhorn_plan(
    C: Any, result: SinkhornResult, a: Any = None, b: Any = None, *, epsilon: float
) -> LazyPairwise:
    """The lazy plan `aᵢ·bⱼ·exp((fᵢ + gⱼ - Cᵢⱼ)/epsilon)`, for the arguments that gave `result`.

    Its gradient is that of this formula, in which the potentials are constants.
    """
    if not isinstance(result, SinkhornResult):
        raise TypeError(f"result must be what sinkhorn returned, got {type(result).__name__}")
    dual = dual_of(C, a, b, epsilon)
    f = as_vector(result.f, dual.a.shape[-1], dual.a.device, "result.f")
    g = as_vector(result.g, dual.b.shape[-1], dual.b.device, "result.g")
    return LazyPairwise(dual.resolving(f, g).plan(f, g).expression.with_dtype(dual.dtype))


def sinkhorn_divergence(
    C_xy: Any, C_xx: Any, C_yy: Any, a: Any = None, b: Any = None, *, epsilon: float, **options: Any
) -> Tensor:
    """`OT(x, y) - OT(x, x)/2 - OT(y, y)/2`, where each is the objective of `sinkhorn` with these `options`.

    `initial` applies to the first.
    """
    for name, within_side, size in zip(("C_xx", "C_yy"), (C_xx, C_yy), as_lazy(C_xy).shape[-2:], strict=True):
        if (shape := as_lazy(within_side).shape)[-2:] != (size, size):
            raise ValueError(f"{name} must be [..., {size}, {size}] to go with C_xy, got {list(shape)}")
    across = sinkhorn(C_xy, a, b, epsilon=epsilon, **options).objective
    options.pop("initial", None)
    within = [sinkhorn(C, w, w, epsilon=epsilon, **options).objective for C, w in ((C_xx, a), (C_yy, b))]
    return across - (within[0] + within[1]) / 2
