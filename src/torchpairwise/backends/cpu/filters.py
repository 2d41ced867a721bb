"""Cheap bounds on an entry, with which a search discards nearly every pair.

Whatever the bounds leave open is decided on the entry itself, computed for that pair alone. So a distance has
the same bits in every kind of search, and no result depends on the filter.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

from ...formula.graph import COLUMN, FOLDS, PAIR, PLAIN, Node, apply, constant, fold, size, walk
from ...formula.intervals import all_of, conjuncts
from ..lowering import Format
from ..splitting import BOLD, are_opposite, differenced, is_euclidean, moderate, substitute
from . import shorts
from .folding import BLOCK
from .frame import Kernel
from .values import Value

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

    def below(self, limit: Limit, form: Format) -> Limit:
        """An entry is below `limit` if `high` is below this."""
        if not self.squared:
            return limit
        return limit * abs(limit) * (1 - 8 * form.epsilon) - form.tiny / form.epsilon


def bounds(entry: Node, kernel: Kernel, bold: bool) -> Bounds | None:
    """For a lowered entry that is monotone in one squared distance or dot product. Bold bounds are wider and
    cheaper."""
    squared = is_euclidean(entry)
    inner = entry.args[0].args[0] if squared else entry
    folds = [n for n in walk([inner], lambda node: node.axes != PAIR) if n.op in FOLDS and n.axes == PAIR]
    if len(folds) == 1 and (ends := _ends(folds[0], kernel, bold)) and (sign := _direction(inner, folds[0])):
        low, high = (substitute([inner], {folds[0]: end})[0] for end in ends[::sign])
        return Bounds(low, high, squared)
    # An unrolled sum is rounded alike wherever it is computed.
    return Bounds(inner, inner, True) if squared and kernel.is_unrolled else None


def _ends(node: Node, kernel: Kernel, bold: bool) -> list[Node] | None:
    """A lower and an upper bound of a sum over the features."""
    form, axis, slack = kernel.format, node.attribute, _ROUNDINGS * kernel.format.epsilon
    floor = form.tiny / form.epsilon
    sides = differenced(node, "square", COLUMN)
    if sides and not bold:
        # Negative weights, under which the sum may cancel, make the sides NaN.
        weights = [weight for weight in walk(sides[:1]) if weight.op == "sqrt" and not weight.axes]
        doubt = sum((fold("sum", weight * 0, axis) for weight in weights), constant(floor))
        return [apply("fma", node, 1 + sign * slack, sign * doubt) for sign in (-1, 1)]
    is_product = node.op == "sum" and node.args[0].op == "mul" and are_opposite(node.args[0])
    if not sides and not is_product:
        return None
    sides = sides or list(node.args[0].args)
    squares = [moderate(fold("sum", side * side, axis), form) + floor for side in sides]
    lengths = [apply("sqrt", square, attribute=PLAIN) for square in squares]
    dot, error = fold("sum", sides[0] * sides[1], axis), constant(slack)
    if bold and kernel.variant.target.is_x86:
        dot, error = shorts.dot(sides, lengths), error + apply("sqrt", size(axis)) * shorts.ERROR
    if is_product:
        return [apply("fma", lengths[0] * (sign * error), lengths[1], dot) for sign in (-1, 1)]
    ends = [[square * (1 + sign * error) + sign * 2 * floor for square in squares] for sign in (-1, 1)]
    return [apply("fma", dot, -2, a + b) for a, b in ends]


def _direction(root: Node, variable: Node) -> int:
    """1 if `root` grows with `variable`, -1 if it shrinks, and 0 if that is not known."""
    directions = {variable: 1}
    for node in walk([root], lambda node: node is variable):
        if node is not variable and not directions.keys().isdisjoint(node.args):
            slopes = zip(node.args, _slopes(node), strict=False)
            signs = {directions[arg] * slope for arg, slope in slopes if arg in directions}
            directions[node] = signs.pop() if len(signs) == 1 else 0
    return directions[root]


def _slopes(node: Node) -> list[int]:
    """The sign of the derivative by each argument, among the primitives that round monotonically."""
    signs = [int(math.copysign(1, arg.literal)) if arg.literal else 0 for arg in node.args]
    table = {"sub": [1, -1], "neg": [-1], "mul": signs[::-1], "div": [signs[-1], 0], "where": [0, 1, 1]}
    return [1, 1] if node.op in ("add", "sqrt", "larger", "smaller") else table.get(node.op, [0] * len(signs))


def is_threshold(condition: Node) -> bool:
    return condition.op == "le" and condition.args[0].axes == PAIR and condition.args[1].axes != PAIR


def decided(condition: Node, kernel: Kernel, bold: bool) -> Node:
    """`condition`, with each threshold settled by bounds where they suffice."""
    parts = []
    for part in conjuncts(condition):
        if is_threshold(part) and (known := bounds(part.args[0], kernel, bold)):
            holds = known.high < known.below(part.args[1], kernel.format)
            fails = known.low > known.above(part.args[1], kernel.format)
            part = apply("guarded", holds, ~(holds | fails), part, attribute=BOLD if bold else None)
        parts.append(part)
    return all_of(parts)


def split_threshold(entry: Node, eligible: Node) -> tuple[Node | None, list[Node]]:
    """The limit that `eligible` sets on `entry`, and its other conditions."""
    parts = conjuncts(eligible)
    found = next((part for part in parts if is_threshold(part) and part.args[0] is entry), None)
    return found and found.args[1], [part for part in parts if part is not found]
