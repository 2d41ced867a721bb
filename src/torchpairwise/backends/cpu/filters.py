"""Cheap bounds on an entry, with which a search discards nearly every pair.

Whatever the bounds leave open is decided on the entry itself, computed for that pair alone. So a distance has
the same bits in every kind of search, and no result depends on the filter.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

from ...formula.graph import COLUMN, FOLDS, PAIR, PLAIN, Node, apply, constant, fold, size, walk
from ...formula.intervals import Interval, all_of, conjuncts, enclose
from ..lowering import Format
from ..splitting import BOLD, are_opposite, centre, differenced, is_euclidean, moderate, substitute
from . import integers
from .bits import BYTES, SHORTS, on_words
from .folding import BLOCK
from .frame import Kernel
from .interleaving import is_interleaved
from .values import Value

Limit = TypeVar("Limit", Node, Value)

# Covers the rounding of a sum over the features in two different orders: blocks, then up to 32 of those.
_ROUNDINGS = 4 * (BLOCK + 32)
# RBF and polynomial kernels are made of these. None gives NaN inside an interval whose ends are numbers.
_WITHOUT_POLES = frozenset({"add", "sub", "neg", "mul", "square", "exp2"})


class Bounds(NamedTuple):
    """`low` and `high` enclose the entry, or its square. Each is NaN where it is not known."""

    low: Node
    high: Node
    squared: bool
    as_alone: dict[Node, Node]  # what a tile computes in place of a node, for the bits of a lone pair

    def above(self, limit: Limit, form: Format) -> Limit:
        """An entry is above `limit` if `low` is above this."""
        return limit * limit * (1 + 8 * form.epsilon) + form.tiny / form.epsilon if self.squared else limit

    def below(self, limit: Limit, form: Format) -> Limit:
        """An entry is below `limit` if `high` is below this."""
        if not self.squared:
            return limit
        return limit * abs(limit) * (1 - 8 * form.epsilon) - form.tiny / form.epsilon


def bounds(entry: Node, kernel: Kernel, boldness: int) -> Bounds | None:
    """For a lowered entry that follows one squared distance or dot product. Bolder bounds are wider and
    cheaper. Without bounds, a search takes the entries that its tiles compute."""
    squared, variant = is_euclidean(entry), kernel.variant
    inner = entry.args[0].args[0] if squared else entry
    folds = [n for n in walk([inner], lambda node: node.axes != PAIR) if n.op in FOLDS and n.axes == PAIR]
    ends = _ends(folds[0], kernel, boldness) if len(folds) == 1 else None
    enclosure = ends and _enclosure(inner, folds[0], ends, kernel)
    # A strip may stand in for the tiles only if any number of queries would get the same bits.
    is_alike = enclosure or all(node.op == "max" or is_interleaved(node, kernel) for node in folds)
    if variant.few and is_alike and entry.axes == PAIR:
        unpacked = apply("unpacked", entry)
        return Bounds(unpacked, unpacked, False, {entry: unpacked})
    if enclosure and not boldness and (variant.brief or variant.bold or variant.lengthy):
        # No bound separates entries that differ by their rounding alone, as far from the origin they may.
        as_alone = {folds[0]: apply("interleaved", folds[0])}
        (exact,) = substitute([inner], as_alone)
        return Bounds(exact, exact, squared, as_alone)
    if enclosure:
        return Bounds(*enclosure, squared, {})
    # An unrolled sum is rounded alike wherever it is computed.
    return Bounds(inner, inner, True, {}) if squared and kernel.is_unrolled else None


def _enclosure(root: Node, variable: Node, ends: list[Node], kernel: Kernel) -> Interval | None:
    if sign := _direction(root, variable):
        return Interval(*(substitute([root], {variable: end})[0] for end in ends[::sign]))
    inner = walk([root], lambda node: node is variable or node.axes != PAIR)
    operations = {node.op for node in inner if node.axes == PAIR and node is not variable}
    if kernel.variant.lengthy and operations <= _WITHOUT_POLES:
        return enclose(root, {variable: Interval(*ends)})
    return None


def _ends(node: Node, kernel: Kernel, boldness: int) -> list[Node] | None:
    """A lower and an upper bound of a sum over the features."""
    form, axis = kernel.format, node.attribute
    slack, floor = _ROUNDINGS * form.epsilon, integers.floor(form)
    sides = differenced(node, "square", COLUMN)
    is_product = node.op == "sum" and node.args[0].op == "mul" and are_opposite(node.args[0])
    # Floats, in the dot form, would gain nothing for a product.
    kinds = [SHORTS] if kernel.variant.target.is_x86 else [None] if sides else []
    kinds = [*kinds, *[BYTES] * kernel.variant.coarse][:boldness]
    if sides and kinds:
        return _of_difference(sides, kinds[-1], form)
    if sides:
        # Negative weights, under which the sum may cancel, make the sides NaN.
        weights = [weight for weight in walk(sides[:1]) if weight.op == "sqrt" and not weight.axes]
        doubt = sum((fold("sum", weight * 0, axis) for weight in weights), constant(floor))
        return [apply("fma", node, 1 + sign * slack, sign * doubt) for sign in (-1, 1)]
    if not is_product or on_words(node, kernel) is not node:
        return None
    a, b = sorted(node.args[0].args, key=lambda side: side.axes)
    if kinds and kinds[-1] is not None:
        # The additions that one term of a sum goes through, with the features in the lanes.
        depth = (constant(BLOCK) if kernel.variant.deep else size(axis) / kernel.width) + 16
        return _of_product(a, b, kinds[-1], depth, form)
    a, b = (_length(fold("sum", side * side, axis), form) for side in (a, b))
    return [apply("fma", a * (sign * slack), b, node) for sign in (-1, 1)]


def _length(square: Node, form: Format) -> Node:
    return apply("sqrt", moderate(square, form) + integers.floor(form), attribute=PLAIN)


def _of_difference(sides: list[Node], kind: int | None, form: Format) -> list[Node]:
    """`Σ (a - b)²` is `Σ a² + Σ b² - 2 Σ a·b`, and twice the product of two doubts is below their squares."""
    axis, doubts = sides[0].feature, [constant(0)] * 2
    if kind is None:
        squares = [fold("sum", side * side, axis) for side in sides]
        factors = fold("sum", sides[0] * sides[1], axis), constant(-2)
    else:
        a, b = (integers.rounded(side, kind) for side in sides)
        squares, doubts = [a.square, b.square], [integers.squared_doubt(side, form) for side in (a, b)]
        factors = integers.product(a, b) * a.step, -2 * b.step
    squares = [moderate(square, form) for square in squares]
    doubts = [
        doubt + square * (_ROUNDINGS * form.epsilon) + 2 * integers.floor(form)
        for doubt, square in zip(doubts, squares, strict=True)
    ]
    ends = [
        [square + sign * doubt for square, doubt in zip(squares, doubts, strict=True)] for sign in (-1, 1)
    ]
    return [apply("fma", *factors, a + b) for a, b in ends]


def _of_product(x: Node, y: Node, kind: int, depth: Node, form: Format) -> list[Node]:
    """With centres c and d, `x·y` is `(x - c)·(y - d) + x·d + c·(y - d)`. Only the first term is rounded."""
    c, d = centre(x), centre(y)
    a = integers.rounded(x - c, kind, [(x, d), (c, c), (d, d)])
    b = integers.rounded(y - d, kind, [(c, y - d)])
    # Each addition, here and in the entry, is off by ε/2 of `(|x - c| + |c|)(|y - d| + |d|)` at most.
    slack, reach = depth * form.epsilon, _length(a.square, form) + _length(a.dots[1], form)
    own, shared = [reach * reach, moderate(b.square, form)], slack * reach * _length(a.dots[2], form)
    first, second = (
        apply("sqrt", integers.squared_doubt(side, form) + slack * square, attribute=PLAIN)
        for side, square in zip((a, b), own, strict=True)
    )
    estimate = integers.product(a, b) * a.step
    middles = {
        sign: apply("fma", estimate, b.step, a.dots[0] + sign * shared + b.dots[0]) for sign in (-1, 1)
    }
    return [apply("fma", sign * first, second, middle) for sign, middle in middles.items()]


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


def decided(condition: Node, kernel: Kernel, boldness: int) -> Node:
    """`condition`, with each threshold settled by bounds where they suffice."""
    parts = []
    for part in conjuncts(condition):
        known = bounds(part.args[0], kernel, boldness) if is_threshold(part) else None
        if known and known.low is known.high and not known.squared:
            part = known.low <= part.args[1]
        elif known:
            holds = known.high < known.below(part.args[1], kernel.format)
            fails = known.low > known.above(part.args[1], kernel.format)
            part = apply("guarded", holds, ~(holds | fails), part, attribute=BOLD if boldness else None)
        parts.append(part)
    return all_of(parts)


def split_threshold(entry: Node, eligible: Node) -> tuple[Node | None, list[Node]]:
    """The limit that `eligible` sets on `entry`, and its other conditions."""
    parts = conjuncts(eligible)
    found = next((part for part in parts if is_threshold(part) and part.args[0] is entry), None)
    return found and found.args[1], [part for part in parts if part is not found]
