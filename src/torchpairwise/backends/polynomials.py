"""Near-minimax polynomials, derived from Taylor series so that no table of coefficients has to be trusted."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction

LN2 = sum((Fraction(2, (2 * n + 1) * 3 ** (2 * n + 1)) for n in range(20)), Fraction()).limit_denominator(
    10**15
)

# For each function: its Taylor coefficients, the interval of its argument, and the degrees that reach about
# an ULP in float32 and float64. Each has its leading terms divided out, so that those stay exact.
_SERIES: dict[str, tuple[Callable[[int], Fraction], tuple[float, float], tuple[int, int]]] = {
    # (2^r - 1) / r
    "exp2": (lambda n: LN2 ** (n + 1) / math.factorial(n + 1), (-0.5, 0.5), (4, 10)),
    # (e^r - 1 - r) / r²
    "exp": (lambda n: Fraction(1, math.factorial(n + 2)), (-0.35, 0.35), (4, 10)),
    # (2·atanh(s) - 2s) / s³ in z = s²
    "atanh": (lambda n: Fraction(2, 2 * n + 3), (0, 0.0295), (2, 6)),
    # (sin r - r) / r³ in z = r²
    "sin": (lambda n: Fraction((-1) ** (n + 1), math.factorial(2 * n + 3)), (0, 2.48), (4, 8)),
    # (atan t - t) / t³ in z = t²
    "atan": (lambda n: Fraction((-1) ** (n + 1), 2 * n + 3), (0, 0.172), (4, 10)),
}


@functools.cache
def coefficients(name: str, double: bool) -> tuple[float, ...]:
    """Lowest power first. Chebyshev economisation removes the series' high powers one at a time."""
    term, interval, degrees = _SERIES[name]
    degree = degrees[double]
    low, high = (Fraction(bound).limit_denominator(10**4) for bound in interval)
    series = [term(n) for n in range(2 * degree + 6)]
    scale, shift = 2 / (high - low), -(high + low) / (high - low)
    chebyshev = [[Fraction(1)], [shift, scale]]
    while len(chebyshev) < len(series):
        before, last = chebyshev[-2:]
        zero = Fraction()
        terms = zip([*last, zero], [zero, *last], [*before, zero, zero], strict=True)
        chebyshev.append([2 * (shift * same + scale * raised) - old for same, raised, old in terms])
    while len(series) > degree + 1:
        basis = chebyshev[len(series) - 1]
        weight = series[-1] / basis[-1]
        series = [value - weight * part for value, part in zip(series[:-1], basis, strict=False)]
    return tuple(map(float, series))
