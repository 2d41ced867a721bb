"""Histogram distances

The values must not be negative. x and y are the samples as given and δ = x − y; p and q are the samples
scaled to sum to 1, for which a row of zeros raises. Nothing is smoothed, and a bin that is empty in both adds
0. Where the slope at an empty bin is infinite, that bin's own term is left out of the gradient.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..formula.vocabulary import with_derivative
from ..streaming.inputs import widened
from .entry import Domain, Parameter, distance
from .terms import (
    bounded,
    centred,
    distributions,
    length,
    masses,
    nonnegative,
    positive,
    ratio,
    root_distributions,
)
from .vector import euclidean, manhattan, sqeuclidean


@distance()
def hellinger(x: Any, y: Any) -> Any:
    """Hellinger distance, `‖√p − √q‖/√2`.

    Disjoint histograms give 1.
    """
    return bounded(euclidean(*root_distributions(x, y)) * math.sqrt(0.5), high=1)


@distance()
def bhattacharyya(x: Any, y: Any) -> Any:
    """Bhattacharyya distance, `−log Σ√(pq)`.

    Disjoint histograms give inf. The gradient at an empty bin is 0.
    """
    # The two forms of the overlap below would disagree on the slope at an empty bin.
    u, v = root_distributions(*(torch.where(side == 0, 0, side) for side in (x, y)))
    # The overlap and half the squared distance add up to 1, and each is accurate where it is not near 1.
    apart = 0.5 * sqeuclidean(u, v)
    overlap = torch.where(apart < 0.6, 1 - apart, (u * v).sum())
    value: Any = with_derivative((apart / overlap).log1p(), of=overlap, slope=-1 / overlap)
    return torch.where(overlap == 0, math.inf, value)


@distance()
def total_variation(x: Any, y: Any) -> Any:
    """Total variation distance, `½Σ|p − q|`."""
    return bounded(0.5 * manhattan(*distributions(x, y)), high=1)


@distance()
def fisher_rao(x: Any, y: Any) -> Any:
    """Fisher-Rao distance, `4·asin(‖√p − √q‖/2)`.

    Disjoint histograms give π.
    """
    return bounded(4 * (euclidean(*root_distributions(x, y)) * 0.5).asin(), high=math.pi)


def chi_square(x: Any, y: Any) -> Any:
    return ((x - y) * ratio(x - y, x + y)).sum()


@distance()
def triangular_discrimination(x: Any, y: Any) -> Any:
    """Triangular discrimination, `Σ(p − q)²/(p + q)`.

    Disjoint histograms give 2.
    """
    return bounded(chi_square(*distributions(x, y)), high=2)


@distance(elsewhere="scipy.spatial.distance.cdist(clr(x1), clr(x2))  # skbio.stats.composition.clr")
def aitchison(x: Any, y: Any) -> Any:
    """Aitchison distance, `‖clr x − clr y‖` with `clr x = log x − mean(log x)`.

    A zero raises.
    """
    return euclidean(*(centred(v.log()) for v in positive(x, y)))


@distance()
def clark(x: Any, y: Any) -> Any:
    """Clark distance, `√Σ(δ/(x + y))²`."""
    x, y = nonnegative(x, y)
    return length(ratio(x - y, x + y))


@distance()
def soergel(x: Any, y: Any) -> Any:
    """Soergel distance, `Σ|δ|/Σmax(x, y)`.

    Two rows of zeros give 0.
    """
    x, y = nonnegative(x, y)
    apart = manhattan(x, y)
    return bounded(ratio(2 * apart, (x.sum() + y.sum()) + apart), high=1)


@distance(aliases=("continuous_jaccard",))
def ruzicka(x: Any, y: Any) -> Any:
    """Ruzicka distance, `1 − Σmin(x, y)/Σmax(x, y)`, which equals Soergel's.

    Two rows of zeros give 0.
    """
    return soergel(x, y)


def _with_cumulative_sums(x1: Tensor, x2: Tensor | None, positions: Tensor | None) -> tuple[Any, ...]:
    def side(x: Tensor) -> tuple[Tensor, Tensor]:
        # On the CPU, PyTorch keeps the running sum in float64 by itself.
        return x.detach(), (x if x.is_cpu and x.dtype == torch.float32 else widened(x)).cumsum(-1)

    # Both last shares are 1, so the last gap is arbitrary.
    gaps = None if positions is None else torch.nn.functional.pad(widened(positions).diff(), (0, 1), value=1)
    return side(x1), None if x2 is None else side(x2), gaps


INCREASING = Domain("finite and increasing", lambda gap: (gap > 0) & (gap < math.inf))


@distance(
    Parameter("bin_positions", "weights", "Where the bins lie, increasing; None means 0, 1, 2, ..."),
    prepare=_with_cumulative_sums,
    prepared=(Parameter("bin_positions", "weights", "The gap after each bin.", domain=INCREASING),),
    elsewhere="scipy.stats.wasserstein_distance(bin_positions, bin_positions, x, y)",
)
def wasserstein_1d(x: Any, y: Any, gaps: Any) -> Any:
    """Earth mover's distance between histograms on a line, `Σ|cdf p − cdf q|·gap`."""
    # The sums come ready, but must depend on the checks of the raw values for those to run.
    p, q = [v[1] / (v[1][-1] * mass.sign()) for v, mass in zip((x, y), masses(x[0], y[0]), strict=True)]
    return manhattan(p, q, gaps)
