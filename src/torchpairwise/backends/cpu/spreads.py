"""Sums over the streamed samples of a term that has features.

A bold spread leaves out whatever guards the term against NaN, and turns `Σ w·(a - b)` into a matrix product.
Its result shows whether that was safe.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...formula.graph import PAIR, Node, apply, constant, fold, frontier, where
from ...formula.intervals import all_of
from ..splitting import are_opposite, centred, factors_of, product_of
from .elementwise import largest_magnitude
from .folding import SUM
from .frame import Kernel
from .tile import Tile
from .values import Pointer, Value, select

# How far `a·Σ w - Σ w·b` may cancel. Gradients are promised ten times the error of values.
MOST_CANCELLATION = 48


class Spread(NamedTuple):
    """`outside·(Σ term + position·Σ weight)`. Only `term` and `weight` vary with the streamed sample."""

    term: Node
    outside: Node = constant(1)
    weight: Node = constant(0)
    position: Node = constant(0)
    gate: Node = constant(1)  # all is 0 without it
    is_bold: bool = False

    @property
    def roots(self) -> list[Node]:
        return [self.term, self.outside, self.weight, abs(self.weight), self.position, self.gate]


def bolder(term: Node, streamed: int, kernel: Kernel) -> list[Spread]:
    """Spreads that add up to `term`. It is taken apart if each addend is then a matrix product."""
    parts = [_bold(*addend, streamed, kernel) for addend in _addends(term, [], [], split=True)]
    if len(parts) > 1 and all(part.term.op == "mul" and part.term.args[1].axes != PAIR for part in parts):
        return [part._replace(is_bold=True) for part in parts]
    (whole,) = _addends(term, [], [], split=False)
    spread = _bold(*whole, streamed, kernel)
    return [spread if spread.is_bold else Spread(term)]


def _addends(
    term: Node, gates: list[Node], factors: list[Node], split: bool
) -> list[tuple[Node, list[Node]]]:
    """For each, its gate and its factors."""
    if (
        term.op == "where"
        and term.args[0].feature is None
        and term.args[2].literal == 0
        and term.feature is not None
    ):
        return _addends(term.args[1], [*gates, term.args[0]], factors, split)
    factors = [*factors, *factors_of(term)]
    for total in factors if split else ():
        if total.op == "add" and total.axes == PAIR and total.feature is not None and not are_opposite(total):
            rest = factors.copy()
            rest.remove(total)
            return [addend for arg in total.args for addend in _addends(arg, gates, rest, split)]
    return [(all_of([gate.ne(0) for gate in gates]), factors)]


def _bold(gate: Node, factors: list[Node], streamed: int, kernel: Kernel) -> Spread:
    weight = where(gate, product_of([factor for factor in factors if factor.feature is None]), 0)
    featured = [factor for factor in factors if factor.feature is not None]
    outside = product_of([factor for factor in featured if not factor.axes & streamed])
    inside = product_of([factor for factor in featured if factor.axes & streamed])
    if inside.op == "sub" and are_opposite(inside):
        a, b = centred(inside, streamed)
        if a.axes == streamed:
            return Spread(weight * a, outside, weight, -b, gate, True)
        return Spread(weight * b, -outside, weight, -a, gate, True)
    has_instruction = kernel.real == "float" and kernel.variant.target.vector_bytes == 32
    if (
        has_instruction
        and inside.op == "sign"
        and inside.args[0].op == "sub"
        and are_opposite(inside.args[0])
    ):
        a, b = inside.args[0].args
        # The instruction would take NaN and -0 for numbers with a sign.
        nan = fold("sum", a * 0, a.feature) + fold("sum", b * 0, b.feature)
        signs = apply("twice_sign", apply("fma", a, 1, 0) - b)
        return Spread((weight + nan) * signs, outside * 0.5, gate=gate, is_bold=True)
    return Spread(weight * inside, outside, gate=gate, is_bold=gate.literal != 1 or outside.literal != 1)


def partial_sums(tile: Tile, term: Node, feature: int) -> Iterator[tuple[Value, Value]]:
    """Loop over the features and a few beyond, giving each with its sum over the tile."""
    sources = frontier([term], tile.is_source)
    held = [node for node in sources if node.axes == tile.grid.laned and node.feature is not None]
    if tile.kernel.variant.target.registers < 32 or len(held) > 1:
        held = []
    # The loop strides from sample to sample, too far for the processor to guess.
    ahead = [node for node in sources if node.axes == tile.grid.streamed and node.feature is not None]
    height = tile.register_rows(term, len(held))
    for top in tile.function.range(0, tile.frame.features(feature), height):
        places = [top + n for n in range(height)]
        coordinates = [lambda row, place=place: (row, place) for place in places]
        sums = tile.contract(SUM, term, (0, tile.count), coordinates, held, ahead)
        yield from zip(places, sums, strict=True)


def checked_sums(
    tile: Tile, spread: Spread, feature: int, totals: dict[Node, Value]
) -> tuple[Pointer, Value]:
    """The sums of a bold spread and their number, or the tile gives up. There are none if its gate is shut
    throughout. `totals` has the tile's sums of the gate, the weight and its magnitude."""
    function, panel = tile.function, tile.kernel.panel
    sums = tile.frame.buffer(tile.kernel.reserve_rows(feature, panel))
    is_open = (totals[spread.gate].ne(0).bitmask() & tile.real_lanes()).ne(0)
    length = select(is_open, tile.frame.features(feature), 0)
    with function.when(is_open):
        for place, partial in partial_sums(tile, spread.term, feature):
            (sums + place * panel).store(partial)
        largest, farthest = (function.variable(tile.filled(0)) for _ in range(2))
        for place in function.range(0, length):
            evaluate = tile.evaluator(0, place)
            outside, position = evaluate(spread.outside), evaluate(spread.position)
            total = (tile.load(sums + place * panel) + position * totals[spread.weight]) * outside
            (sums + place * panel).store(total)
            for extreme, value in ((largest, total), (farthest, tile.filled(position * outside))):
                extreme.value = largest_magnitude(extreme.value, abs(value))
        mass = totals[abs(spread.weight)]
        is_safe = (largest.value < math.inf) & (farthest.value * mass <= largest.value * MOST_CANCELLATION)
        tile.give_up_if(((~is_safe).bitmask() & tile.real_lanes()).ne(0))
    return sums, length
