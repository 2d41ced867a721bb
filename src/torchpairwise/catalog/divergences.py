"""Divergences

The conventions are those of the histogram distances. Logarithms are natural unless `base` is given. An
infinite pair has gradient 0.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from ..formula.vocabulary import with_derivative
from .entry import FINITE_POSITIVE, Domain, Parameter, distance
from .terms import bounded, distributions, infinite_where, positive, ratio, with_slopes
from .vector import sqeuclidean

divergence = functools.partial(distance, suffix="_divergences")

BASE = Parameter(
    "base",
    "real",
    "Of the logarithm; None means e.",
    domain=Domain("finite and greater than 1", lambda base: (base > 1) & (base < math.inf)),
)


def _in_base(nats: Any, base: Any) -> Any:
    return nats if base is None else nats * (1 / base.log())


def _with_logs(x: Any, y: Any) -> list[Any]:
    """p, q and their logarithms. An empty bin has no gradient, and 0 for a logarithm."""
    shares = [torch.where(p == 0, 0, p) for p in distributions(x, y)]
    return [*shares, *(torch.where(p == 0, 0, p.log()) for p in shares)]


def _shared_bins(p: Any, q: Any) -> Any:
    return ((p != 0) & (q != 0)).sum()


def _escapes(p: Any, q: Any) -> Any:
    """Whether p has mass where q has none."""
    return (p != 0).sum() > _shared_bins(p, q)


@distance(BASE, elsewhere="scipy.spatial.distance.jensenshannon(x, y, base)")
def jensenshannon(x: Any, y: Any, base: Any) -> Any:
    """Jensen-Shannon distance, `√(½KL(p, m) + ½KL(q, m))` with `m = (p + q)/2`."""
    p, q, log_p, log_q = _with_logs(x, y)
    # The floor spares each pair a test for bins that are empty in both.
    half_p, half_q = 0.5 * p, 0.5 * q
    m = half_p + torch.where(q == 0, 1e-37, half_q)
    r2 = ((half_p - half_q) / m).square()
    # The entropies cancel in a bin where p is near q, so a series takes over.
    series = r2 * (1 / 2 + r2 * (1 / 12 + r2 * (1 / 30 + r2 * (1 / 56 + r2 * (1 / 90)))))
    terms = torch.where(r2 < 1 / 200, m * series, (half_p * log_p + half_q * log_q) - m * m.log())
    terms = with_slopes(terms, half_p, log_p - m.log(), half_q, log_q - m.log())
    return _in_base(bounded(terms.sum(), 0, math.log(2)), base).sqrt()


@divergence(BASE, symmetric=False, elsewhere="scipy.stats.entropy(x, y, base)")
def kl(x: Any, y: Any, base: Any = None) -> Any:
    """Kullback-Leibler divergence, `Σp·log(p/q)`.

    A bin with p > 0 and q = 0 gives inf.
    """
    p, q, log_p, log_q = _with_logs(x, y)
    # The slopes are those of the term less p - q, which sums to nothing. They are exactly 0 where p = q.
    terms = with_slopes(p * (log_p - log_q), p, log_p - log_q, q, (q - p) * ratio(1, q))
    return infinite_where(_escapes(p, q), _in_base(bounded(terms.sum(), low=0), base))


@divergence(BASE, elsewhere="scipy.stats.entropy(x, y, base) + scipy.stats.entropy(y, x, base)")
def symmetric_kl(x: Any, y: Any, base: Any) -> Any:
    """Jeffreys divergence, `KL(p, q) + KL(q, p)`, not halved.

    A bin that is empty in just one gives inf.
    """
    p, q, log_p, log_q = _with_logs(x, y)
    unshared = (p != 0).sum() + (q != 0).sum() > 2 * _shared_bins(p, q)
    return infinite_where(unshared, _in_base(bounded(((p - q) * (log_p - log_q)).sum(), low=0), base))


@divergence(symmetric=False, elsewhere="scipy.stats.chisquare(p, q).statistic")
def pearson_chi2(x: Any, y: Any) -> Any:
    """Pearson's χ² divergence, `Σ(p − q)²/q`.

    A bin with p > 0 and q = 0 gives inf.
    """
    return _pearson(*distributions(x, y))


@divergence(symmetric=False, elsewhere="scipy.stats.chisquare(q, p).statistic")
def neyman_chi2(x: Any, y: Any) -> Any:
    """Neyman's χ² divergence, `Σ(p − q)²/p`.

    A bin with q > 0 and p = 0 gives inf.
    """
    return _pearson(*reversed(distributions(x, y)))


def _pearson(p: Any, q: Any) -> Any:
    # Unlike 1/q, this factor cannot overflow.
    return infinite_where(_escapes(p, q), ((p - q) * ratio(1, q.sqrt())).square().sum())


# Up to this order, q^(1-α) is finite for the smallest float32.
_LARGEST_SEPARABLE_ORDER = 1.8


def _separable_log_moment(p: Any, q: Any, log_p: Any, log_q: Any, alpha: float) -> Any:
    """`log Σp^α·q^(1-α)` from powers of each side alone."""

    def power(v: Any, log_v: Any, less_one: bool = False) -> Any:
        scaled = (1 - alpha) * log_v
        return torch.where(v == 0, -less_one, scaled.expm1() if less_one else scaled.exp())

    weights, near_one = torch.where(p == 0, 0, (alpha * log_p).exp()), abs(1 - alpha) < 0.2
    excess = (weights * (power(q, log_q, near_one) - power(p, log_p, near_one))).sum()
    if alpha > 1:
        return excess.log1p()
    moment = (weights * power(q, log_q)).sum()
    # The slope of the excess cancels where the samples barely overlap, and that of the moment near order 1.
    return with_derivative(-(-excess / moment).log1p(), of=excess if near_one else moment, slope=1 / moment)


def _log_moment(p: Any, q: Any, log_p: Any, log_q: Any, alpha: Any) -> Any:
    """The same for any order: a log-sum-exp, or `log1p` where that would cancel."""
    exponents = torch.where((p == 0) | (q == 0), -math.inf, (alpha - 1) * (log_p - log_q))
    rough = (log_p + exponents).logsumexp(0)
    excess = (p * exponents.expm1()).sum()
    return torch.where((rough.abs() < 1) & excess.isfinite(), excess.log1p(), rough)


@divergence(Parameter("alpha", "exponent", "The order.", 1.0, FINITE_POSITIVE), symmetric=False)
def renyi(x: Any, y: Any, alpha: Any) -> Any:
    """Rényi divergence, `log(Σp^α·q^(1−α))/(α − 1)`.

    `alpha=1` is the Kullback-Leibler divergence. Disjoint histograms give inf, and from `alpha=1` up so does
    a bin with p > 0 and q = 0.
    """
    p, q, log_p, log_q = _with_logs(x, y)
    if isinstance(alpha, float):
        if alpha in (1, 2):
            return kl(x, y) if alpha == 1 else _pearson(p, q).log1p()
        moment = _separable_log_moment if alpha <= _LARGEST_SEPARABLE_ORDER else _log_moment
        value = moment(p, q, log_p, log_q, alpha) * (1 / (alpha - 1))
        infinite = _escapes(p, q) if alpha > 1 else _shared_bins(p, q) == 0
    else:
        # At order 1 the quotient is 0/0, and its series in the cumulants of log(p/q) stands in.
        mean, step = (p * (log_p - log_q)).sum(), alpha - 1
        second, third = ((p * (log_p - log_q - mean) ** power).sum() for power in (2, 3))
        series = mean + step * (second / 2 + step * third / 6)
        value = torch.where(step.abs() < 1e-5, series, _log_moment(p, q, log_p, log_q, alpha) / step)
        infinite = torch.where(alpha >= 1, _escapes(p, q), _shared_bins(p, q) == 0)
    # At equal samples this has the same curvature, and a gradient of exactly 0.
    at_zero: Any = with_derivative(0, of=2 * alpha * sqeuclidean(p.sqrt(), q.sqrt()), slope=1)
    is_number = (p.sum() + q.sum()).isfinite()
    return torch.where(infinite & is_number, math.inf, torch.where(value <= 0, at_zero, value))


@divergence(symmetric=False)
def itakura_saito(x: Any, y: Any) -> Any:
    """Itakura-Saito divergence, `Σ(x/y − log(x/y) − 1)`.

    A zero raises.
    """
    x, y = positive(x, y)
    excess = (x - y) * (1 / y)
    terms = with_slopes(excess - (x.log() - y.log()), x, 1 / y - 1 / x, y, excess * (-1 / y))
    return bounded(terms.sum(), low=0)
