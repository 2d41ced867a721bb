"""Maximises the dual of an entropic transport problem.

Each iteration makes the two passes of Sinkhorn's algorithm, which give the objective and its gradient in `f`
for nothing. L-BFGS, with Sinkhorn's own step as its first guess, then needs about the square root of the
number of iterations. A small problem that is still slow has nearly separate parts, and takes Newton steps.
"""

from __future__ import annotations

import itertools
from collections import deque
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..linalg.driver import RUNNING, first_that_holds
from .transport_dual import Dual

MEMORY = 16
QUICK_ITERATIONS = 30
SHRINK, SHORTEST_STEP = 0.3, 1e-3


class SinkhornStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    NONFINITE = 2
    STALLED = 3


class Point(NamedTuple):
    """Scalars are `[..., 1]`."""

    f: Tensor
    g: Tensor
    step: Tensor  # Sinkhorn's
    gradient: Tensor
    value: Tensor
    error: Tensor  # the L1 norm of the gradient
    mass: Tensor
    noise: Tensor  # a bound on the rounding in the error


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _choose(condition: Tensor, chosen: Point, other: Point) -> Point:
    return Point(*(torch.where(condition, *pair) for pair in zip(chosen, other, strict=True)))


def evaluate(dual: Dual, f: Tensor, is_symmetric: bool) -> Point:
    """A symmetric problem has `g = f`, and needs one pass."""
    g = f if is_symmetric else dual.mT.best_rows(f)
    step, targets = dual.best_rows(g) - f, dual.row_targets(f)
    exponents = -f / dual.reach - step / (dual.damping * dual.epsilon)
    sums = torch.where(dual.a == 0, 0, dual.a * exponents.exp())
    gradient, mass = targets - sums, targets.sum(-1, keepdim=True)
    value = dual.value(f, g, sums.sum(-1))[..., None]
    error, noise = gradient.abs().sum(-1, keepdim=True), dual.rounding(f, g)
    # Nothing depends on the potential of a row without mass, so it can be the best one at once.
    f, step = torch.where(dual.a == 0, f + step, f), torch.where(dual.a == 0, 0, step)
    g, step = (f, step / 2) if is_symmetric else (g, step)
    return Point(f, g, step, gradient, value, error, mass, noise)


class Change(NamedTuple):
    position: Tensor
    gradient: Tensor  # old less new
    weight: Tensor  # the reciprocal of their product, or 0 for an item that should ignore them


def _quasi_newton(dual: Dual, point: Point, history: deque[Change]) -> Tensor:
    local = dual.damping * dual.epsilon / dual.row_targets(point.f)
    is_resolved = point.step.abs() > 1e-8 * dual.epsilon
    scale = torch.where(is_resolved, point.step / point.gradient, local).nan_to_num(0, 0, 0).clamp(min=0)
    direction, overlaps = point.gradient, []
    for change in reversed(history):
        overlaps.append(change.weight * _dot(change.position, direction))
        direction = direction - overlaps[-1] * change.gradient
    last = history[-1]
    gain = (1 / (last.weight * _dot(last.gradient, scale * last.gradient))).nan_to_num(1, 1, 1)
    direction = gain * scale * direction
    for change, overlap in zip(history, reversed(overlaps), strict=True):
        direction = direction + (overlap - change.weight * _dot(change.gradient, direction)) * change.position
    # The objective does not see a row whose mass has underflowed.
    return torch.where(scale > 0, direction, point.step)


def _newton(dual: Dual, point: Point) -> Tensor:
    shift = 0.1 * point.error / point.mass
    direction = dual.mT.solve_curvature(point.g, point.f, point.gradient, shift) * (
        dual.damping * dual.epsilon
    )
    return torch.where(direction == 0, point.step, direction)


def ascend(
    dual: Dual, f: Tensor, is_symmetric: bool, rtol: float, atol: float, budget: Tensor, check_every: int
) -> tuple[Point, Tensor, Tensor]:
    """The last point, and for each item its iterations, which are at least 1, and its status."""
    point, history = evaluate(dual, f, is_symmetric), deque[Change](maxlen=MEMORY)
    iterations, length = torch.ones_like(budget), torch.ones_like(point.error)

    def judge(point: Point) -> tuple[Tensor, Tensor]:
        """The status, and whether single precision has done what it can."""
        tolerance = (rtol * point.mass).clamp(min=atol)
        is_single = dual.dtype != torch.float64
        status = first_that_holds(
            (~(point.f + point.step).isfinite().all(-1, keepdim=True), SinkhornStatus.NONFINITE),
            (point.error + point.noise * is_single <= tolerance, SinkhornStatus.CONVERGED),
            (iterations >= budget, SinkhornStatus.ITERATION_LIMIT),
            ((point.error <= point.noise / 4) & (not is_single), SinkhornStatus.STALLED),
            otherwise=RUNNING,
        )
        return status, (status == RUNNING) & (point.error <= point.noise) & is_single

    for turn in itertools.count(1):
        status, is_blurred = judge(point)
        active = status == RUNNING
        # Looking costs nothing on the CPU.
        if active.is_cpu or turn % check_every == 0:
            if not active.any():
                break
            if is_blurred.any():
                dual = dual._replace(dtype=torch.float64)
                point = evaluate(dual, point.f, is_symmetric)
                continue
        direction: Any = point.step
        if turn > QUICK_ITERATIONS and is_symmetric:
            # Holding g to f is quick only where exp(-C/ε) is positive definite.
            point, is_symmetric = evaluate(dual, point.f, False), False
            history.clear()
            continue
        if turn > QUICK_ITERATIONS and dual.is_small:
            direction = _newton(dual, point)
        elif history:
            direction = _quasi_newton(dual, point, history)
        # Sinkhorn's own step always ascends.
        is_plain = (length < SHORTEST_STEP) | ~(_dot(direction, point.gradient) > 0) | (not history)
        move = torch.where(is_plain, point.step, length * direction)
        trial = evaluate(dual, point.f + move, is_symmetric)

        # Where rounding hides the change in value, the mean slope along the move decides.
        gained, slack = trial.value - point.value, dual.epsilon * point.noise
        ascends = (gained > slack) | ((gained >= -slack) & (_dot(move, point.gradient + trial.gradient) >= 0))
        accepted = active & (is_plain | ascends)
        turned = point.gradient - trial.gradient
        bend = _dot(move, turned)
        is_useful = accepted & (bend > 1e-300) & bend.isfinite()
        history.append(Change(*(torch.where(is_useful, part, 0) for part in (move, turned, 1 / bend))))
        point, iterations = _choose(accepted, trial, point), iterations + active
        length = torch.where(accepted, 1, length * SHRINK)
    return point, iterations, status
