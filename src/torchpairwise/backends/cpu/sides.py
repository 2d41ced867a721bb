"""Work that depends on one side alone, done once per sample and kept where the tiles will read it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ...formula.graph import UNIFORM, Node, frontier
from . import bits, integers
from .frame import LENGTH, Buffer, Frame, Kernel
from .pointwise import Stored
from .strip import MOST_COMPANY, Strip
from .transposing import transpose
from .values import Operand, Pointer, Value, larger, median, select, smaller


class Samples:
    """The values of `nodes` for up to `capacity` samples, one sample after another.

    The slot named `in_use` may say that fewer samples need room for their features. Where they are filled
    `rarely`, short code that compiles fast matters more than speed.
    """

    def __init__(
        self,
        kernel: Kernel,
        axis: int,
        nodes: Sequence[Node],
        capacity: int,
        stored: Stored,
        in_use: str = "",
        rarely: bool = False,
    ) -> None:
        self.nodes, slots = nodes, in_use or capacity
        self.buffers = {
            node: kernel.reserve_rows(
                node.feature, capacity + kernel.width if node.feature is None else slots
            )
            for node in nodes
        }
        self._fill = frame = kernel.routine("samples", "i64", "i64", "i64", "i64")
        first, spacing, last, count = frame.arguments
        # Rounding to integers hides the wait for the next samples, if no earlier stage has read them yet.
        length = integers.AHEAD if any(node.op == "integers" for node in nodes) else capacity
        for top in frame.function.range(0, count, length):
            start, taken = first + top * spacing, smaller(count - top, length)
            at = functools.partial(_sample, axis, start, spacing, last)
            consecutive = larger(select(spacing.eq(1), smaller(last + 1 - start, taken), 0), 0)
            strip = Strip(frame, axis, at, taken, stored, length, consecutive, 1 if rarely else MOST_COMPANY)
            strip.remember(nodes, slots)
            _store(strip, {node: self.at(frame, node, top) for node in nodes})

    def at(self, frame: Frame, node: Node, slot: Operand = 0) -> Pointer:
        return frame.buffer(self.buffers[node]) + frame.pitch(node.feature) * slot

    def fill(self, frame: Frame, first: Operand, last: Operand, count: Operand, spacing: Operand = 1) -> None:
        """Slots past the last sample repeat it, so that padding is as harmless as real data."""
        frame.call(self._fill, first, spacing, last, count)


def _sample(axis: int, first: Value, spacing: Value, last: Value, slot: Value) -> dict[int, Value]:
    return {axis: smaller(first + slot * spacing, last)}


def _store(strip: Strip, homes: dict[Node, Pointer]) -> None:
    def at(node: Node, slot: Value) -> Pointer:
        return homes[node] + slot * strip.frame.pitch(node.feature)

    featured = [node for node in homes if node.feature is not None]
    strip.store_vectors({node: homes[node] for node in featured if node.op not in ("words", "integers")})
    words = [node for node in featured if node.op == "words"]
    for [(slot, sample)] in strip.points(words) if words else ():
        for node in words:
            bits.pack(sample, node, at(node, slot))
    for node in featured:
        if node.op == "integers":
            integers.pack(strip, node, functools.partial(at, node))
    strip.store({node: home for node, home in homes.items() if node.feature is None})


class Uniforms:
    """The values that are the same for every pair of a batch item."""

    def __init__(self, kernel: Kernel, roots: Sequence[Node]) -> None:
        nodes = frontier(roots, lambda node: node.axes == UNIFORM)
        self._values = Samples(kernel, UNIFORM, [node for node in nodes if node.op != "centre"], 1, {})
        self.stored = {node: functools.partial(self._values.at, node=node) for node in self._values.nodes}
        self._centres = [_Centre(kernel, node, dict(self.stored)) for node in nodes if node.op == "centre"]
        self.stored |= {centre.node: functools.partial(centre.at) for centre in self._centres}

    def fill(self, frame: Frame) -> None:
        self._values.fill(frame, 0, 0, 1)
        for centre in self._centres:
            centre.fill(frame)


class _Centre:
    """A median of medians of nine samples. Outliers do not move it, and whole numbers stay whole.

    Its own noise would lengthen every sample by a tenth, so bytes, which can least afford that, take the mean
    of several.
    """

    def __init__(self, kernel: Kernel, node: Node, stored: Stored) -> None:
        self.node, (self._sampled,) = node, node.args
        self._count = 8 if kernel.variant.coarse else 1
        self._samples = Samples(
            kernel, self._sampled.axes, [self._sampled], 9 * self._count, stored, rarely=True
        )

    def at(self, frame: Frame) -> Pointer:
        return self._samples.at(frame, self._sampled)

    def fill(self, frame: Frame) -> None:
        function, width = frame.function, frame.kernel.width
        length, taken = frame[LENGTH[self._sampled.axes]], 9 * self._count
        self._samples.fill(frame, length // (2 * taken), length - 1, taken, larger(length // taken, 1))
        for place in function.range(0, frame.features(self.node.feature), width):
            mean = function.variable(function.constant(0, frame.kernel.real).broadcast(width))
            for first in function.range(0, self._count):
                rows = [self._samples.at(frame, self._sampled, first + n * self._count) for n in range(9)]
                values = [(row + place).load(width) for row in rows]
                values = [select(abs(value) < float("inf"), value, 0) for value in values]
                mean.value += median(*(median(*values[n::3]) for n in range(3))) * (1 / self._count)
            (self.at(frame) + place).store(mean.value)


class Panels:
    """The values of `nodes` with a different sample in each lane, feature after feature."""

    def __init__(
        self, kernel: Kernel, axis: int, nodes: Sequence[Node], stored: Stored, rarely: bool
    ) -> None:
        self._staged = Samples(kernel, axis, nodes, kernel.width, stored, rarely=rarely)
        self.nodes = nodes
        self._buffers = {node: self._reserve(kernel, node) for node in nodes}

    def _reserve(self, kernel: Kernel, node: Node) -> Buffer:
        return kernel.reserve(kernel.real, lambda frame: frame["panels"] * self._size(frame, node))

    @staticmethod
    def _size(frame: Frame, node: Node) -> Operand:
        return frame.kernel.panel * frame.pitch(node.feature)

    def at(self, frame: Frame, node: Node, panel: Value, lane: Operand = 0) -> Pointer:
        return frame.buffer(self._buffers[node]) + panel * self._size(frame, node) + lane

    def fill(self, frame: Frame, panel: Value, first: Value, last: Value) -> None:
        kernel = frame.kernel
        for lane in frame.function.range(0, kernel.panel, kernel.width):
            with frame.function.when(first + lane <= last):
                self._staged.fill(frame, first + lane, last, kernel.width)
            for node in self._buffers:
                source, target = self._staged.at(frame, node), self.at(frame, node, panel, lane)
                if node.feature is None:
                    target.store(source.load(kernel.width))
                else:
                    length = frame.features(node.feature)
                    transpose(frame, source, frame.pitch(node.feature), target, kernel.panel, length)


class Sides(NamedTuple):
    """What one tile routine reads."""

    panels: Panels
    stream: Samples
