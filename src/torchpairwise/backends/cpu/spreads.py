"""Sums over the streamed samples of a term that has features.

A bold spread leaves out whatever guards the term against NaN, and turns `Σ w·(a - b)` into a matrix product.
Its result shows whether that was safe.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...formula.graph import Node, apply, constant, fold, frontier, where
from ...formula.intervals import all_of
from ..splitting import are_opposite, centred, factors_of, product_of
from .elementwise import largest_magnitude
from .folding import SUM
from .frame import Kernel
from .tile import Tile
from .values import Pointer, Value

# How far `a·Σ w - Σ w·b` may cancel. Gradients are promised ten times the error of values.
MOST_CANCELLATION = 48


class Spread(NamedTuple):
    """`outside·(Σ term + position·Σ weight)`. Only `term` and `weight` vary with the streamed sample."""

    term: Node
    outside: Node = constant(1)
    weight: Node = constant(0)
    position: Node = constant(0)
    is_bold: bool = False

    @property
    def roots(self) -> list[Node]:
        return [self.term, self.outside, self.weight, abs(self.weight), self.position]


def bolder(term: Node, streamed: int, kernel: Kernel) -> Spread:
    gates, inner = [], term
    while inner.op == "where" and inner.args[0].feature is None and inner.args[2].literal == 0:
        gate, inner, _ = inner.args
        gates.append(gate)
    factors = factors_of(inner)
    weight = where(all_of(gates), product_of([factor for factor in factors if factor.feature is None]), 0)
    featured = [factor for factor in factors if factor.feature is not None]
    outside = product_of([factor for factor in featured if not factor.axes & streamed])
    inside = product_of([factor for factor in featured if factor.axes & streamed])
    if inside.op == "sub" and are_opposite(inside):
        a, b = centred(inside, streamed)
        if a.axes == streamed:
            return Spread(weight * a, outside, weight, -b, True)
        return Spread(weight * b, -outside, weight, -a, True)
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
        return Spread(
            (weight + nan) * apply("twice_sign", apply("fma", a, 1, 0) - b), outside * 0.5, is_bold=True
        )
    return (
        Spread(weight * inside, outside, is_bold=True) if gates or outside.literal != 1 else Spread(term)
    )


def partial_sums(tile: Tile, term: Node, feature: int) -> Iterator[tuple[Value, Value]]:
    """Loop over the features and a few beyond, giving each with its sum over the tile."""
    sources = frontier([term], tile.is_source)
    held = [node for node in sources if node.axes == tile.grid.laned and node.feature is not None]
    if tile.kernel.variant.target.registers < 32 or len(held) > 1:
        held = []
    height = tile.register_rows(term, len(held))
    for top in tile.function.range(0, tile.frame.features(feature), height):
        places = [top + n for n in range(height)]
        coordinates = [lambda row, place=place: (row, place) for place in places]
        yield from zip(places, tile.contract(SUM, term, (0, tile.count), coordinates, held), strict=True)


def checked_sums(tile: Tile, spread: Spread, feature: int, weights: Value, mass: Value) -> Pointer:
    """The sums of a bold spread, or the tile gives up. `weights` is `Σ weight`, and `mass` `Σ |weight|`."""
    function, kernel, panel = tile.function, tile.kernel, tile.kernel.panel
    sums = tile.frame.buffer(kernel.reserve_rows(feature, panel))
    for place, partial in partial_sums(tile, spread.term, feature):
        (sums + place * panel).store(partial)
    largest, farthest = (function.variable(tile.filled(0)) for _ in range(2))
    for place in function.range(0, tile.frame.features(feature)):
        evaluate = tile.evaluator(0, place)
        outside, position = evaluate(spread.outside), evaluate(spread.position)
        total = (tile.load(sums + place * panel) + position * weights) * outside
        (sums + place * panel).store(total)
        for extreme, value in ((largest, total), (farthest, tile.filled(position * outside))):
            extreme.value = largest_magnitude(extreme.value, abs(value))
    is_safe = (largest.value < math.inf) & (farthest.value * mass <= largest.value * MOST_CANCELLATION)
    tile.give_up_if(((~is_safe).bitmask() & tile.real_lanes()).ne(0))
    return sums
