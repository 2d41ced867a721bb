"""A tile of the grid in registers: kept samples along its first dimension, streamed ones along its second."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...formula.graph import COLUMN, PAIR, ROW, UNIFORM, Node, frontier
from .emitter import BLOCK, Emitter, Setting, start_of

# Up to here a sum of blocks is accurate enough in float32.
LONGEST_SHALLOW = 1024

LENGTH = {ROW: "rows", COLUMN: "columns"}


class Geometry(NamedTuple):
    kept: int  # ROW or COLUMN
    height: int
    width: int
    warps: int
    depth: int  # the features that one matrix product takes
    is_condensed: bool
    first_padded: int  # operands from here on fill whole tiles, and are read with no mask

    def side(self, axis: int) -> int:
        return self.height if axis == self.kept else self.width


class Tile(Emitter):
    def __init__(self, setting: Setting, geometry: Geometry) -> None:
        super().__init__(setting)
        self.geometry, self.kept, self.streamed = geometry, geometry.kept, PAIR - geometry.kept
        self.line(f"lanes{self.kept} = tl.arange(0, {geometry.height})[:, None]")
        self.line(f"lanes{self.streamed} = tl.arange(0, {geometry.width})[None, :]")

    def place(self, axis: int, first: str) -> None:
        """Put the tile's edge along `axis` at the sample `first`, an int64."""
        self.line(f"first{axis} = {first}")
        self.line(f"at{axis} = first{axis} + lanes{axis}")
        left = f"tl.minimum({self.size(LENGTH[axis])} - first{axis}, {self.geometry.side(axis)})"
        self.line(f"valid{axis} = lanes{axis} < {left}.to(tl.int32)")

    def own_rows(self, roots: Sequence[Node]) -> None:
        """Start a program that reduces one of the `splits` spans of the streamed samples."""
        self.line(f"split = task // {self.size('blocks')}")
        self.place(self.kept, f"task % blocks * {self.geometry.height}")
        for node in frontier(roots, lambda node: not node.axes & self.streamed):
            self.before_features([node])

    @contextmanager
    def stream(self) -> Iterator[None]:
        self.line(f"begin = split * {self.size('span')}")
        self.line(f"end = tl.minimum(begin + span, {self.size(LENGTH[self.streamed])})")
        # Hoisting would keep the addresses of every stage in registers throughout.
        turns = f"tl.range(0, tl.cdiv(end - begin, {self.geometry.width}), disable_licm=True)"
        with self.scope(f"for turn in {turns}"):
            self.place(self.streamed, f"begin + turn * {self.geometry.width}")
            yield

    def shape(self, axes: int) -> list[int]:
        return [self.geometry.side(axis) if axes & axis else 1 for axis in (self.kept, self.streamed)]

    def valid(self, axes: int) -> str:
        if axes == PAIR:
            return f"(valid{ROW} & valid{COLUMN}{f' & (at{ROW} < at{COLUMN})' * self.geometry.is_condensed})"
        return f"valid{axes}" if axes else "tl.full([1, 1], 1, tl.int1)"

    def counted(self) -> str:
        """Which pairs join the reduction of a kept sample. One that is padding is never written."""
        return self.valid(PAIR if self.geometry.is_condensed else self.streamed)

    def indices(self, axes: int) -> list[str]:
        if axes == PAIR and self.geometry.is_condensed:
            return [f"(at{ROW} * (2 * tl.cast(rows, tl.int64) - at{ROW} - 3) // 2 - 1 + at{COLUMN})"]
        return [f"at{axis}" for axis in (ROW, COLUMN) if axes & axis]

    def read(self, index: int, axes: int, place: list[str]) -> str:
        is_whole = axes == UNIFORM or index >= self.geometry.first_padded
        address = self.address(f"x{index}", *self.indices(axes), *place)
        return f"tl.load({address})" if is_whole else f"tl.load({address}, {self.valid(axes)}, 0)"

    def offset(self) -> str:
        return f"(first{COLUMN} - first{ROW}).to({self.real}) + (lanes{COLUMN} - lanes{ROW}).to({self.real})"

    @contextmanager
    def features(self, start: str, stop: str, step: int = 1) -> Iterator[None]:
        counter = self.fresh()
        with self.scope(f"for {counter} in range({start}, {stop}, {step})"):
            self.position = self.let(f"tl.cast({counter}, tl.int64)")
            yield

    def fold(self, node: Node) -> str:
        """Feature after feature, so that an entry's bits depend neither on the tile nor on the consumer."""
        length = self.size(f"features{node.attribute}")
        is_product = node.args[0].op in ("matrix_product", "matrix_bits")
        self.before_features(node.args)
        if not is_product and (node.op == "max" or self.setting.longest <= BLOCK):
            return self._run(node, "0", length)
        total = self._total(node, "tl.float64" if self.setting.longest > LONGEST_SHALLOW else self.real)
        with self.features("0", length, self.geometry.depth if is_product else BLOCK):
            stop = f"tl.minimum({self.position} + {BLOCK}, {length})"
            part = self._product(node.args[0]) if is_product else self._run(node, self.position, stop)
            self.line(f"{total} += {part}")
        return f"{total}.to({self.real})"

    def _total(self, fold: Node, dtype: str) -> str:
        total = self.filled(fold.axes, start_of(fold), dtype)
        if self.doubt and fold.axes == PAIR:
            # Only the suspects' results are used. Starting the others from the fast form gives the total its
            # layout in registers, in which a thread loads a third as much as in Triton's default one.
            self.line(f"{total} = tl.where({self.doubt[0]}, {total}, {self.doubt[1]})")
        return total

    def _run(self, fold: Node, start: str, stop: str) -> str:
        total = self._total(fold, self.real)
        with self.features(start, stop):
            self.line(f"{total} = {self.step(fold, total)}")
        return total

    def block(self, operand: Node, samples_first: bool) -> str:
        """`depth` features of a one-sided operand from the current position on, padded with zeros."""
        axis, name = operand.axes, f"x{operand.attribute}"
        down, across = ("[:, None]", "[None, :]")[:: 1 if samples_first else -1]
        samples = self.let(f"first{axis} + tl.arange(0, {self.geometry.side(axis)}){down}")
        places = self.let(f"{self.position} + tl.arange(0, {self.geometry.depth}){across}")
        if operand.attribute >= self.geometry.first_padded:
            return self.let(f"tl.load({self.address(name, samples, places)})")
        mask = f"({samples} < {LENGTH[axis]}) & ({places} < {self.size(f'features{operand.feature}')})"
        return self.let(f"tl.load({self.address(name, samples, places)}, {mask}, 0)")

    def dot(self, a: str, b: str) -> str:
        """Three TF32 products carry the mantissa of float32."""
        precision, real = "ieee" if self.setting.double else "tf32x3", self.real
        return self.let(
            f'tl.dot({a}.to({real}), {b}.to({real}), input_precision="{precision}", out_dtype={real})'
        )

    def _product(self, term: Node) -> str:
        sides = {side.axes: side for side in term.args}
        a, b = self.block(sides[self.kept], True), self.block(sides[self.streamed], False)
        if term.op == "matrix_product":
            return self.dot(a, b)
        # Bits as float16, whose products and sums are exact.
        total = self.filled(PAIR, 0, "tl.float32")
        with self.scope("for shift in range(8)"):
            planes = [f"(({side}.to(tl.int32) >> shift) & 1).to(tl.float16)" for side in (a, b)]
            self.line(f"{total} = tl.dot({planes[0]}, {planes[1]}, {total})")
        return total

    def row_sums(self, value: str, dtype: str = "tl.float64") -> str:
        return self.let(
            f"tl.sum(tl.where({self.counted()}, {self.spanning(value)}, 0), 1)[:, None].to({dtype})"
        )

    def row_maxima(self, value: str) -> str:
        """NaN counts as infinity."""
        ordered = f'tl.where({value} == {value}, {value}, float("inf"))'
        return self.let(
            f'tl.max(tl.where({self.counted()}, {self.spanning(ordered)}, float("-inf")), 1)[:, None]'
        )
