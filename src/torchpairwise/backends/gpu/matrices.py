"""Graph rewrites that put sums of products on the matrix units.

`matrix(v)` marks a one-sided value that a matrix product reads, with its features adjacent in memory. A
product splits each factor in two, which turns infinities into NaN, so what is not finite is computed again.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from ...formula.graph import COLUMN, PAIR, ROW, Node, apply, fold, walk, where
from ..splitting import factors_of, product_of, substitute
from .emitter import TRUTHS


def _sides(term: Node) -> list[Node] | None:
    """`term` as a value of the rows times one of the columns."""
    factors: list[Node] = []
    for factor in factors_of(term):
        is_product = factor.op == "and" and all(arg.op in TRUTHS for arg in factor.args)
        factors += factor.args if is_product else [factor]
    sides = [product_of([f for f in factors if (f.axes == COLUMN) == second]) for second in (False, True)]
    is_split = [(side.axes, side.feature) for side in sides] == [(ROW, term.feature), (COLUMN, term.feature)]
    return [apply("matrix", side) for side in sides] if is_split else None


def with_matrix_folds(roots: Sequence[Node], features: Collection[int]) -> list[Node]:
    """For the sums over these feature axes."""
    given = {}
    # Earlier guards judge their own products, and their exact branches stay as they are.
    judged = {n for guard in walk(roots) if guard.op == "guarded" for n in walk(guard.args[:1])}
    for node in walk(roots, lambda node: node.axes != PAIR):
        if node.op != "sum" or node.axes != PAIR or node.attribute not in features:
            continue
        (term,), axis = node.args, node.attribute
        if term.op == "common_bits":
            given[node] = fold("sum", apply("matrix_bits", *(apply("matrix", x) for x in term.args)), axis)
        elif sides := _sides(term):
            fast = fold("sum", apply("matrix_product", *sides), axis)
            exact = fold("sum", sides[0] * sides[1], axis)
            given[node] = fast if node in judged else apply("guarded", fast, ~(abs(fast) < math.inf), exact)
    return substitute(roots, given)


def as_matrix_spread(term: Node, streamed: int) -> Node:
    """`term`, marked if it is a weight for each pair times a vector of the streamed side."""
    is_gated = term.op == "where" and term.args[0].feature is None and term.args[2].literal == 0
    factors = factors_of(term.args[1] if is_gated else term)
    weight = product_of([factor for factor in factors if factor.feature is None])
    values = product_of([factor for factor in factors if factor.feature is not None])
    if values.axes != streamed or weight.axes != PAIR:
        return term
    values = apply("matrix", values)
    gated = [where(term.args[0], node, 0) if is_gated else node for node in (weight, weight * values)]
    return apply("matrix_spread", gated[0], values, gated[1])
