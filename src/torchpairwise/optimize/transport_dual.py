"""The dual of an entropic transport problem: its updates, its curvature and its derivatives."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..linalg import cg
from ..linalg.arguments import working_dtype
from ..linalg.dense import Dense
from ..linalg.implicit import FirstOrder
from ..streaming.lazy import LazyPairwise
from ..streaming.structured import eye_like

# The curvature is stored and factorised up to this side, and this many entries in a batch of plans.
LARGEST_FACTORIZED, MOST_STORED_ENTRIES = 1024, 2**24
# Added to a curvature whose eigenvalues lie in [0, 1].
LEAST_DAMPING = 1e-11
# The share of the mass that rounding may misplace in a plan before it is evaluated in float64.
MOST_ROUNDING = 1e-4


def log_of(weights: Tensor) -> Tensor:
    """With a gradient of 0, not NaN, at 0."""
    return torch.where(weights == 0, -math.inf, torch.where(weights == 0, 1, weights).log())


class Dual(NamedTuple):
    """Masses `a [..., N]` and `b [..., M]` and all potentials are float64, with the full batch shape. Passes
    over the cost have the precision of `dtype`. A balanced problem has an infinite `reach`."""

    cost: LazyPairwise
    a: Tensor
    b: Tensor
    epsilon: float
    reach: float
    dtype: torch.dtype

    @property
    def damping(self) -> float:
        return 1 / (1 + self.epsilon / self.reach)

    @property
    def mT(self) -> Dual:
        return self._replace(cost=self.cost.mT, a=self.b, b=self.a)

    @property
    def is_small(self) -> bool:
        shape = self.cost.shape
        return (
            max(shape[-2:]) <= LARGEST_FACTORIZED and self.a.numel() * max(shape[-2:]) <= MOST_STORED_ENTRIES
        )

    def detach(self) -> Dual:
        return self._replace(cost=self.cost.detach(), a=self.a.detach(), b=self.b.detach())

    def rounding(self, f: Tensor, g: Tensor) -> Tensor:
        """A bound `[..., 1]` on the mass that a pass misplaces, whose exponents cancel to the size of 1."""
        rows, columns = self.row_targets(f), self.mT.row_targets(g)
        size = (rows * f.abs()).sum(-1, keepdim=True) + (columns * g.abs()).sum(-1, keepdim=True)
        return 4 * torch.finfo(self.dtype).eps * (rows.sum(-1, keepdim=True) + size / self.epsilon)

    def resolving(self, f: Tensor, g: Tensor, share: float = MOST_ROUNDING) -> Dual:
        """With a precision in which the plan of these potentials misplaces at most a `share` of its mass."""
        suffices = self.rounding(f, g) <= share * self.row_targets(f).sum(-1, keepdim=True)
        return self if suffices.all() else self._replace(dtype=torch.float64)

    def logits(self, g: Tensor) -> LazyPairwise:
        """`log bⱼ + (gⱼ - Cᵢⱼ)/ε`."""
        shift = (g / self.epsilon + log_of(self.b)).to(self.dtype)
        return (self.cost * (-1 / self.epsilon)).add_columns(shift)

    def best_rows(self, g: Tensor) -> Tensor:
        """The row potentials that are best for these column potentials: one Sinkhorn update."""
        f = self.logits(g).logsumexp(-1).double() * (-self.epsilon * self.damping)
        # A row with no mass may have no finite cost either.
        return torch.where((self.a == 0) & ~f.isfinite(), 0, f)

    def plan(self, f: Tensor, g: Tensor) -> LazyPairwise:
        return self.logits(g).add_rows((f / self.epsilon + log_of(self.a)).to(self.dtype)).exp()

    def row_targets(self, f: Tensor) -> Tensor:
        """The row sums of the plan at which `f` is best."""
        return self.a * (-f / self.reach).exp()

    def value(self, f: Tensor, g: Tensor, mass: Tensor) -> Tensor:
        """The dual objective, given the total `mass` of the plan."""
        if self.reach == math.inf:
            return (self.a * f).sum(-1) + (self.b * g).sum(-1) - self.epsilon * (mass - self.a.sum(-1))
        gains = sum((w * (-h / self.reach).expm1()).sum(-1) for w, h in ((self.a, f), (self.b, g)))
        return -self.reach * gains - self.epsilon * (mass - self.a.sum(-1) * self.b.sum(-1))

    def solve_curvature(self, f: Tensor, g: Tensor, values: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """Solve `((1 + shift)·diag(c) - τ²·πᵀ·diag(r)⁻¹·π)·z = values`, where the plan `π` has row sums `r`
        and column sums `c`, and `τ` is the damping. Up to a factor this is the Hessian in `g` of the
        objective with the best `f`. A `shift [..., 1]` needs a small problem."""
        plan: Any = self._replace(dtype=torch.float64).plan(f, g)
        plan = plan.to_dense() if self.is_small else plan
        sums = plan.sum(-2)
        rows, columns = (torch.where(total > 1e-280, total.rsqrt(), 0) for total in (plan.sum(-1), sums))
        scaled = (values * columns)[..., None]
        # A balanced objective is flat along a constant; this term only fixes the constant in z.
        flat = (sums / sums.sum(-1, keepdim=True)).sqrt()[..., None, :] * (self.reach == math.inf)
        if self.is_small:
            half = plan * (self.damping * rows[..., None]) * columns[..., None, :]
            diagonal = (1 + LEAST_DAMPING + shift) * torch.ones_like(values)
            factor = torch.linalg.cholesky_ex(diagonal.diag_embed() + flat.mT @ flat - half.mT @ half)[0]
            return torch.cholesky_solve(scaled, factor)[..., 0] * columns
        half = plan.weight_rows(self.damping * rows).weight_columns(columns)
        square = half.mT @ half
        curvature = (1 + LEAST_DAMPING) * eye_like(square) + Dense(flat.mT) @ Dense(flat) - square
        rtol = torch.finfo(working_dtype(self.cost.dtype)).eps ** 0.5 / 10
        return cg(curvature, scaled, rtol=rtol, max_iter=10_000).solution[..., 0] * columns

    def column_response(self, f: Tensor, g: Tensor, moved: Tensor) -> Tensor:
        """Zeros with the first derivative of the optimal `g`. `moved` is `g` after both updates."""
        fixed = self.detach()

        def transform(incoming: Tensor) -> Tensor:
            return fixed.mT.row_targets(g) * fixed.solve_curvature(f, g, incoming)

        return FirstOrder.apply(moved, transform, "entropic transport")

    def differentiable_columns(self, f: Tensor, g: Tensor) -> Tensor:
        """The optimal `g` with its first derivative, up to a constant."""
        return g + self.column_response(f, g, self.mT.best_rows(self.best_rows(g)))

    def differentiable_zero(self, f: Tensor, g: Tensor) -> Tensor:
        """Zero, with the first and second derivatives of the optimal objective."""
        rows, targets = self.best_rows(g), self.mT.row_targets(g)
        # By the envelope theorem, the first derivative may hold g fixed.
        value = self.value(rows, g, self.row_targets(rows).sum(-1))
        # This part of the derivative for an empty column cannot pass through the logarithm of its mass.
        value = value - self.epsilon * (targets * (self.b == 0)).sum(-1)
        moved = self.mT.best_rows(rows)
        slope = self.column_response(f, g, moved) * (targets.detach() / (self.damping * self.epsilon))
        return value - value.detach() + _SecondOrder.apply(moved, slope)


class _SecondOrder(torch.autograd.Function):
    """What the objective gains when `g` follows the inputs: a square of something that is zero. Its `slope`
    in `moved` is zero too, and matters only for having a derivative."""

    @staticmethod
    def forward(moved: Tensor, slope: Tensor) -> Tensor:
        return torch.zeros_like(moved[..., 0])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor, None]:
        return incoming[..., None] * ctx.saved_tensors[0], None
