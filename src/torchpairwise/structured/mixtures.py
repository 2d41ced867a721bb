"""Comparisons of Gaussian mixtures, from those of their components.

A mixture is its weights `[..., K]`, which are 0 for padding, its means and its covariances.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..formula.graph import PAIR
from ..streaming import terms
from ..streaming.expression import Expression
from ..streaming.inputs import widened
from . import matrices, transport
from .samples import Parts, Samples, checked, debiased, rooted, settled, tiled

# Whether two mixtures are equal is told by this many parts.
_IDENTITY = 3


def _weights(side: Samples) -> Tensor:
    weights = torch.where(side.present, widened(side.tensors[2]), 0)
    weights = torch.where(weights.isnan(), 1, weights)
    holds = ((weights >= 0) & (weights < math.inf)).all(-1) & (weights > 0).any(-1)
    weights = checked(weights, holds, f"the weights of {side.name} must be finite, at least 0 and not all 0")
    return weights / weights.sum(-1, keepdim=True)


def _elements(x: Samples, y: Samples) -> int:
    return 4 * x.tensors[1].shape[-3:].numel() * y.present.shape[-1]


def _densities(side: Samples) -> Parts:
    return _weights(side), widened(side.tensors[0]), matrices.definite(side.tensors[1], side)


def _log_normal(m: Tensor, A: Tensor, n: Tensor, B: Tensor) -> Tensor:
    """`[..., K, L]`: the logarithm of the integral of each product of two components."""
    factor = matrices.cholesky(A.unsqueeze(-3) + B.unsqueeze(-4))
    gaps = torch.linalg.solve_triangular(factor, (m.unsqueeze(-2) - n.unsqueeze(-3))[..., None], upper=False)
    return -(gaps.square().sum((-2, -1)) + m.shape[-1] * math.log(2 * math.pi)) / 2 - matrices.half_logdet(
        factor
    )


def _log_overlap(a: Parts, b: Parts, chunk: int) -> Tensor:
    bands, strips = (
        list(zip(side[1].split(chunk, -2), side[2].split(chunk, -3), strict=True)) for side in (a, b)
    )
    logarithms = torch.cat([torch.cat([_log_normal(*p, *q) for q in strips], -1) for p in bands], -2)
    # The weights stay outside the exponential, so that one of 0 has its gradient.
    weights = a[0][..., None] * b[0][..., None, :]
    shift = torch.where(weights > 0, logarithms.detach(), -math.inf).amax((-2, -1), True).nan_to_num()
    return (weights * (logarithms - shift).clamp(max=700).exp()).sum((-2, -1)).log() + shift[..., 0, 0]


def _overlap(a: Parts, b: Parts, chunk: int) -> Tensor:
    return _log_overlap(a, b, chunk).exp()


def overlap(x: Samples, y: Samples, chunk: int) -> Expression:
    return tiled(x, y, _densities, _overlap, _elements(x, y), options={"chunk": chunk})


def _of_overlaps(
    x: Samples, y: Samples, function: Callable[..., Tensor], finish: Callable[[Tensor], Tensor], chunk: int
) -> Expression:
    return debiased(
        x, y, _densities, function, _elements(x, y), finish, identity=_IDENTITY, options={"chunk": chunk}
    )


def l2(x: Samples, y: Samples, squared: bool, chunk: int) -> Expression:
    return _of_overlaps(x, y, _overlap, lambda gap: rooted(squared)(-2 * gap), chunk)


def cauchy_schwarz(x: Samples, y: Samples, chunk: int) -> Expression:
    return _of_overlaps(x, y, _log_overlap, lambda gap: settled(-gap), chunk)


def _components(side: Samples) -> Parts:
    return _weights(side), *matrices.gaussians(side)


def _costs(a: Parts, b: Parts) -> Tensor:
    """`[..., K, L]`."""
    axis = a[0].ndim
    rows, columns = [part.unsqueeze(axis) for part in a[1:]], [part.unsqueeze(axis - 1) for part in b[1:]]
    return settled(matrices.squared_wasserstein(rows, columns))


def wasserstein(x: Samples, y: Samples, squared: bool) -> Expression:
    def distance(a: Parts, b: Parts) -> Tensor:
        return transport.exact(_costs(a, b), a[0], b[0])

    return tiled(x, y, _components, distance, _elements(x, y), rooted(squared), identity=_IDENTITY)


def _entropic(a: Parts, b: Parts, regularization: Any, steps: int | None) -> Tensor:
    scale = regularization[..., None, None] if isinstance(regularization, Tensor) else regularization
    cost: Tensor = regularization * transport.entropic(
        terms.tensor(_costs(a, b) / scale, PAIR), a[0], b[0], steps
    )
    return cost


def entropic(x: Samples, y: Samples, regularization: Any, steps: int | None) -> Expression:
    options = {"regularization": regularization, "steps": steps}
    return tiled(x, y, _components, _entropic, _elements(x, y), options=options)


def sinkhorn(x: Samples, y: Samples, regularization: Any, steps: int | None) -> Expression:
    options = {"regularization": regularization, "steps": steps}
    return debiased(x, y, _components, _entropic, _elements(x, y), identity=_IDENTITY, options=options)
