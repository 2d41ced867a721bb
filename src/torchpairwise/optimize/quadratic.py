"""Convex quadratic programs on a box, with at most one equality.

The method is projected gradients with Barzilai-Borwein steps, alternating adaptively between the long and the
short one, under a line search that need not descend at every step. An iteration takes one product.
A small problem that this leaves unsolved is ill conditioned, and goes to an interior-point method.
"""

from __future__ import annotations

from collections import deque
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..linalg.arguments import Columns, as_columns, as_square, beside, refuse_gradients, stopping_rule
from ..linalg.automatic import LARGEST_FACTORIZED
from ..linalg.driver import DEFAULT_RTOL, HIGHEST_FLOOR, LEAST_PROGRESS, RUNNING, System, first_that_holds
from ..linalg.driver import column_inner as inner
from ..linalg.factorization import stored
from ..linalg.failure import check_status
from ..linalg.symmetry import require_symmetric
from ..linalg.systems import starting_point, system_of
from . import quadratic_interior

# A step may reach the highest of this many earlier objectives.
MEMORY = 20
# The short step is taken while it is below this share of the long one.
SHORT_SHARE = 0.5
LONGEST_STEP = 1e8  # times the reciprocal of the largest curvature
LONGEST_FIRST_MOVE = 1e12  # so that a bound that stands for infinity overflows nothing
# The interior-point method waits for this many steps, and holds several times this many entries.
LEAST_PATIENCE, MOST_STORED_ENTRIES = 200, LARGEST_FACTORIZED**2
FARTHEST_SEARCH = 1000  # times the largest entry that the gradient steps reached


class QPStatus(IntEnum):
    CONVERGED = 0
    ITERATION_LIMIT = 1
    INFEASIBLE = 2
    NONFINITE = 3
    NONCONVEX = 4
    PROJECTION_FAILED = 5
    STALLED = 6


class QPResult(NamedTuple):
    solution: Tensor
    objective: Tensor
    iterations: Tensor
    converged: Tensor
    status: Tensor
    optimality: Tensor
    feasibility: Tensor


def _largest(values: Tensor) -> Tensor:
    return torch.nn.functional.pad(values.abs(), (0, 0, 1, 0)).amax(-2, keepdim=True)


class Region(NamedTuple):
    """The points of a box with `normal·x = level`. Without an equality, both are zero."""

    lower: Tensor
    upper: Tensor
    normal: Tensor
    level: Tensor
    has_equality: bool

    def project(self, point: Tensor) -> Tensor:
        if not self.has_equality:
            return point.clamp(self.lower, self.upper)

        def shifted(amount: Tensor) -> tuple[Tensor, Tensor]:
            x = (point - amount * self.normal).clamp(self.lower, self.upper)
            return x, inner(self.normal, x) - self.level

        # The excess falls as the shift grows, linearly between the shifts at which an entry meets a bound.
        kinks = torch.cat([(point - self.lower) / self.normal, (point - self.upper) / self.normal], -2)
        # With a shift of zero among them, one end of the last interval is near, however wide the box is.
        kinks = torch.cat([kinks.nan_to_num(0, 0, 0), torch.zeros_like(self.level)], -2).sort(-2).values
        low = torch.zeros_like(self.level, dtype=torch.int64)
        high = low + kinks.shape[-2] - 1
        for _ in range(kinks.shape[-2].bit_length()):
            middle = (low + high) // 2
            is_over = shifted(kinks.gather(-2, middle))[1] > 0
            low, high = torch.where(is_over, middle, low), torch.where(is_over, high, middle)
        (left, over), (right, under) = shifted(kinks.gather(-2, low)), shifted(kinks.gather(-2, high))
        from_left = left.lerp(right, (over / (over - under)).nan_to_num(0).clamp(0, 1))
        from_right = right.lerp(left, (under / (under - over)).nan_to_num(0).clamp(0, 1))
        return torch.where(over.abs() <= under.abs(), from_left, from_right)

    def optimality(self, x: Tensor, gradient: Tensor) -> Tensor:
        return _largest(x - self.project(x - gradient))

    def violation(self, x: Tensor) -> Tensor:
        return (inner(self.normal, x) - self.level).abs()

    def along(self, vector: Tensor, is_free: Tensor) -> Tensor:
        """The part of `vector` that moves only free entries and keeps the equality."""
        vector, normal = vector * is_free, self.normal * is_free
        return vector - normal * (inner(normal, vector) / inner(normal, normal)).nan_to_num(0)


def _region(q: Columns, lower: Any, upper: Any, equality: Any) -> Region:
    rows, dtype = q.values.shape[-2], q.values.dtype
    if equality is not None and not (isinstance(equality, (tuple, list)) and len(equality) == 2):
        raise TypeError(f"equality must be a pair (a, b) for a·x = b, got {type(equality).__name__}")
    normal, level = equality or (0, 0)
    level = beside(q.values, level, "equality's b")
    level = level.unsqueeze(-1 if q.is_vector else -2) if level.ndim else level
    parts = [
        q.matching(value, name, rows)
        for name, value in (("lower", lower), ("upper", upper), ("equality's a", normal))
    ]
    parts.append(q.matching(level, "equality's b", 1))
    refuse_gradients("box_qp", *parts)
    for name, bound in zip(("lower", "upper"), parts, strict=False):
        if not bound.to(dtype).isfinite().all():
            raise ValueError(f"{name} must be finite, got {bound[~bound.to(dtype).isfinite()][0].item()}")
    lower, upper = (bound.detach().to(dtype).double() for bound in parts[:2])
    return Region(
        lower,
        upper,
        parts[2].detach().double(),
        parts[3].detach().double(),
        equality is not None and rows > 0,
    )


def _descend(
    system: System, region: Region, x: Tensor, gradient: Tensor, goal: Tensor, budget: Tensor, eps: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Step until the optimality meets `goal`. Gives the points, the steps, the largest curvature, and
    whether a negative one was found."""
    steps, active = torch.zeros_like(budget), budget > 0
    is_concave, steepest, objective = torch.zeros_like(active), torch.zeros_like(goal), torch.zeros_like(goal)
    length = _largest(region.upper - region.lower).clamp(max=LONGEST_FIRST_MOVE) / _largest(gradient)
    objectives, short_lengths = deque([objective], MEMORY), deque[Tensor](maxlen=5)
    while active.any():
        direction = region.project(x - length * gradient) - x
        image, is_free = system.matvec(direction), direction != 0
        slope, curvature = inner(region.along(gradient, is_free), direction), inner(direction, image)
        square = inner(direction, direction)
        steepest = steepest.fmax((inner(image, image) / square).sqrt())
        is_concave |= active & (curvature < -(eps**0.5) * steepest * square)
        active = active & ~is_concave & (slope < 0) & curvature.isfinite()

        is_safe = objective + slope + curvature / 2 <= torch.stack(list(objectives)).amax(0) + 1e-4 * slope
        share = torch.where(is_safe, 1, -slope / curvature)
        x = torch.where(active, x + share * direction, x).clamp(region.lower, region.upper)
        gradient = torch.where(active, gradient + share * image, gradient)
        objectives.append(objective := objective + share * (slope + share * curvature / 2))

        longest, seen = LONGEST_STEP / steepest, region.along(image, is_free)
        long, short = (
            torch.where(curvature > 0, t, longest)
            for t in (square / curvature, curvature / inner(seen, seen))
        )
        short_lengths.append(short)
        new = torch.where(short < SHORT_SHARE * long, torch.stack(list(short_lengths)).amin(0), long).minimum(
            longest
        )
        length = torch.where(new.isfinite(), new, 10 * length)
        steps = steps + active
        active = active & (region.optimality(x, gradient) > goal) & (steps < budget)
    return x, steps, steepest, is_concave


def _patience(linear: Tensor, max_iter: int) -> int:
    """The gradient steps before the interior-point method, which costs about as much as N of them."""
    size = linear.shape[-2]
    if linear.numel() * size > MOST_STORED_ENTRIES:
        return max_iter
    return min(max(min(size, max_iter - 2 * quadratic_interior.MOST_ITERATIONS), LEAST_PATIENCE), max_iter)


def _from_inside(
    Q: Tensor, linear: Tensor, region: Region, near: Tensor, budget: Tensor
) -> tuple[Tensor, Tensor]:
    """The interior-point solutions, with the entries that belong on a bound exactly there, and the steps."""
    # It starts from the middle of the box, which a bound that stands for infinity would put out of reach.
    reach = FARTHEST_SEARCH * _largest(near)
    box = region.lower.maximum(near - reach), region.upper.minimum(near + reach)
    as_items = (part.mT[..., None] for part in (linear, *box, region.normal, region.level, budget))
    x, steps = (part[..., 0].mT for part in quadratic_interior.minimize(Q[..., None, :, :], *as_items))
    return region.project(x - (Q @ x + linear) / torch.linalg.matrix_norm(Q, keepdim=True)), steps


def box_qp(
    Q: Any,
    q: Any,
    *,
    lower: Any,
    upper: Any,
    equality: Any = None,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iter: int = 1000,
    initial: Any = None,
    check: bool = True,
) -> QPResult:
    """Minimise `xᵀQx/2 + qᵀx` for `lower <= x <= upper` and, given `equality=(a, b)`, for `a·x = b`.

    `Q` is symmetric positive semidefinite, lazy or dense. `q` is `[N]` or `[..., N, R]`, and the finite
    bounds and `a` broadcast against it. `optimality` is `‖x - project(x - gradient)‖∞`. It must reach `atol`,
    or `rtol` times its value at the feasible point nearest zero; `rtol=None` is as in `linalg.solve`.
    `feasibility` is `|a·x - b|`. A status other than CONVERGED or ITERATION_LIMIT gives NaN.
    """
    matrix, stopping = as_square(Q, "Q"), stopping_rule(rtol, atol, max_iter)
    columns = as_columns(matrix, q, "q")
    refuse_gradients("box_qp", matrix, columns.values)
    require_symmetric("box_qp", matrix, "Q")
    region, dtype = _region(columns, lower, upper, equality), columns.values.dtype
    linear, eps = columns.values.detach().double(), torch.finfo(dtype).eps
    system, exact = (system_of(matrix.detach(), precision) for precision in (dtype, torch.float64))

    def examine(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = x.to(dtype).double()
        gradient = exact.matvec(x) + linear
        return (
            x,
            gradient,
            torch.where(gradient.isfinite().all(-2, keepdim=True), region.optimality(x, gradient), torch.nan),
        )

    def is_feasible(x: Tensor) -> Tensor:
        # Judged by the point, since a distant bound would excuse any violation.
        drift = 1e-10 * _largest(x).maximum((region.upper - region.lower).clamp(max=1))
        return region.violation(x) <= inner(region.normal.abs(), 4 * eps * x.abs() + drift)

    x, gradient, error = examine(region.project(torch.zeros_like(linear)))
    reference, is_empty = error, (region.lower > region.upper).any(-2, keepdim=True) | ~is_feasible(x)
    tolerance = ((DEFAULT_RTOL if stopping.rtol is None else stopping.rtol) * reference).clamp(
        min=stopping.atol
    )
    if stopping.rtol is None:
        tolerance = tolerance.maximum(4 * eps * _largest(x))
    if (start := starting_point(columns, initial, linear.shape[-2])) is not None:
        x, gradient, error = examine(region.project(start.double()))
    status = first_that_holds(
        (~error.isfinite(), QPStatus.NONFINITE),
        (is_empty, QPStatus.INFEASIBLE),
        (error <= tolerance, 0),
        otherwise=RUNNING,
    )
    iterations, limit = torch.zeros_like(status), _patience(linear, stopping.max_iter)
    while (active := status == RUNNING).any():
        goal, budget = (tolerance / 2).maximum(eps * error), active * (limit - iterations)
        x, steps, steepest, is_concave = _descend(system, region, x, gradient, goal, budget, eps)
        previous, (x, gradient, error), iterations = error, examine(x), iterations + steps
        is_slow = active & ~is_concave & (iterations >= limit) & (error > tolerance)
        if limit < stopping.max_iter and is_slow.any():
            budget, limit = is_slow * (stopping.max_iter - iterations), stopping.max_iter
            inside, steps = _from_inside(stored(matrix.detach(), torch.float64), linear, region, x, budget)
            is_better = is_slow & (examine(inside)[2] < error)
            (x, gradient, error), iterations = examine(torch.where(is_better, inside, x)), iterations + steps
            previous = torch.where(is_slow, torch.inf, previous)
        if stopping.rtol is None:
            tolerance = tolerance.fmax(
                (eps * (1 + steepest) * _largest(x)).minimum(HIGHEST_FLOOR * reference)
            )
        status = first_that_holds(
            (~active, status),
            (~error.isfinite(), QPStatus.NONFINITE),
            (is_concave, QPStatus.NONCONVEX),
            (~is_feasible(x), QPStatus.PROJECTION_FAILED),
            (error <= tolerance, 0),
            (iterations >= stopping.max_iter, QPStatus.ITERATION_LIMIT),
            (error > LEAST_PROGRESS * previous, QPStatus.STALLED),
            otherwise=RUNNING,
        )
    x = torch.where(status > QPStatus.ITERATION_LIMIT, torch.nan, x)
    objective = (inner(x, gradient + linear) / 2).to(dtype)
    optimality = torch.where(status > QPStatus.ITERATION_LIMIT, torch.nan, error)
    scalars = map(
        columns.scalars, (objective, iterations, status == 0, status, optimality, region.violation(x))
    )
    result = QPResult(columns.vectors(x.to(dtype)), *scalars)
    if check:
        check_status(
            "box_qp", QPStatus, result, columns.scalars(error), columns.scalars(tolerance), "optimality"
        )
    return result
