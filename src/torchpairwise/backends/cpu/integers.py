"""Dot products on 16-bit or 8-bit integers, two or three times as fast as in float32, with a proven error.

Each sample is scaled and rounded, so that `a = step·q + r`. By Cauchy-Schwarz, the product of the rounded
vectors is within `|a||s| + |r||b| + |r||s|` of `a·b`, where the residuals `r` and `s` are measured.
The same inequality rules out overflow, once the scale limits the length of what one accumulator sums.

Integers travel in words as wide as the arithmetic's type, so panels need no change.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...formula.graph import COLUMN, PAIR, PLAIN, Node, Space, apply, constant, intern, size, walk
from ..lowering import Format
from .bits import BYTES, SHORTS, reinterpreted, word_axis
from .frame import CACHE_LINE
from .target import Target
from .values import BITS, Operand, Pointer, Type, Value, fma, intrinsic, joined, larger, select, smaller

if TYPE_CHECKING:
    from .pointwise import Pointwise
    from .strip import Strip
    from .tile import Tile

# How many samples are prepared together, and so how far ahead to prefetch.
AHEAD = 8
MOST_FEATURES = 2**20


class Width(NamedTuple):
    element: str
    largest: int  # magnitude of one integer
    longest: float  # length of the integers that meet in one accumulator, before they are rounded
    run: int  # words between two visits to the 32-bit totals


# Bytes: x86 multiplies unsigned by signed ones and adds them in pairs, saturating at 2¹⁵ > 2·(90 + 90)·90.
# Each 16-bit accumulator takes 64 products in a run. Rounding moves those factors by at most √64/2, and
# (177 + 4)² < 2¹⁵. Shorts: one accumulator takes all, and (45000 + √MOST_FEATURES/2)² < 2³¹.
WIDTHS = {BYTES: Width("i8", 90, 176.9, 32), SHORTS: Width("i16", 32760, 45000, 128)}
# The length of the residual of typical bytes, for a sample of length 1. It only tunes the bound.
_BYTES_RESIDUAL = 0.0145


class Rounded(NamedTuple):
    """One side of a product."""

    words: Node
    step: Node
    residual: Node  # its squared length, in steps
    square: Node  # the squared length of the vector
    dots: list[Node]


def rounded(vector: Node, kind: int, others: Sequence[tuple[Node, Node]] = ()) -> Rounded:
    """The dot products of `others` come out of the same pass over the features."""
    factors = vector, vector, *itertools.chain(*others)
    words = intern("integers", factors, kind, Space(vector.axes, word_axis(vector.feature, kind)))
    step, residual, square, *dots = measures(words)
    return Rounded(words, step, residual, square, dots)


def measures(words: Node) -> list[Node]:
    """The numbers that `pack` gives."""
    return [intern("measure", (words,), n, Space(words.axes)) for n in range(2 + len(words.args) // 2)]


def product(a: Rounded, b: Rounded) -> Node:
    """The dot product, in units of both steps."""
    words = sorted((a.words, b.words), key=lambda node: node.axes)
    return apply("integer_total", intern("integer_sum", tuple(words), a.words.attribute, Space(PAIR)))


def squared_doubt(side: Rounded, form: Format) -> Node:
    """Two sides' doubts multiply to no less than the error of their product. That is Cauchy-Schwarz on
    `(|a|√t, |r|/√t, |r|)` and `(|s|/√t, |b|√t, |s|)`, which is tightest if `t` is the typical `|r|/|a|`."""
    typical, feature = constant(_BYTES_RESIDUAL), side.words.args[0].feature
    if side.words.attribute == SHORTS and feature is not None:
        typical = apply("sqrt", size(feature) / 12, attribute=PLAIN) / WIDTHS[SHORTS].longest
    # The last factor covers the rounding of a long sum of residuals.
    weight = (1 + 1 / typical) * 1.02
    return side.square * typical + side.residual * side.step * side.step * weight + floor(form)


def _offset(kind: int, target: Target) -> int:
    """What makes the columns' integers unsigned, where they have to be."""
    return WIDTHS[kind].largest if kind == BYTES and target.is_x86 else 0


def pack(strip: Strip, words: Node, target: Callable[[Value], Pointer]) -> None:
    """Store each sample's words at the `target` of its slot, and leave its `measures` in the strip."""
    buffers = {node: strip.reserve() for node in measures(words)}
    for [(slot, sample)] in strip.points(words.args):
        for buffer, value in zip(buffers.values(), _round(sample, words, target(slot)), strict=True):
            buffer[slot] = value
    strip.buffers |= buffers


def _round(sample: Pointwise, words: Node, target: Pointer) -> list[Value]:
    """Store the integers of one sample, then zeros up to a whole vector of words, and give its `measures`."""
    frame, function, kernel = sample.frame, sample.function, sample.kernel
    feature, width, lanes = words.args[0].feature, WIDTHS[words.attribute], kernel.width
    per_word = Type(kernel.real).bits // Type(width.element).bits
    copy = frame.buffer(kernel.reserve(kernel.real, lambda frame: frame.features(feature) + per_word * lanes))
    zeros = function.constant(0, kernel.real).broadcast(lanes)
    (copy + frame.features(feature)).store(function.filled(zeros, lanes, per_word))
    step, sums = _measure(sample, words, copy, per_word)

    scale, rounder = (1 / step).broadcast(lanes), kernel.format.rounder
    rounder += _offset(words.attribute, kernel.variant.target) if words.axes == COLUMN else 0
    residuals = function.variable(function.filled(zeros, lanes, per_word))
    for place in function.range(0, frame.features(feature), per_word * lanes):
        _prefetch_next(sample, words, place, per_word * lanes)
        scaled = (copy + place).load(lanes, per_word) * scale
        shifted = scaled + rounder
        (target.cast(width.element) + place).store(joined(shifted.split()).as_integer().to(width.element))
        residual = scaled - (shifted - rounder)
        residuals.value = fma(residual, residual, residuals.value)
    return [step, joined(residuals.value.split()).reduce(operator.add), *sums]


def _prefetch_next(sample: Pointwise, words: Node, first: Value, count: int) -> None:
    """Rounding reads no memory, so the same features of a later sample can arrive meanwhile."""
    for node in walk(words.args[:1], lambda node: node.axes != words.axes):
        if node.op == "operand" and node.axes == words.axes and node.feature is not None:
            stride = sample.frame[f"stride {node.attribute} {node.axes}"]
            following = sample.address(node.attribute) + AHEAD * stride
            for place in range(0, count, 8 * CACHE_LINE // BITS[following.element]):
                (following + first + place).prefetch()


def _measure(sample: Pointwise, words: Node, copy: Pointer, per_word: int) -> tuple[Value, list[Value]]:
    """Copy the vector, and give its step, then its squared length and the other dot products."""
    function, kernel, width = sample.function, sample.kernel, WIDTHS[words.attribute]
    zero = function.constant(0, kernel.real)
    # The vectors of a run take turns, so that a lane only meets features at the same place in their words.
    zeros = function.filled(zero, kernel.width, max(per_word // kernel.width, 2))
    wide, total_type = joined(zeros.split()), "double" if kernel.variant.deep else kernel.real
    runs = [function.variable(zeros) for _ in words.args[::2]]
    totals = [function.variable(wide.to(total_type)) for _ in runs]
    highest, longest = function.variable(zero.broadcast(kernel.width)), function.variable(wide)

    def end_run() -> None:
        longest.value = larger(_by_accumulator(joined(runs[0].value.split()), per_word), longest.value)
        for run, total in zip(runs, totals, strict=True):
            total.value, run.value = total.value + joined(run.value.split()).to(total_type), zeros

    for vectors, place, mask in sample.along(words.args, words.args[0].feature):
        factors = [value if mask is None else select(mask, value, 0) for value in vectors]
        (copy + place).store(factors[0])
        highest.value = larger(abs(factors[0]), highest.value)
        for run, a, b in zip(runs, factors[::2], factors[1::2], strict=True):
            first, *others = run.value.split()
            run.value = Value(function, first.type, *(x.parts[0] for x in (*others, fma(a, b, first))))
        with function.when(((place + kernel.width) & (width.run * per_word - 1)).eq(0), rarely=True):
            end_run()
    end_run()
    sums = [total.value.reduce(operator.add).to(kernel.real) for total in totals]
    met = longest.value.reduce(larger) if words.attribute == BYTES else sums[0]
    length = intrinsic("sqrt", met + floor(kernel.format))
    return larger(highest.value.reduce(larger) * (1 / width.largest), length * (1 / width.longest)), sums


def floor(form: Format) -> float:
    """More than a sum of squares can lose to underflow."""
    return form.tiny / form.epsilon


def _by_accumulator(squares: Value, per_word: int) -> Value:
    """Add up the lanes whose bytes meet in one 16-bit accumulator: neighbours, and those a word apart."""
    lanes = squares.type.lanes
    for distance in (1, *(n for n in (4, 8, 16) if per_word <= n < lanes)):
        squares += squares.shuffle(squares, [lane ^ distance for lane in range(lanes)])
    return squares


def _call(name: str, result: Type, *operands: Value) -> Value:
    function = operands[0].function

    def text(*parts: str) -> str:
        return function.calling(
            result, name, [f"{x.type} {part}" for x, part in zip(operands, parts, strict=True)]
        )

    return function.each(result, text, *operands)


def _as(element: str, value: Value) -> Value:
    return reinterpreted(value, Type(element, value.type.bits * value.type.lanes // Type(element).bits))


def _pairs(a: Value, b: Value) -> Value:
    """x86: multiply shorts, or unsigned by signed bytes, and add neighbours at twice the width."""
    result = Type(f"i{2 * a.type.bits}", a.type.lanes // 2)
    names = {
        ("i16", 8): "sse2.pmadd.wd",
        ("i16", 16): "avx2.pmadd.wd",
        ("i16", 32): "avx512.pmaddw.d.512",
        ("i8", 32): "avx2.pmadd.ub.sw",
        ("i8", 64): "avx512.pmaddubs.w.512",
    }
    return _call(f"llvm.x86.{names[a.type]}", result, a, b)


def _fours(total: Value, a: Value, b: Value) -> Value:
    """Multiply bytes, and add four at a time to 32-bit totals."""
    if total.function.module.target.is_x86:
        return _call(f"llvm.x86.avx512.vpdpbusd.{8 * a.type.lanes}", total.type, total, a, b)
    return _call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, a, b)


def sum_products(tile: Tile, node: Node, buffer: Pointer) -> None:
    """The stage of an `integer_sum`. It leaves 32-bit sums in the bits of `buffer`."""
    function, kernel, (rows, columns), kind = tile.function, tile.kernel, node.args, node.attribute
    width, target = WIDTHS[kind], kernel.variant.target
    in_fours = kind == BYTES and target.adds_bytes_in_fours
    zeros = _as("i16" if kind == BYTES and not in_fours else "i32", tile.filled(0))
    length, height = tile.frame.features(rows.feature), 6

    def word(side: Node, row: Operand, place: Value) -> Value:
        return _as(width.element, tile.evaluator(row, place)(side).broadcast(kernel.width))

    def added(total: Value, column: Value, lanes: Value) -> Value:
        return _fours(total, column, lanes) if in_fours else total + _pairs(column, lanes)

    for first in function.range(0, length, width.run):
        last, excess = smaller(first + width.run, length), function.variable(zeros)
        # Sums wrap, so it does no harm that the offset's share would not fit.
        for place in function.range(first, last) if _offset(kind, target) else ():
            lanes = word(rows, 0, place)
            excess.value = added(excess.value, lanes.like(_offset(kind, target)), lanes)
        # In memory, since the register tile leaves no room.
        start = function.allocate(zeros.type.element, zeros.type.lanes * kernel.parts)
        start.store(-excess.value)
        for top in function.range(0, tile.count, height):
            totals = [function.variable(start.load(zeros.type.lanes, kernel.parts)) for _ in range(height)]
            for place in function.range(first, last):
                lanes = word(rows, 0, place)
                for row, total in enumerate(totals):
                    total.value = added(total.value, word(columns, top + row, place), lanes)
                    function.keep_order(total.value)
            for is_first in function.either(first.eq(0)):
                for row, total in enumerate(totals):
                    address, sums = buffer + top * kernel.panel + row * kernel.panel, total.value
                    sums = sums if sums.type.bits == 32 else _pairs(sums, sums.like(1))
                    address.store(
                        _as(kernel.real, sums if is_first else sums + _as("i32", tile.load(address)))
                    )


def _total(word: Value) -> Value:
    """The 32-bit sums of each lane, as a number."""
    sums = word.as_integer()
    return (sums if sums.type.bits == 32 else sums + (sums >> 32)).to("i32").to(word.type.element)


INSTRUCTIONS = {"integer_total": _total}
