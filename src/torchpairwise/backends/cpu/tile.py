"""One tile of the grid: a panel of samples in the lanes against a block of streamed samples.

A tile is computed in stages that meet in cache-sized buffers. Each fold, guard and pair tensor has a stage,
and the consumer adds the last one. Small separate loops compile fast and never run out of registers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ...formula.graph import COLUMN, PAIR, ROW, UNIFORM, Node, frontier, walk
from ..splitting import BOLD
from .bits import on_words
from .demand import demand
from .elementwise import Evaluator
from .folding import STAGED_FOLDS, TOTAL, Folding, folding
from .frame import CACHE_LINE, Frame, Kernel, condensed_start
from .integers import sum_products
from .interleaving import is_interleaved, sum_interleaved
from .marks import Marks
from .pointwise import Pointwise, fixed
from .strip import Strip
from .transposing import transpose
from .values import BITS, Operand, Pointer, Value, blocks, larger, smaller

if TYPE_CHECKING:
    from .grid import Grid
    from .sides import Sides

# These compute a node to the same bits as for a lone pair.
_AS_ALONE = ("unpacked", "interleaved")
_OTHER_STAGES = ("guarded", "operand", "integer_sum", *_AS_ALONE)


def _has_stage(node: Node) -> bool:
    return node.axes == PAIR and (node.op in STAGED_FOLDS or node.op in _OTHER_STAGES)


def needed_in_tiles(roots: Sequence[Node], kernel: Kernel) -> list[Node]:
    """The one-sided values that the stages for `roots` read."""

    def ends(node: Node) -> bool:
        return node.axes != PAIR or node.op in ("guarded", "unpacked") or on_words(node, kernel) is not node

    found: dict[Node, None] = {}
    for node in frontier(roots, ends):
        if node.op == "unpacked":
            found.update(dict.fromkeys(one_sided_scalars(node)))
            continue
        inner = node.args[:2] if node.op == "guarded" else on_words(node, kernel).args
        found.update(dict.fromkeys(needed_in_tiles(inner, kernel) if node.axes == PAIR else [node]))
        if node.op == "guarded" and node.axes == PAIR:
            found.update(dict.fromkeys(one_sided_scalars(node.args[2])))
    return list(found)


def one_sided_scalars(root: Node) -> list[Node]:
    """What a lone pair would otherwise compute again for its two samples, such as their lengths."""
    found = frontier([root], lambda node: node.axes != PAIR and node.feature is None)
    return [node for node in found if node.axes != UNIFORM and node.args]


# How a tile's routine ends. After the last two, the next few tiles of its panel are not bold.
DONE, WASTEFUL, GAVE_UP = range(3)


class Tile:
    """The routine `(panel, first lane, lanes, first streamed sample, count)`, while it is emitted."""

    def __init__(self, grid: Grid, sides: Sides, boldness: int = 0, roots: Sequence[Node] = ()) -> None:
        self.grid, self.kernel, self.sides, self.boldness = grid, grid.kernel, sides, boldness
        # A search's lone pairs read the tile's folds, and a huge formula has too many to look into.
        self._roots = (
            roots if self.kernel.program.is_differentiable and not self.kernel.program.is_huge else ()
        )
        self.frame = self.kernel.routine("tile", "i64", "i64", "i64", "i64", "i64", result="i64")
        self.function = self.frame.function
        self.function.returns(self.function.constant(DONE))
        self.panel, self.first_lane, self.lanes, self.first, self.count = self.frame.arguments
        self.buffers: dict[Node, Pointer] = {}
        self.given: dict[Node, Value] = {}  # what the consumer supplies, the same for every row

    def give_up_if(self, condition: Value) -> None:
        """Leave the tile to the plain routine. Nothing may have been added to a result yet."""
        self.function.return_if(condition, self.function.constant(GAVE_UP))

    def too_many(self, lone_pairs: Value) -> Value:
        """Whether these would cost more than boldness saves. In sixteenths of a cycle, roughly: a lone pair
        costs 600 + 4D, and a pair of a tile D, which each step in boldness halves."""
        length = self.frame["features 0"]
        return lone_pairs * (600 + 4 * length << self.boldness) > self.count * self.kernel.panel * length

    def real_lanes(self) -> Value:
        """A bit for each lane that is not padding."""
        return ~(self.function.constant(-2) << (self.lanes - 1))

    def reserve(self, element: str | None = None) -> Pointer:
        buffer = self.kernel.reserve(element or self.kernel.real, self.grid.height * self.kernel.panel)
        return self.frame.buffer(buffer)

    def load(self, address: Pointer) -> Value:
        return address.load(self.kernel.width, self.kernel.parts)

    def prefetch(self, address: Pointer, count: int) -> None:
        """Ask for what the next tile will touch: its lines are too far apart for the processor to guess."""
        for place in range(count - 1, -1, -8 * CACHE_LINE // BITS[address.element]):
            (address + place).prefetch()

    def filled(self, value: Operand) -> Value:
        value = value if isinstance(value, Value) else self.function.constant(value, self.kernel.real)
        return self.function.filled(value, self.kernel.width, self.kernel.parts)

    def pair(self, row: Value, lane: Value, known: dict[Node, Value] | None = None) -> Pointwise:
        grid = self.grid
        stored: dict[Node, Callable[[Frame], Pointer]] = dict(grid.uniforms.stored)
        for node in self.sides.stream.nodes:
            stored[node] = functools.partial(self.sides.stream.at, node=node, slot=row)
        for node in self.sides.panels.nodes:
            if node.feature is None:
                stored[node] = functools.partial(self.sides.panels.at, node=node, panel=self.panel, lane=lane)
        for node in grid.transformed.nodes:
            stored[node] = functools.partial(
                grid.transformed.at, node=node, slot=self.panel * self.kernel.panel + lane
            )
        for node, buffer in self.buffers.items():
            if node.op in _AS_ALONE:
                stored[node.args[0]] = fixed(buffer + (row * self.kernel.panel + lane))
        return Pointwise(self.frame, self._indices(row, lane), stored, known)

    def _indices(self, row: Value, lane: Value) -> dict[int, Value]:
        return {self.grid.streamed: self.first + row, self.grid.laned: self.first_lane + lane}

    def is_source(self, node: Node) -> bool:
        return node.axes != PAIR or node in self.buffers or node in self.given

    def _address(self, node: Node, row: Operand, place: Operand) -> tuple[Operand | None, Operand | None]:
        """Those of the coordinates that `node` varies with."""
        return row if node.axes & self.grid.streamed else None, None if node.feature is None else place

    def _source(self, node: Node, row: Operand, place: Operand) -> Value:
        frame, grid, kernel = self.frame, self.grid, self.kernel
        place = 0 if node.feature is None else place
        if node in self.given:
            return self.given[node]
        if node in self.buffers:
            return self.load(self.buffers[node] + row * kernel.panel)
        if node.axes == UNIFORM:
            return grid.uniforms.stored[node](frame)[place]
        if node.axes == grid.streamed:
            return self.sides.stream.at(frame, node, row)[place]
        if node.axes == grid.laned:
            return self.load(self.sides.panels.at(frame, node, self.panel) + place * kernel.panel)
        numbers = self.function.lane_numbers(kernel.real, kernel.width, kernel.parts)
        ahead = numbers + (self.first_lane - self.first - row).to(kernel.real)
        return ahead if grid.laned == COLUMN else -ahead

    def evaluator(self, row: Operand, place: Operand, known: dict[Node, Value] | None = None) -> Evaluator:
        def source(node: Node) -> Value:
            return self._source(node, row, place)

        return Evaluator(self.function, self.kernel.real, source, self.is_source, known)

    def rows(
        self, roots: Sequence[Node], start: Operand = 0, stop: Value | None = None
    ) -> Iterator[tuple[Value, Evaluator]]:
        """Loop over the streamed samples, with an evaluator for `roots`."""
        self.require(roots)
        steady = [n for n in frontier(roots, self.is_source) if n.axes in (UNIFORM, self.grid.laned)]
        known = {node: self._source(node, 0, 0) for node in steady}
        for row in self.function.range(start, self.count if stop is None else stop):
            yield row, self.evaluator(row, 0, known)

    def _is_needed(self, node: Node) -> Value:
        """Whether any pair of the tile takes a branch that reads `node`."""

        def can_test(condition: Node) -> bool:
            waited = frontier([condition], lambda n: self.is_source(n) or _has_stage(n) or not n.args)
            return all(self.is_source(n) or n.op in ("operand", "offset") for n in waited)

        condition = demand(self._roots, node, can_test)
        if condition.literal:
            return self.function.constant(1, "i1")
        self.require([condition])
        row, lanes = self.function.variable(0), self.function.variable(0)
        with self.function.repeat(lambda: lanes.value.eq(0) & (row.value < self.count)):
            holds = self.filled(self.evaluator(row.value, 0).truth(condition))
            row.value, lanes.value = row.value + 1, holds.bitmask() & self.real_lanes()
        return lanes.value.ne(0)

    def require(self, roots: Sequence[Node]) -> None:
        """Emit the stages that `roots` wait for."""
        for node in frontier(roots, lambda node: self.is_source(node) or _has_stage(node)):
            if self.is_source(node):
                continue
            buffer = self.reserve()
            if node.op == "guarded":
                self.require(node.args[:2])
                with self.function.when(self._is_needed(node)):
                    self._guard(node, buffer)
            elif node.op == "operand":
                self._gather(node.attribute, buffer)
            elif node.op == "interleaved":
                sum_interleaved(self, node.args[0], buffer)
            elif node.op == "unpacked":
                self._compute_in_strips(node.args[0], buffer)
            elif node.op == "integer_sum":
                sum_products(self, node, buffer)
            else:
                words = on_words(node, self.kernel)
                for _ in self.materialise(words.args):
                    pass
                with self.function.when(self._is_needed(node)):
                    if is_interleaved(node, self.kernel):
                        sum_interleaved(self, words, buffer)
                    else:
                        self._fold(words, buffer)
            self.buffers[node] = buffer

    def materialise(self, terms: Sequence[Node], along: Sequence[Node] = ()) -> Iterator[Evaluator]:
        """Store what `terms` need once per pair rather than once per feature. The same loop yields an
        evaluator for the nodes in `along`."""
        scalars = frontier(terms, lambda node: node.feature is None or node.axes != PAIR)
        self.require([*scalars, *along])
        buffers = {node: self.reserve() for node in scalars if not self.is_source(node)}
        if buffers or along:
            for row, evaluate in self.rows([*buffers, *along]):
                for node, buffer in buffers.items():
                    (buffer + row * self.kernel.panel).store(self.filled(evaluate(node)))
                yield evaluate
        self.buffers |= buffers

    def register_rows(self, term: Node, held: int = 0) -> int:
        """How many rows of accumulators fit beside the term's temporaries and `held` rows of operands."""
        inner = [node for node in walk([term], self.is_source) if not self.is_source(node)]
        needs_constant = any(node.op == "abs" or any(arg.literal for arg in node.args) for node in inner)
        operations = len(inner) + 3 * term.op.startswith("words")
        operations += needs_constant and self.kernel.variant.target.registers < 32
        rows = (6 if operations <= 2 else 4 if operations <= 4 else 2 if operations <= 12 else 1) // (
            1 + held
        )
        return min(8, max(rows, 1) * (4 if self.kernel.variant.narrow else 1))

    def contract(
        self,
        fold: Folding,
        term: Node,
        span: tuple[Operand, ...],
        coordinates: Sequence[Callable[[Value], tuple[Operand, Operand]]],
        held: Sequence[Node] = (),
        ahead: Sequence[Node] = (),
        starts: Sequence[Value] = (),
    ) -> list[Value]:
        """The register tile. For each of `coordinates`, which maps the index in `span` to a streamed sample
        and a feature, fold `term`. The nodes in `held` do not change along the span and stay in registers.
        For the streamed ones in `ahead`, the next features are prefetched."""
        step = fold.step(TOTAL, term)
        totals = [
            self.function.variable(start) for start in starts or [self.filled(fold.start)] * len(coordinates)
        ]
        zero = self.function.constant(0)
        knowns = [{node: self._source(node, *at(zero)) for node in held} for at in coordinates]
        sources = [node for node in frontier([term], self.is_source) if node not in held]
        for index in self.function.range(*span):
            # What the first and last accumulators read at one address, all of them do.
            first, last = coordinates[0](index), coordinates[-1](index)
            same = [node for node in sources if self._address(node, *first) == self._address(node, *last)]
            shared = {node: self._source(node, *first) for node in same}
            for node in ahead:
                line = CACHE_LINE // self.kernel.variant.dtype.itemsize
                (self.sides.stream.at(self.frame, node, first[0]) + first[1] + line).prefetch()
            for total, at, known in zip(totals, coordinates, knowns, strict=True):
                total.value = self.evaluator(*at(index), known | shared | {TOTAL: total.value})(step)
                self.function.keep_order(total.value)
        return [fold.finish(total.value) for total in totals]

    def merge(self, fold: Folding, address: Pointer, partial: Value) -> None:
        address.store(fold.merge(self.load(address), partial.to(address.element)))

    def _fold(self, node: Node, buffer: Pointer) -> None:
        function, panel = self.function, self.kernel.panel
        (term,), fold = node.args, folding(node)
        totals = self.reserve("double") if self.kernel.variant.deep else buffer
        length, height = self.frame[f"features {node.attribute}"], self.register_rows(term)
        # Equal blocks, since a short last one would cost as much to merge.
        block = larger(blocks(length, larger(blocks(length, fold.block), 1)), 1)
        for start in function.range(0, larger(length, 1), block):
            span = (start, smaller(start + block, length))
            for top in function.range(0, self.count, height):
                rows = [top + n for n in range(height)]
                partials = self.contract(fold, term, span, [lambda c, row=row: (row, c) for row in rows])
                for is_first in function.either(start.eq(0)):
                    for n, partial in enumerate(partials):
                        address = totals + top * panel + n * panel
                        if is_first:
                            address.store(partial.to(totals.element))
                        else:
                            self.merge(fold, address, partial)
        if totals is not buffer:
            for row in function.range(0, self.count):
                (buffer + row * panel).store(self.load(totals + row * panel).to(buffer.element))

    def _compute_in_strips(self, node: Node, buffer: Pointer) -> None:
        """Lane by lane and straight from the operands, to the same bits as for a lone pair."""
        grid, stream, first = self.grid, self.sides.stream, self.function.constant(0)
        for lane in self.function.range(0, self.lanes):
            stored = {
                n: home for n, home in self.pair(first, lane).stored.items() if not n.axes & grid.streamed
            }
            at = functools.partial(self._indices, lane=lane)
            strip = Strip(self.frame, grid.streamed, at, self.count, stored, grid.height, self.count)
            strip.buffers |= {node: stream.at(self.frame, node) for node in stream.nodes}
            values = strip.reserve()
            strip.store({node: values})
            for row in self.function.range(0, self.count):
                buffer[row * self.kernel.panel + lane] = values[row]

    def _guard(self, node: Node, buffer: Pointer) -> None:
        fast, suspect, exact = node.args
        panel = self.kernel.panel

        def mark(row: Value, evaluate: Evaluator) -> Value:
            (buffer + row * panel).store(self.filled(evaluate(fast)))
            return evaluate.truth(suspect)

        marks = Marks(self, [fast, suspect], mark)
        if node.attribute == BOLD:
            self.give_up_if(self.too_many(marks.total()))
        for row, lane, pair in marks.pairs(exact):
            buffer[row * panel + lane] = pair.scalar(exact)

    def _gather(self, index: int, buffer: Pointer) -> None:
        """Copy this tile of a pair tensor, along whichever axis is contiguous."""
        frame, function, kernel, grid = self.frame, self.function, self.kernel, self.grid
        strides = {axis: frame[f"stride {index} {axis}"] for axis in (ROW, COLUMN)}
        condensed = kernel.program.flat_pairs

        def copy(axis: int, fixed: Value, first: Value, count: Value, target: Pointer) -> None:
            """`count` entries along `axis`, at index `fixed` of the other."""
            if condensed:
                stride, low = strides[ROW], larger(fixed + 1 - first, 0)
                source = frame.operand(index) + (condensed_start(frame, fixed) + first) * stride
            else:
                stride, low = strides[axis], function.constant(0)
                source = frame.operand(index) + (fixed * strides[PAIR - axis] + first * stride)
            if not condensed or axis == grid.laned:
                following = source + kernel.panel * (stride if condensed else strides[grid.laned])
                self.prefetch(following, kernel.panel if axis == grid.laned else grid.height)
            for place in function.range(0, count, kernel.width):
                whole = (low <= place) & (place + kernel.width <= count)
                for vectors in function.either(whole & stride.below(2)):
                    if not vectors:
                        (target + place).store(function.constant(0, kernel.real).broadcast(kernel.width))
                        for n in function.range(larger(low, place), smaller(place + kernel.width, count)):
                            target[n] = frame.read(index, source + n * stride)
                        continue
                    for repeated in function.either(stride.eq(0)):
                        value = (
                            frame.read(index, source)
                            if repeated
                            else frame.read(index, source + place, kernel.width)
                        )
                        (target + place).store(value.broadcast(kernel.width))

        by_lanes = strides[grid.laned] <= strides[grid.streamed]
        for along_lanes in [grid.laned == COLUMN] if condensed else function.either(by_lanes):
            if along_lanes:
                for row in function.range(0, self.count):
                    copy(
                        grid.laned, self.first + row, self.first_lane, self.lanes, buffer + row * kernel.panel
                    )
                continue
            staged = self.reserve()
            for lane in function.range(0, self.lanes):
                copy(
                    grid.streamed, self.first_lane + lane, self.first, self.count, staged + lane * grid.height
                )
            for lane in function.range(0, self.lanes, kernel.width):
                source = staged + lane * grid.height
                transpose(frame, source, grid.height, buffer + lane, kernel.panel, self.count)
