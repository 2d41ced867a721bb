"""Pieces that several formulas share. They work on the tracer's symbols."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..formula.vocabulary import require, with_derivative


def weighted(terms: Any, w: Any) -> Any:
    return terms if w is None else w * terms


def length(v: Any, w: Any = None) -> Any:
    return weighted(v.square(), w).sum().sqrt()


def moderating(v: Any) -> Any:
    """A power of two that keeps the squares of `v` within float32. It is 1 for all ordinary samples."""
    size = v.abs().amax()
    return torch.where(size > 2**32, 2.0**-80, torch.where((size > 0) & (size < 2**-32), 2.0**80, 1))


def ratio(numerator: Any, denominator: Any, otherwise: float = 0) -> Any:
    return torch.where(denominator != 0, numerator / denominator, otherwise)


def bounded(value: Any, low: Any = None, high: Any = None) -> Any:
    """Takes back what rounding put out of range. Unlike a clamp, it keeps the derivatives there."""
    return with_derivative(value.clamp(low, high), of=value, slope=1)


def with_slopes(value: Any, x: Any, by_x: Any, y: Any, by_y: Any) -> Any:
    """`value`, as a function of x and y with these derivatives."""
    return with_derivative(value, of=x, slope=by_x) + with_derivative(0, of=y, slope=by_y)


def infinite_where(condition: Any, value: Any) -> Any:
    """Infinite, with gradient 0, where `condition` holds. A NaN stays."""
    return torch.where(condition & (value == value), math.inf, value)


def centred(v: Any, w: Any = None) -> Any:
    # The first shift is exact, so a constant row becomes 0 and an offset costs no digits.
    v = v - (v if w is None else torch.where(w > 0, v, -math.inf)).amax().detach()
    return v - (v.mean() if w is None else (w * v).sum() / w.sum())


def nonnegative(x: Any, y: Any) -> list[Any]:
    """Like every check of the samples, this lets a NaN through to the results."""
    advice = "has a negative value, but this metric compares histograms; use clamp(min=0) or softmax"
    return [require(v, ~(v < 0), f"{name} {advice}") for v, name in ((x, "x1"), (y, "x2"))]


def positive(x: Any, y: Any) -> list[Any]:
    advice = "has a zero or negative value, but this metric takes the logarithm of each; add a small constant"
    return [require(v, ~(v <= 0), f"{name} {advice}") for v, name in ((x, "x1"), (y, "x2"))]


def masses(x: Any, y: Any) -> list[Any]:
    advice = "has a row of zeros, which is no distribution; drop the row or add a small constant"
    totals = [v.sum() for v in nonnegative(x, y)]
    return [require(v, v != 0, f"{name} {advice}") for v, name in zip(totals, ("x1", "x2"), strict=True)]


def distributions(x: Any, y: Any) -> list[Any]:
    return [v / mass for v, mass in zip((x, y), masses(x, y), strict=True)]


def root_distributions(x: Any, y: Any) -> list[Any]:
    return [p.sqrt() for p in distributions(x, y)]
