"""The consumer that keeps the k best entries of each lane.

A vector comparison with each lane's k-th best so far discards nearly every pair. The rest join the lane's
waiting list, and when one list is full, sorting networks merge the lists of a whole vector of lanes at once.
Entries are compared as keys, integers that order by value and then by index, so neither the order of the
visit nor the division of the work can change the result.
"""

from __future__ import annotations

import math

from ...formula.graph import COLUMN, ROW
from .candidates import Candidates
from .frame import Frame, Kernel
from .tile import Tile
from .values import Operand, Pointer, Value, blocks, intrinsic, larger, select, smaller

EMPTY = 2**63 - 1
SHORTEST_LIST = 4

Key = list[Value]


def _precedes(a: Key, b: Key) -> Value:
    return a[0] < b[0] if len(a) == 1 else (a[0] < b[0]) | (a[0].eq(b[0]) & (a[1] < b[1]))


def _ordered(a: Key, b: Key) -> tuple[Key, Key]:
    swap = _precedes(b, a)
    pairs = list(zip(a, b, strict=True))
    return [select(swap, y, x) for x, y in pairs], [select(swap, x, y) for x, y in pairs]


def _monotone(bits: Value) -> Value:
    """Maps the bits of a float to an integer in the same order, and back."""
    top = bits.type.bits - 1
    return bits ^ ((bits >> top) & (2**top - 1))


class Selecting:
    """The state of a panel is four values for each lane: its bound, its number waiting, the index of its k-th
    best and its bound for higher indices. Then come, for each vector of lanes, the best keys in order and as
    many places to wait in."""

    height, scrambled = 96, True

    def __init__(self, kernel: Kernel, candidates: Candidates, flush: Frame | None = None) -> None:
        self._kernel, self._candidates, self.roots = kernel, candidates, candidates.roots
        self._largest = kernel.program.reduction == "largest"
        self._words = 2 if kernel.real == "double" or kernel.variant.long else 1
        self._flush = flush or self._emit_flush()

    def bolder(self, kernel: Kernel, streamed: int) -> Selecting | None:
        bold = self._candidates.bolder(kernel)
        return Selecting(kernel, bold, self._flush) if bold else None

    def state_bytes(self, frame: Frame) -> Operand:
        bits = 64 - intrinsic("ctlz", larger(frame["k"], SHORTEST_LIST) - 1, flags="i1 true")
        frame["list"] = frame.function.constant(1) << bits
        return (frame["list"] * (2 * self._words) + 4) * (8 * self._kernel.panel)

    def splits(self, frame: Frame, panels: Value, groups: Value, blocks_: Value) -> Value:
        return smaller(
            blocks(frame["threads"], panels), blocks_ * self.height // (8 * larger(frame["list"], 128))
        )

    def _bounds(self, state: Pointer) -> Pointer:
        return state.cast(self._kernel.real)

    def _waiting(self, state: Pointer) -> Pointer:
        return state.cast("i64") + self._kernel.panel

    def _last_index(self, state: Pointer) -> Pointer:
        return state.cast("i64") + 2 * self._kernel.panel

    def _strict_bounds(self, state: Pointer) -> Pointer:
        return (state.cast("i64") + 3 * self._kernel.panel).cast(self._kernel.real)

    def bounds(self, tile: Tile, state: Pointer, lowest_index: Value) -> Value:
        """Each lane's bound for the columns from `lowest_index` on. This is what makes ties cheap."""
        loses_ties = tile.load(self._last_index(state)) < lowest_index
        return select(loses_ties, tile.load(self._strict_bounds(state)), tile.load(self._bounds(state)))

    def _keys(self, frame: Frame, state: Pointer, lane: Value) -> Pointer:
        within = lane & (self._kernel.width - 1)
        return state.cast("i64") + (
            (lane - within) * frame["list"] * (2 * self._words) + within + 4 * self._kernel.panel
        )

    def _load(self, keys: Pointer, place: Operand, lanes: int) -> Key:
        return [
            (keys + (place * self._words + word) * self._kernel.width).load(lanes)
            for word in range(self._words)
        ]

    def _store(self, keys: Pointer, place: Operand, key: Key) -> None:
        for word, value in enumerate(key):
            (keys + (place * self._words + word) * self._kernel.width).store(value)

    def _empty(self, frame: Frame) -> Key:
        return [frame.function.constant(EMPTY).broadcast(self._kernel.width)] * self._words

    def _encode(self, value: Value, index: Value) -> Key:
        # Adding zero makes -0 equal to 0. Every NaN becomes the same one, above infinity.
        rank = _monotone(select(value.ne(value), math.nan, value + 0).as_integer())
        rank = (~rank if self._largest else rank).to("i64")
        return [rank, index] if self._words == 2 else [(rank << 32) | index]

    def _decode(self, key: Key) -> tuple[Value, Value]:
        rank, index = key if self._words == 2 else (key[0] >> 32, key[0] & 0xFFFFFFFF)
        rank = rank.to("i32" if self._kernel.real == "float" else "i64")
        value = _monotone(~rank if self._largest else rank).view(self._kernel.real)
        empty = key[0].eq(EMPTY)
        return select(empty, -math.inf if self._largest else math.inf, value), select(empty, -1, index)

    def start(self, frame: Frame, state: Pointer) -> None:
        function, width = frame.function, self._kernel.width
        for lane in function.range(0, self._kernel.panel, width):
            (self._bounds(state) + lane).store(
                function.constant(math.nan, self._kernel.real).broadcast(width)
            )
            (self._waiting(state) + lane).store(function.constant(0).broadcast(width))
            (self._last_index(state) + lane).store(function.constant(EMPTY).broadcast(width))
            for place in function.range(0, 2 * frame["list"]):
                self._store(self._keys(frame, state, lane), place, self._empty(frame))

    def consume(self, tile: Tile, state: Pointer) -> None:
        frame = tile.frame

        def offer(row: Value, lane: Value, entry: Value, eligible: Value) -> Value:
            """A key that is too late stays in an uncounted place, where it can do no harm."""
            key = [
                select(eligible, word, EMPTY)
                for word in self._encode(entry, frame.original(COLUMN, tile.first + row))
            ]
            keys, waiting = self._keys(frame, state, lane), self._waiting(state)[lane]
            self._store(keys, frame["list"] + waiting, key)
            enters = _precedes(key, self._load(keys, frame["k"] - 1, 1))
            self._waiting(state)[lane] = waiting = waiting + enters.to("i64")
            with frame.function.when(waiting.eq(frame["list"]), rarely=True):
                frame.call(self._flush, state, lane & -self._kernel.width)
            return enters

        lowest = frame["lowest index"] if self._kernel.variant.pruned else tile.first
        self._candidates.visit(tile, offer, self.bounds(tile, state, lowest), self._bounds(state))

    def _emit_flush(self) -> Frame:
        """The routine `(state, first lane)` that merges the waiting keys of one vector into its best."""
        kernel, width = self._kernel, self._kernel.width
        frame = kernel.routine("flush", "ptr", "i64")
        function, state, lane = frame.function, Pointer(frame.arguments[0], "i8"), frame.arguments[1]
        length, best = frame["list"], self._keys(frame, state, lane)
        waiting = best + length * (self._words * width)

        def bitonic_merge(keys: Pointer, half: Value, first_partner: Value) -> None:
            distance, partner = function.variable(half), function.variable(first_partner)
            with function.repeat(lambda: distance.value > 0):
                for pair in function.range(0, length >> 1):
                    low = pair + (pair & -distance.value)
                    places = (low, low ^ partner.value)
                    for place, key in zip(
                        places, _ordered(*(self._load(keys, p, width) for p in places)), strict=True
                    ):
                        self._store(keys, place, key)
                distance.value = partner.value = distance.value >> 1

        run = function.variable(1)
        with function.repeat(lambda: run.value < length):
            bitonic_merge(waiting, run.value, 2 * run.value - 1)
            run.value *= 2
        for place in function.range(0, length):
            mirrored = length - 1 - place
            self._store(
                best, place, _ordered(self._load(best, place, width), self._load(waiting, mirrored, width))[0]
            )
            self._store(waiting, mirrored, self._empty(frame))
        bitonic_merge(best, length >> 1, length >> 1)

        worst, index = self._decode(self._load(best, frame["k"] - 1, width))
        (self._bounds(state) + lane).store(self._candidates.bound(worst))
        (self._strict_bounds(state) + lane).store(self._candidates.strict_bound(worst))
        (self._last_index(state) + lane).store(select((index < 0) | worst.ne(worst), EMPTY, index))
        (self._waiting(state) + lane).store(function.constant(0).broadcast(width))
        return frame

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        width = self._kernel.width
        for lane in frame.function.range(0, self._kernel.panel, width):
            frame.call(self._flush, state, lane)
            frame.call(self._flush, later, lane)
            for place in frame.function.range(0, frame["list"]):
                key = self._load(self._keys(frame, later, lane), place, width)
                self._store(self._keys(frame, state, lane), frame["list"] + place, key)

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        function, k = frame.function, frame["k"]
        item_size = frame["rows"] * k
        results = frame.result(0, self._kernel.real, item_size), frame.result(1, "i64", item_size)
        for lane in function.range(0, lanes, self._kernel.width):
            frame.call(self._flush, state, lane)
        for lane in function.range(0, lanes):
            row = frame.original(ROW, first_lane + lane)
            for place in function.range(0, k):
                found = self._decode(self._load(self._keys(frame, state, lane), place, 1))
                for result, value in zip(results, found, strict=True):
                    result[row * k + place] = value
