"""Mehrotra's interior-point method for a stored quadratic program on a box, with at most one equality.

An iteration is a Cholesky factorisation, but their number hardly depends on the conditioning. Vectors are
float64 `[..., N, 1]`, and a leading axis of 2 stands for the lower and the upper bounds.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ..linalg.driver import column_inner as inner

MOST_ITERATIONS = 50
# The share of the first duality gap at which to stop, and of the way to a bound that a step may go.
FINAL_GAP, MOST_OF_THE_WAY = 1e-15, 0.995


class Point(NamedTuple):
    slacks: Tensor  # the distances to the bounds of the unit box; the first is the position
    prices: Tensor  # their multipliers
    multiplier: Tensor  # of the equality

    def gap(self) -> Tensor:
        return (self.slacks * self.prices).mean(0).mean(-2, keepdim=True)

    def towards(self, change: Point) -> Point:
        rates = torch.cat([change.slacks / self.slacks, change.prices / self.prices])
        length = MOST_OF_THE_WAY / (-rates).amax(0).amax(-2, keepdim=True).clamp(min=MOST_OF_THE_WAY)
        return Point(*(part + length * step for part, step in zip(self, change, strict=True)))


def _step(Q: Tensor, q: Tensor, normal: Tensor, level: Tensor, point: Point) -> tuple[Point, Tensor]:
    """The next point, and whether there is one."""
    slacks, prices, multiplier = point
    factor, failed = torch.linalg.cholesky_ex(Q + (prices / slacks).sum(0)[..., 0].diag_embed())
    gradient, excess = Q @ slacks[0] + q + multiplier * normal, inner(normal, slacks[0]) - level
    across = torch.cholesky_solve(normal, factor)

    def newton(products: Tensor) -> Point:
        """The step that aims at `slacks * prices == products`."""
        pulls = products / slacks
        free = torch.cholesky_solve(pulls[0] - pulls[1] - gradient, factor)
        amount = ((inner(normal, free) + excess) / inner(normal, across)).nan_to_num(0, 0, 0)
        moves = torch.stack([move := free - amount * across, -move])
        return Point(moves, pulls - prices * (1 + moves / slacks), amount)

    guess, gap = newton(torch.zeros_like(slacks)), point.gap()
    new = point.towards(newton(point.towards(guess).gap() ** 3 / gap**2 - guess.slacks * guess.prices))
    return new, (failed == 0)[..., None, None] & new.gap().isfinite()


def minimize(
    Q: Tensor, q: Tensor, lower: Tensor, upper: Tensor, normal: Tensor, level: Tensor, budget: Tensor
) -> tuple[Tensor, Tensor]:
    """The last points, which the caller must judge, and their iterations. Without an equality, `normal` and
    `level` are zero."""
    width = upper - lower
    Q, q = width * Q * width.mT, width * (Q @ lower + q)
    normal, level = width * normal, level - inner(normal, lower)
    gradient = Q.sum(-1, keepdim=True) / 2 + q
    prices = torch.stack([gradient, -gradient]).clamp(min=0) + gradient.abs().mean(-2, keepdim=True)
    point = Point(torch.full_like(prices, 0.5), prices, torch.zeros_like(level))
    goal, steps, active = FINAL_GAP * point.gap(), torch.zeros_like(budget), budget > 0
    while active.any():
        new, exists = _step(Q, q, normal, level, point)
        point = Point(*(torch.where(active & exists, *pair) for pair in zip(new, point, strict=True)))
        steps = steps + active
        active = active & exists & (point.gap() > goal) & (steps < budget.clamp(max=MOST_ITERATIONS))
    return lower + width * point.slacks[0], steps
