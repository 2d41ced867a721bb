"""The functions that `triton.language` lacks, as graphs of those that it has.

libdevice has them all, but Triton's interpreter cannot call it, and CI could then check no formula with one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from ...formula.graph import Node, apply, constant, rewrite, where
from ..lowering import Format
from ..polynomials import coefficients


def _polynomial(name: str, x: Node, form: Format) -> Node:
    *rest, top = coefficients(name, form.mantissa > 23)
    return functools.reduce(lambda total, term: apply("fma", total, x, term), reversed(rest), constant(top))


def _signed_like(sign: Node, size: Node) -> Node:
    return where(apply("sign_bit", sign), -size, size)


def _round(form: Format, x: Node) -> Node:
    whole = 2.0**form.mantissa
    return where(abs(x) < whole, _signed_like(x, (abs(x) + whole) - whole), x)


def expm1(form: Format, x: Node) -> Node:
    return where(abs(x) < 0.35, apply("fma", _polynomial("exp", x, form), x * x, x), apply("exp", x) - 1)


def _log1p(_: Format, x: Node) -> Node:
    """The quotient undoes the rounding of `1 + x`."""
    rounded = 1 + x
    return where(rounded.eq(1) | x.eq(math.inf), x, apply("log", rounded) * (x / (rounded - 1)))


def _tanh(form: Format, x: Node) -> Node:
    grown = expm1(form, 2 * apply("minimum", abs(x), 20))
    return _signed_like(x, grown / (grown + 2))


def _pow(_: Format, base: Node, exponent: Node) -> Node:
    size = where(exponent.eq(0) | abs(base).eq(1), 1, apply("exp", exponent * apply("log", abs(base))))
    is_whole, is_even = (apply("floor", value).eq(value) for value in (exponent, exponent * 0.5))
    has_no_root = (base < 0) & (base > -math.inf)
    return where(is_whole, where(is_even, size, _signed_like(base, size)), where(has_no_root, math.nan, size))


def _atan2(form: Format, y: Node, x: Node) -> Node:
    low, high = (apply(op, abs(x), abs(y)) for op in ("minimum", "maximum"))
    slope = where(high.eq(0), 0, where(low.eq(high), 1, low / high))
    # Past tan(π/8), measure from the diagonal.
    is_diagonal = slope > math.tan(math.pi / 8)
    t = where(is_diagonal, (slope - 1) / (slope + 1), slope)
    angle = apply("fma", _polynomial("atan", t * t, form) * (t * t), t, t) + is_diagonal * (math.pi / 4)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return _signed_like(y, where(apply("sign_bit", x), math.pi - angle, angle))


_EXPANSIONS: dict[str, Callable[..., Node]] = {
    "sign": lambda _, x: where(x > 0, 1, where(x < 0, -1, x)),
    "sigmoid": lambda _, x: 1 / (1 + apply("exp", -x)),
    "round": _round,
    "expm1": expm1,
    "log1p": _log1p,
    "tanh": _tanh,
    "pow": _pow,
    "atan2": _atan2,
}


def expanded(roots: Sequence[Node], form: Format) -> list[Node]:
    return rewrite(roots, lambda n: _EXPANSIONS[n.op](form, *n.args) if n.op in _EXPANSIONS else None)
