"""Rewrites a traced formula so that its cost follows the stored entries, if its graph allows that.

A sum over the features of a pair splits into sums over each sample and one over the features that both store:

    Σ f(x, y) = Σ f(x, 0) + Σ f(0, y) - Σ f(0, 0) + Σ_shared (f(x, y) - f(x, 0) - f(0, y) + f(0, 0))

That may cancel, so it comes with limits, outside which the formula is evaluated as written.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence

from ..backends.cpu.sparse.merged import LONGEST_SUM, SIDES, STORED, VALUE, SparseFormula, named
from ..formula.graph import (
    COLUMN,
    FOLDS,
    PAIR,
    PLAIN,
    ROW,
    UNIFORM,
    Node,
    apply,
    constant,
    fold,
    frontier,
    offset,
    rewrite,
    size,
    walk,
    weighted_forms,
    where,
)
from ..formula.program import parse

# A float64 sum is trusted while it keeps this share of the parts that it is the difference of.
SAFE_SHARE = 1 / 16

FEATURES = named("features")
_ZERO = constant(0)
# These are 0 wherever their first argument is, and the rest wherever all are.
_ZERO_WITH_FIRST = frozenset(
    "abs square sqrt sign expm1 log1p sin tanh floor round detach declared require".split()
)
_ZERO_WITH_ALL = frozenset("ne lt or maximum minimum at_least at_most".split())


class UnsuitedError(Exception):
    """The formula has no form whose cost follows the stored entries."""


def _simplified(node: Node) -> Node | None:
    """As if every value were finite. Where one is not, its sample's own sum fails a limit."""
    zero = [arg.literal == 0 for arg in node.args]
    if node.op == "where":
        return node.args[1] if node.args[1] is node.args[2] else None
    is_zero = (
        (node.op in ("mul", "and") and any(zero))
        or (node.op in _ZERO_WITH_FIRST and zero[0])
        or (node.op in _ZERO_WITH_ALL and all(zero))
        or (node.op == "div" and zero[0] and not zero[1])
        or (node.op == "pow" and zero[0] and (node.args[1].literal or 0) > 0)
    )
    return _ZERO if is_zero else None


def _unstored(term: Node, rule: Callable[[Node], Node | None] = _simplified) -> Node:
    """`term` at a feature that no sample stores."""
    kept = {node: node for node in frontier([term], lambda node: node.feature is None)}
    return rewrite([term], rule, kept | dict.fromkeys([*VALUE.values(), *STORED.values()], _ZERO))[0]


def _is_stored(axes: int) -> Node:
    return functools.reduce(operator.or_, [STORED[axis] for axis in SIDES if axes & axis])


def _elsewhere(term: Node, otherwise: float, value: Callable[[Node, Node], Node]) -> Node:
    """`value(count, term there)` for the features that are not stored, or `otherwise` if there are none."""
    there = _unstored(term, lambda _: None)
    if _unstored(term).literal == 0 and otherwise == 0:
        if there.axes == UNIFORM or there.feature is not None:
            return _ZERO
        # It is 0 after all, unless it is NaN.
        there = apply("detach", there)
    if there.feature is not None:
        raise UnsuitedError
    count = FEATURES - fold("sum", _is_stored(term.axes), 0)
    return where(count > 0, value(count, there), otherwise)


def _total(term: Node) -> Node:
    """`Σ term` over all features, from the stored ones."""
    if term.axes == UNIFORM or term.feature is None:
        return _ZERO if term.literal == 0 else fold("sum", term, 0)
    is_stored, there = _is_stored(term.axes), _unstored(term)
    total = fold("sum", where(is_stored, term, 0), 0)
    if there.feature is not None and there.axes == UNIFORM:
        # Weights differ between the features that are not stored.
        has_others = fold("sum", is_stored & there.ne(0), 0) < fold("sum", there.ne(0), 0)
        return total + where(
            has_others, fold("sum", there, 0) - fold("sum", where(is_stored, there, 0), 0), 0
        )
    return total + _elsewhere(term, 0, operator.mul)


def _over_stored(node: Node) -> Node | None:
    """A fold over all features as one over the stored ones."""
    if node.op not in FOLDS or node.axes == UNIFORM:
        return None
    term = node.args[0]
    if node.op == "sum":
        return _total(term)
    if term.axes != node.axes:
        raise UnsuitedError
    is_stored = _is_stored(node.axes)
    if node.op == "max":
        largest = fold("max", where(is_stored, term, -math.inf), 0)
        return apply("maximum", largest, _elsewhere(term, -math.inf, lambda _, there: there))
    _, weight, p = node.args
    is_zero = _unstored(term).literal == 0
    if weight.feature is not None and not is_zero:
        raise UnsuitedError
    gated = weight if weight.feature is None else where(is_stored, weight, 0)
    norm = apply("norm", where(is_stored, term, 0), gated, p, attribute=0)
    if is_zero:
        return norm + _elsewhere(term, 0, operator.mul)
    rest = _elsewhere(term, 0, lambda count, there: count * weight * abs(there) ** p)
    return apply("pow", norm**p + rest, 1 / p, attribute=PLAIN)


def _product_form(term: Node) -> tuple[Node, Node, Node, bool] | None:
    """`w, u, v` and False for a term `w·u·v`, or True for `w·(u - v)²`."""
    for weight, rest in weighted_forms(term):
        is_square = rest.op == "square" and rest.args[0].op == "sub"
        u, v = (rest.args[0] if is_square else rest).args if is_square or rest.op == "mul" else (rest, rest)
        if {u.axes, v.axes} == {ROW, COLUMN} and all(
            z.feature == 0 and _unstored(z).feature is None for z in (u, v)
        ):
            return weight, u, v, is_square
    return None


def _split(term: Node) -> tuple[Node, float, list[Node], Node]:
    """`Σ term` as a term for the shared features, the factor of its sum, parts to add and one to take off."""
    if form := _product_form(term):
        # Here a sample may have a value of its own where nothing is stored, as a centred one has.
        weight, u, v, is_square = form
        u0, v0, factor = _unstored(u), _unstored(v), -2 if is_square else 1
        parts = [_total(weight * (u * u)) + _total(weight * (v * v))] * is_square
        if not (is_square and u0.literal == v0.literal == 0):
            both = _ZERO if 0 in (u0.literal, v0.literal) else _total(weight) * (u0 * v0)
            parts.append(factor * ((u0 * _total(weight * v) + v0 * _total(weight * u)) - both))
        return weight * ((u - u0) * (v - v0)), factor, parts, _ZERO
    inputs = [node for node in frontier([term], lambda node: node.axes != PAIR) if node.axes]
    if any(
        node.feature is None and node.axes == PAIR for node in walk([term], lambda node: node.axes != PAIR)
    ):
        raise UnsuitedError
    unstored = {node: _unstored(node) for node in inputs}
    if any(node.axes for node in unstored.values()):
        raise UnsuitedError
    in_row, in_column, in_neither = (
        rewrite([term], given={node: node if node.axes == axis else unstored[node] for node in inputs})[0]
        for axis in (ROW, COLUMN, UNIFORM)
    )
    in_neither = _unstored(in_neither)
    shared = (term - (in_row + in_column)) + in_neither
    return shared, 1, [_total(in_row) + _total(in_column)], _total(in_neither)


def _fast_form(entry: Node) -> tuple[Node, dict[Node, Node], list[tuple[Node, Node]]]:
    shared: dict[Node, Node] = {}
    limits: list[tuple[Node, Node]] = []

    def rule(node: Node) -> Node | None:
        if node.axes != PAIR or node.op not in (*FOLDS, "require"):
            return _over_stored(node)
        if node.op in ("max", "require"):
            raise UnsuitedError
        is_norm = node.op == "norm"
        term, factor, parts, surplus = _split(
            node.args[1] * abs(node.args[0]) ** node.args[2] if is_norm else node.args[0]
        )
        shared[leaf := named(f"shared {len(shared)}", PAIR)] = term
        total = (functools.reduce(operator.add, parts) - surplus) + factor * leaf
        limits.append((SAFE_SHARE * functools.reduce(operator.add, map(abs, parts)), abs(total)))
        limits.append((abs(total), constant(sys.float_info.max)))
        if not is_norm:
            return total
        limits.append((constant(sys.float_info.min / sys.float_info.epsilon), total))
        return apply("pow", total, 1 / node.args[2], attribute=PLAIN)

    return rewrite([entry], rule)[0], shared, limits


def _cut(
    roots: Sequence[Node], is_cut: Callable[[Node], bool], stop: Callable[[Node], bool], name: str
) -> tuple[list[Node], dict[Node, Node]]:
    """Among the outermost nodes where `stop` holds, give names to those where `is_cut` does."""
    outermost = frontier(roots, stop)
    leaves = {
        node: named(
            f"{name} {place}", node.axes or ROW * (node.feature is not None), node.feature is not None
        )
        for place, node in enumerate(outermost)
        if is_cut(node)
    }
    given = {node: leaves.get(node, node) for node in outermost}
    return rewrite(roots, given=given), {leaf: node for node, leaf in leaves.items()}


def _with_names(text: str) -> Node:
    program = parse(text)
    if sorted(space for space in program.operands if space.axes) != [(ROW, 0), (COLUMN, 0)]:
        raise UnsuitedError
    given = {}
    for node in walk(program.roots):
        if node.op in ("position", "common_bits"):
            raise UnsuitedError
        if node.op in ("operand", "number"):
            name = f"{node.op} {node.attribute}"
            given[node] = VALUE[node.axes] if node.axes else named(name, UNIFORM, node.feature is not None)
    return rewrite(program.roots, given=given)[0]


@functools.lru_cache(maxsize=256)
def decomposed(text: str, limits_length: bool) -> SparseFormula:
    """The parameters of the program are named "operand n" and "number n".

    With `limits_length`, the fast form is not trusted for two rows that may share too many features.
    """
    entry = _with_names(text)
    fast, shared, limits = _fast_form(entry)
    if limits_length:
        limits.append(
            (apply("minimum", *(fold("sum", STORED[axis], 0) for axis in SIDES)), constant(LONGEST_SUM))
        )
    roots = [
        *rewrite([entry], _over_stored),
        fast,
        *shared.values(),
        *(end for ends in limits for end in ends),
    ]
    (exact, *roots), totals = _cut(
        rewrite(roots, given={size(0): FEATURES}),
        lambda node: any(inner.op in (*FOLDS, "require") for inner in walk([node])),
        lambda node: node.axes == UNIFORM and node.feature is None,
        "total",
    )
    (fast, *roots), sides = _cut(
        roots,
        lambda node: node.axes != UNIFORM or node.feature is not None,
        lambda node: node.axes != PAIR,
        "side",
    )
    # The kernel knows only whether a sample faces itself.
    if any(offset() in node.args and node is not offset().eq(0) for node in walk([fast])):
        raise UnsuitedError
    terms, ends = roots[: len(shared)], roots[len(shared) :]
    return SparseFormula(
        exact,
        totals,
        {axis: {leaf: node for leaf, node in sides.items() if leaf.axes == axis} for axis in SIDES},
        dict(zip(shared, terms, strict=True)),
        fast,
        tuple(zip(ends[::2], ends[1::2], strict=True)),
    )
