"""Interval arithmetic on the graph, with which back ends skip pairs that cannot matter.

The ends enclose what a kernel computes, not only the exact value: basic operations round monotonically, and
the others get some slack. An end that comes out NaN says nothing, so callers compare in a way that NaN fails.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .graph import PAIR, PLAIN, UNIFORM, Node, apply, constant, offset, rewrite, walk, where

SLACK = 1e-5


class Interval(NamedTuple):
    low: Node
    high: Node

    @property
    def is_point(self) -> bool:
        return self.low is self.high


ANYTHING = Interval(constant(-math.inf), constant(math.inf))


def _hull(*ends: Node) -> Interval:
    ends = tuple(dict.fromkeys(ends))
    return Interval(*(functools.reduce(functools.partial(apply, op), ends) for op in ("minimum", "maximum")))


def _widened(a: Interval) -> Interval:
    return Interval(a.low - abs(a.low) * SLACK, a.high + abs(a.high) * SLACK)


def _magnitude(a: Interval) -> Interval:
    low = where(a.low > 0, a.low, where(a.high < 0, -a.high, 0))
    return Interval(low, apply("maximum", -a.low, a.high))


def _at_ends(node: Node, *args: Interval) -> Interval:
    """For an operation that grows with each argument."""
    return Interval(*(apply(node.op, *ends, attribute=node.attribute) for ends in zip(*args, strict=True)))


def _product(node: Node, a: Interval, b: Interval, c: Interval | None = None) -> Interval:
    """`a·b`, or `a·b + c` with the kernel's single rounding."""
    if node.args[0] is node.args[len(node.args) > 1]:
        corners = [(end, end) for end in _magnitude(a)]
    elif (b.low.literal or 0) > 0:
        corners = list(zip(a, b, strict=True))
    else:
        every = [(x, y) for x in a for y in b]
        if c is None:
            return _hull(*(x * y for x, y in every))
        low, high = (_hull(*(apply("fma", x, y, end) for x, y in every)) for end in c)
        return Interval(low.low, high.high)
    if c is None:
        return Interval(*(x * y for x, y in corners))
    return Interval(*(apply("fma", x, y, end) for (x, y), end in zip(corners, c, strict=True)))


def _quotient(_: Node, a: Interval, b: Interval) -> Interval:
    ends, has_pole = _hull(*(x / y for x in a for y in b)), ~((b.low > 0) | (b.high < 0))
    return Interval(where(has_pole, -math.inf, ends.low), where(has_pole, math.inf, ends.high))


def _sine(_: Node, a: Interval) -> Interval:
    ends = _widened(_hull(apply("sin", a.low), apply("sin", a.high)))

    def reaches(phase: float) -> Node:
        first, last = (end * (1 / math.tau) - phase for end in _widened(a))
        return ~(apply("floor", last + SLACK) < first - SLACK)

    return Interval(where(reaches(0.75), -1 - SLACK, ends.low), where(reaches(0.25), 1 + SLACK, ends.high))


def _angle(_: Node, y: Interval, x: Interval) -> Interval:
    """A lower end, in the first quadrant."""
    low = apply("atan2", y.low, x.high) * (1 - SLACK)
    return Interval(where((y.low >= 0) & (x.low >= 0), low, -math.inf), ANYTHING.high)


def _power(_: Node, base: Interval, exponent: Interval) -> Interval:
    """A lower end. Powers are off by up to a hundred ULPs at the ends of the range."""
    low = apply("pow", base.low, exponent.low, attribute=PLAIN) * (1 - 10 * SLACK)
    known = (base.low >= 0) & (exponent.low > 0)
    return Interval(where(known, low, -math.inf), ANYTHING.high) if exponent.is_point else ANYTHING


_RULES: dict[str, Callable[..., Interval]] = {
    **dict.fromkeys(
        ("add", "sqrt", "larger", "smaller", "maximum", "minimum", "largest_magnitude"), _at_ends
    ),
    **dict.fromkeys(("exp", "exp2", "log", "log1p", "tanh"), lambda node, a: _widened(_at_ends(node, a))),
    "sub": lambda _, a, b: Interval(a.low - b.high, a.high - b.low),
    "neg": lambda _, a: Interval(-a.high, -a.low),
    "abs": lambda _, a: _magnitude(a),
    "square": lambda node, a: _product(node, a, a),
    "mul": _product,
    "fma": _product,
    "div": _quotient,
    "sin": _sine,
    "atan2": _angle,
    "pow": _power,
    "where": lambda _, condition, a, b: Interval(_hull(a.low, b.low).low, _hull(a.high, b.high).high),
}


def enclose(root: Node, leaves: dict[Node, Interval]) -> Interval:
    """The values of a lowered node without features, while each of `leaves` ranges over its interval."""
    known = dict(leaves)
    for node in walk([root], lambda node: node in leaves):
        if node in known or known.keys().isdisjoint(node.args):
            continue
        args = [known.get(arg, Interval(arg, arg)) for arg in node.args]
        if node.op == "guarded" and node.args[0].op in ("sqrt", "pow"):
            # A norm is its plain root wherever the sum is in range, and never negative.
            total = node.args[0].args[0]
            (suspect,) = rewrite([node.args[1]], given={total: known[total].low})
            known[node] = Interval(where(suspect, 0, args[0].low * (1 - SLACK)), ANYTHING.high)
        else:
            known[node] = _RULES[node.op](node, *args) if node.op in _RULES else ANYTHING
    return known.get(root, Interval(root, root))


def conjuncts(condition: Node) -> list[Node]:
    if condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition.literal else [condition]


def all_of(conditions: Sequence[Node]) -> Node:
    return functools.reduce(operator.and_, conditions) if conditions else constant(1)


def possible(condition: Node, leaves: dict[Node, Interval]) -> Node:
    """False only if `condition` fails throughout the intervals of `leaves`."""
    parts = []
    for part in conjuncts(condition):
        if part.op == "or" and not any(either.literal for either in [possible(x, leaves) for x in part.args]):
            parts.append(possible(part.args[0], leaves) | possible(part.args[1], leaves))
        elif part.op in ("lt", "le", "eq"):
            a, b = (enclose(arg, leaves) for arg in part.args)
            gaps = [(a.low, b.high), (b.low, a.high)][: 1 + (part.op == "eq")]
            parts += [
                ~(low > high) for low, high in gaps if low is not ANYTHING.low and high is not ANYTHING.high
            ]
    return all_of(parts)


def gate(term: Node, identity: float) -> Node:
    """A condition without which `term` is `identity`."""
    return term.args[0] if term.op == "where" and term.args[2].literal == identity else constant(1)


def about_offset(gates: Sequence[Node]) -> Node:
    """What all `gates` demand of the offset between row and column, and of nothing else that varies."""

    def qualifies(part: Node) -> bool:
        leaves = {node for node in walk([part]) if not node.args and node.axes != UNIFORM}
        return part.axes == PAIR and leaves == {offset()} and all(part in conjuncts(other) for other in gates)

    return all_of([part for part in conjuncts(gates[0]) if qualifies(part)])
