"""Counts over pairs of truth vectors, as population counts on words.

A word is as wide as the arithmetic's type and travels as one, so panels and register tiles need no change.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ...formula.graph import COLUMN, PAIR, ROW, Node, Space, apply, intern
from .values import Pointer, Type, Value, blocks, intrinsic, select

if TYPE_CHECKING:
    from .frame import Frame, Kernel
    from .pointwise import Pointwise

_TRUTHS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
# What each primitive does to the bits, and whether it takes any nonzero number as true.
_ON_WORDS: dict[str, tuple[Callable[[Value, Value], Value], bool]] = {
    "common_bits": (operator.and_, True),
    "and": (operator.and_, True),
    "or": (operator.or_, True),
    "mul": (operator.and_, False),
    "ne": (operator.xor, False),
}

# Each byte of a total counts its own bits, up to 8 for each word.
LONGEST_RUN = 31


# What a word may hold, and how many of each fit in a byte.
TRUTHS, BYTES, SHORTS = range(3)
_PER_BYTE = (8, 1, 0.5)


def word_axis(feature: Any, kind: int) -> int:
    """The feature axis of the words that hold the values along `feature`."""
    return int(-1 - len(_PER_BYTE) * feature - kind)


def count_words(frame: Frame) -> None:
    for feature in range(frame.kernel.program.feature_count):
        for kind, per_byte in enumerate(_PER_BYTE):
            per_word = int(frame.kernel.variant.dtype.itemsize * per_byte)
            frame[f"features {word_axis(feature, kind)}"] = blocks(frame[f"features {feature}"], per_word)


def on_words(node: Node, kernel: Kernel) -> Node:
    """A fold over a tile, on words if it only counts truth values."""
    term = node.args[0] if node.op == "sum" else node
    if term is node or term.op not in _ON_WORDS or {side.axes for side in term.args} != {ROW, COLUMN}:
        return node
    storage = [kernel.variant.storage[x.attribute] if x.op == "operand" else None for x in term.args]
    is_packed = term.op == "common_bits"
    are_truths = all(
        x.op in _TRUTHS or dtype == torch.bool for x, dtype in zip(term.args, storage, strict=True)
    )
    if any(side.feature is None for side in term.args) or not (are_truths or _ON_WORDS[term.op][1]):
        return node
    if is_packed and storage != [torch.uint8] * 2:
        return node
    kind = BYTES if is_packed else TRUTHS
    axis = word_axis(node.attribute, kind)
    words = [intern("words", (side,), kind, Space(side.axes, axis)) for side in term.args]
    return intern("tally", (apply("words_" + term.op, *words),), axis, Space(PAIR))


def pack(sample: Pointwise, node: Node, target: Pointer) -> None:
    """Store the words of one sample. The bits past its last feature are 0."""
    function, (vector,) = sample.function, node.args
    length = sample.frame[f"features {vector.feature}"]
    if node.attribute == BYTES:
        target.cast("i64")[length >> 3] = 0
        arguments = [
            str(target.address),
            str(sample.address(vector.attribute).address),
            str(length),
            "i1 false",
        ]
        function.statement(function.calling("void", "llvm.memcpy.p0.p0.i64", arguments))
        return
    done = function.constant(0)
    raw = vector.args[0] if vector.op == "ne" and vector.args[1].literal == 0 else vector
    if raw.op == "operand" and sample.kernel.variant.storage[raw.attribute].itemsize == 1:
        done = length & -64
        for place in function.range(0, done, 64):
            target.cast("i64")[place >> 6] = (
                (sample.address(raw.attribute) + place).load(32, 2).ne(0).bitmask()
            )
    word = function.variable(0)
    for (values,), place, mask in sample.along([vector], vector.feature, done):
        truths = values.to("i1") if mask is None else values.to("i1") & mask
        word.value = select((place & 63).eq(0), 0, word.value) | truths.bitmask() << (place & 63)
        target.cast("i64")[place >> 6] = word.value


def reinterpreted(value: Value, type: Type) -> Value:
    return value.function.each(type, lambda x: f"bitcast {value.type} {x} to {type}", value)


def tally(total: Value, word: Value) -> Value:
    as_bytes = Type("i8", total.type.lanes * total.type.bits // 8)
    counts = intrinsic("ctpop", reinterpreted(word, as_bytes))
    return reinterpreted(reinterpreted(total, as_bytes) + counts, total.type)


def tallied(total: Value) -> Value:
    """The sum of the bytes of each lane."""
    counts, bits = total.as_integer(), total.type.bits
    low_bytes = (2**bits - 1) // 0x101
    counts = (counts & low_bytes) + ((counts >> 8) & low_bytes)
    for shift in (32, 16)[bits == 32 :]:
        counts += counts >> shift
    return (counts.to("i32") & 0xFFFF).to(total.type.element)


def _bitwise(combine: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: combine(a.as_integer(), b.as_integer()).view(a.type.element)


INSTRUCTIONS = {"add_bits": tally} | {
    f"words_{op}": _bitwise(combine) for op, (combine, _) in _ON_WORDS.items()
}
