"""The pairs of a tile that need a second look."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ...formula.graph import FOLDS, PAIR, Node, frontier
from .elementwise import Evaluator
from .pointwise import Pointwise, folded
from .strip import MOST_COMPANY
from .values import Operand, Pointer, Value, intrinsic, select, smaller

if TYPE_CHECKING:
    from .tile import Tile

# Each lane gathers the marks of a run of rows in one word.
SHORTEST_RUN, LONGEST_RUN = 2, 24
# In a batch, several pairs share a loop over the features, as in a strip.
BATCH = 32

# Of a row and a lane.
Test = Callable[[Value, Value], Value]


class Marks:
    """Marking takes two vector instructions, and neither it nor visiting takes a branch per pair."""

    def __init__(
        self,
        tile: Tile,
        roots: Sequence[Node],
        mark: Callable[[Value, Evaluator], Value],
        run: Operand = LONGEST_RUN,
    ) -> None:
        """Loop over the tile's rows. `mark` gives the marked lanes of one, and may evaluate `roots`."""
        function, kernel = tile.function, tile.kernel
        self._tile, self._function, self._word = tile, function, f"i{8 * kernel.variant.dtype.itemsize}"
        capacity = tile.grid.height // SHORTEST_RUN * kernel.panel + 1
        self._words, self._places = (tile.frame.buffer(kernel.reserve("i64", capacity)) for _ in range(2))
        self._count = function.variable(0)
        staged = function.allocate(self._word, kernel.panel)
        tile.require(roots)
        for top in function.range(0, tile.count, run):
            words = function.variable(tile.filled(function.constant(0, self._word)))
            bit = function.variable(function.constant(1, self._word).broadcast(kernel.width))
            for row, evaluate in tile.rows(roots, top, smaller(top + run, tile.count)):
                words.value |= select(tile.filled(mark(row, evaluate)), bit.value, 0)
                bit.value += bit.value
            staged.store(words.value)
            for lane in function.bits(words.value.ne(0).bitmask() & tile.real_lanes()):
                count = self._count.value
                self._words[count], self._places[count] = staged[lane].to("i64"), top << 8 | lane
                self._count.value = count + 1

    def total(self) -> Value:
        total = self._function.variable(0)
        for place in self._function.range(0, self._count.value):
            total.value += intrinsic("ctpop", self._words[place])
        return total.value

    def pairs(self, root: Node, is_live: Test | None = None) -> Iterator[tuple[Value, Value, Pointwise]]:
        """Loop over the marks that are still live, with the row, the lane and a way to evaluate `root` there.
        They come run by run, then lane by lane."""
        function, tile = self._function, self._tile
        place, bits = function.variable(0), function.variable(self._words[0])

        def take() -> tuple[Value, Value, Value]:
            top_and_lane, rest = self._places[place.value], bits.value & (bits.value - 1)
            row, lane = (
                (top_and_lane >> 8) + intrinsic("cttz", bits.value, flags="i1 true"),
                top_and_lane & 255,
            )
            bits.value = select(rest.eq(0), self._words[place.value + 1], rest)
            place.value += rest.eq(0).to("i64")
            return row, lane, is_live(row, lane) if is_live else function.constant(1, "i1")

        # Batches take longer to compile, which only the many marks of a bold search or a dot form repay.
        folds = (
            _first_folds(root)
            if tile.boldness and (tile.kernel.variant.dot_form or not tile.kernel.program.is_differentiable)
            else []
        )
        with function.repeat(lambda: place.value < self._count.value):
            if not folds:
                row, lane, lives = take()
                with function.when(lives):
                    yield row, lane, tile.pair(row, lane)
                return
            rows, lanes = (function.allocate("i64", BATCH) for _ in range(2))
            count = function.variable(0)
            with function.repeat(lambda: (place.value < self._count.value) & (count.value < BATCH)):
                rows[count.value], lanes[count.value], lives = take()
                count.value += lives.to("i64")
            yield from _batch(tile, folds, rows, lanes, count.value)


def _batch(
    tile: Tile, folds: list[Node], rows: Pointer, lanes: Pointer, count: Value
) -> Iterator[tuple[Value, Value, Pointwise]]:
    sums = {fold: tile.function.allocate(tile.kernel.real, BATCH) for fold in folds}
    for top in tile.function.range(0, count, MOST_COMPANY):
        slots = [smaller(top + n, count - 1) for n in range(MOST_COMPANY)]
        for n, values in enumerate(folded([tile.pair(rows[slot], lanes[slot]) for slot in slots], folds)):
            for buffer, value in zip(sums.values(), values, strict=True):
                buffer[top + n] = value
    for slot in tile.function.range(0, count):
        row, lane = rows[slot], lanes[slot]
        yield row, lane, tile.pair(row, lane, {fold: buffer[slot] for fold, buffer in sums.items()})


def _first_folds(root: Node) -> list[Node]:
    """The folds along one feature axis that every pair needs."""
    found = []
    for node in frontier([root], lambda node: node.axes != PAIR or node.op in (*FOLDS, "guarded")):
        if node.axes == PAIR:
            found += _first_folds(node.args[0]) if node.op == "guarded" else [node]
    return [node for node in dict.fromkeys(found) if node.attribute == found[0].attribute]
