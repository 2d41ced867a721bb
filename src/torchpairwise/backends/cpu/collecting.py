"""The consumer that lists each row's eligible entries, at places that an earlier count has reserved."""

from __future__ import annotations

from ...formula.graph import ROW
from .candidates import Candidates
from .frame import Frame, Kernel
from .tile import Tile
from .values import Operand, Pointer, Value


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
        last = len(tile.kernel.program.operands) - 1
        values, indices = frame.result(0, tile.kernel.real, 0), frame.result(1, "i64", 0)

        def offer(row: Value, lane: Value, entry: Value, eligible: Value) -> Value:
            start = frame.operand(last)[(tile.first_lane + lane) * frame[f"stride {last} {ROW}"]]
            slot = start.to("i64") + found[lane]
            with function.when(eligible & slot.below(frame["k"])):
                values[slot], indices[slot] = entry, tile.first + row
                found[lane] += 1
            return eligible

        self._candidates.visit(tile, None, offer)

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        """The streamed side is never split."""

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        """The tiles have written everything."""
