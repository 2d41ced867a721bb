"""Kernels

Similarities: a larger value means more alike. δ = x − y, and `gamma=None` means 1/D.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..formula.vocabulary import with_derivative
from ..streaming.inputs import widened
from .bits import Bits
from .boolean import counts
from .entry import FINITE_POSITIVE, NONNEGATIVE, POSITIVE, Domain, Parameter, in_sklearn, kernel
from .histogram import chi_square
from .terms import bounded, length, moderating, nonnegative, ratio, root_distributions
from .vector import manhattan, sqeuclidean, typical

GAMMA = Parameter("gamma", "real", "Scales the dot product; None means 1/D.")
DECAY = replace(GAMMA, doc="The rate of decay; None means 1/D.", domain=NONNEGATIVE)
COEF0 = Parameter("coef0", "real", "Added to the scaled dot product.", 1.0)
LENGTH_SCALE = Parameter("length_scale", "scale", "One length, or one for each feature.", 1.0, POSITIVE)


def _in_gaussian_process(call: str) -> str:
    return f"sklearn.gaussian_process.kernels.{call}(x1, x2)"


def _or_default(gamma: Any, x: Any) -> Any:
    return 1 / x.shape[0] if gamma is None else gamma


def _in_lengths(x: Any, y: Any, length_scale: Any) -> Any:
    """The squared distance. Dividing before subtracting would lose digits far from the origin."""
    return ((x - y) / length_scale).square().sum()


@kernel(elsewhere=in_sklearn("linear_kernel"))
def linear(x: Any, y: Any) -> Any:
    """Linear kernel, `x·y`."""
    return (x * y).sum()


@kernel(
    Parameter("degree", "integer", "The power.", 3, Domain("at least 0", lambda degree: degree >= 0)),
    GAMMA,
    COEF0,
    aliases=("poly",),
    elsewhere=in_sklearn("polynomial_kernel"),
)
def polynomial(x: Any, y: Any, degree: int, gamma: Any, coef0: Any) -> Any:
    """Polynomial kernel, `(gamma·x·y + coef0)^degree`."""
    return (_or_default(gamma, x) * linear(x, y) + coef0) ** degree


@kernel(GAMMA, COEF0, elsewhere=in_sklearn("sigmoid_kernel"))
def sigmoid(x: Any, y: Any, gamma: Any, coef0: Any) -> Any:
    """Sigmoid kernel, `tanh(gamma·x·y + coef0)`."""
    return (_or_default(gamma, x) * linear(x, y) + coef0).tanh()


@kernel(
    DECAY,
    Parameter("length_scale", "scale", "In place of gamma.", None, POSITIVE, True, True),
    elsewhere=in_sklearn("rbf_kernel"),
)
def rbf(x: Any, y: Any, gamma: Any, length_scale: Any) -> Any:
    """Gaussian kernel, `exp(−gamma·‖δ‖²)` or `exp(−½‖δ/length_scale‖²)`."""
    if length_scale is None:
        return torch.exp(-_or_default(gamma, x) * sqeuclidean(x, y))
    if gamma is not None:
        raise TypeError("rbf takes gamma or length_scale, not both")
    return torch.exp(-0.5 * _in_lengths(x, y, length_scale))


@kernel(DECAY, elsewhere=in_sklearn("laplacian_kernel"))
def laplacian(x: Any, y: Any, gamma: Any) -> Any:
    """Laplacian kernel, `exp(−gamma·Σ|δ|)`."""
    return torch.exp(-_or_default(gamma, x) * manhattan(x, y))


@kernel(name="cosine_similarity", aliases=("cosine_kernel",), elsewhere=in_sklearn("cosine_similarity"))
def cosine(x: Any, y: Any) -> Any:
    """Cosine similarity, `x·y/(‖x‖‖y‖)`.

    A zero vector gives 0.
    """
    return bounded(linear(ratio(x, length(x)), ratio(y, length(y))), -1, 1)


@kernel(elsewhere=in_sklearn("additive_chi2_kernel"))
def additive_chi2(x: Any, y: Any) -> Any:
    """Additive χ² kernel, `−Σδ²/(x + y)`.

    A term 0/0 is 0. A negative value raises.
    """
    return 0 - chi_square(*nonnegative(x, y))


@kernel(replace(DECAY, doc="The rate of decay.", default=1.0), elsewhere=in_sklearn("chi2_kernel"))
def chi2(x: Any, y: Any, gamma: Any) -> Any:
    """Exponential χ² kernel, `exp(−gamma·Σδ²/(x + y))`.

    A term 0/0 is 0. A negative value raises.
    """
    return torch.exp(-gamma * chi_square(*nonnegative(x, y)))


@kernel(
    LENGTH_SCALE,
    Parameter("alpha", "real", "The larger, the nearer to a Gaussian.", 1.0, FINITE_POSITIVE),
    elsewhere=_in_gaussian_process("RationalQuadratic(length_scale, alpha)"),
)
def rational_quadratic(x: Any, y: Any, length_scale: Any, alpha: Any) -> Any:
    """Rational quadratic kernel, `(1 + ‖δ/length_scale‖²/(2·alpha))^−alpha`."""
    return torch.exp(-alpha * (_in_lengths(x, y, length_scale) * (0.5 / alpha)).log1p())


SMOOTHNESSES = Domain("0.5, 1.5, 2.5 or inf", lambda nu: nu in (0.5, 1.5, 2.5, math.inf))


@kernel(
    LENGTH_SCALE,
    Parameter("nu", "option", "The smoothness.", 1.5, SMOOTHNESSES),
    elsewhere=_in_gaussian_process("Matern(length_scale, nu=nu)"),
)
def matern(x: Any, y: Any, length_scale: Any, nu: float) -> Any:
    """Matérn kernel, `exp(−s)` times 1, `1 + s` or `1 + s + s²/3` for `nu` = 0.5, 1.5 or 2.5.

    Here `s = √(2·nu)·‖δ/length_scale‖`. `nu=inf` is the Gaussian kernel.
    """
    if nu == math.inf:
        return rbf(x, y, None, length_scale)
    # Beyond the clamp the kernel is 0, and its polynomial would make an infinite distance NaN.
    squared = (2 * nu * _in_lengths(x, y, length_scale)).clamp(max=1e6)
    s = squared.sqrt()
    # Each kernel's slope in s² is the previous kernel. Differentiating through the root would lose the
    # curvature at zero.
    rough = torch.exp(-s)
    once = with_derivative(((1 + s) * rough).clamp(max=1), of=squared, slope=rough * -0.5)
    twice = ((1 + s + squared * (1 / 3)) * rough).clamp(max=1)
    return {0.5: rough, 1.5: once, 2.5: with_derivative(twice, of=squared, slope=once * (-1 / 6))}[nu]


def _with_split_period(x1: Tensor, x2: Tensor | None, length_scale: Any, period: Any) -> tuple[Any, ...]:
    """The period, and the same as two parts that float32 holds, since it is taken many times over.
    Then a centre of the samples, if the period may have a gradient."""
    whole, centre = (widened(period.detach()), typical(x1)) if isinstance(period, Tensor) else (period, 0.0)
    # The sum rounds away all but 23 bits of the smaller term.
    high = ((whole + whole * 2.0**-30) - whole) * 2.0**30
    return x1, x2, length_scale, period, high, whole - high, centre


PERIOD = Parameter("period", "scale", "One period, or one for each feature.", 1.0, FINITE_POSITIVE)


@kernel(
    LENGTH_SCALE,
    PERIOD,
    prepare=_with_split_period,
    prepared=(LENGTH_SCALE, PERIOD, *(Parameter("period", "scale", "Derived from it."),) * 3),
    elsewhere=_in_gaussian_process("ExpSineSquared(length_scale, period)") + "  # for D = 1",
)
def periodic(x: Any, y: Any, length_scale: Any, period: Any, high: Any, low: Any, centre: Any) -> Any:
    """Periodic kernel, `exp(−2Σsin²(πδ/period)/length_scale²)`.

    In float32 it keeps its accuracy up to about 10⁸ periods from the origin.
    """

    def angle(v: Any) -> Any:
        # The remainder is exact, so an offset costs no digits.
        rest, rate, lost = v.fmod(period), 2 * math.pi / period, (high - period) + low
        # A common phase has no effect, but its slope by the period would cancel between the two sides.
        return with_derivative((rest - (v - rest) * (lost / period)) * rate, of=(v - centre) * rate, slope=1)

    a, b = angle(x), angle(y)
    return torch.exp(
        -0.5 * (_in_lengths(a.cos(), b.cos(), length_scale) + _in_lengths(a.sin(), b.sin(), length_scale))
    )


@kernel()
def histogram_intersection(x: Any, y: Any) -> Any:
    """Histogram intersection, `Σmin(x, y)`.

    A negative value raises. A tie halves the gradient.
    """
    x, y = nonnegative(x, y)
    # This minimum is one instruction, but drops a NaN of x.
    smaller = with_derivative(torch.where(x < y, x, y), of=torch.minimum(x, y), slope=1)
    return smaller.sum() + torch.where(x.isnan().any(), math.nan, 0)


@kernel()
def bhattacharyya(x: Any, y: Any) -> Any:
    """Bhattacharyya coefficient, `Σ√(pq)` for the samples scaled to sum to 1.

    A negative value or a row of zeros raises.
    """
    return bounded(linear(*root_distributions(x, y)), high=1)


@kernel(takes_bits=True)
def tanimoto(x: Any, y: Any) -> Any:
    """Tanimoto similarity, `x·y/(‖x‖² + ‖y‖² − x·y)`, which for bits is 1 − Jaccard.

    Two zero vectors give 1. The samples may be `PackedBits`.
    """
    if isinstance(x, Bits):
        tally = counts(x, y)
        return ratio(tally.a, tally.a + tally.unequal, 1)
    s, t = moderating(x), moderating(y)
    x, y = x * s, y * t
    product, squares = linear(x, y), linear(x, x) * (t * (1 / s)) + linear(y, y) * (s * (1 / t))
    return bounded(ratio(product, squares - product, 1), -1 / 3, 1)
