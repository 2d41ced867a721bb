"""Comparisons of point clouds, as consumers of the lazy matrix of their points.

A cloud is its points `[..., P, C]` and which of them are present. Padding repeats the first point, so it
changes no nearest neighbour and no farthest point.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..formula.graph import COLUMN
from ..streaming import terms, tiles
from ..streaming.expression import Expression
from ..streaming.inputs import widened
from ..streaming.selection import Selection
from . import transport
from .samples import Parts, Samples, checked, debiased, each_side, rooted, tiled, vectors


def _squared(x: Any, y: Any) -> Any:
    return (x - y).square().sum()


def _euclidean(x: Any, y: Any) -> Any:
    return _squared(x, y).sqrt()


def _cloud(side: Samples) -> Parts:
    return side.tensors[0], side.present


def _points(x: Samples, y: Samples) -> int:
    """What one pair takes when it is streamed."""
    return x.tensors[0].shape[-2:].numel() + y.tensors[0].shape[-2:].numel()


def _masses(cloud: Parts) -> Tensor:
    present = cloud[1].detach().double()
    return present / present.sum(-1, keepdim=True)


def _mean(values: Tensor, present: Tensor) -> Tensor:
    return widened(torch.where(present != 0, values, 0)).sum(-1) / widened(present.detach()).sum(-1)


def _nearest(formula: Callable[..., Any], x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    distances, indices = Selection(vectors(formula, x, y, symmetric=False)).best(1, False)
    return distances[..., 0], indices[..., 0]


def _gaps(x: Tensor, y: Tensor, rows: Tensor, columns: Tensor, squared: bool = False) -> Tensor:
    """The distances between listed points."""
    return vectors(_squared if squared else _euclidean, x, y, symmetric=False).at(rows, columns)


def chamfer(x: Samples, y: Samples, squared: bool) -> Expression:
    def one_way(a: Parts, b: Parts) -> Tensor:
        return _mean(_nearest(_squared if squared else _euclidean, a[0], b[0])[0], a[1])

    return tiled(x, y, _cloud, lambda a, b: one_way(a, b) + one_way(b, a), _points(x, y))


def _witnesses(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The first point of x that is farthest from y, and its nearest there, each `[..., 1]`."""
    distances, nearest = _nearest(_euclidean, x.detach(), y.detach())
    farthest = distances.argmax(-1, keepdim=True)
    return farthest, nearest.gather(-1, farthest)


def _directed(a: Parts, b: Parts) -> Tensor:
    return _gaps(a[0], b[0], *_witnesses(a[0], b[0]))[..., 0]


def directed_hausdorff(x: Samples, y: Samples) -> Expression:
    return tiled(x, y, _cloud, _directed, _points(x, y), symmetric=False)


def hausdorff(x: Samples, y: Samples) -> Expression:
    return tiled(x, y, _cloud, lambda a, b: _directed(a, b).maximum(_directed(b, a)), _points(x, y))


def witnessed_hausdorff(x: Samples, y: Samples, chunk_size: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """The directed distances `[..., N, M]`, and the point of each cloud at which one is attained."""
    first, second = x.tensors[0], y.tensors[0]
    width = second.shape[-2]

    def numbered(a: Parts, b: Parts) -> Tensor:
        rows, columns = _witnesses(a[0], b[0])
        return (rows * width + columns)[..., 0]

    search = tiled(x, y, lambda side: [side.tensors[0].detach()], numbered, _points(x, y), symmetric=False)
    pairs = search.operands[0].within(chunk_size).dense().long()
    rows, columns = pairs // width, pairs % width
    starts = [torch.arange(side.shape[-3], device=pairs.device) * side.shape[-2] for side in (first, second)]
    listed = (rows + starts[0][:, None]).flatten(-2), (columns + starts[1]).flatten(-2)
    distances = _gaps(first.flatten(-3, -2), second.flatten(-3, -2), *listed).reshape(pairs.shape)
    spoiled = [side.isnan().flatten(-2).any(-1) for side in (first, second)]
    return distances.masked_fill(spoiled[0][..., None] | spoiled[1][..., None, :], torch.nan), rows, columns


def wasserstein(x: Samples, y: Samples, p: int) -> Expression:
    def distance(a: Parts, b: Parts) -> Tensor:
        u, v = a[0].double(), b[0].double()
        costs = vectors(_squared if p == 2 else _euclidean, u.detach(), v.detach()).stored()
        rows, columns, plan = transport.exact_plan(costs, _masses(a), _masses(b))
        return (plan * _gaps(u, v, rows, columns, p == 2)).sum(-1)

    return tiled(
        x, y, _cloud, distance, x.present.shape[-1] * y.present.shape[-1], rooted(p == 1), identity=2
    )


def _scaled_cost(x: Any, y: Any, p: int, regularization: Any) -> Any:
    return (_squared if p == 2 else _euclidean)(x, y) / regularization


def sinkhorn(x: Samples, y: Samples, p: int, regularization: Any, steps: int | None) -> Expression:
    def cost(a: Parts, b: Parts, regularization: Any) -> Tensor:
        scaled = vectors(_scaled_cost, a[0], b[0], p, regularization)
        return regularization * transport.entropic(scaled, _masses(a), _masses(b), steps)

    # The solver remembers a few dozen vectors of potentials.
    elements = 8 * (x.present.shape[-1] + y.present.shape[-1])
    return debiased(x, y, _cloud, cost, elements, options={"regularization": regularization})


def discrepancy(
    x: Samples,
    y: Samples,
    kernel: Callable[..., Any],
    options: dict[str, Any],
    finish: Callable[[Tensor], Tensor],
    unbiased: bool = False,
) -> Expression:
    """`finish` of `E k(X, X') + E k(Y, Y') - 2·E k(X, Y)`. The kernel takes the `options` in their order."""

    def expectation(a: Parts, b: Parts, distinct: bool = False, **given: Any) -> Tensor:
        others = terms.leaf("off diagonal", symmetric=True) if distinct else None
        entries = Selection(vectors(kernel, a[0], b[0], *given.values()), others)
        weighted = terms.apply("mul", entries.entries, terms.tensor(b[1].detach(), COLUMN))
        return _mean(entries.sums(weighted)[0], a[1]) / (widened(b[1].detach()).sum(-1) - int(distinct))

    def cloud(side: Samples) -> Parts:
        points, present = _cloud(side)
        if not unbiased:
            return points, present
        message = (
            f"the unbiased estimator needs 2 points in each cloud of {side.name}; use estimator='biased'"
        )
        return points, checked(present, present.sum(-1) >= 2, message)

    return debiased(
        x,
        y,
        cloud,
        expectation,
        _points(x, y),
        lambda gap: finish(-2 * gap),
        own=lambda a, b, **given: expectation(a, b, unbiased, **given),
        identity=0 if unbiased else 2,
        options=options,
    )


def _transport_along_lines(x: Any, y: Any, masses: Any, p: int) -> Any:
    return ((x - y).square() * masses).sum().sqrt() if p == 2 else ((x - y).abs() * masses).sum()


def _quantile_steps(m: Tensor, n: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor, Tensor]:
    """The optimal plan between `m` and `n` sorted points `[..., 1]`, as its rows, columns and masses."""
    sides = [
        torch.arange(1, count + 1, device=m.device).minimum(own) * other
        for count, own, other in ((rows, m, n), (columns, n, m))
    ]
    ends = torch.cat(sides, -1).sort().values
    return (ends - 1) // n, (ends - 1) // m, widened(ends.diff(prepend=torch.zeros_like(m * n))) / (m * n)


def sliced_wasserstein(x: Samples, y: Samples, projections: Tensor, p: int) -> Expression:
    rows, columns, lines = x.present.shape[-1], y.present.shape[-1], projections.shape[-1]
    is_ragged = x.is_ragged or y.is_ragged

    def ordered(side: Samples) -> Tensor:
        """`[..., L, P]`, with the padding last."""
        places = widened(projections).mT @ widened(side.tensors[0]).mT
        if not is_ragged:
            return places.sort().values
        present = side.present[..., None, :]
        return torch.where(present, torch.where(present, places, torch.inf).sort().values, 0)

    if rows == columns and not is_ragged:
        sides = each_side(x, y, lambda side: ordered(side).flatten(-2))
        return vectors(_transport_along_lines, *sides, 1 / (rows * lines), p)

    def distance(a: Parts, b: Parts) -> Tensor:
        *places, masses = _quantile_steps(a[1].long()[..., None], b[1].long()[..., None], rows, columns)
        u, v = (tiles.take(side[0], index, 0, 1) for side, index in zip((a, b), places, strict=True))
        return (((u - v).square() if p == 2 else (u - v).abs()).mean(-2) * masses).sum(-1)

    return tiled(
        x,
        y,
        lambda side: (ordered(side), side.present.sum(-1)),
        distance,
        2 * lines * (rows + columns),
        rooted(p == 1),
    )
