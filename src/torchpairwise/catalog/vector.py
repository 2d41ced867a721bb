"""Distances between vectors."""

from __future__ import annotations

from typing import Any

import torch

from .entry import WEIGHTS, Metric


def weighted(terms: Any, w: Any) -> Any:
    return terms if w is None else w * terms


def sqeuclidean(x: Any, y: Any, w: Any = None) -> Any:
    return weighted((x - y).square(), w).sum()


def euclidean(x: Any, y: Any, w: Any = None) -> Any:
    return sqeuclidean(x, y, w).sqrt()


def manhattan(x: Any, y: Any, w: Any = None) -> Any:
    return weighted((x - y).abs(), w).sum()


def chebyshev(x: Any, y: Any, w: Any = None) -> Any:
    return (x - y if w is None else torch.where(w > 0, x - y, 0)).abs().amax()


def cosine(x: Any, y: Any, w: Any = None) -> Any:
    # Half the squared distance between the unit vectors, which does not cancel as 1 - cos does.
    lengths = [weighted(v.square(), w).sum().sqrt() for v in (x, y)]
    units = [torch.where(length == 0, 0, v / length) for v, length in zip((x, y), lengths, strict=True)]
    missing = [torch.where(length == 0, 1, 0) for length in lengths]
    return ((sqeuclidean(*units, w) + (missing[0] + missing[1])) * 0.5).clamp(max=2)


def canberra(x: Any, y: Any, w: Any = None) -> Any:
    size = x.abs() + y.abs()
    return weighted(torch.where(size != 0, (x - y).abs() / size, 0), w).sum()


ENTRIES = (
    Metric("euclidean", "euclidean_distances", euclidean, "distance", (WEIGHTS,), ("l2",)),
    Metric("sqeuclidean", "sqeuclidean_distances", sqeuclidean, "distance", (WEIGHTS,)),
    Metric("manhattan", "manhattan_distances", manhattan, "distance", (WEIGHTS,), ("l1", "cityblock")),
    Metric("chebyshev", "chebyshev_distances", chebyshev, "distance", (WEIGHTS,), ("linf",)),
    Metric("cosine", "cosine_distances", cosine, "distance", (WEIGHTS,)),
    Metric("canberra", "canberra_distances", canberra, "distance", (WEIGHTS,)),
)
