"""Dot products on 16-bit integers, twice as fast as in float32, with a proven error.

Each vector is scaled to length LENGTH and rounded. By Cauchy-Schwarz no partial sum overflows 32 bits, and
the product is off by at most `ERROR·√D·|a||b|`, since rounding moves a vector by at most `√D/2`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...formula.graph import PAIR, Node, Space, apply, intern
from ..lowering import FORMATS
from .bits import SHORTS, reinterpreted, word_axis
from .values import Pointer, Type, Value, select

if TYPE_CHECKING:
    from .pointwise import Pointwise

LENGTH = 32000
# Both roundings, and their product while D is at most MOST_FEATURES.
ERROR = 1.02 / LENGTH
MOST_FEATURES = 2**20

_MULTIPLY_PAIRS = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}


def dot(sides: Sequence[Node], lengths: Sequence[Node]) -> Node:
    """About `Σ a·b`, given lengths that are no less than those of the two sides."""
    axis = word_axis(sides[0].feature, SHORTS)
    words = [
        intern("words", (side * (LENGTH / length),), SHORTS, Space(side.axes, axis))
        for side, length in zip(sides, lengths, strict=True)
    ]
    total = intern("short_sum", (apply("short_products", *words),), axis, Space(PAIR))
    return total * (lengths[0] * (1 / LENGTH)) * (lengths[1] * (1 / LENGTH))


def pack(sample: Pointwise, node: Node, target: Pointer) -> None:
    (vector,), feature = node.args, node.args[0].feature
    target.cast("i64")[sample.frame[f"features {feature}"] >> 2] = 0
    for (values,), place, mask in sample.along([vector], feature):
        rounded = (values if mask is None else select(mask, values, 0)) + FORMATS[values.type.element].rounder
        (target.cast("i16") + place).store(rounded.as_integer().to("i16"))


def _products(a: Value, b: Value) -> Value:
    function, bits = a.function, a.type.bits * a.type.lanes
    shorts, sums = Type("i16", bits // 16), Type("i32", bits // 32)
    name = f"llvm.x86.{_MULTIPLY_PAIRS[bits]}"
    products = function.each(
        sums,
        lambda *parts: function.calling(sums, name, [f"{shorts} {part}" for part in parts]),
        reinterpreted(a, shorts),
        reinterpreted(b, shorts),
    )
    return reinterpreted(products, a.type)


def _add(total: Value, products: Value) -> Value:
    sums = Type("i32", total.type.bits * total.type.lanes // 32)
    return reinterpreted(reinterpreted(total, sums) + reinterpreted(products, sums), total.type)


def summed(total: Value) -> Value:
    """The 32-bit sums of each lane, as a number."""
    sums = total.as_integer()
    return (sums if sums.type.bits == 32 else sums + (sums >> 32)).to("i32").to(total.type.element)


INSTRUCTIONS = {"short_products": _products, "add_shorts": _add}
