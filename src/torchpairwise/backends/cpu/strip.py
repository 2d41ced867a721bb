"""A strip of samples or pairs, evaluated straight from the operands in stages that meet in small buffers.

Folds have the features in the lanes, and all that follows them has a different sample in each lane. Unlike a
tile, a strip packs nothing, so it suits whatever is used only once or a few times.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from ...formula.graph import FOLDS, TRANSCENDENTAL, Node, frontier, walk
from .elementwise import Evaluator
from .folding import BLOCK
from .frame import Frame
from .pointwise import Pointwise, Stored, folded
from .values import Pointer, Value, joined, larger, select, smaller

# A sum over a strip is one block.
LONGEST = BLOCK
MOST_FUSED_FOLDS = MOST_COMPANY = 4
_COSTLY = TRANSCENDENTAL | {"sqrt"}
# A pair of a strip costs about as much as this many in a tile.
STRIP_COST = 4
# Each stage reads the strip's samples again, which should find them in the second-level cache.
STRIP_BYTES = 2**16


def strip_length(frame: Frame) -> Value:
    fitting = STRIP_BYTES // frame.kernel.variant.dtype.itemsize // (frame.all_features() + 1)
    return smaller(larger(fitting, 8), LONGEST) & -8


def _has_stage(node: Node) -> bool:
    return node.op in FOLDS or node.op == "guarded" or not node.args


def _operand_of(leaf: Node) -> int | None:
    return leaf.attribute[0] if leaf.op == "component" else leaf.attribute if leaf.op == "operand" else None


class Strip:
    def __init__(
        self,
        frame: Frame,
        varying: int,
        at: Callable[[Value], dict[int, Value]],
        count: Value,
        stored: Stored,
        capacity: int = LONGEST,
        consecutive: Value | None = None,
        most_company: int = MOST_COMPANY,
    ) -> None:
        """`at` gives the indices of each of `count` slots. Nodes without the `varying` axes, and those in
        `stored`, are the same in every slot. The first `consecutive` slots hold consecutive samples."""
        self.frame, self.function, self.kernel = frame, frame.function, frame.kernel
        self.at, self.count, self.stored = at, count, dict(stored)
        self._varying, self._capacity, self._consecutive = varying, capacity, consecutive
        self._most_company = most_company
        self.buffers: dict[Node, Pointer] = {}  # with a value for each slot, or with its features

    def point(self, slot: Value) -> Pointwise:
        here = {node: functools.partial(self._address, node, slot) for node in self.buffers}
        return Pointwise(self.frame, self.at(slot), self.stored | here)

    def _address(self, node: Node, slot: Value, frame: Frame) -> Pointer:
        return self.buffers[node] + slot * frame.pitch(node.feature)

    def _is_steady(self, node: Node) -> bool:
        return node in self.stored or not node.axes & self._varying

    def _is_ready(self, node: Node) -> bool:
        return node in self.buffers or self._is_steady(node)

    def reserve(self) -> Pointer:
        return self.frame.buffer(self.kernel.reserve(self.kernel.real, self._capacity + self.kernel.width))

    def lanes(
        self, roots: Sequence[Node], stop: Value | None = None
    ) -> Iterator[tuple[Value, Evaluator, Value]]:
        """Loop over the slots a vector at a time, giving the first, an evaluator for `roots`, and which lanes
        are not padding."""
        function, width = self.function, self.kernel.width
        self._require(roots)
        steady = [node for node in frontier(roots, self._is_ready) if node not in self.buffers]
        first = self.point(function.constant(0))
        known = {node: first.scalar(node).broadcast(width) for node in steady}
        for slot in function.range(0, self.count if stop is None else stop, width):
            real = function.lane_numbers("i32", width) < (self.count - slot).to("i32")
            yield slot, self._evaluator(slot, real, known), real

    def _evaluator(self, slot: Value, real: Value, known: dict[Node, Value]) -> Evaluator:
        def source(node: Node) -> Value:
            if node in self.buffers:
                return self._address(node, slot, self.frame).load(self.kernel.width)
            with self.function.when((real & ~evaluate.truth(node.args[1])).bitmask().ne(0), rarely=True):
                self.frame.fail(node.attribute)
            return evaluate(node.args[0])

        evaluate = Evaluator(
            self.function, self.kernel.real, source, lambda n: n in self.buffers or n.op == "require", known
        )
        return evaluate

    def store(self, buffers: Mapping[Node, Pointer]) -> None:
        """Evaluate nodes into buffers that have room for whole vectors."""
        self._require(list(buffers), buffers)
        rest = [node for node in buffers if self.buffers.get(node) is not buffers[node]]
        for slot, evaluate, _ in self.lanes(rest) if rest else ():
            for node in rest:
                (buffers[node] + slot).store(evaluate(node).broadcast(self.kernel.width))
        self.buffers |= buffers

    def keep(self, nodes: Sequence[Node]) -> None:
        """Have `point` read the scalars among or under `nodes`, instead of computing them alone."""
        scalars = frontier(nodes, lambda node: node.feature is None or self._is_ready(node))
        self._require(scalars)
        self.store({node: self.reserve() for node in scalars if not self._is_ready(node)})

    def points(self, nodes: Sequence[Node], together: int = 1) -> Iterator[list[tuple[Value, Pointwise]]]:
        """Loop over the slots `together` at a time, then over the rest, ready to evaluate `nodes`."""
        self.keep(nodes)
        whole = self.count & -together
        for top in self.function.range(0, whole, together):
            yield [(top + n, self.point(top + n)) for n in range(together)]
        for slot in self.function.range(whole, self.count) if together > 1 else ():
            yield [(slot, self.point(slot))]

    def remember(self, roots: Sequence[Node], slots: int | str) -> None:
        """Store the costly vectors that several loops over the features would each compute."""
        order = walk(roots, self._is_ready)
        loops = [*roots, *(node.args[0] for node in order if node.op in FOLDS and not self._is_ready(node))]
        shared: list[Node] = []
        for node in reversed(order):
            if node.op in _COSTLY and node.feature is not None and not self._is_ready(node):
                reached = (walk([term], lambda n: n.feature is None or n in shared) for term in loops)
                if sum(node in nodes for nodes in reached) > 1:
                    shared.append(node)
                    loops += node.args
        for node in reversed(shared):
            buffer = self.kernel.reserve_rows(node.feature, slots)
            self.store_vectors({node: self.frame.buffer(buffer)})

    def store_vectors(self, buffers: Mapping[Node, Pointer]) -> None:
        """Evaluate nodes that have features into buffers with a pitch for each slot."""
        for feature in dict.fromkeys(node.feature for node in buffers):
            alike = [node for node in buffers if node.feature == feature]
            for [(slot, point)] in self.points(alike):
                for vectors, place, _ in point.along(alike, feature):
                    for node, vector in zip(alike, vectors, strict=True):
                        (buffers[node] + slot * self.frame.pitch(feature) + place).store(vector)
        self.buffers |= buffers

    def company(self, terms: Sequence[Node]) -> int:
        """How many slots a loop over the features takes together, so as not to wait for its additions."""
        inner = walk(terms, lambda node: node.feature is None or self._is_ready(node))
        operations = sum(
            node.feature is not None and bool(node.args) and not self._is_ready(node) for node in inner
        )
        fitting = 4 if operations <= 8 and len(terms) <= 2 else 2 if operations <= 16 else 1
        return min(fitting, self._most_company)

    def _require(self, roots: Sequence[Node], homes: Mapping[Node, Pointer] | None = None) -> None:
        """Emit the stages that `roots` wait for. Those in `homes` need no buffer of their own."""
        waited = frontier(roots, lambda node: self._is_ready(node) or _has_stage(node))

        def pending(wanted: Callable[[Node], bool]) -> dict[Node, Pointer]:
            nodes = [node for node in waited if wanted(node) and not self._is_ready(node)]
            return {node: (homes or {}).get(node) or self.reserve() for node in nodes}

        leaves = pending(lambda node: not node.args)
        for index in dict.fromkeys(map(_operand_of, leaves)):
            self._gather(
                index, {node: buffer for node, buffer in leaves.items() if _operand_of(node) == index}
            )
        if terms := [node.args[0] for node in waited if node.op in FOLDS and not self._is_ready(node)]:
            self.keep(terms)
        folds = pending(lambda node: node.op in FOLDS)
        for axis in dict.fromkeys(node.attribute for node in folds):
            alike = [node for node in folds if node.attribute == axis]
            for start in range(0, len(alike), MOST_FUSED_FOLDS):
                self._fold({node: folds[node] for node in alike[start : start + MOST_FUSED_FOLDS]})
        for node, buffer in pending(lambda node: node.op == "guarded").items():
            self._guard(node, buffer)

    def _gather(self, index: int | None, buffers: dict[Node, Pointer]) -> None:
        """The leaves that come from one operand: by whole vectors if its samples lie end to end."""
        frame, width, done = self.frame, self.kernel.width, self.function.constant(0)
        if index is not None and self._consecutive is not None:
            feature = self.kernel.program.operands[index].feature
            length = 1 if feature is None else dict(self.kernel.variant.short)[feature]
            done = select(frame[f"stride {index} {self._varying}"].eq(length), self._consecutive & -width, 0)
            start = self.point(self.function.constant(0)).address(index)
            for slot in self.function.range(0, done, width):
                values = joined(frame.read(index, start + slot * length, width, length).split())
                for node, buffer in buffers.items():
                    component = node.attribute[1] if node.op == "component" else 0
                    (buffer + slot).store(values.shuffle(values, range(component, length * width, length)))
        for slot in self.function.range(done, self.count):
            point = self.point(slot)
            for node, buffer in buffers.items():
                buffer[slot] = point.scalar(node)
        self.buffers |= buffers

    def _fold(self, buffers: dict[Node, Pointer]) -> None:
        """Folds that share a feature axis."""
        terms = [node.args[0] for node in buffers]
        for group in self.points(terms, self.company(terms)):
            slots, points = zip(*group, strict=True)
            for slot, values in zip(slots, folded(points, list(buffers)), strict=True):
                for buffer, value in zip(buffers.values(), values, strict=True):
                    buffer[slot] = value
        self.buffers |= buffers

    def _guard(self, node: Node, buffer: Pointer) -> None:
        fast, suspect, exact = node.args
        for slot, evaluate, real in self.lanes([fast, suspect]):
            (buffer + slot).store(evaluate(fast).broadcast(self.kernel.width))
            for lane in self.function.bits((real & evaluate.truth(suspect)).bitmask()):
                buffer[slot + lane] = self.point(slot + lane).scalar(exact)
        self.buffers[node] = buffer
