"""The results of a program that has a place for each pair, or for each sample of one side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...formula.program import Output
from .frame import Frame
from .strip import Strip
from .values import Operand, Pointer, Value


class Results:
    def __init__(self, results: Sequence[Sequence[Output]], element: str, first: int = 0) -> None:
        """Each result is one output, or one for each component of an unrolled axis. They are the plan's
        results from the `first` on."""
        self._results, self._element = dict(enumerate(results, first)), element
        self.outputs = [output for outputs in results for output in outputs]
        self.roots = [output.node for output in self.outputs]

    def addresses(self, frame: Frame, length: Value, place: Value) -> list[Pointer]:
        """Each output's, at one of the `length` places of a batch item."""
        found = []
        for index, outputs in self._results.items():
            width = frame.features(outputs[0].feature) * len(outputs)
            start = frame.result(index, self._element, length * width) + place * width
            found += [start + component for component in range(len(outputs))]
        return found

    def clear(self, frame: Frame, length: Value, first: Value, count: Operand) -> None:
        for index, outputs in self._results.items():
            width = frame.features(outputs[0].feature) * len(outputs)
            start = frame.result(index, self._element, length * width) + first * width
            start.clear(frame.function.constant(0) + width * count)

    def write(self, strip: Strip, length: Value, place_of: Callable[[Value], Value], adds: Value) -> None:
        """Store each slot's outputs at its place, or add them to what is there."""
        frame = strip.frame

        def put(address: Pointer, value: Value, mask: Value | None = None) -> None:
            total = frame.function.variable(value.to(self._element))
            with frame.function.when(adds):
                total.value += address.load(value.type.lanes, mask=mask)
            address.store(total.value, mask)

        for [(slot, point)] in strip.points(self.roots):
            placed = list(zip(self.outputs, self.addresses(frame, length, place_of(slot)), strict=True))
            for feature in dict.fromkeys(output.feature for output in self.outputs):
                alike = [(node, address) for (node, axis), address in placed if axis == feature]
                if feature is None:
                    for node, address in alike:
                        put(address, point.scalar(node))
                    continue
                for vectors, start, mask in point.along([node for node, _ in alike], feature):
                    for (_, address), vector in zip(alike, vectors, strict=True):
                        put(address + start, vector, mask)
