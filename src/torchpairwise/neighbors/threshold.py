"""A radius is compared with a distance as it is returned, though kernels hold distances more precisely."""

from __future__ import annotations

import math
import numbers
from typing import Any

import torch

from ..formula.tracer import structural


def as_radius(value: Any, name: str) -> float:
    if not isinstance(value, (int, float)) and hasattr(value, "shape"):
        value = value.item() if math.prod(value.shape) == 1 else f"an array {list(value.shape)}"
    if isinstance(value, bool) or not isinstance(value, (int, float, numbers.Real)):
        raise TypeError(f"{name} must be one number, got {value!r}; for a limit on each query, pass a mask")
    radius = float(value)
    if radius != radius:
        raise ValueError(f"{name} must be a number, got NaN")
    return radius


def _spacing(value: float, dtype: torch.dtype) -> float:
    """The distance between the numbers of `dtype` around `value`."""
    limits = torch.finfo(dtype)
    return math.ldexp(limits.eps, math.frexp(max(abs(value), limits.tiny))[1] - 1)


def _rounded(value: float, dtype: torch.dtype) -> float:
    spacing = _spacing(value, dtype)
    return round(value / spacing) * spacing


@structural
def largest_within(radius: float, dtype: torch.dtype, arithmetic: torch.dtype) -> float:
    """The largest number of the `arithmetic` that is at most `radius` once both are rounded to `dtype`."""
    if math.isinf(radius):
        return radius
    if not dtype.is_floating_point:
        return math.floor(radius)
    bound = _rounded(radius, dtype)
    if abs(bound) > torch.finfo(dtype).max:
        return math.copysign(math.inf, bound)
    halfway = bound + _spacing(math.nextafter(bound, math.inf), dtype) / 2
    return halfway if _rounded(halfway, dtype) == bound else halfway - _spacing(halfway, arithmetic)
