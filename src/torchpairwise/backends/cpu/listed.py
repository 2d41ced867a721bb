"""Pairs taken one at a time: those of an index list, or the rows of a program without columns.

To sum listed pairs into rows or columns, each task owns a range of the result and scans the whole list for
it. That needs no sort and no atomics, and adds in the list's order whatever the number of threads.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...formula.graph import COLUMN, PAIR, ROW
from ...formula.program import OUT_OF_RANGE, Output, Program
from .frame import LENGTH, Frame, Kernel
from .pointwise import Pointwise
from .sides import Uniforms
from .values import Operand, Pointer, Value, blocks, larger, smaller

STEP = 256


def sums_in_place(program: Program) -> bool:
    """Whether the results are running totals, which are float64 whatever the arithmetic."""
    return program.pairs == "listed" and program.keep != PAIR


class Listed:
    def __init__(self, kernel: Kernel, results: Sequence[Sequence[Output]]) -> None:
        self._kernel, self._results = kernel, results
        self._listed, self._summed = kernel.program.pairs == "listed", sums_in_place(kernel.program)
        self._pairs = "pairs" if self._listed else "rows"
        self._kept = LENGTH[kernel.program.keep] if self._summed else self._pairs
        self._uniforms = Uniforms(kernel, [output.node for outputs in results for output in outputs])

    def divide(self, frame: Frame) -> None:
        shares = frame["threads"] * (1 if self._summed else 8)
        frame["groups"] = smaller(blocks(shares, larger(frame["items"], 1)), blocks(frame[self._kept], STEP))
        frame["splits"], frame["task state"] = 1, 0
        # A lone pair costs about as much as eight in a tile.
        frame["pairs per item"] = 8 * frame[self._pairs]

    def _width(self, frame: Frame, index: int) -> Operand:
        return frame.features(self._results[index][0].feature) * len(self._results[index])

    def _result(self, frame: Frame, index: int, place: Value) -> Pointer:
        element, width = "double" if self._summed else self._kernel.real, self._width(frame, index)
        return frame.result(index, element, frame[self._kept] * width) + place * width

    def _clear(self, frame: Frame, first: Value, count: Operand) -> None:
        for index in range(len(self._results)):
            result = self._result(frame, index, first)
            for place in frame.function.range(0, self._width(frame, index) * count):
                result[place] = 0

    def begin(self, frame: Frame) -> Value:
        frame["low"], frame["high"] = (
            frame[self._kept] * (frame["group"] + n) // frame["groups"] for n in (0, 1)
        )
        frame["first"], frame["end"] = (0, frame["pairs"]) if self._summed else (frame["low"], frame["high"])
        if self._summed:
            self._clear(frame, frame["low"], frame["high"] - frame["low"])
        self._uniforms.fill(frame)
        return blocks(frame["end"] - frame["first"], STEP)

    def step(self, frame: Frame, step: Value) -> Value:
        function, first = frame.function, frame["first"] + step * STEP
        for pair in function.range(first, smaller(first + STEP, frame["end"])):
            if not self._listed:
                self._evaluate(frame, {ROW: pair}, pair)
                continue
            row, column = (frame.operand(index)[pair * frame[f"stride {index} {ROW}"]] for index in (0, 1))
            at = {ROW: row, COLUMN: column, PAIR: pair}
            with function.when((row >= frame["rows"]) | (column >= frame["columns"]), rarely=True):
                frame.pointer("error", "i64")[0] = self._kernel.error_code(OUT_OF_RANGE)
            place = at[self._kernel.program.keep]
            present = row.below(frame["rows"]) & column.below(frame["columns"])
            for wanted in function.either(present & (place >= frame["low"]) & (place < frame["high"])):
                if wanted:
                    self._evaluate(frame, at, place)
                elif not self._summed:
                    self._clear(frame, pair, 1)
        return function.constant(8 * STEP)

    def _evaluate(self, frame: Frame, at: dict[int, Value], place: Value) -> None:
        pair = Pointwise(frame, at, self._uniforms.stored)
        for index, outputs in enumerate(self._results):
            result = self._result(frame, index, place)
            for component, (node, feature) in enumerate(outputs):
                if feature is None:
                    self._write(result + component, pair.scalar(node), None)
                else:
                    for (vector,), start, mask in pair.along([node], feature):
                        self._write(result + start, vector, mask)

    def _write(self, address: Pointer, value: Value, mask: Value | None) -> None:
        if self._summed:
            value = address.load(value.type.lanes, mask=mask) + value.to("double")
        address.store(value, mask)

    def finish(self, frame: Frame) -> None:
        """The steps have written everything."""
