"""Kernels for separate samples or pairs. A tile has one in each row, and the features along its columns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...formula.graph import COLUMN, PAIR, ROW, UNIFORM, Node
from ...formula.program import OUT_OF_RANGE
from .emitter import BLOCK, Emitter, Setting, Target, start_of
from .source import Kernel

HEIGHT, WIDTH, WARPS = 32, 32, 4


class _Rowwise(Emitter):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.at: dict[int, str] = {}  # the index along each axis, always within the operands
        self.line(f"lanes = tl.arange(0, {HEIGHT})[:, None]")

    def shape(self, axes: int) -> list[int]:
        return [1 if axes == UNIFORM else HEIGHT, 1]

    def valid(self, axes: int) -> str:
        return "tl.full([1, 1], 1, tl.int1)" if axes == UNIFORM else "present"

    def read(self, index: int, axes: int, place: list[str]) -> str:
        address = self.address(f"x{index}", *([self.at[axes]] if axes else []), *place)
        return f"tl.load({address}{', inside, 0' if place == [self.position] else ''})"

    def offset(self) -> str:
        return f"({self.at[COLUMN]} - {self.at[ROW]}).to({self.real})"

    @contextmanager
    def along(self, feature: int, nodes: Sequence[Node]) -> Iterator[None]:
        self.before_features(nodes)
        length = self.size(f"features{feature}")
        with self.scope(f"for start in range(0, {length}, {WIDTH})"):
            self.position = self.let(f"tl.cast(start, tl.int64) + tl.arange(0, {WIDTH})[None, :]")
            self.line(f"inside = {self.position} < {length}")
            yield

    def fold(self, node: Node) -> str:
        height, is_sum = self.shape(node.axes)[0], node.op == "sum"
        is_deep = is_sum and self.setting.longest > BLOCK * WIDTH
        start = f'float("{start_of(node)}")'
        total = self.let(f"tl.full([{height}, {WIDTH}], {start}, {'tl.float64' if is_deep else self.real})")
        with self.along(node.attribute, node.args):
            stepped = f"{total} + {self.value(node.args[0])}" if is_deep else self.step(node, total)
            self.line(f"{total} = tl.where(inside, {stepped}, {total})")
        if not is_sum:
            # tl.max skips NaN.
            nan = f"tl.sum(tl.where({total} == {total}, 0, {total}), 1)"
            return f"(tl.max({total}, 1) + {nan})[:, None]"
        # The order of a longer tl.sum follows the operands' alignment, and equal rows must get equal bits.
        for level in reversed(range(int(math.log2(WIDTH)))):
            total = self.let(f"tl.sum(tl.reshape({total}, [{height}, {2**level}, 2]), 2)")
        return f"{total}.to({self.real})"

    def write(self, targets: Sequence[Target], indices: Sequence[str], mask: str, adds: bool = False) -> None:
        """Store or add the targets. An absent pair gives 0."""

        def put(target: Target, mask: str) -> None:
            value = f"tl.where(present, {self.value(target.node)}, 0)"
            address = self.let(self.address(target.name, *indices, *target.place(self.position)))
            self.line(f"tl.store({address}, {f'tl.load({address}, {mask}) + ' * adds}{value}, {mask})")

        for target in targets:
            if target.feature is None:
                put(target, mask)
        for feature in sorted({target.feature for target in targets if target.feature is not None}):
            featured = [target for target in targets if target.feature == feature]
            with self.along(feature, [target.node for target in featured]):
                for target in featured:
                    put(target, f"{mask} & inside")

    def look_up(self, pair: str, wanted: str) -> None:
        """Point at the samples of listed pairs."""
        row, column = (self.let(f"tl.load({self.address(f'x{n}', pair)}).to(tl.int64)") for n in (0, 1))
        beyond = self.let(f"({row} >= {self.size('rows')}) | ({column} >= {self.size('columns')})")
        self.flag(OUT_OF_RANGE, f"{wanted} & {beyond}")
        self.line(f"present = {wanted} & ({row} >= 0) & ({column} >= 0) & ~{beyond}")
        row, column = (self.let(f"tl.where(present, {index}, 0)") for index in (row, column))
        self.at = {ROW: row, COLUMN: column, PAIR: pair}


def each(setting: Setting, targets: Sequence[Target], listed: bool = False) -> Kernel:
    """Fills `slots` slots from `count` samples or listed pairs, `spacing` apart.

    Slots past the last sample repeat it, so that padding is as harmless as real data.
    """
    rows = _Rowwise(setting)
    rows.line(f"slot = task * {HEIGHT} + lanes")
    rows.line(f"wanted = slot < {rows.size('slots')}")
    rows.line(f"sample = tl.minimum(slot * {rows.size('spacing')}, {rows.size('count')} - 1)")
    if listed:
        rows.look_up("sample", "wanted")
    else:
        rows.line("present = wanted")
        rows.at = dict.fromkeys((ROW, COLUMN, PAIR), "sample")
    rows.write(targets, ["slot"], "wanted")
    return rows.kernel("listed" if listed else "samples", WARPS)


def segments(setting: Setting, targets: Sequence[Target]) -> Kernel:
    """Sums listed pairs into their rows or columns, with no atomics.

    `order` sorts the pairs by their slot, and `bounds` says where each slot's begin. A program owns some
    slots of one of the `splits` partial results, and takes every `splits`-th of their pairs.
    """
    rows = _Rowwise(setting)
    rows.line(f"split = task % {rows.size('splits')}")
    rows.line(f"slot = task // splits * {HEIGHT} + lanes")
    rows.line(f"wanted = slot < {rows.size('slots')}")
    rows.line(f"cursor = tl.load({rows.address('bounds', 'slot')}, wanted, 0) + split")
    rows.line(f"end = tl.load({rows.address('bounds', '(slot + 1)')}, wanted, 0)")
    with rows.scope(f"while {rows.any('cursor < end')}"):
        rows.look_up(
            rows.let(f"tl.load({rows.address('order', 'cursor')}, cursor < end, 0)"), "(cursor < end)"
        )
        rows.write(targets, ["split", "slot"], "present", adds=True)
        rows.line("cursor += splits")
        rows.line("tl.debug_barrier()")
    return rows.kernel("segments", WARPS)
