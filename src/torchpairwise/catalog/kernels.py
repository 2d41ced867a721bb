"""Kernels between vectors."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..formula.vocabulary import with_derivative
from .entry import POSITIVE, Domain, Metric, Parameter
from .vector import sqeuclidean

GAMMA = Parameter("gamma", "real", "The inverse scale; None means 1/D.")
LENGTH_SCALE = Parameter("length_scale", "scale", "One length, or one for each feature.", 1.0, POSITIVE)
NU = Parameter(
    "nu",
    "option",
    "The smoothness.",
    1.5,
    Domain("0.5, 1.5, 2.5 or inf", lambda nu: nu in (0.5, 1.5, 2.5, math.inf)),
)


def linear(x: Any, y: Any) -> Any:
    return (x * y).sum()


def _in_lengths(x: Any, y: Any, length_scale: Any) -> Any:
    """The squared distance. Dividing before subtracting would lose digits far from the origin."""
    return ((x - y) / length_scale).square().sum()


def rbf(x: Any, y: Any, gamma: Any = None, length_scale: Any = None) -> Any:
    if length_scale is None:
        return torch.exp(-(1 / x.shape[0] if gamma is None else gamma) * sqeuclidean(x, y))
    if gamma is not None:
        raise TypeError("rbf takes gamma or length_scale, not both")
    return torch.exp(-0.5 * _in_lengths(x, y, length_scale))


def matern(x: Any, y: Any, length_scale: Any, nu: float) -> Any:
    if nu == math.inf:
        return rbf(x, y, None, length_scale)
    # Beyond the clamp the kernel is 0, and its polynomial would make an infinite distance NaN.
    squared = (2 * nu * _in_lengths(x, y, length_scale)).clamp(max=1e6)
    s = squared.sqrt()
    # Each kernel's slope in s² is the previous kernel. Differentiating through the root would lose the
    # curvature at zero.
    rough = torch.exp(-s)
    once = with_derivative((1 + s) * rough, of=squared, slope=rough * -0.5)
    twice = with_derivative((1 + s + squared * (1 / 3)) * rough, of=squared, slope=once * (-1 / 6))
    return {0.5: rough, 1.5: once, 2.5: twice}[nu].clamp(max=1)


ENTRIES = (
    Metric("linear", "linear_kernel", linear, "kernel"),
    Metric(
        "rbf",
        "rbf_kernel",
        rbf,
        "kernel",
        (GAMMA, Parameter("length_scale", "scale", "In place of gamma.", None, POSITIVE, True, True)),
    ),
    Metric("matern", "matern_kernel", matern, "kernel", (LENGTH_SCALE, NU)),
)
