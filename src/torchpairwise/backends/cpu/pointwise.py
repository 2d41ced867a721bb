"""Evaluates nodes for one sample or one pair, straight from the operands, with the features in the lanes.

This prepares the samples of a tile, settles the pairs that a guard doubts, and is all of a listed kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...formula.graph import COLUMN, FOLDS, PAIR, ROW, Node, frontier
from .elementwise import Evaluator
from .folding import BLOCK, TOTAL, folding
from .frame import Frame, condensed_start
from .values import Pointer, Value, larger, select, smaller

# Where values that are the same for every pair have been stored.
Stored = Mapping[Node, Callable[[Frame], Pointer]]


class Pointwise:
    def __init__(
        self, frame: Frame, at: dict[int, Value], stored: Stored, known: dict[Node, Value] | None = None
    ) -> None:
        """`at` gives the index along ROW and COLUMN, and along PAIR for listed pairs."""
        self.frame, self.at, self.stored = frame, at, stored
        self.kernel, self.function = frame.kernel, frame.function
        self.scalar = Evaluator(self.function, self.kernel.real, self._scalar, self._is_source, known)

    def _is_source(self, node: Node) -> bool:
        return node in self.stored or node.op in FOLDS or node.op in ("guarded", "require")

    def _scalar(self, node: Node) -> Value:
        frame, real = self.frame, self.kernel.real
        if node in self.stored:
            return self.stored[node](frame).load()
        match node.op:
            case "operand":
                return frame.read(node.attribute, self.address(node.attribute))
            case "component":
                index, place = node.attribute
                return frame.read(index, self.address(index) + place)
            case "number":
                return frame.pointer("numbers", "double")[node.attribute].to(real)
            case "size":
                return frame[f"features {node.attribute}"].to(real)
            case "offset":
                return (self.at.get(COLUMN, self.at[ROW]) - self.at[ROW]).to(real)
            case "require":
                self._check(node)
                return self.scalar(node.args[0])
            case "guarded":
                return self._guarded(*node.args)
        return self._fold(node)

    def address(self, index: int) -> Pointer:
        frame, axes = self.frame, self.kernel.program.operands[index].axes
        address = frame.operand(index)
        if axes == PAIR and self.kernel.program.flat_pairs:
            place = self.at.get(PAIR)
            if place is None:
                place = larger(condensed_start(frame, self.at[ROW]) + self.at[COLUMN], 0)
            return address + place * frame[f"stride {index} {ROW}"]
        for axis in (ROW, COLUMN):
            if axes & axis:
                address += self.at[axis] * frame[f"stride {index} {axis}"]
        return address

    def _check(self, node: Node) -> None:
        with self.function.when(~self.scalar.truth(node.args[1]), rarely=True):
            self.frame.pointer("error", "i64")[0] = self.kernel.error_code(node.attribute)

    def _guarded(self, fast: Node, suspect: Node, exact: Node) -> Value:
        result = self.function.variable(self.scalar(fast))
        with self.function.when(self.scalar.truth(suspect), rarely=True):
            result.value = Pointwise(self.frame, self.at, self.stored, self.scalar.known).scalar(exact)
        return result.value

    def _fold(self, node: Node) -> Value:
        function, width = self.function, self.kernel.width
        start, step, merge, *_ = folding(node)
        advanced = step(TOTAL, node.args[0])
        length = self.frame[f"features {node.attribute}"]
        self._prepare(node.args)

        def partial(first: Value, last: Value) -> Value:
            total = function.variable(function.constant(start, self.kernel.real).broadcast(width))
            for vectors, _, mask in self._vectors(first, last):
                vectors.known[TOTAL] = total.value
                total.value = (
                    vectors(advanced) if mask is None else select(mask, vectors(advanced), total.value)
                )
            return total.value.reduce(merge)

        if not self.kernel.variant.deep:
            return partial(function.constant(0), length)
        whole = function.variable(function.constant(start, "double"))
        for first in function.range(0, length, BLOCK * width):
            whole.value = merge(
                whole.value, partial(first, smaller(first + BLOCK * width, length)).to("double")
            )
        return whole.value.to(self.kernel.real)

    def along(
        self, nodes: Sequence[Node], feature: int | None
    ) -> Iterator[tuple[list[Value], Value, Value | None]]:
        """Loop over the features, giving the vectors of `nodes`, their position and the mask of the tail."""
        self._prepare(nodes)
        for vectors, place, mask in self._vectors(
            self.function.constant(0), self.frame[f"features {feature}"]
        ):
            yield [vectors(node).broadcast(self.kernel.width) for node in nodes], place, mask

    def _prepare(self, nodes: Sequence[Node]) -> None:
        """Emit what the loop over features will need of other nodes, before that loop."""
        for node in frontier(nodes, lambda node: node.feature is None or node in self.stored):
            if node.feature is None:
                self.scalar(node)

    def _vectors(self, first: Value, last: Value) -> Iterator[tuple[Evaluator, Value, Value | None]]:
        function, width = self.function, self.kernel.width
        whole = first + ((last - first) & -width)
        for place in function.range(first, whole, width):
            yield self._vector_evaluator(place, None), place, None
        with function.when(whole < last):
            mask = function.lane_numbers("i32", width) < (last - whole).to("i32")
            yield self._vector_evaluator(whole, mask), whole, mask

    def _vector_evaluator(self, place: Value, mask: Value | None) -> Evaluator:
        frame, width = self.frame, self.kernel.width

        def source(node: Node) -> Value:
            if node in self.stored:
                return (self.stored[node](frame) + place).load(width)
            if node.op == "position":
                return (self.function.lane_numbers("i32", width) + place.to("i32")).to(self.kernel.real)
            if node.op == "require":
                self._check(node)
                return vectors(node.args[0])
            return frame.read(node.attribute, self.address(node.attribute) + place, width, mask=mask)

        vectors = Evaluator(self.function, self.kernel.real, source, self._is_source, self.scalar.known)
        return vectors
