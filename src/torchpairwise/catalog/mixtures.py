"""Gaussian mixtures

A mixture is K means `[K, D]`, covariances `[K, D, D]` and weights `[K]`, which are at least 0 and get
normalised. The two sides may differ in K. `C` is the squared 2-Wasserstein distance between two components,
which allows singular covariances; the overlap `K` needs definite ones.
"""

from __future__ import annotations

from typing import Any

from ..streaming.expression import Expression
from ..structured import mixtures
from ..structured.samples import Samples
from .entry import Parameter
from .families import AT_LEAST_ONE, MAX_ITER, REGULARIZATION, SQUARED, Family, chunk_size, lengths

MIXTURES = Family(
    "mixture",
    {"mean": "KD", "covariance": "KDD", "weights": "K"},
    "K",
    (*lengths("components"), chunk_size(8)),
    ("means", "covariances", "weights"),
)

COMPONENT_CHUNK_SIZE = Parameter(
    "component_chunk_size", "integer", "A tile has at most this many components a side.", 32, AT_LEAST_ONE
)


@MIXTURES.entry(COMPONENT_CHUNK_SIZE, role="kernel", suffix="_kernel")
def gaussian_mixture_overlap(x: Samples, y: Samples, chunk: int) -> Expression:
    """The integral of the product of two densities, `K = Σaᵢbⱼ·N(μᵢ; νⱼ, Σᵢ + Λⱼ)`."""
    return mixtures.overlap(x, y, chunk)


@MIXTURES.entry(SQUARED, COMPONENT_CHUNK_SIZE)
def gaussian_mixture_l2(x: Samples, y: Samples, squared: bool, chunk: int) -> Expression:
    """L2 distance between the densities, `√(K(p, p) + K(q, q) − 2K(p, q))`."""
    return mixtures.l2(x, y, squared, chunk)


@MIXTURES.entry(COMPONENT_CHUNK_SIZE, suffix="_divergences")
def gaussian_mixture_cauchy_schwarz(x: Samples, y: Samples, chunk: int) -> Expression:
    """Cauchy-Schwarz divergence, `−log(K(p, q)/√(K(p, p)·K(q, q)))`.

    It stays finite where the overlap underflows.
    """
    return mixtures.cauchy_schwarz(x, y, chunk)


@MIXTURES.entry(SQUARED, elsewhere="ot.gmm.gmm_ot_loss(m, n, A, B, a, b)  # squared")
def gaussian_mixture_wasserstein(x: Samples, y: Samples, squared: bool) -> Expression:
    """Mixture Wasserstein distance, `√min Σπᵢⱼ·Cᵢⱼ`.

    It needs the `transport` extra.
    """
    return mixtures.wasserstein(x, y, squared)


@MIXTURES.entry(REGULARIZATION, MAX_ITER, suffix="_costs")
def gaussian_mixture_entropic_transport(
    x: Samples, y: Samples, regularization: Any, max_iter: int | None
) -> Expression:
    """Entropic transport cost, `F = min Σπᵢⱼ·Cᵢⱼ + ε·KL(π, a⊗b)`.

    That of a mixture with itself is at least 0, and seldom 0.
    """
    return mixtures.entropic(x, y, regularization, max_iter)


@MIXTURES.entry(REGULARIZATION, MAX_ITER, suffix="_divergences")
def gaussian_mixture_sinkhorn(
    x: Samples, y: Samples, regularization: Any, max_iter: int | None
) -> Expression:
    """Sinkhorn divergence, `F(p, q) − F(p, p)/2 − F(q, q)/2` of the entropic cost, with no clamp."""
    return mixtures.sinkhorn(x, y, regularization, max_iter)
