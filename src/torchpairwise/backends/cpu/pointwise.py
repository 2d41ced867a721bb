"""Evaluates nodes for one sample or one pair, straight from the operands, with the features in the lanes.

This settles the pairs that a guard or a filter doubts, and is how a strip loops over the features.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...formula.graph import COLUMN, FOLDS, PAIR, ROW, Node, walk
from .builder import Variable
from .elementwise import Evaluator
from .folding import BLOCK, TOTAL, folding
from .frame import Frame, condensed_start
from .values import Operand, Pointer, Value, larger, reduced, select, smaller

# Where values that are the same for every pair have been stored.
Stored = Mapping[Node, Callable[[Frame], Pointer]]


def fixed(address: Pointer) -> Callable[[Frame], Pointer]:
    return lambda _: address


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
        return folded([self], [node])[0][0]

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
            self.frame.fail(node.attribute)

    def _guarded(self, fast: Node, suspect: Node, exact: Node) -> Value:
        result = self.function.variable(self.scalar(fast))
        with self.function.when(self.scalar.truth(suspect), rarely=True):
            result.value = Pointwise(self.frame, self.at, self.stored, self.scalar.known).scalar(exact)
        return result.value

    def along(
        self, nodes: Sequence[Node], feature: int | None, first: Operand = 0
    ) -> Iterator[tuple[list[Value], Value, Value | None]]:
        """Loop over the features, giving the vectors of `nodes`, their position and the mask of the tail."""
        self.prepare(nodes)
        for place, mask in places(self.frame, self.frame[f"features {feature}"], first):
            vectors = self.vectors(place, mask)
            yield [vectors(node).broadcast(self.kernel.width) for node in nodes], place, mask

    def prepare(self, nodes: Sequence[Node]) -> None:
        """Emit what a loop over the features of `nodes` will need, and their checks, before that loop."""
        for node in walk(nodes, lambda node: node.feature is None or node in self.stored):
            if node.feature is None:
                self.scalar(node)
            elif node.op == "require" and node not in self.stored:
                self._check(node)

    def vectors(self, place: Value, mask: Value | None) -> Evaluator:
        """Evaluates prepared nodes on the vector of features that starts at `place`."""
        frame, width = self.frame, self.kernel.width

        def source(node: Node) -> Value:
            if node.feature is None:
                # A fold's step may reach into a stored scalar, to fuse its last operation.
                return self._scalar(node)
            if node in self.stored:
                return (self.stored[node](frame) + place).load(width)
            if node.op == "position":
                return (self.function.lane_numbers("i32", width) + place.to("i32")).to(self.kernel.real)
            if node.op == "require":
                return vectors(node.args[0])
            return frame.read(node.attribute, self.address(node.attribute) + place, width, mask=mask)

        vectors = Evaluator(self.function, self.kernel.real, source, self._is_source, self.scalar.known)
        return vectors


def places(frame: Frame, last: Value, first: Operand = 0) -> Iterator[tuple[Value, Value | None]]:
    """Loop over whole vectors, then over the tail with its mask."""
    function, width = frame.function, frame.kernel.width
    whole = ((last - first) & -width) + first
    for place in function.range(first, whole, width):
        yield place, None
    with function.when(whole < last):
        yield whole, function.lane_numbers("i32", width) < (last - whole).to("i32")


def folded(points: Sequence[Pointwise], nodes: Sequence[Node]) -> list[list[Value]]:
    """Each point's value of each fold, in one loop. A value's bits do not depend on its company."""
    frame, function, kernel = points[0].frame, points[0].function, points[0].kernel
    folds, length = [folding(node) for node in nodes], frame[f"features {nodes[0].attribute}"]
    terms = [node.args[0] for node in nodes]
    for point in points:
        point.prepare(terms)

    def started(element: str, lanes: int) -> list[list[Variable]]:
        starts = [function.constant(fold.start, element).broadcast(lanes) for fold in folds]
        return [[function.variable(start) for start in starts] for _ in points]

    def partials(last: Value, first: Operand = 0) -> list[list[Value]]:
        totals = started(kernel.real, kernel.width)
        for place, mask in places(frame, last, first):
            for point, own in zip(points, totals, strict=True):
                vectors = point.vectors(place, mask)
                for fold, term, total in zip(folds, terms, own, strict=True):
                    advanced = vectors.given({TOTAL: total.value}, fold.step(TOTAL, term))
                    total.value = advanced if mask is None else select(mask, advanced, total.value)
        by_fold = [reduced([own[n].value for own in totals], fold.merge) for n, fold in enumerate(folds)]
        return [list(own) for own in zip(*by_fold, strict=True)]

    if not kernel.variant.deep:
        return partials(length)
    wholes, block = started("double", 1), BLOCK * kernel.width
    for first in function.range(0, length, block):
        for own, found in zip(wholes, partials(smaller(first + block, length), first), strict=True):
            for fold, whole, partial in zip(folds, own, found, strict=True):
                whole.value = fold.merge(whole.value, partial.to("double"))
    return [[whole.value.to(kernel.real) for whole in own] for own in wholes]
