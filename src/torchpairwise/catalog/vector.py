"""Vector distances

Samples x and y have D features, and δ = x − y. With `w`, each term of a sum is multiplied by its weight.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..formula.vocabulary import require, weighted_norm
from ..streaming.inputs import widened
from .entry import (
    FINITE_POSITIVE,
    POSITIVE,
    SOME_WEIGHTS,
    WEIGHTS,
    Domain,
    Parameter,
    distance,
    in_scipy,
    in_sklearn,
)
from .terms import bounded, centred, infinite_where, length, moderating, ratio, weighted


@distance(WEIGHTS, aliases=("l2",), elsewhere=in_scipy("euclidean"))
def euclidean(x: Any, y: Any, w: Any = None) -> Any:
    """Euclidean distance, `√Σδ²`."""
    return length(x - y, w)


@distance(WEIGHTS, elsewhere=in_scipy("sqeuclidean"))
def sqeuclidean(x: Any, y: Any, w: Any = None) -> Any:
    """Squared Euclidean distance, `Σδ²`."""
    return weighted((x - y).square(), w).sum()


@distance(WEIGHTS, aliases=("l1", "cityblock"), elsewhere=in_scipy("cityblock"))
def manhattan(x: Any, y: Any, w: Any = None) -> Any:
    """Manhattan distance, `Σ|δ|`."""
    return weighted((x - y).abs(), w).sum()


@distance(WEIGHTS, aliases=("linf",), elsewhere=in_scipy("chebyshev"))
def chebyshev(x: Any, y: Any, w: Any = None) -> Any:
    """Chebyshev distance, `max|δ|`.

    With `w`, the maximum is over the features of positive weight. Ties share the gradient.
    """
    # A product, since a selection would drop the NaN of an unweighted feature.
    return weighted(x - y, None if w is None else w > 0).abs().amax()


ORDER = Parameter("p", "exponent", "The order of the norm.", 2.0, Domain("at least 0", lambda p: p >= 0))


@distance(ORDER, WEIGHTS, aliases=("lp",), elsewhere="torch.cdist(x1, x2, p)")
def minkowski(x: Any, y: Any, p: Any, w: Any) -> Any:
    """Minkowski distance, `(Σ|δ|^p)^(1/p)`.

    `p=inf` is Chebyshev's, and `p=0` counts the differences and takes no weights. A tensor `p` must be
    finite and positive.
    """
    if not isinstance(p, float):
        p = require(p, FINITE_POSITIVE.holds(p), "a tensor p must be finite and positive; pass a number")
    elif p == 0:
        if w is not None:
            raise ValueError("p must be positive when w is given, got 0; use hamming for a weighted count")
        return (x - y).abs().sign().sum()
    elif p in (1, math.inf):
        return (manhattan if p == 1 else chebyshev)(x, y, w)
    return weighted_norm(x - y, 1 if w is None else w, p)


@distance(
    replace(ORDER, domain=POSITIVE),
    replace(WEIGHTS, keyword_only=False, extended=False),
    elsewhere='scipy.spatial.distance.cdist(x1, x2, "minkowski", p=p, w=w)',
)
def wminkowski(x: Any, y: Any, p: Any, w: Any) -> Any:
    """Weighted Minkowski distance, `(Σw|δ|^p)^(1/p)`.

    `p=inf` is the largest `|δ|` of positive weight.
    """
    return minkowski(x, y, p, w)


def _samples_for_estimate(name: str, x1: Tensor, x2: Tensor | None, least: int) -> Tensor:
    if x2 is not None:
        raise ValueError(
            f"{name} is required when x2 is given, since an estimate would make each distance depend on the "
            f"other samples; compute {name} from your reference data"
        )
    if 0 < x1.shape[-2] < least:
        raise ValueError(f"estimating {name} takes at least {least} samples, got {x1.shape[-2]}; pass {name}")
    return widened(x1.detach())


def _with_deviations(x1: Tensor, x2: Tensor | None, variances: Tensor | None) -> tuple[Any, ...]:
    if variances is None:
        samples = _samples_for_estimate("V", x1, x2, 2)
        variances = samples.var(-2) if samples.numel() else samples.sum(-2) + 1
    # The variance of float32 samples may be out of their range, but its root is not.
    return x1, x2, widened(variances).sqrt()


VARIANCES = Domain("positive (a constant feature has variance 0)", POSITIVE.holds)


@distance(
    Parameter("V", "weights", "The variance of each feature.", domain=VARIANCES),
    prepare=_with_deviations,
    elsewhere='scipy.spatial.distance.cdist(x1, x2, "seuclidean", V=V)',
)
def seuclidean(x: Any, y: Any, deviations: Any) -> Any:
    """Standardised Euclidean distance, `√Σδ²/V`.

    Without `x2`, `V` defaults to the sample variance (ddof 1) of each batch item, which has no gradient.
    """
    return length((x - y) / deviations)


def typical(samples: Tensor) -> Tensor:
    """A centre `[..., D]` that no outlier or NaN moves."""
    if samples.shape[-2] == 0:
        return widened(samples.detach()).sum(-2)
    spread = torch.arange(15, device=samples.device) * samples.shape[-2] // 15
    some = widened(samples.detach().index_select(-2, spread))
    return some.nanmedian(-2).values.nan_to_num(0, 0, 0)


def _with_products(x1: Tensor, x2: Tensor | None, inverse: Tensor | None) -> tuple[Any, ...]:
    """Each sample beside its product with VI. A factor of VI would fail on a singular one."""
    features = x1.shape[-1]
    identity = widened(torch.eye(features, device=x1.device))
    if inverse is None:
        samples = _samples_for_estimate("VI", x1, x2, features + 1)
        samples = samples - samples.mean(-2, keepdim=True)
        covariance = samples.mT @ samples / (x1.shape[-2] - 1) if x1.shape[-2] else identity
        # Judged on the correlations, so that the features' units do not matter.
        spread = covariance.diagonal(0, -2, -1).sqrt()
        scales = spread[..., None] * spread[..., None, :]
        factor, failed = torch.linalg.cholesky_ex(covariance / scales)
        root = torch.linalg.solve_triangular(factor, identity.expand_as(factor), upper=False)
        inverse = root.mT @ root
        valid = inverse.abs().amax((-2, -1)) * torch.finfo(inverse.dtype).eps * features < 1e-2
        inverse, valid = inverse / scales, valid & (failed == 0)
    else:
        rounding = torch.finfo(inverse.dtype if inverse.is_floating_point() else torch.float64).eps
        inverse = widened(inverse)
        inverse = (inverse + inverse.mT) / 2
        fixed = inverse.detach()
        slack = 4 * rounding * fixed.abs().sum(-1).amax(-1) + torch.finfo(fixed.dtype).tiny
        valid = torch.linalg.cholesky_ex(fixed + slack[..., None, None] * identity).info == 0
    # Products of samples far from the origin would cancel.
    centre = typical(x1 if x2 is None else x2)[..., None, :]
    sides = [None if x is None else (x, (widened(x) - centre) @ inverse) for x in (x1, x2)]
    return *sides, valid


@distance(
    Parameter("VI", "matrix", "The inverse covariance, positive semi-definite."),
    prepare=_with_products,
    prepared=(Parameter("valid", "real", "Whether VI is positive semi-definite."),),
    elsewhere='scipy.spatial.distance.cdist(x1, x2, "mahalanobis", VI=VI)',
)
def mahalanobis(x: Any, y: Any, valid: Any) -> Any:
    """Mahalanobis distance, `√(δᵀ·VI·δ)`.

    Without `x2`, `VI` defaults to the inverse sample covariance of each batch item, which has no gradient
    and needs more samples than features.
    """
    message = (
        "VI must be finite and positive semi-definite; if it was estimated, x1 has a NaN or dependent "
        "features, so pass VI=torch.linalg.pinv(covariance)"
    )
    return ((require(x[0], valid != 0, message) - y[0]) * (x[1] - y[1])).sum().clamp(min=0).sqrt()


def _between_units(x: Any, y: Any, w: Any) -> Any:
    """1 − cos as half a squared distance, which does not cancel."""
    return bounded(sqeuclidean(x, y, w) * 0.5, high=2)


@distance(SOME_WEIGHTS, takes_diagonal=True, elsewhere=in_sklearn("cosine_distances"))
def cosine(x: Any, y: Any, w: Any, diagonal: Any) -> Any:
    """Cosine distance, `1 − x·y/(‖x‖‖y‖)`.

    A zero vector is at distance 1 from everything, but the diagonal of a self-comparison is 0.
    """
    a, b = length(x, w), length(y, w)
    return torch.where(a.sign() * b.sign() == 0, 1 - diagonal, _between_units(ratio(x, a), ratio(y, b), w))


@distance(SOME_WEIGHTS, elsewhere=in_scipy("correlation"))
def correlation(x: Any, y: Any, w: Any) -> Any:
    """Correlation distance, the cosine distance of `x − mean(x)` and `y − mean(y)`.

    With `w` the means are weighted too. A constant row gives NaN.
    """
    x, y = centred(x, w), centred(y, w)
    return _between_units(x / length(x, w), y / length(y, w), w)


@distance()
def angular(x: Any, y: Any) -> Any:
    """The angle in radians, `2·atan2(‖u − v‖, ‖u + v‖)` for the unit vectors u and v.

    A zero vector raises.
    """
    advice = "has a zero vector, which has no direction; drop it or use cosine"
    u, v = (z / require(length(z), length(z) != 0, f"{name} {advice}") for z, name in ((x, "x1"), (y, "x2")))
    # Written as a difference, the sum runs as a matrix product too.
    return 2 * torch.atan2(length(u - v), length(u - (-v)))


@distance(WEIGHTS, elsewhere=in_scipy("canberra"))
def canberra(x: Any, y: Any, w: Any) -> Any:
    """Canberra distance, `Σ|δ|/(|x| + |y|)`.

    A term 0/0 is 0.
    """
    return weighted(ratio((x - y).abs(), x.abs() + y.abs()), w).sum()


@distance(SOME_WEIGHTS, elsewhere=in_scipy("braycurtis"))
def braycurtis(x: Any, y: Any, w: Any) -> Any:
    """Bray-Curtis dissimilarity, `Σ|δ|/Σ|x + y|`.

    Two zero vectors give NaN.
    """
    total = weighted((x + y).abs(), w).sum()
    return infinite_where(total == 0, manhattan(x, y, w) / total)


@distance()
def lorentzian(x: Any, y: Any) -> Any:
    """Lorentzian distance, `Σlog(1 + |δ|)`."""
    return (x - y).abs().log1p().sum()


@distance(features=2, elsewhere=in_sklearn("haversine_distances"))
def haversine(x: Any, y: Any) -> Any:
    """Great-circle distance on the unit sphere, `2·asin√(sin²(δ₀/2) + cos x₀·cos y₀·sin²(δ₁/2))`.

    A sample is (latitude, longitude) in radians.
    """
    (a, b), (c, d), cosines = (x[0] * 0.5, y[0] * 0.5), (x[1] * 0.5, y[1] * 0.5), x[0].cos() * y[0].cos()
    near = (a - b).sin().square() + cosines * (c - d).sin().square()
    # 1 - near, without its cancellation at the antipode. Only absolute accuracy counts here, so the sines
    # and cosines can be each sample's own.
    sine, cosine = a.sin() * b.cos() + a.cos() * b.sin(), c.cos() * d.cos() + c.sin() * d.sin()
    far = sine.square() + cosines * cosine.square()
    return 2 * torch.atan2(near.clamp(min=0).sqrt(), far.clamp(min=0).sqrt())


@distance(
    symmetric=False,
    elsewhere="pytorch_metric_learning.distances.SNRDistance(normalize_embeddings=False)(x1, x2)",
)
def snr(x: Any, y: Any) -> Any:
    """Noise-to-signal ratio, `Var(y − x)/Var(x)`.

    A constant x gives inf, or NaN against a constant y.
    """
    x, y = centred(x), centred(y)
    # A norm cannot overflow, but its square has no curvature at 0.
    plain, rescaled = sqeuclidean(x, y) / x.square().sum(), (euclidean(x, y) / length(x)).square()
    return infinite_where(length(x) == 0, torch.where(moderating(x) == 1, plain, rescaled))


@distance(
    Parameter("squared", "flag", "Leave out the root.", False),
    elsewhere=in_sklearn("nan_euclidean_distances"),
)
def nan_euclidean(x: Any, y: Any, squared: bool) -> Any:
    """Euclidean distance with missing values, `√(D/shared·Σδ²)` over the features that are NaN in neither.

    No shared feature gives NaN. An infinite value raises.
    """
    advice = "has an infinite value; mark a missing one with NaN"
    x, y = (require(v, ~v.isinf(), f"{name} {advice}") for v, name in ((x, "x1"), (y, "x2")))
    shared = ((x == x) & (y == y)).sum()
    total = torch.where(x - y == x - y, x - y, 0).square().sum()
    scale = x.shape[0] / shared
    return torch.where(shared == 0, math.nan, total * scale if squared else total.sqrt() * scale.sqrt())
