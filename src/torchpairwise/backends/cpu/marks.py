"""The pairs of a tile that need a second look."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ...formula.graph import Node
from .elementwise import Evaluator
from .values import Operand, Value, intrinsic, select, smaller

if TYPE_CHECKING:
    from .tile import Tile

# Each lane gathers the marks of a run of rows in one word.
SHORTEST_RUN, LONGEST_RUN = 2, 24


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
        self._function, self._word = function, f"i{8 * kernel.variant.dtype.itemsize}"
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
            lanes = function.variable(words.value.ne(0).bitmask() & tile.real_lanes())
            with function.repeat(lambda lanes=lanes: lanes.value.ne(0)):  # type: ignore[misc]
                lane, count = _lowest(lanes.value), self._count.value
                self._words[count], self._places[count] = staged[lane].to("i64"), top << 8 | lane
                self._count.value = count + 1
                lanes.value &= lanes.value - 1

    def total(self) -> Value:
        total = self._function.variable(0)
        for place in self._function.range(0, self._count.value):
            total.value += intrinsic("ctpop", self._words[place])
        return total.value

    def each(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the row and lane of each mark. They come run by run, then lane by lane."""
        place, bits = self._function.variable(0), self._function.variable(self._words[0])
        with self._function.repeat(lambda: place.value < self._count.value):
            top_and_lane = self._places[place.value]
            row, rest = (top_and_lane >> 8) + _lowest(bits.value), bits.value & (bits.value - 1)
            bits.value = select(rest.eq(0), self._words[place.value + 1], rest)
            place.value += rest.eq(0).to("i64")
            yield row, top_and_lane & 255


def _lowest(bits: Value) -> Value:
    return intrinsic("cttz", bits, flags="i1 true")
