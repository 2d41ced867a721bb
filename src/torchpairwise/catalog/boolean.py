"""Boolean distances

A nonzero value is true. Of the n features, a are true in both samples, b in x alone, c in y alone and d in
neither, and R = b + c. With `w` each count is a sum of weights, and the samples must be bool. The result is
float32, or has the dtype of `w`, and only `w` has a gradient. The samples may be `PackedBits`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..formula.vocabulary import common_bits
from ..streaming.inputs import exact_parts
from .bits import Bits
from .entry import SOME_WEIGHTS, Parameter, distance, in_scipy
from .terms import bounded, infinite_where, ratio


class Counts(NamedTuple):
    a: Any
    b: Any
    c: Any
    d: Any
    n: Any

    @property
    def unequal(self) -> Any:
        return self.b + self.c


def counts(x: Any, y: Any, w: Any = None) -> Counts:
    if isinstance(x, Bits):
        a, in_x, in_y = (common_bits(u.data, v.data) for u, v in ((x, y), (x, x), (y, y)))
        n = x.count
    elif w is None:
        a, in_x, in_y, n = ((x != 0) & (y != 0)).sum(), (x != 0).sum(), (y != 0).sum(), x.shape[0]
    else:
        # Each has its own sum, since differences of weighted counts would cancel.
        a, b, c, d = ((w * u * v).sum() for u in (x != 0, x == 0) for v in (y != 0, y == 0))
        return Counts(a, b, c, d, w.sum())
    return Counts(a, in_x - a, in_y - a, (n - in_x) - (in_y - a), n)


def _truths(x1: Tensor, x2: Tensor | None, w: Tensor | None) -> tuple[Any, ...]:
    def side(x: Tensor, name: str) -> Tensor:
        if w is not None and x.dtype != torch.bool:
            raise TypeError(f"{name} must be bool when w is given, got {x.dtype}; pass {name} != 0")
        # A float64 may be too small for the float32 that we count in.
        return x != 0 if x.dtype == torch.float64 else x.detach()

    return side(x1, "x1"), None if x2 is None else side(x2, "x2"), w


def _of_counts(**facts: Any) -> Callable[[Callable[[Counts], Any]], Any]:
    def register(rule: Callable[[Counts], Any]) -> Any:
        formula = functools.wraps(rule)(lambda x, y, w: rule(counts(x, y, w)))
        return distance(SOME_WEIGHTS, prepare=_truths, takes_bits=True, differentiable=False, **facts)(
            formula
        )

    return register


def _exact_pieces(x1: Tensor, x2: Tensor | None, w: Tensor | None) -> tuple[Any, ...]:
    """Values too wide for float32 as several that are not, and whether all values are bool."""
    dtype = x1.dtype if x2 is None else torch.promote_types(x1.dtype, x2.dtype)
    return exact_parts(x1, dtype), None if x2 is None else exact_parts(x2, dtype), w, dtype == torch.bool


@distance(
    SOME_WEIGHTS,
    prepare=_exact_pieces,
    prepared=(SOME_WEIGHTS, Parameter("binary", "flag", "Whether the samples are bool.")),
    takes_bits=True,
    differentiable=False,
    elsewhere=in_scipy("hamming"),
)
def hamming(x: Any, y: Any, w: Any, binary: bool = False) -> Any:
    """Hamming distance, the share of the features whose values differ.

    The values are compared as they are, so they may be labels of any dtype, with or without `w`.
    """
    if isinstance(x, Bits) or (binary and w is None):
        tally = counts(x[0], y[0]) if binary else counts(x, y)
        return tally.unequal / tally.n
    differs = functools.reduce(operator.or_, map(operator.ne, x, y))
    return differs.mean() if w is None else bounded(torch.where(differs, w, 0).sum() / w.sum(), high=1)


@_of_counts(elsewhere=in_scipy("jaccard"))
def jaccard(k: Counts) -> Any:
    """Jaccard distance, `R/(a + R)`.

    Two all-false samples give 0.
    """
    return ratio(k.unequal, k.a + k.unequal)


@_of_counts(elsewhere=in_scipy("dice"))
def dice(k: Counts) -> Any:
    """Dice dissimilarity, `R/(2a + R)`.

    Two all-false samples give NaN.
    """
    return k.unequal / (2 * k.a + k.unequal)


@_of_counts(elsewhere=in_scipy("yule"))
def yule(k: Counts) -> Any:
    """Yule dissimilarity, `2bc/(ad + bc)`.

    0/0 is 0.
    """
    return ratio(2 * (k.b * k.c), k.a * k.d + k.b * k.c)


def _doubled_mismatches(k: Counts) -> Any:
    return bounded(2 * k.unequal / (k.n + k.unequal), high=1)


@_of_counts(elsewhere=in_scipy("rogerstanimoto"))
def rogerstanimoto(k: Counts) -> Any:
    """Rogers-Tanimoto dissimilarity, `2R/(a + d + 2R)`."""
    return _doubled_mismatches(k)


@_of_counts(elsewhere=in_scipy("russellrao"))
def russellrao(k: Counts) -> Any:
    """Russell-Rao dissimilarity, `(n − a)/n`.

    Equal samples are at distance 0 only if they are all true.
    """
    return bounded((k.n - k.a) / k.n, low=0)


@_of_counts(elsewhere=in_scipy("sokalsneath"))
def sokalsneath(k: Counts) -> Any:
    """Sokal-Sneath dissimilarity, `2R/(a + 2R)`.

    Two all-false samples give NaN.
    """
    return 2 * k.unequal / (k.a + 2 * k.unequal)


@_of_counts()
def sokalmichener(k: Counts) -> Any:
    """Sokal-Michener dissimilarity, `2R/(a + d + 2R)`, which equals Rogers-Tanimoto's."""
    return _doubled_mismatches(k)


@_of_counts()
def kulczynski1(k: Counts) -> Any:
    """Kulczynski's first coefficient, `a/R`.

    It grows with likeness: equal samples give inf, or NaN if they are all false.
    """
    return infinite_where(k.unequal == 0, k.a / k.unequal)


@_of_counts()
def kulsinski(k: Counts) -> Any:
    """Kulsinski dissimilarity, `(R − a + n)/(R + n)`.

    Two all-false samples give 1.
    """
    return bounded((k.unequal + (k.n - k.a)) / (k.unequal + k.n), low=0)
