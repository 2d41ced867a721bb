"""Sums of differences as cheaper sums that cancel, with a guard on each pair.

`Σ (a - b)²` is `Σ a² + Σ b² - 2 Σ a·b`, the dot form, and `Σ |a - b|` is `2 Σ max(a, b) - Σ a - Σ b`. Both
work on centred data: `centre(v)` is a typical value of `v` among the samples of its side.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Collection, Sequence

from ..formula.graph import (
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
    size,
    walk,
    weighted_forms,
    where,
)
from .lowering import Format

# The attribute of a guard whose suspects, if they are many, make a bold tile give up.
BOLD = "bold"


def are_opposite(node: Node) -> bool:
    """Whether `node` combines a vector of the rows with one of the columns."""
    return node.axes == PAIR and all(side.axes != PAIR and side.feature is not None for side in node.args)


def factors_of(node: Node) -> list[Node]:
    if node.feature is not None and node.axes == PAIR and node.op in ("mul", "neg"):
        return [constant(-1)] * (node.op == "neg") + [
            factor for arg in node.args for factor in factors_of(arg)
        ]
    return [node]


def product_of(factors: list[Node]) -> Node:
    return functools.reduce(operator.mul, factors, constant(1))


def centre(sampled: Node) -> Node:
    return intern("centre", (sampled,), None, Space(UNIFORM, sampled.feature))


def centred(difference: Node, streamed: int) -> list[Node]:
    sampled = next(side for side in difference.args if side.axes == streamed)
    return [side - centre(sampled) for side in difference.args]


def differenced(node: Node, outer: str, streamed: int) -> list[Node] | None:
    """Centred `a` and `b`, if `node` is `Σ outer(a - b)` once they have absorbed its weights."""
    if node.op != "sum" or node.axes != PAIR:
        return None
    for weight, power in weighted_forms(node.args[0]):
        for scale, difference in weighted_forms(power.args[0]) if power.op == outer else ():
            if difference.op == "sub" and are_opposite(difference):
                # A negative weight becomes NaN, which no guard lets pass.
                if weight.literal != 1:
                    scale *= (
                        apply("sqrt", weight, attribute=PLAIN)
                        if outer == "square"
                        else where(weight >= 0, weight, math.nan)
                    )
                return [side * scale for side in centred(difference, streamed)]
    return None


def moderate(length: Node, form: Format) -> Node:
    """NaN if a few times `length` would overflow."""
    return where(length < 2.0 ** (form.bias - 3), length, math.nan)


def substitute(roots: Sequence[Node], given: dict[Node, Node]) -> list[Node]:
    """Like `rewrite`, but the exact branch of a guard stays as it is."""
    done = dict(given)
    for node in walk(roots, given.__contains__):
        if node not in done:
            args = [done[arg] for arg in node.args]
            done[node] = rebuild(node, [*args[:2], node.args[2]] if node.op == "guarded" else args)
    return [done[root] for root in roots]


def is_euclidean(node: Node) -> bool:
    """Whether a lowered node is the guarded root of a sum, which is then its `args[0].args[0]`."""
    return node.op == "guarded" and node.args[0].op == "sqrt"


def _split(node: Node, streamed: int, form: Format, outers: Collection[str]) -> tuple[Node, Node] | None:
    """The sum in its cheaper form, and where that may have cancelled too far."""
    axis = node.attribute
    if "square" in outers and (sides := differenced(node, "square", streamed)):
        a, b = (moderate(fold("sum", side * side, axis), form) for side in sides)
        fast = apply("fma", fold("sum", sides[0] * sides[1], axis), -2, a + b)
    elif "abs" in outers and (sides := differenced(node, "abs", streamed)):
        a, b = (moderate(fold("sum", abs(side), axis), form) for side in sides)
        # Doubling each term moves the additions to the multipliers, which `max` may leave idle.
        totals = fold("sum", sides[0], axis) + fold("sum", sides[1], axis)
        fast = fold("sum", apply("larger", *sides) * 2, axis) - totals
    else:
        return None
    # Cancellation magnifies the rounding of a block by up to 2/share - 1, and longer blocks round more.
    share = where(size(axis) > 64, 0.4, 0.25)
    return fast, ~(fast > apply("fma", a + b, share, form.tiny / form.epsilon))


def with_split_forms(
    roots: Sequence[Node], streamed: int, form: Format, outers: Collection[str]
) -> list[Node]:
    """`outers` holds "square", "abs" or both: the sums to split."""
    given = {}
    for node in walk(roots, lambda node: node.axes != PAIR):
        # A sum that passes this guard is in range, so a root of it needs no other.
        if found := _split(node.args[0].args[0] if is_euclidean(node) else node, streamed, form, outers):
            fast = apply("sqrt", found[0], attribute=PLAIN) if is_euclidean(node) else found[0]
            given[node] = apply("guarded", fast, found[1], node, attribute=BOLD)
    return substitute(roots, given)
