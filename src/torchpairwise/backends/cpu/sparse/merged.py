"""Evaluates a formula in float64 on one sparse row, or on two by merging their stored entries."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ....formula.graph import COLUMN, FOLDS, ROW, UNIFORM, Node, Space, frontier, intern
from ...lowering import FORMATS, lower
from ..elementwise import Evaluator
from ..folding import TOTAL, folding
from ..frame import ELEMENTS
from ..tasks import Tasks, allocated
from ..values import Pointer, Value, select, smaller

SIDES = (ROW, COLUMN)
WORK_PER_ENTRY = 32
# A plain float64 sum of more terms may miss the accuracy that float64 results need.
LONGEST_SUM = 2048
_PAST_THE_END = 2**63 - 1


def named(name: str, axes: int = UNIFORM, has_features: bool = False) -> Node:
    """An operand that goes by name."""
    return intern("operand", (), name, Space(axes, 0 if has_features else None))


# A sample's features, and whether each is stored.
VALUE = {axis: named(f"value {axis}", axis, True) for axis in SIDES}
STORED = {axis: named(f"stored {axis}", axis, True) for axis in SIDES}


@dataclass(frozen=True, eq=False)
class SparseFormula:
    """A formula in the forms that suit sparse rows. Each dict gives what its named operands stand for.

    The folds of `exact` and `sides` need to visit only the features that their samples store.
    """

    exact: Node
    totals: dict[Node, Node]  # numbers that depend on the parameters alone
    sides: dict[int, dict[Node, Node]]  # a number for each sample, or for each stored entry
    shared: dict[Node, Node]  # terms of the sides' entries, to sum over the features that both samples store
    fast: Node  # the entry, from those sums and the sides' numbers
    limits: tuple[tuple[Node, Node], ...]  # `fast` is accurate if no first of these exceeds its second

    def vectors(self, axis: int) -> list[Node]:
        """Those of a side's operands that have a number for each stored entry."""
        return [leaf for leaf in self.sides[axis] if leaf.feature is not None]


def lowered(*roots: Node) -> list[Node]:
    return lower(roots, FORMATS["double"])


class Merged:
    """Reads the arguments "starts", "columns" and "value" of each axis, and the parameters by their names."""

    def __init__(self, tasks: Tasks, at: dict[int, Value], known: dict[Node, Value] | None = None) -> None:
        self.tasks, self.function, self.at = tasks, tasks.function, at
        self.scalar = Evaluator(self.function, "double", self._scalar, self._is_source, known)

    @staticmethod
    def _is_source(node: Node) -> bool:
        return node.op in FOLDS or node.op in ("guarded", "require")

    def _scalar(self, node: Node) -> Value:
        match node.op:
            case "operand":
                return self.tasks.pointer(node.attribute, "double")[0]
            case "offset":
                return (self.at[COLUMN] - self.at[ROW]).to("double")
            case "require":
                return self._required(node, self.scalar)
            case "guarded":
                result = self.function.variable(self.scalar(node.args[0]))
                with self.function.when(self.scalar.truth(node.args[1]), rarely=True):
                    result.value = Merged(self.tasks, self.at, self.scalar.known).scalar(node.args[2])
                return result.value
        if node.op == "sum" and node.args[0] is STORED.get(node.axes):
            first, end = self._span(node.axes)
            return (end - first).to("double")
        start, step, merge, *_ = folding(node)
        nothing = self.function.constant(start, "double")
        whole, total = self.function.variable(nothing), self.function.variable(nothing)
        room = self.function.variable(LONGEST_SUM)
        for features, _ in self.along(node.args[0], node.axes):
            features.known[TOTAL] = total.value
            total.value = features(step(TOTAL, node.args[0]))
            room.value -= 1
            with self.function.when(room.value.eq(0), rarely=True):
                whole.value, total.value = merge(whole.value, total.value), nothing
                room.value = self.function.constant(LONGEST_SUM)
        return merge(whole.value, total.value)

    def _required(self, node: Node, evaluator: Evaluator) -> Value:
        self.tasks.require(self.scalar.truth(node.args[1]), node.attribute)
        return evaluator(node.args[0])

    def _span(self, axis: int) -> tuple[Value, Value]:
        starts = self.tasks.pointer(f"starts {axis}", "i64") + self.at[axis]
        return starts[0], starts[1]

    def along(self, node: Node, axes: int) -> Iterator[tuple[Evaluator, Value]]:
        """Loop over the features that the samples of `axes` store, giving an evaluator for `node` there."""
        for needed in frontier([node], lambda node: node.feature is None):
            self.scalar(needed)
        for entry, column, known in self._entries(axes) if axes in SIDES else self._union():

            def source(node: Node) -> Value:
                if node.op == "require":
                    return self._required(node, features)  # noqa: B023
                return self.tasks.pointer(node.attribute, "double")[column]  # noqa: B023

            features = Evaluator(self.function, "double", source, self._is_source, self.scalar.known | known)
            yield features, entry

    def _stored(self, axis: int) -> tuple[Pointer, Pointer]:
        return self.tasks.pointer(f"columns {axis}", "i64"), self.tasks.pointer(f"value {axis}", "double")

    def _entries(self, axis: int) -> Iterator[tuple[Value, Value, dict[Node, Value]]]:
        (columns, values), always = self._stored(axis), self.function.constant(1, "i1")
        for entry in self.function.range(*self._span(axis)):
            yield entry, columns[entry], {VALUE[axis]: values[entry], STORED[axis]: always}

    def _union(self) -> Iterator[tuple[Value, Value, dict[Node, Value]]]:
        spans = {axis: self._span(axis) for axis in SIDES}
        cursors = {axis: self.function.variable(spans[axis][0]) for axis in SIDES}

        def goes_on(axis: int) -> Value:
            return cursors[axis].value < spans[axis][1]

        def current(axis: int, array: Pointer) -> Value:
            """Past the row's end this reads some other valid address, which saves a branch."""
            other = self.tasks.pointer(f"starts {axis}", "i64").address
            return Pointer(
                select(goes_on(axis), (array + cursors[axis].value).address, other), array.element
            )[0]

        with self.function.repeat(lambda: goes_on(ROW) | goes_on(COLUMN)):
            next_columns = [
                select(goes_on(axis), current(axis, self._stored(axis)[0]), _PAST_THE_END) for axis in SIDES
            ]
            column, known = smaller(*next_columns), {}
            for axis, own in zip(SIDES, next_columns, strict=True):
                known[STORED[axis]] = is_stored = own.eq(column)
                known[VALUE[axis]] = select(is_stored, current(axis, self._stored(axis)[1]), 0)
                cursors[axis].value += is_stored.to("i64")
            yield column, column, known


def side_values(
    formula: SparseFormula, axis: int, arguments: Mapping[str, Any], dtype: torch.dtype
) -> dict[Node, Tensor]:
    """The operands that `formula.sides[axis]` names. Those with a number for each entry are in `dtype`."""
    count, entries = len(arguments[f"starts {axis}"]) - 1, len(arguments[f"columns {axis}"])
    found = {
        leaf: allocated(count, dtype=torch.float64)
        if leaf.feature is None
        else allocated(entries, dtype=dtype)
        for leaf in formula.sides[axis]
    }
    results = {leaf.attribute: tensor for leaf, tensor in found.items()}
    kernel = _side_kernel(formula, axis, ELEMENTS[dtype])
    kernel.run(count, WORK_PER_ENTRY * (count + entries), {**arguments, **results})
    return found


@functools.lru_cache(maxsize=256)
def _side_kernel(formula: SparseFormula, axis: int, real: str) -> Tasks:
    def body(tasks: Tasks, row: Value) -> None:
        sample, side = Merged(tasks, {axis: row}), formula.sides[axis]
        for leaf, node in zip(side, lowered(*side.values()), strict=True):
            if leaf.feature is None:
                tasks.pointer(leaf.attribute, "double")[row] = sample.scalar(node)
            else:
                for features, entry in sample.along(node, axis):
                    tasks.pointer(leaf.attribute, real)[entry] = features(node).to(real)

    return Tasks(body)


def exact_entries(formula: SparseFormula, at: Mapping[int, Tensor], arguments: Mapping[str, Any]) -> Tensor:
    """The entries of the pairs that `at` lists, for each axis."""
    result = torch.empty(len(at[ROW]), dtype=torch.float64, device="cpu")
    length = sum(len(arguments[f"columns {axis}"]) / len(arguments[f"starts {axis}"]) for axis in SIDES)
    samples = {f"samples {axis}": at[axis] for axis in SIDES}
    _pair_kernel(formula).run(
        len(result), WORK_PER_ENTRY * len(result) * (1 + length), {**arguments, **samples, "result": result}
    )
    return result


@functools.lru_cache(maxsize=256)
def _pair_kernel(formula: SparseFormula) -> Tasks:
    def body(tasks: Tasks, pair: Value) -> None:
        at = {axis: tasks.pointer(f"samples {axis}", "i64")[pair] for axis in SIDES}
        tasks.pointer("result", "double")[pair] = Merged(tasks, at).scalar(*lowered(formula.exact))

    return Tasks(body)
