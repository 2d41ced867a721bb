"""The pairs of a tile that a search has to look at."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...formula.graph import COLUMN, Node, offset
from .elementwise import Evaluator
from .filters import bounds, split_threshold
from .frame import Kernel
from .marks import Marks
from .tile import Tile
from .values import Value


class Candidates:
    """Vector code screens each pair by `filtered`, which is the entry or a lower bound of it or its square."""

    def __init__(self, kernel: Kernel, entry: Node, eligible: Node, bounded: bool = True) -> None:
        self._entry = entry
        self.bounds = bounds(entry, COLUMN, kernel) if bounded else None
        self.filtered = self.bounds.low if self.bounds else entry
        limit, others = split_threshold(entry, eligible)
        # Leaving out the diagonal costs less on the few pairs that pass.
        self._late = [condition for condition in others if condition is offset().ne(0)]
        self._screens = [condition for condition in others if condition not in self._late]
        if limit is not None:
            self._late.append(entry <= limit)
            above = self.bounds.above(limit, kernel.format) if self.bounds else limit
            self._screens.append(~(self.filtered > above))
        self.roots = [self.filtered, *self._screens]

    def each(
        self, tile: Tile, may_enter: Callable[[Value, Value | None], Value]
    ) -> Iterator[tuple[Value, Value, Value, Value]]:
        """Loop over the candidates, giving the row, the lane, the entry and whether it is eligible.

        `may_enter` judges filtered values: those of a row, or that of the given lane.
        """
        function, panel = tile.function, tile.kernel.panel
        tile.require(self.roots)
        is_buffered = self.filtered in tile.buffers
        values = tile.buffers[self.filtered] if is_buffered else tile.reserve()

        def mark(row: Value, evaluate: Evaluator) -> Value:
            value = tile.filled(evaluate(self.filtered))
            if not is_buffered:
                (values + row * panel).store(value)
            marked = may_enter(value, None)
            for screen in self._screens:
                marked &= evaluate.truth(screen)
            return marked

        for row, lane in Marks(tile, self.roots, mark).each():
            value = values[row * panel + lane]
            with function.when(may_enter(value, lane)):
                pair = tile.pair(row, lane, None if self.bounds else {self._entry: value})
                eligible = function.constant(1, "i1")
                for condition in self._late:
                    eligible &= pair.scalar.truth(condition)
                yield row, lane, pair.scalar(self._entry), eligible
