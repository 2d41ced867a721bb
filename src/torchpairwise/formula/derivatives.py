"""The derivative of each primitive, as a product that is multiplied out as late as possible.

Keeping the factors apart lets `Product.node` multiply those without a feature axis once per pair instead of
once per feature. Keeping the gates apart lets them close over everything else, so that a branch which was not
taken contributes 0 even where its own derivative is NaN.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .graph import PAIR, Node, Term, apply, constant, fold, where


class Product(NamedTuple):
    """The product of `factors` where all `gates` hold, and 0 elsewhere."""

    factors: tuple[Node, ...] = ()
    gates: tuple[Node, ...] = ()

    def times(self, other: Product) -> Product:
        return Product(self.factors + other.factors, tuple(dict.fromkeys(self.gates + other.gates)))

    def node(self) -> Node:
        result = functools.reduce(operator.mul, sorted(self.factors, key=_cost), constant(1))
        for featured in (True, False):
            gates = [gate for gate in self.gates if (gate.feature is not None) == featured]
            if gates:
                result = where(functools.reduce(operator.and_, sorted(gates, key=_cost)), result, 0)
        return result

    def summed_over(self, feature: int) -> Product:
        inner, outer = (
            Product(*(tuple(n for n in nodes if (n.feature is not None) == featured) for nodes in self))
            for featured in (True, False)
        )
        return outer.times(Product((fold("sum", inner.node(), feature),)))


def _cost(node: Node) -> tuple[bool, bool, int, bool]:
    return node.feature is not None, node.axes == PAIR, node.axes, node.literal is None


def add_products(products: Sequence[Product]) -> Product:
    """The sum, with the shared factors and gates left outside."""
    if len(products) == 1:
        return products[0]
    rests = [list(product.factors) for product in products]
    shared = []
    for factor in products[0].factors:
        if all(factor in rest for rest in rests):
            shared.append(factor)
            for rest in rests:
                rest.remove(factor)
    gates = tuple(gate for gate in products[0].gates if all(gate in other.gates for other in products))
    terms = [
        Product(tuple(rest), tuple(gate for gate in product.gates if gate not in gates)).node()
        for rest, product in zip(rests, products, strict=True)
    ]
    return Product((*shared, functools.reduce(operator.add, terms)), gates)


def _by(*factors: Term, gates: tuple[Node, ...] = ()) -> Product:
    return Product(tuple(f if isinstance(f, Node) else constant(f) for f in factors), gates)


def _power(out: Node, base: Node, exponent: Node) -> tuple[Product, Product]:
    nonzero = (base.ne(0),)
    steep_at_zero = exponent.literal is not None and exponent.literal < 1
    gates = nonzero if steep_at_zero else ()
    if exponent.literal is None:
        gates = (base.ne(0) | (exponent >= 1),)
    return _by(exponent, base ** (exponent - 1), gates=gates), _by(out, apply("log", base), gates=nonzero)


def _larger(a: Node, b: Node) -> tuple[Product, Product]:
    return _by(where(a.eq(b), 0.5, a > b)), _by(where(a.eq(b), 0.5, a < b))


def _angle(_: Node, y: Node, x: Node) -> tuple[Product, Product]:
    radius2 = x * x + y * y
    return _by(x, 1 / radius2, gates=(radius2.ne(0),)), _by(-1, y, 1 / radius2, gates=(radius2.ne(0),))


def _largest(out: Node, term: Node) -> tuple[Product]:
    tied = term.eq(out)
    return (_by(1 / fold("sum", tied, out.attribute), tied),)


def _norm(out: Node, term: Node, weight: Node, p: Node) -> tuple[Product, Product, Product]:
    finite = (out.ne(0) & out.ne(math.inf),)
    counted = (*finite, term.ne(0))
    share = abs(term) * (1 / out)
    if p.literal == 2:
        by_term = _by(1 / out, weight, term, gates=finite)
    else:
        smooth = p.literal is not None and p.literal > 2
        by_term = _by(weight, apply("sign", term), share ** (p - 1), gates=finite if smooth else counted)
    by_weight = _by(out, 1 / p, share**p, gates=finite)
    return by_term, by_weight, _by(out, 1 / p, weight, share**p, apply("log", share), gates=counted)


# For each primitive, from its result and its arguments: the derivative by each argument, or None for zero.
# A primitive that is not listed is piecewise constant.
PARTIALS: dict[str, Callable[..., Sequence[Product | None]]] = {
    "add": lambda out, a, b: (_by(), _by()),
    "sub": lambda out, a, b: (_by(), _by(-1)),
    "mul": lambda out, a, b: (_by(b), _by(a)),
    "div": lambda out, a, b: (_by(1 / b), _by(-1, out, 1 / b)),
    "neg": lambda out, a: (_by(-1),),
    "square": lambda out, a: (_by(2, a),),
    "abs": lambda out, a: (_by(apply("sign", a)),),
    "sqrt": lambda out, a: (_by(0.5, 1 / out, gates=(out.ne(0),)),),
    "pow": _power,
    # Where a kernel has vanished so has its gradient, even towards a point at infinity.
    "exp": lambda out, a: (_by(out, gates=(out.ne(0),)),),
    "expm1": lambda out, a: (_by(apply("exp", a)),),
    "log": lambda out, a: (_by(1 / a),),
    "log1p": lambda out, a: (_by(1 / (1 + a)),),
    "sin": lambda out, a: (_by(apply("cos", a)),),
    "cos": lambda out, a: (_by(-1, apply("sin", a)),),
    "tanh": lambda out, a: (_by(4, apply("sigmoid", 2 * a), apply("sigmoid", -2 * a)),),
    "sigmoid": lambda out, a: (_by(out, apply("sigmoid", -a)),),
    "atan2": _angle,
    "fmod": lambda out, a, b: (_by(), _by(apply("round", (out - a) / b))),
    "maximum": lambda out, a, b: _larger(a, b),
    "minimum": lambda out, a, b: _larger(b, a),
    "at_least": lambda out, a, bound: (_by(gates=(~(a < bound),)), _by(gates=(a < bound,))),
    "at_most": lambda out, a, bound: (_by(gates=(~(a > bound),)), _by(gates=(a > bound,))),
    "where": lambda out, condition, a, b: (None, _by(gates=(condition,)), _by(gates=(~condition,))),
    "declared": lambda out, value, variable, slope: (None, _by(slope), None),
    "require": lambda out, value, condition: (_by(), None),
    "sum": lambda out, term: (_by(),),
    "max": _largest,
    "norm": _norm,
}


def partials(node: Node) -> list[tuple[Node, Product]]:
    """Each argument that `node` depends on smoothly, with the derivative by it."""
    if node.op not in PARTIALS:
        return []
    derivatives = PARTIALS[node.op](node, *node.args)
    return [(arg, by) for arg, by in zip(node.args, derivatives, strict=True) if by is not None]
