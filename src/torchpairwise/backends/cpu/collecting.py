"""The consumer that lists each row's eligible entries, at places that an earlier count has reserved."""

from __future__ import annotations

from ...formula.graph import COLUMN, ROW
from .candidates import Candidates
from .frame import Frame, Kernel
from .tile import Tile
from .values import Operand, Pointer, Value, larger, select


class Collecting:
    """The state of a panel is how many entries each lane has found."""

    height, scrambled = 96, False

    def __init__(self, candidates: Candidates) -> None:
        self._candidates, self.roots = candidates, candidates.roots

    def bolder(self, kernel: Kernel, streamed: int) -> Collecting | None:
        bold = self._candidates.bolder(kernel)
        return Collecting(bold) if bold else None

    def state_bytes(self, frame: Frame) -> Operand:
        return 8 * frame.kernel.panel

    def splits(self, frame: Frame, panels: Value, groups: Value, blocks: Value) -> Value:
        return frame.function.constant(1)

    def start(self, frame: Frame, state: Pointer) -> None:
        for lane in frame.function.range(0, frame.kernel.panel):
            state.cast("i64")[lane] = 0

    def consume(self, tile: Tile, state: Pointer) -> None:
        frame, function, found = tile.frame, tile.function, state.cast("i64")
        values, indices = frame.result(0, tile.kernel.real, 0), frame.result(1, "i64", 0)

        def offer(row: Value, lane: Value, entry: Value, eligible: Value) -> Value:
            slot = _first_slot(frame, tile.first_lane + lane) + found[lane]
            with function.when(eligible & slot.below(frame["k"])):
                values[slot], indices[slot] = entry, frame.original(COLUMN, tile.first + row)
                found[lane] += 1
            return eligible

        self._candidates.visit(tile, offer)

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        """The streamed side is never split."""

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        """A pruned search has found each row's columns out of order."""
        if frame.kernel.variant.pruned:
            for lane in frame.function.range(0, lanes):
                first = _first_slot(frame, first_lane + lane)
                values, indices = frame.result(0, frame.kernel.real, 0), frame.result(1, "i64", 0)
                _shell_sort(indices + first, values + first, state.cast("i64")[lane])


def _first_slot(frame: Frame, row: Value) -> Value:
    last = len(frame.kernel.program.operands) - 1
    return frame.operand(last)[row * frame[f"stride {last} {ROW}"]].to("i64")


def _shell_sort(keys: Pointer, values: Pointer, count: Value) -> None:
    function = keys.function
    gap = function.variable(count)
    with function.repeat(lambda: gap.value > 1):
        gap.value = step = select(gap.value < 12, 1, gap.value * 5 // 16 | 1)
        for place in function.range(step, count):
            key, value, hole = keys[place], values[place], function.variable(place)
            with function.repeat(lambda: (hole.value >= step) & (keys[larger(hole.value - step, 0)] > key)):  # noqa: B023
                keys[hole.value], values[hole.value] = keys[hole.value - step], values[hole.value - step]
                hole.value -= step
            keys[hole.value], values[hole.value] = key, value
