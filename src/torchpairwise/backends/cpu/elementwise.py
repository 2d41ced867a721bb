"""Turns the graph's elementwise primitives into instructions."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ...formula.graph import Node, walk
from . import bits, integers, vector_math
from .builder import Function
from .values import Value, fma, intrinsic, larger, select, smaller, unify


def maximum(a: Value, b: Value) -> Value:
    return select(b.ne(b), b, larger(a, b))


def minimum(a: Value, b: Value) -> Value:
    return select(b.ne(b), b, smaller(a, b))


def largest_magnitude(a: Value, b: Value) -> Value:
    """Values without a sign order like their bits, with NaN on top: one instruction instead of three."""
    return intrinsic("umax", a.as_integer(), b.as_integer()).view(a.type.element)


def _twice_sign(x: Value) -> Value:
    """One AVX2 instruction, since the bits of 2.0f and -2.0f negate each other. Wrong for NaN and -0."""
    type, function = x.type.of("i32"), x.function
    two = f"{type} {type.literal(2**30)}"
    signed = function.each(
        type,
        lambda bits: function.calling(type, "llvm.x86.avx2.psign.d", [two, f"{type} {bits}"]),
        x.as_integer(),
    )
    return signed.view("float")


_ON_REALS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": operator.abs,
    "square": lambda x: x * x,
    "sign": lambda x: select(x.differs(0), intrinsic("copysign", 1, x), x),
    "sqrt": lambda x: intrinsic("sqrt", x),
    "pow": vector_math.power,
    "exp": vector_math.exp,
    "expm1": vector_math.expm1,
    "log": vector_math.log,
    "log1p": vector_math.log1p,
    "sin": vector_math.sin,
    "cos": vector_math.cos,
    "tanh": vector_math.tanh,
    "sigmoid": vector_math.sigmoid,
    "atan2": vector_math.atan2,
    "floor": vector_math.floor,
    "fmod": vector_math.fmod,
    "round": vector_math.nearest,
    "maximum": maximum,
    "minimum": minimum,
    "lt": operator.lt,
    "le": operator.le,
    "eq": Value.eq,
    "ne": Value.ne,
    "common_bits": lambda a, b: intrinsic("ctpop", a.to("i32") & b.to("i32")).to(a.type.element),
    # Made by lowering, never by a formula.
    "fma": fma,
    "exp2": vector_math.exp2,
    "larger": larger,
    "smaller": smaller,
    "largest_magnitude": largest_magnitude,
    "twice_sign": _twice_sign,
    **bits.INSTRUCTIONS,
    **integers.INSTRUCTIONS,
}
_ON_TRUTHS: dict[str, Callable[..., Value]] = {
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}


class Evaluator:
    """Emits nodes, each once. `source` supplies those that `is_source` picks out, and every leaf."""

    def __init__(
        self,
        function: Function,
        real: str,
        source: Callable[[Node], Value],
        is_source: Callable[[Node], bool] = lambda _: False,
        known: dict[Node, Value] | None = None,
    ) -> None:
        self.function, self.real, self.source, self.is_source = function, real, source, is_source
        self.known = dict(known or {})

    def __call__(self, root: Node) -> Value:
        return self._emit(root).to(self.real)

    def truth(self, root: Node) -> Value:
        return self._emit(root).to("i1")

    def given(self, values: dict[Node, Value], root: Node) -> Value:
        """`root` with these values for some leaves. What depends on them is forgotten afterwards."""
        self.known |= values
        result = self(root)
        stale = set(values)
        for node in walk([root], self.is_source):
            if node in stale or not stale.isdisjoint(node.args):
                stale.add(node)
                self.known.pop(node, None)
        return result

    def _emit(self, root: Node) -> Value:
        for node in walk([root], lambda node: node in self.known or self.is_source(node)):
            if node not in self.known:
                self.known[node] = self._value(node)
        return self.known[root]

    def _value(self, node: Node) -> Value:
        if node.literal is not None:
            return self.function.constant(node.literal, self.real)
        if not node.args or self.is_source(node):
            return self.source(node)
        args = [self.known[arg] for arg in node.args]
        if node.op == "where":
            return select(args[0].to("i1"), args[1].to(self.real), args[2].to(self.real))
        if node.op in _ON_TRUTHS:
            return _ON_TRUTHS[node.op](*(arg.to("i1") for arg in args))
        return _ON_REALS[node.op](*unify(*(arg.to(self.real) for arg in args)))
