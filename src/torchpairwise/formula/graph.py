"""The interned expression graph.

A node is a real value that may vary over the row, the column and at most one feature axis. Truth values are
0 and 1. Equal expressions are the same object, so whatever two terms share is computed once.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

UNIFORM, ROW, COLUMN, PAIR = 0, 1, 2, 3

# These close the feature axis named by their attribute.
FOLDS = frozenset({"sum", "max", "norm"})
# Each of these takes many instructions.
TRANSCENDENTAL = frozenset("pow exp expm1 log log1p sin cos tanh sigmoid atan2".split())

# As the attribute of a root, this keeps it from being recognised as a norm.
PLAIN = "plain"


class Space(NamedTuple):
    """What a value varies over. A tensor in this space is `[*batch, rows, columns, features]`, less the
    axes that it lacks."""

    axes: int
    feature: int | None = None


class Node:
    """One operation on earlier nodes. Build nodes with `apply` and the leaf functions."""

    __slots__ = ("__weakref__", "args", "attribute", "axes", "feature", "op")
    op: str
    args: tuple[Node, ...]
    attribute: Any
    axes: int
    feature: int | None

    def __repr__(self) -> str:
        return f"Node({self.op}, {self.attribute!r}, {len(self.args)} args)"

    def __add__(self, other: Term) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: Term) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Term) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: Term) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Term) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: Term) -> Node:
        return apply("mul", other, self)

    def __truediv__(self, other: Term) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: Term) -> Node:
        return apply("div", other, self)

    def __pow__(self, other: Term) -> Node:
        return apply("pow", self, other)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __lt__(self, other: Term) -> Node:
        return apply("lt", self, other)

    def __le__(self, other: Term) -> Node:
        return apply("le", self, other)

    def __gt__(self, other: Term) -> Node:
        return apply("lt", other, self)

    def __ge__(self, other: Term) -> Node:
        return apply("le", other, self)

    def __and__(self, other: Term) -> Node:
        return apply("and", self, other)

    def __or__(self, other: Term) -> Node:
        return apply("or", self, other)

    def __invert__(self) -> Node:
        return apply("not", self)

    def eq(self, other: Term) -> Node:
        return apply("eq", self, other)

    def ne(self, other: Term) -> Node:
        return apply("ne", self, other)

    @property
    def literal(self) -> float | None:
        """The value, if this is a constant."""
        return float(self.attribute) if self.op == "constant" else None


Term = Node | float

_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_interning = threading.RLock()


def intern(op: str, args: tuple[Node, ...], attribute: Hashable, space: Space) -> Node:
    """The one node with this content, exactly as given."""
    key = (op, args, attribute, space)
    with _interning:
        node = _interned.get(key)
        if node is None:
            node = Node()
            node.op, node.args, node.attribute = op, args, attribute
            node.axes, node.feature = space
            _interned[key] = node
        return node


def constant(value: float) -> Node:
    """A number that is part of the formula's structure. Kept as text, so that NaN equals itself."""
    return intern("constant", (), repr(float(value)), Space(UNIFORM))


def number(index: int) -> Node:
    """A number given at run time."""
    return intern("number", (), index, Space(UNIFORM))


def operand(index: int, space: Space) -> Node:
    """A tensor given at run time."""
    return intern("operand", (), index, space)


def size(feature: int) -> Node:
    """The length of a feature axis."""
    return intern("size", (), feature, Space(UNIFORM))


def position(feature: int) -> Node:
    """The index along a feature axis."""
    return intern("position", (), feature, Space(UNIFORM, feature))


def offset() -> Node:
    """Column index minus row index. Exact below 2²⁴ and never zero off the diagonal."""
    return intern("offset", (), None, Space(PAIR))


def where(condition: Term, chosen: Term, otherwise: Term) -> Node:
    return apply("where", condition, chosen, otherwise)


def fold(op: str, term: Term, feature: int | None) -> Node:
    return apply(op, term, attribute=feature)


def apply(op: str, *terms: Term, attribute: Hashable = None) -> Node:
    """The node for `op` on `terms`, simplified."""
    args = tuple(term if isinstance(term, Node) else constant(term) for term in terms)
    simpler = _simplify(op, args, attribute)
    if simpler is not None:
        return simpler
    axes = UNIFORM
    for arg in args:
        axes |= arg.axes
    features = {arg.feature for arg in args} - {None}
    if len(features) > 1:
        raise ValueError(f"'{op}' mixes two feature axes")
    feature = features.pop() if features and op not in FOLDS else None
    return intern(op, args, attribute, Space(axes, feature))


def _simplify(op: str, args: tuple[Node, ...], attribute: Any) -> Node | None:
    """Rewrites that keep the value; none may turn a NaN into a number."""
    first, last = args[0], args[-1]
    a, b = first.literal, last.literal
    match op:
        case "add" | "sub" | "mul" if a is not None and b is not None:
            return constant({"add": a + b, "sub": a - b, "mul": a * b}[op])
        case "div" if a is not None and b:
            return constant(a / b)
        case "eq" if a is not None and b is not None:
            return constant(a == b)
        case "add" | "sub" if b == 0:
            return first
        case "mul" | "div" | "pow" if b == 1:
            return first
        case "add" if a == 0:
            return last
        case "mul" if a == 1:
            return last
        case "mul" if a == -1:
            return -last
        case "mul" if first is last:
            return apply("square", first)
        case "neg" if a is not None:
            return constant(-a)
        case "neg" if first.op == "neg":
            return first.args[0]
        case "square" | "abs" if first.op in ("abs", "neg"):
            return apply(op, first.args[0])
        case "where" if a is not None:
            return args[1] if a else last
        case "pow" if b in (0, 2):
            return apply("square", first) if b else constant(1)
        case "pow" if b == 0.5:
            return apply("sqrt", first, attribute=attribute)
        case "pow" if b and attribute is None:
            return _as_norm(first, 1 / b)
        case "sqrt" if attribute is None:
            return _as_norm(first, 2)
        case "sum" if first.feature is None:
            return first * size(attribute)
        case "max" if first.feature is None:
            return first
    return None


def _as_norm(total: Node, p: float) -> Node | None:
    """The p-th root of `Σ w·|t|^p` as a `norm`, which neither overflows nor has a NaN gradient at zero."""
    if total.op != "sum" or p <= 0:
        return None
    for weight, power in weighted_forms(total.args[0]):
        if power.op == "square" and p == 2:
            return apply("norm", power.args[0], weight, 2, attribute=total.attribute)
        exponent = power.args[1].literal if power.op == "pow" else None
        if exponent is not None and math.isclose(exponent, p, rel_tol=1e-15):
            base = power.args[0]
            if base.op == "abs" or exponent % 2 == 0:
                base = base.args[0] if base.op == "abs" else base
                return apply("norm", base, weight, exponent, attribute=total.attribute)
    return None


def weighted_forms(term: Node) -> list[tuple[Node, Node]]:
    """The ways to read `term` as `(weight, rest)` with a weight that is the same for every pair."""
    forms = [(constant(1), term)]
    if term.op == "mul":
        forms += [(w, rest) for w, rest in (term.args, term.args[::-1]) if w.axes == UNIFORM]
    if term.op == "div" and term.args[1].axes == UNIFORM:
        forms.append((1 / term.args[1], term.args[0]))
    return forms


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """Every node under `roots`, arguments first. A node where `stop` holds is listed but not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if not stop(node):
                stack.extend((arg, False) for arg in reversed(node.args))
    return order


def frontier(roots: Iterable[Node], stop: Callable[[Node], bool]) -> list[Node]:
    """The outermost nodes under `roots` where `stop` holds, constants aside."""
    return [node for node in walk(roots, stop) if stop(node) and node.op != "constant"]


def rebuild(node: Node, args: Iterable[Node]) -> Node:
    """`node` on other arguments."""
    args = tuple(args)
    return node if args == node.args else apply(node.op, *args, attribute=node.attribute)


def rewrite(
    roots: Iterable[Node],
    rule: Callable[[Node], Node | None] = lambda _: None,
    given: dict[Node, Node] | None = None,
) -> list[Node]:
    """Replace the nodes in `given`, then apply `rule` to the others from the leaves up."""
    roots = list(roots)
    done = dict(given or {})
    for node in walk(roots, done.__contains__):
        if node not in done:
            rebuilt = rebuild(node, (done[arg] for arg in node.args))
            done[node] = rule(rebuilt) or rebuilt
    return [done[root] for root in roots]
