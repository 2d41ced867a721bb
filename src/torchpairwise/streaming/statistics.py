"""The consumers that are made of sums."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ..dispatch.replay import step
from ..formula.graph import COLUMN, ROW, UNIFORM
from . import terms
from .expression import Expression
from .selection import Selection
from .terms import apply


def divided(sums: Tensor, mass: Tensor) -> Tensor:
    """`sums / mass`, or 0 with no gradient where there is no mass."""
    return torch.where(mass == 0, 0, sums / torch.where(mass == 0, 1, mass))


def _ratio(sums: Tensor, mass: Tensor) -> Tensor:
    """`sums / mass`. Without mass it is NaN or infinite, but spoils no gradient."""
    return torch.where(mass == 0, sums.detach() / 0, divided(sums, mass))


def product(selection: Selection, values: Tensor) -> Tensor:
    """With `values [M]` or `[..., M, Q]`."""
    return selection.sums(apply("mul", selection.entries, terms.tensor(values, COLUMN, values.ndim > 1)))[0]


def total(selection: Selection) -> Tensor:
    entries = selection.entries
    if entries.dtype == torch.bool:
        return count_nonzero(selection)
    return selection.sums(entries if entries.dtype.is_floating_point else entries.with_dtype(torch.float64))[
        0
    ]


def count_nonzero(selection: Selection, name: str = "ne") -> Tensor:
    """With `name="eq"`, the count of zeros."""
    entries = selection.entries
    is_truth = entries.dtype == torch.bool and name == "ne"
    return selection.where(entries if is_truth else apply(name, entries, 0)).counts()


def logsumexp(selection: Selection) -> Tensor:
    return step(log_of if selection.entries.is_differentiated() else _log_in_place, *selection.exponentials())


def _log_in_place(shift: Tensor, mass: Tensor) -> Tensor:
    return mass.log_().add_(shift)


def log_of(shift: Tensor, mass: Tensor) -> Tensor:
    """The logarithm of a sum of exponentials, given as `Selection.exponentials` does."""
    # A row without mass has no gradient.
    empty = mass.logical_not()
    return mass.masked_fill(empty, 1).log() + shift.masked_fill(empty, -math.inf)


def softmax_product(selection: Selection, values: Tensor) -> Tensor:
    _, mass, sums = selection.exponentials(terms.tensor(values, COLUMN, values.ndim > 1))
    return step(divided, sums, step(Tensor.unsqueeze, mass, -1) if values.ndim > 1 else mass)


def softmax(selection: Selection) -> Selection:
    """The softmax of each row, entry by entry."""
    shift, mass = selection.exponentials()
    powers = apply("exp", apply("sub", selection.entries, selection.spread(shift)))
    return selection.of(apply("mul", powers, selection.spread(divided(torch.ones_like(mass), mass))))


def prod(selection: Selection) -> Tensor:
    # In float64, since the error of a sum of logarithms grows with their size.
    entries = selection.entries.with_dtype(torch.float64)
    is_zero = apply("eq", entries, 0)
    logarithm, negatives, zeros, vanishing = selection.sums(
        apply("where", is_zero, 0, apply("log", apply("abs", entries))),
        apply("lt", entries, 0),
        is_zero,
        apply("where", is_zero, entries, 0),
    )
    # A lone zero stays a factor, which gives it its gradient; it must not meet an overflow of the others.
    factor = torch.where(zeros == 0, 1, vanishing * (zeros == 1))
    logarithm = torch.where((zeros > 0) & logarithm.isfinite(), logarithm.clamp(max=700), logarithm)
    return (1 - 2 * (negatives.detach() % 2)) * logarithm.exp() * factor


def _weighted_sums(selection: Selection, weights: Expression | float) -> list[Tensor]:
    """The sums of the weighted entries and of the weights."""
    weighted = apply("mul", selection.entries, weights)
    if not isinstance(weights, Expression):
        return selection.sums(weighted, weights)
    first, *sums, negatives = selection.sums(weighted, weights, apply("lt", weights, 0))
    return [terms.required(first[None], negatives[None] == 0, "weights must be at least 0")[0], *sums]


def mean(selection: Selection, weights: Expression | float = 1) -> Tensor:
    sums, mass = _weighted_sums(selection, weights)
    return step(_ratio, sums, mass)


def variance(selection: Selection, correction: float, weights: Expression | float = 1) -> Tensor:
    with torch.no_grad():
        centre = divided(*_weighted_sums(selection, weights)).detach()
    # The formula holds around any centre, so the mean's rounding and derivatives do not matter.
    deviations = apply("sub", selection.entries, selection.spread(centre))
    weighted = apply("mul", deviations, weights)
    drift, squares, mass, squared_mass = selection.sums(
        weighted, apply("mul", weighted, deviations), weights, apply("square", weights)
    )
    spread = squares - drift * divided(drift, mass)
    # At least 0, with the curvature that a clamp would lose at a constant row.
    spread = spread - spread.detach().clamp(max=0)
    return _ratio(spread, (mass - correction * divided(squared_mass, mass)).clamp(min=0))


def root(values: Tensor) -> Tensor:
    """The square root, with gradient 0 at 0."""
    return torch.where(values > 0, torch.where(values > 0, values, 1).sqrt(), values.detach())


def _centred(selection: Selection, unbiased: bool) -> Expression:
    """Double-centred entries or, if `unbiased` and the diagonal is excluded, U-centred ones."""
    (rows, widths), (columns, heights) = (
        side.sums(side.entries, 1) for side in (selection.by_row(), selection.by_row().transposed())
    )
    count = widths.sum(-1)
    if unbiased:
        size = (widths > 0).sum(-1)
        widths, heights, count = widths - 1, heights - 1, (size - 1) * (size - 2)
    entries = apply("sub", selection.entries, terms.tensor(divided(rows, widths), ROW))
    entries = apply("sub", entries, terms.tensor(divided(columns, heights), COLUMN))
    return apply("add", entries, terms.tensor(divided(rows.sum(-1), count), UNIFORM))


def inner_product(
    selection: Selection, other: Expression, center: bool, normalize: bool, unbiased: bool = False
) -> Tensor:
    a, b = selection.entries, other
    if center:
        a, b = _centred(selection, unbiased), _centred(selection.of(b), unbiased)
    if not normalize:
        return selection.sums(apply("mul", a, b))[0]
    inner, *squares = selection.sums(apply("mul", a, b), apply("square", a), apply("square", b))
    return divided(inner, root(squares[0]) * root(squares[1]))


def _steps(points: list[Tensor], has_features: bool = True) -> Expression:
    """From `x`, `y` and perhaps a centre for each row, the term `y - x - centre`."""
    return terms.leaf("step", points, (ROW, COLUMN, ROW)[: len(points)], has_features=has_features)


def displacement(selection: Selection, x: Tensor, y: Tensor, normalize: bool) -> Tensor:
    # `K @ y - mass * x` would cancel far from the origin.
    pulls = apply("mul", selection.entries, _steps([x, y]))
    if not normalize:
        return selection.sums(pulls)[0]
    sums, mass = selection.sums(pulls, selection.entries)
    return divided(sums, mass[..., None])


def outer_product(selection: Selection, x: Tensor, y: Tensor, normalize: bool, center: bool) -> Tensor:
    points = [x, y, displacement(selection, x, y, True)] if center else [x, y]
    # A program has one feature axis to a value, so the other becomes the first batch axis.
    rank = len(selection.entries.shape)
    coordinates = [p[(None,) * (rank - p.ndim)].movedim(-1, 0) for p in points]
    pulls = apply("mul", apply("mul", selection.entries, _steps(coordinates, False)), _steps(points))
    sums, mass = selection.sums(pulls, selection.entries)
    if normalize or center:
        sums = divided(sums, mass[..., None] if normalize else (mass != 0)[..., None].to(sums.dtype))
    sums = sums.movedim(0, -2)
    return (sums + sums.mT) / 2
