"""Graph rewrites that prepare a program for the CPU.

They add two kinds of node. `guarded(fast, suspect, exact)` is `fast`, except where `suspect` holds.
`centre(v)` is a typical value of `v` among the streamed samples.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ...formula.graph import (
    PAIR,
    PLAIN,
    UNIFORM,
    Node,
    Space,
    apply,
    constant,
    fold,
    intern,
    rebuild,
    rewrite,
    walk,
    weighted_forms,
    where,
)
from ...formula.program import Output
from .folding import folding
from .vector_math import Format

# The attribute of a guard says how its exact form may be computed.
BY_PAIR, BY_PAIR_OR_TILE = "pair", "pair or tile"

# The dot form stands where d² exceeds this share of |x|² + |y|², so cancellation triples its error at most.
SAFE_SHARE = 0.25


def lower(roots: Sequence[Node], form: Format) -> list[Node]:
    """Leave only what the emitters know, in its cheapest form."""

    def rule(node: Node) -> Node | None:
        args = node.args
        match node.op:
            case "detach" | "declared":
                return args[0]
            case "at_least" | "at_most":
                sure = args[1].literal is not None and not math.isnan(args[1].literal)
                names = ("larger", "maximum") if node.op == "at_least" else ("smaller", "minimum")
                return apply(names[not sure], *args)
            case "norm":
                return _guarded_norm(node, form)
            case "pow":
                return _power(*args)
            case "div" if node.feature is not None and node.axes == PAIR and args[1].axes == UNIFORM:
                return args[0] * (1 / args[1])
            case "exp" if node.axes == PAIR:
                return _base_two(args[0])
        return None

    return rewrite(roots, rule)


def _power(base: Node, exponent: Node) -> Node:
    """Small whole and half exponents by multiplication."""
    p = exponent.literal
    if p is None or abs(p) > 16 or p % 0.5:
        return base**exponent
    if p <= 0:
        return 1 / _power(base, constant(-p)) if p else constant(1)
    if p in (0.5, 1):
        return base if p == 1 else apply("sqrt", base, attribute=PLAIN)
    if p % 2:
        return _power(base, constant(p - (p % 1 or 1))) * _power(base, constant(p % 1 or 1))
    return apply("square", _power(base, constant(p / 2)))


def _base_two(exponent: Node) -> Node | None:
    """`exp(t)` as the cheaper `exp2`, where t is a rounded result anyway. A scale absorbs the factor."""
    scale = constant(1 / math.log(2))
    while exponent.op == "neg":
        exponent, scale = exponent.args[0], -scale
    weight, rest = weighted_forms(exponent)[-1]
    if rest.op == "neg":
        rest, scale = rest.args[0], -scale
    return apply("exp2", rest * (weight * scale))


def _guarded_norm(node: Node, form: Format) -> Node:
    """The plain root of a power sum, redone on rescaled terms if the sum left the normal range."""
    term, weight, p = node.args
    total = fold("sum", weight * _power(abs(term), p), node.attribute)
    in_range = (total >= form.tiny / form.epsilon) & (total < math.inf)
    counted = term if weight.literal else where(weight.ne(0), term, 0)
    largest = fold("max", abs(counted), node.attribute)
    scale = where((largest > 0) & (largest < math.inf), largest, 1)
    rescaled = fold("sum", weight * _power(abs(counted) / scale, p), node.attribute)
    return apply("guarded", _root(total, p), ~in_range, scale * _root(rescaled, p), attribute=BY_PAIR)


def _root(total: Node, p: Node) -> Node:
    return apply("pow", total, 1 / p, attribute=PLAIN)


def unroll(outputs: Sequence[Output], lengths: dict[int, int]) -> list[list[Output]]:
    """Spell out the short feature axes. An output along one becomes an output for each component."""

    def component(root: Node, feature: int, place: int) -> Node:
        given = {}
        for node in walk([root], lambda node: node.feature != feature):
            if node.feature != feature:
                given[node] = node
            elif node.op == "position":
                given[node] = constant(place)
            elif node.op == "operand":
                given[node] = intern("component", (), (node.attribute, place), Space(node.axes))
        return rewrite([root], given=given)[0]

    def rule(node: Node) -> Node | None:
        if node.op == "size" and node.attribute in lengths:
            return constant(lengths[node.attribute])
        if node.op in ("sum", "max") and node.attribute in lengths:
            terms = [component(node.args[0], node.attribute, c) for c in range(lengths[node.attribute])]
            return functools.reduce(folding(node).step, terms)
        return None

    roots = rewrite((output.node for output in outputs), rule)
    return [
        [Output(component(root, feature, c)) for c in range(lengths[feature])]
        if feature in lengths
        else [Output(root, feature)]
        for root, (_, feature) in zip(roots, outputs, strict=True)
    ]


def squared_difference(node: Node) -> tuple[Node, Node, Node] | None:
    """`(a, b, scale)` if `node` is `Σ (scale·(a - b))²` with a and b on opposite sides."""
    if node.op != "sum" or node.axes != PAIR:
        return None
    for weight, square in weighted_forms(node.args[0]):
        for scale, difference in weighted_forms(square.args[0]) if square.op == "square" else ():
            sides = difference.args
            if difference.op == "sub" and all(
                side.axes != PAIR and side.feature is not None for side in sides
            ):
                # The root of a negative weight is NaN, which sends every pair to the direct form.
                return (
                    sides[0],
                    sides[1],
                    scale if weight.literal == 1 else scale * _root(weight, constant(2)),
                )
    return None


def dot_parts(node: Node, streamed: int) -> tuple[Node, Node, Node] | None:
    """The dot product and both squared lengths, of centred data."""
    if (found := squared_difference(node)) is None:
        return None
    *sides, scale = found
    sampled = next(side for side in sides if side.axes == streamed)
    centre = intern("centre", (sampled,), None, Space(UNIFORM, sampled.feature))
    a, b = ((side - centre) * scale for side in sides)
    dot, length_a, length_b = (fold("sum", term, node.attribute) for term in (a * b, a * a, b * b))
    return dot, length_a, length_b


def substitute(roots: Sequence[Node], given: dict[Node, Node]) -> list[Node]:
    """Like `rewrite`, but the exact branch of a guard stays as it is."""
    done = dict(given)
    for node in walk(roots, given.__contains__):
        if node not in done:
            args = [done[arg] for arg in node.args]
            done[node] = rebuild(node, [*args[:2], node.args[2]] if node.op == "guarded" else args)
    return [done[root] for root in roots]


def with_dot_form(roots: Sequence[Node], streamed: int) -> list[Node]:
    """Replace each `Σ w (a - b)²` by its guarded dot form."""
    given = {}
    for node in walk(roots):
        if parts := dot_parts(node, streamed):
            dot, length_a, length_b = parts
            lengths = length_a + length_b
            fast = apply("fma", dot, -2, lengths)
            given[node] = apply(
                "guarded", fast, ~(fast > lengths * SAFE_SHARE), node, attribute=BY_PAIR_OR_TILE
            )
    return substitute(roots, given)
