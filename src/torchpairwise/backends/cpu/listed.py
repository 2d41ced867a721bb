"""The pairs of an index list.

To sum listed pairs into rows or columns, each task owns a range of the result and scans the whole list for
it. That needs no sort and no atomics, and adds in the list's order whatever the number of threads.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...formula.graph import COLUMN, PAIR, ROW
from ...formula.program import OUT_OF_RANGE, Output
from .frame import LENGTH, Frame, Kernel
from .results import Results, sums_in_place
from .sides import Uniforms
from .strip import LONGEST, STRIP_COST, Strip, strip_length
from .values import Value, blocks, larger, share, smaller


class Listed:
    def __init__(self, kernel: Kernel, results: Sequence[Sequence[Output]]) -> None:
        self._kernel, self._summed = kernel, sums_in_place(kernel.program)
        self._kept = LENGTH[kernel.program.keep] if self._summed else "pairs"
        self._results = Results(results)
        self._uniforms = Uniforms(kernel, self._results.roots)
        self._taken = {axis: kernel.reserve("i64", LONGEST) for axis in (ROW, COLUMN, PAIR)}

    def divide(self, frame: Frame) -> None:
        shares = frame["threads"] * (1 if self._summed else 8)
        frame["groups"] = smaller(blocks(shares, larger(frame["items"], 1)), blocks(frame[self._kept], 16))
        frame["splits"], frame["task state"], frame["strip"] = 1, 0, strip_length(frame)
        frame["pairs per item"] = STRIP_COST * frame["pairs"]

    def begin(self, frame: Frame) -> Value:
        frame["low"], frame["high"] = share(frame[self._kept], frame["group"], frame["groups"])
        frame["first"], frame["end"] = (0, frame["pairs"]) if self._summed else (frame["low"], frame["high"])
        if self._summed:
            self._results.clear(frame, frame[self._kept], frame["low"], frame["high"] - frame["low"])
        self._uniforms.fill(frame)
        return blocks(frame["end"] - frame["first"], frame["strip"])

    def step(self, frame: Frame, step: Value) -> Value:
        function, first, keep = (
            frame.function,
            frame["first"] + step * frame["strip"],
            self._kernel.program.keep,
        )
        taken, count = (
            {axis: frame.buffer(buffer) for axis, buffer in self._taken.items()},
            function.variable(0),
        )
        for pair in function.range(first, smaller(first + frame["strip"], frame["end"])):
            row, column = (frame.operand(index)[pair * frame[f"stride {index} {ROW}"]] for index in (0, 1))
            at = {ROW: row, COLUMN: column, PAIR: pair}
            with function.when((row >= frame["rows"]) | (column >= frame["columns"]), rarely=True):
                frame.fail(OUT_OF_RANGE)
            present = row.below(frame["rows"]) & column.below(frame["columns"])
            for axis, index in at.items():
                taken[axis][count.value] = index
            count.value += (present & (at[keep] >= frame["low"]) & (at[keep] < frame["high"])).to("i64")
            if not self._summed:
                with function.when(~present, rarely=True):
                    self._results.clear(frame, frame["pairs"], pair, 1)
        with function.when(count.value > 0):
            strip = Strip(
                frame,
                PAIR,
                lambda slot: {axis: indices[slot] for axis, indices in taken.items()},
                count.value,
                self._uniforms.stored,
            )
            adds = function.constant(1, "i1") if self._summed else None
            self._results.write(strip, frame[self._kept], lambda slot: taken[keep][slot], adds)
        return STRIP_COST * frame["strip"]

    def finish(self, frame: Frame) -> None:
        """The steps have written everything."""
