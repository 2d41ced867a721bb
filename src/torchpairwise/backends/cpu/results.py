"""The results of a program that has a place for each pair, or for each sample of one side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...formula.program import Output
from .frame import Frame
from .strip import Strip
from .values import Operand, Pointer, Value, joined


class Results:
    def __init__(self, results: Sequence[Sequence[Output]], element: str, first: int = 0) -> None:
        """Each result is one output, or one for each component of an unrolled axis. They are the plan's
        results from the `first` on."""
        self._results, self._element = dict(enumerate(results, first)), element
        self.outputs = [output for outputs in results for output in outputs]
        self.roots = [output.node for output in self.outputs]

    def _width(self, frame: Frame, index: int) -> Operand:
        return frame.features(self._results[index][0].feature) * len(self._results[index])

    def _address(self, frame: Frame, index: int, length: Value, place: Value) -> Pointer:
        """Of one of the `length` places of a batch item."""
        width = self._width(frame, index)
        return frame.result(index, self._element, length * width) + place * width

    def addresses(self, frame: Frame, length: Value, place: Value) -> list[Pointer]:
        """One for each output."""
        return [
            self._address(frame, index, length, place) + component
            for index, outputs in self._results.items()
            for component in range(len(outputs))
        ]

    def clear(self, frame: Frame, length: Value, first: Value, count: Operand) -> None:
        for index in self._results:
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
            total = function.variable(value.to(self._element))
            if adds is not None:
                with function.when(adds):
                    total.value += address.load(value.type.lanes, mask=mask)
            address.store_first(total.value, mask)

        strip.keep(self.roots)
        for index, outputs in self._results.items():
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
