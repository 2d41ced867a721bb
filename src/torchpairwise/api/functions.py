"""The named functions."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .operators import call


def euclidean_distances(x1: Any, x2: Any = None, *, w: Any = None) -> Tensor:
    return call("euclidean_distances", x1, x2, w)


def sqeuclidean_distances(x1: Any, x2: Any = None, *, w: Any = None) -> Tensor:
    return call("sqeuclidean_distances", x1, x2, w)


def manhattan_distances(x1: Any, x2: Any = None, *, w: Any = None) -> Tensor:
    return call("manhattan_distances", x1, x2, w)


def chebyshev_distances(x1: Any, x2: Any = None, *, w: Any = None) -> Tensor:
    return call("chebyshev_distances", x1, x2, w)


def cosine_distances(x1: Any, x2: Any = None, *, w: Any = None) -> Tensor:
    return call("cosine_distances", x1, x2, w)


def canberra_distances(x1: Any, x2: Any = None, *, w: Any = None) -> Tensor:
    return call("canberra_distances", x1, x2, w)


def linear_kernel(x1: Any, x2: Any = None) -> Tensor:
    return call("linear_kernel", x1, x2)


def rbf_kernel(x1: Any, x2: Any = None, gamma: Any = None, *, length_scale: Any = None) -> Tensor:
    return call("rbf_kernel", x1, x2, gamma, length_scale)


def matern_kernel(x1: Any, x2: Any = None, length_scale: Any = 1.0, nu: float = 1.5) -> Tensor:
    return call("matern_kernel", x1, x2, length_scale, nu)
