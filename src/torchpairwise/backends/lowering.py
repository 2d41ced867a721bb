"""Graph rewrites that prepare a program for any compiled back end.

They add one kind of node: `guarded(fast, suspect, exact)` is `fast`, except where `suspect` holds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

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
    rewrite,
    walk,
    weighted_forms,
    where,
)
from ..formula.program import Output


class Format(NamedTuple):
    mantissa: int
    bias: int

    @property
    def tiny(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def epsilon(self) -> float:
        return 2.0**-self.mantissa

    @property
    def rounder(self) -> float:
        """Adding this leaves the nearest integer in the low bits."""
        return 1.5 * 2.0**self.mantissa


FORMATS = {"float": Format(23, 127), "double": Format(52, 1023)}

_DISCRETE = frozenset({"floor", "round", "fmod", "lt", "le", "eq", "ne"})


def divides_exactly(roots: Sequence[Node]) -> bool:
    """A quotient that is compared or rounded must not move by the ULP that a reciprocal costs."""
    discrete = [node for node in walk(roots) if node.op in _DISCRETE and node.feature is not None]
    return any(
        node.op == "div"
        for node in walk(discrete, lambda node: node.axes != PAIR or node.feature is None)
        if node.axes == PAIR
    )


def lower(roots: Sequence[Node], form: Format) -> list[Node]:
    """Leave only what the emitters know, in its cheapest form."""
    is_exact = divides_exactly(roots)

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
                return None if is_exact else args[0] * (1 / args[1])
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
    counted = term if weight.literal else where(weight.ne(0) | term.ne(term), term, 0)
    largest = fold("max", abs(counted), node.attribute)
    scale = where((largest > 0) & (largest < math.inf), largest, 1)
    rescaled = fold("sum", weight * _power(abs(counted) / scale, p), node.attribute)
    return apply("guarded", _root(total, p), ~in_range, scale * _root(rescaled, p))


def _root(total: Node, p: Node) -> Node:
    return apply("pow", total, 1 / p, attribute=PLAIN)


def added(total: Node, term: Node) -> Node:
    """The term's gate and last multiplication fuse with the addition, unless the term is hoisted whole."""
    if term.axes != total.axes:
        return total + term
    if term.op == "where" and term.args[2].literal == 0:
        return where(term.args[0], added(total, term.args[1]), total)
    if term.op in ("mul", "square"):
        return apply("fma", term.args[0], term.args[-1], total)
    return total - term.args[0] if term.op == "neg" else total + term


def unroll(
    outputs: Sequence[Output],
    lengths: dict[int, int],
    step_of: Callable[[Node], Callable[[Node, Node], Node]],
) -> list[list[Output]]:
    """Spell out the short feature axes. An output along one becomes an output for each component.

    `step_of` gives a fold's step, from the total so far and a term.
    """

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
            return functools.reduce(step_of(node), terms)
        return None

    roots = rewrite((output.node for output in outputs), rule)
    return [
        [Output(component(root, feature, c)) for c in range(lengths[feature])]
        if feature in lengths
        else [Output(root, feature)]
        for root, (_, feature) in zip(roots, outputs, strict=True)
    ]
