"""The consumer that keeps the k best entries of each lane.

A vector comparison with each lane's k-th best so far discards nearly every pair. The rest join the lane's
waiting list, and when one list is full, the lists of a whole vector of lanes are merged into their best.
Entries are compared as keys, so neither the order of the visit nor the division of the work can change the
result.
"""

from __future__ import annotations

import math

from ...formula.graph import COLUMN, ROW
from .candidates import Candidates
from .frame import Frame, Kernel
from .keys import EMPTY, Keys, precedes
from .tile import Tile
from .values import Operand, Pointer, Value, blocks, larger, power_of_two, select, smaller

SHORTEST_LIST = 4
# Where few columns are discarded, it is quicker to sort them all.
MOST_SORTED, SORTED_PER_KEPT = 40, 4

# The state of a panel starts with these for each lane: its bound, its number waiting, the index of its k-th
# best, and its bound for higher indices. Then come, for each vector of lanes, the best keys in order and as
# many places to wait in.
_BOUND, _WAITING, _LAST_INDEX, _STRICT_BOUND, _KEYS = range(5)


class Selecting:
    height, scrambled = 96, True

    def __init__(self, kernel: Kernel, candidates: Candidates, flush: Frame | None = None) -> None:
        self._kernel, self._candidates = kernel, candidates
        self.roots = [*candidates.roots, *candidates.in_full * kernel.variant.brief]
        self._keys = Keys(kernel)
        self._flush = flush or self._emit_flush()

    def bolder(self, kernel: Kernel, streamed: int) -> Selecting | None:
        bold = self._candidates.bolder(kernel)
        return Selecting(kernel, bold, self._flush) if bold else None

    def state_bytes(self, frame: Frame) -> Operand:
        frame["list"] = power_of_two(larger(frame["k"], SHORTEST_LIST))
        return (frame["list"] * (2 * self._keys.words) + _KEYS) * (8 * self._kernel.panel)

    def splits(self, frame: Frame, panels: Value, groups: Value, blocks_: Value) -> Value:
        """Each share has to find its own best, but each group of panels prepares every column again."""
        kept = 8 * frame["list"] * panels * self._kernel.panel
        tasks = select(kept < blocks_ * self.height * frame["items"], groups, panels)
        fewest = 1024 if self._kernel.variant.bold else 2**16 // (frame.all_features() + 64)
        worthwhile = blocks_ * self.height // larger(8 * frame["list"], fewest)
        return smaller(blocks(frame["threads"], tasks), worthwhile)

    def _field(self, state: Pointer, field: int) -> Pointer:
        address = state.cast("i64") + field * self._kernel.panel
        return address.cast(self._kernel.real) if field in (_BOUND, _STRICT_BOUND) else address

    def _best(self, frame: Frame, state: Pointer, lane: Value) -> Pointer:
        within = lane & (self._kernel.width - 1)
        return self._field(state, _KEYS) + ((lane - within) * frame["list"] * (2 * self._keys.words) + within)

    def _set(self, state: Pointer, field: int, lane: Value, value: Operand) -> None:
        address = self._field(state, field) + lane
        value = value if isinstance(value, Value) else state.function.constant(value, address.element)
        address.store(value.broadcast(self._kernel.width))

    def bounds(self, tile: Tile, state: Pointer, lowest_index: Value) -> Value:
        """Each lane's bound for the columns from `lowest_index` on. This is what makes ties cheap."""
        last, strict, loose = (tile.load(self._field(state, f)) for f in (_LAST_INDEX, _STRICT_BOUND, _BOUND))
        return select(last < lowest_index, strict, loose)

    def start(self, frame: Frame, state: Pointer) -> None:
        for lane in frame.function.range(0, self._kernel.panel, self._kernel.width):
            for field, value in ((_BOUND, math.nan), (_WAITING, 0), (_LAST_INDEX, EMPTY)):
                self._set(state, field, lane, value)
            self._keys.clear(self._best(frame, state, lane), 2 * frame["list"])

    def consume(self, tile: Tile, state: Pointer) -> None:
        columns = tile.frame["columns"]
        is_brief = (columns <= MOST_SORTED) & (columns <= SORTED_PER_KEPT * tile.frame["k"])
        for sorts in tile.function.either(is_brief) if self._kernel.variant.brief else [False]:
            (self._sort if sorts else self._filter)(tile, state)
            # The other branch has not run these stages.
            tile.buffers.clear()

    def _sort(self, tile: Tile, state: Pointer) -> None:
        """For a tile that holds all the columns."""
        frame, width, keys = tile.frame, self._kernel.width, self._keys
        unsorted = frame.buffer(self._kernel.reserve("i64", MOST_SORTED * keys.words * self._kernel.panel))
        entry, eligible = self._candidates.in_full
        for row, evaluate in tile.rows([entry, eligible]):
            key = keys.encode(tile.filled(evaluate(entry)), row, tile.filled(evaluate.truth(eligible)))
            for part, words in enumerate(zip(*(word.split() for word in key), strict=True)):
                keys.store(unsorted, row + part * MOST_SORTED, list(words))
        for lane in tile.function.range(0, tile.lanes, width):
            best = self._best(frame, state, lane)
            keys.place(keys.at(unsorted, lane // width * MOST_SORTED), tile.count, best, frame["list"])
            keys.clear(keys.at(best, frame["list"]), tile.function.constant(1))

    def _filter(self, tile: Tile, state: Pointer) -> None:
        frame, bounds, waiting = tile.frame, self._field(state, _BOUND), self._field(state, _WAITING)

        def offer(row: Value, lane: Value, entry: Value, eligible: Value) -> Value:
            key = self._keys.encode(entry, frame.original(COLUMN, tile.first + row), eligible)
            # Even a key that is too late waits: otherwise each offer would depend on the one before.
            best, count = self._best(frame, state, lane), waiting[lane]
            self._keys.store(best, frame["list"] + count, key)
            enters = precedes(key, self._keys.load(best, frame["k"] - 1, 1))
            waiting[lane] = count + 1
            with frame.function.when((count + 1).eq(frame["list"]), rarely=True):
                frame.call(self._flush, state, lane & -self._kernel.width)
            return enters

        self._candidates.estimate(tile, bounds)
        lowest = frame["lowest index"] if self._kernel.variant.pruned else tile.first
        self._candidates.visit(tile, offer, self.bounds(tile, state, lowest), bounds)

    def _emit_flush(self) -> Frame:
        """The routine `(state, first lane)` that merges the waiting keys of one vector into its best."""
        frame, keys = self._kernel.routine("flush", "ptr", "i64"), self._keys
        state, lane = Pointer(frame.arguments[0], "i8"), frame.arguments[1]
        best = self._best(frame, state, lane)
        waiting = keys.at(best, frame["list"])
        most = (self._field(state, _WAITING) + lane).load(self._kernel.width).reduce(larger)
        with frame.function.when(most > 0):
            count = power_of_two(most)
            keys.sort(waiting, count)
            keys.merge(best, frame["list"], waiting, count)
            keys.clear(waiting, count)

        worst, index = keys.decode(keys.load(best, frame["k"] - 1))
        self._set(state, _WAITING, lane, 0)
        self._set(state, _BOUND, lane, self._candidates.bound(worst))
        self._set(state, _STRICT_BOUND, lane, self._candidates.strict_bound(worst))
        self._set(state, _LAST_INDEX, lane, select((index < 0) | worst.ne(worst), EMPTY, index))
        return frame

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        for lane in frame.function.range(0, self._kernel.panel, self._kernel.width):
            frame.call(self._flush, later, lane)
            ours, theirs = (self._best(frame, side, lane) for side in (state, later))
            self._keys.merge(ours, frame["list"], theirs, frame["list"])

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        function, k = frame.function, frame["k"]
        results = (
            frame.result(0, self._kernel.real, frame["rows"] * k),
            frame.result(1, "i64", frame["rows"] * k),
        )
        for lane in function.range(0, lanes, self._kernel.width):
            frame.call(self._flush, state, lane)
        for lane in function.range(0, lanes):
            row = frame.original(ROW, first_lane + lane)
            for place in function.range(0, k):
                found = self._keys.decode(self._keys.load(self._best(frame, state, lane), place, 1))
                for result, value in zip(results, found, strict=True):
                    result[row * k + place] = value
