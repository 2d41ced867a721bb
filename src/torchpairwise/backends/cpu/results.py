"""The results of a program that has a place for each pair, or for each sample of one side."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ...formula.graph import PAIR
from ...formula.program import Output, Program
from .frame import Frame
from .strip import Strip
from .values import Operand, Pointer, Value, joined


def sums_in_place(program: Program) -> bool:
    """Whether the results are running totals, which are float64 whatever the arithmetic."""
    return program.pairs == "listed" and program.keep != PAIR


class Results:
    def __init__(self, results: Sequence[Sequence[Output]]) -> None:
        """The plan's last results. Each is one output, or one for each component of an unrolled axis."""
        self._results = results
        self.outputs = [output for outputs in results for output in outputs]
        self.roots = [output.node for output in self.outputs]

    def starts(self, frame: Frame) -> list[Operand]:
        """Where each output begins among a sample's running totals, and where the last ends."""
        return list(itertools.accumulate((frame.pitch(feature) for _, feature in self.outputs), initial=0))

    def _width(self, frame: Frame, index: int) -> Operand:
        return frame.features(self._results[index][0].feature) * len(self._results[index])

    def _address(self, frame: Frame, index: int, length: Value, place: Value) -> Pointer:
        """Of one of the `length` places of a batch item."""
        program, width = frame.kernel.program, self._width(frame, index)
        element = "double" if sums_in_place(program) else frame.kernel.real
        element = "i64" if program.reduction == "count" else element
        before = len(program.outputs) - len(self._results)
        return frame.result(before + index, element, length * width) + place * width

    def addresses(self, frame: Frame, length: Value, place: Value) -> list[Pointer]:
        """One for each output."""
        return [
            self._address(frame, index, length, place) + component
            for index, outputs in enumerate(self._results)
            for component in range(len(outputs))
        ]

    def clear(self, frame: Frame, length: Value, first: Value, count: Operand) -> None:
        for index in range(len(self._results)):
            self._address(frame, index, length, first).clear(count * self._width(frame, index))

    def write(
        self,
        strip: Strip,
        length: Value,
        place_of: Callable[[Value], Value],
        adds: Value | None = None,
        consecutive: bool = False,
    ) -> None:
        """Store each slot's outputs at its place, or where `adds` holds add them to what is there."""
        frame, function, width = strip.frame, strip.function, strip.kernel.width

        def put(address: Pointer, value: Value, mask: Value | None = None) -> None:
            total = function.variable(value.to(address.element))
            if adds is not None:
                with function.when(adds):
                    total.value += address.load(value.type.lanes, mask=mask)
            address.store_first(total.value, mask)

        strip.keep(self.roots)
        for index, outputs in enumerate(self._results):
            nodes, feature = [node for node, _ in outputs], outputs[0].feature
            if feature is not None:
                for [(slot, point)] in strip.points(nodes):
                    address = self._address(frame, index, length, place_of(slot))
                    for (vector,), start, mask in point.along(nodes, feature):
                        put(address + start, vector, mask)
                continue
            whole = strip.count & -width if consecutive else function.constant(0)
            for slot, evaluate, _ in strip.lanes(nodes, whole) if consecutive else ():
                values = joined([evaluate(node).broadcast(width) for node in nodes])
                order = [lane + width * part for lane in range(width) for part in range(len(nodes))]
                put(self._address(frame, index, length, place_of(slot)), values.shuffle(values, order))
            for slot in function.range(whole, strip.count):
                address, point = self._address(frame, index, length, place_of(slot)), strip.point(slot)
                for component, node in enumerate(nodes):
                    put(address + component, point.scalar(node))
