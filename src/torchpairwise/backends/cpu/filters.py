"""Cheap bounds on an entry, with which a search discards nearly every pair.

Whatever the bounds leave open is decided on the entry itself, computed for that pair alone. So a distance has
the same bits in every kind of search, and no result depends on the filter.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import NamedTuple, TypeVar

from ...formula.graph import PAIR, Node, apply, walk, where
from .folding import BLOCK
from .frame import Kernel
from .lowering import BY_PAIR, dot_parts, substitute
from .values import Value
from .vector_math import Format

Limit = TypeVar("Limit", Node, Value)

# Covers the rounding of a sum over the features in two different orders: blocks, then up to 32 of those.
_ROUNDINGS = 4 * (BLOCK + 32)


class Bounds(NamedTuple):
    """`low` and `high` enclose the entry, or its square. Each is NaN where it is not known."""

    low: Node
    high: Node
    squared: bool

    def above(self, limit: Limit, form: Format) -> Limit:
        """An entry is above `limit` if `low` is above this."""
        return limit * limit * (1 + 8 * form.epsilon) + form.tiny / form.epsilon if self.squared else limit

    def within(self, limit: Node, form: Format) -> Node:
        """An entry is at most `limit` if `high` is below this."""
        return (
            limit * abs(limit) * (1 - 8 * form.epsilon) - form.tiny / form.epsilon if self.squared else limit
        )


def bounds(entry: Node, streamed: int, kernel: Kernel) -> Bounds | None:
    """For a lowered entry that is a Euclidean norm, or that grows with one `Σ w (a - b)²`."""
    squared = entry.op == "guarded" and entry.args[0].op == "sqrt"
    inner = entry.args[0].args[0] if squared else entry
    form, slack = kernel.format, _ROUNDINGS * kernel.format.epsilon
    for node in walk([inner], lambda node: node.axes != PAIR) if kernel.variant.dot_form else ():
        if (parts := dot_parts(node, streamed)) and _grows_with(inner, node):
            dot, *lengths = parts
            lengths = [where(length < 2.0 ** (form.bias - 2), length, math.nan) for length in lengths]
            ends = [[n * (1 + sign * slack) + sign * form.tiny for n in lengths] for sign in (-1, 1)]
            low, high = (substitute([inner], {node: apply("fma", dot, -2, a + b)})[0] for a, b in ends)
            return Bounds(low, high, squared)
    if not squared:
        return None
    # An unrolled sum is rounded alike wherever it is computed.
    slack *= inner.op == "sum"
    return Bounds(inner * (1 - slack), inner * (1 + slack), True)


def _grows_with(root: Node, variable: Node) -> bool:
    growing = {variable: True}
    for node in walk([root], lambda node: node is variable):
        moving = [place for place, arg in enumerate(node.args) if arg in growing]
        if node is variable or not moving:
            continue
        scaled = node.op == "mul" and any((arg.literal or 0) > 0 for arg in node.args)
        scaled |= node.op == "div" and (node.args[1].literal or 0) > 0
        monotone = scaled or node.op in ("add", "sqrt", "larger", "smaller")
        monotone |= node.op == "where" and 0 not in moving
        growing[node] = monotone and all(growing[node.args[place]] for place in moving)
    return growing[root]


def conjuncts(condition: Node) -> list[Node]:
    return (
        [part for arg in condition.args for part in conjuncts(arg)] if condition.op == "and" else [condition]
    )


def all_of(conditions: list[Node]) -> Node:
    return functools.reduce(operator.and_, conditions)


def is_threshold(condition: Node) -> bool:
    return condition.op == "le" and condition.args[0].axes == PAIR and condition.args[1].axes != PAIR


def decided(condition: Node, streamed: int, kernel: Kernel) -> Node:
    """`condition`, with each threshold settled by bounds where they suffice."""
    parts = []
    for part in conjuncts(condition):
        if is_threshold(part) and (known := bounds(part.args[0], streamed, kernel)):
            holds = known.high < known.within(part.args[1], kernel.format)
            fails = known.low > known.above(part.args[1], kernel.format)
            part = apply("guarded", holds, ~(holds | fails), part, attribute=BY_PAIR)
        parts.append(part)
    return all_of(parts)


def split_threshold(entry: Node, eligible: Node) -> tuple[Node | None, list[Node]]:
    """The limit that `eligible` sets on `entry`, and its other conditions."""
    parts = [part for part in conjuncts(eligible) if not part.literal]
    found = next((part for part in parts if is_threshold(part) and part.args[0] is entry), None)
    return found and found.args[1], [part for part in parts if part is not found]
