"""Compares one sparse row at a time with all columns, through the list of the columns that hold each feature.

The row's terms are scattered into a sum for each column. If that touched few columns, those are judged one by
one, and the rest by panels: a panel is passed over if interval arithmetic shows that none of its columns can
matter. Otherwise every panel is scanned in vector lanes. A sum that cancelled is redone by merging the rows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import chain

from ....formula.graph import COLUMN, PAIR, ROW, UNIFORM, Node, constant, offset, rewrite, walk, where
from ....formula.intervals import ANYTHING, Interval, all_of, enclose, possible
from ...lowering import FORMATS, lower
from ..elementwise import Evaluator, maximum, minimum
from ..target import host
from ..tasks import Tasks
from ..values import Pointer, Value, intrinsic, select, smaller
from .consumers import CONSUMERS, Store
from .merged import Merged, SparseFormula, lowered, named

# In a consumer's outputs, this stands for the formula's entry.
ENTRY = named("entry", PAIR)
# A panel's width is a multiple of this, and so of the lanes of any processor.
PANEL_STEP = 64
# Judging a touched column by itself costs about as much as scanning this many.
SCANNED_PER_TOUCHED = 4
# How many entries early the postings, and the table that leads to them, are fetched.
AHEAD, FAR_AHEAD = 12, 128
# A row stops testing bounds on its touched columns once they have let this many through in vain.
PATIENCE = 24

_PARTS = 2


def panel_ends(leaf: Node) -> Interval:
    """The operands that hold each panel's least and greatest value of a column operand."""
    return Interval(*(named(f"{end} {leaf.attribute}", COLUMN) for end in ("least", "greatest")))


def _enclosed(root: Node, leaves: dict[Node, Interval]) -> Interval:
    """Like `enclose`, less any branch for an equality that cannot hold, such as a length of 0."""
    leaves = dict(leaves)
    for node in walk([root]):
        if node.op == "where" and node.args[0].op in ("eq", "ne") and node.axes & COLUMN:
            condition, *branches = node.args
            unequal = enclose(branches[condition.op == "eq"], leaves)
            may_be_equal = possible(condition.args[0].eq(condition.args[1]), leaves)
            ends = zip(enclose(node, leaves), unequal, strict=True)
            leaves[node] = Interval(*(where(may_be_equal, either, end) for either, end in ends))
    return enclose(root, leaves)


@functools.lru_cache(maxsize=256)
def sweep_kernel(formula: SparseFormula, reduction: str, entry: Node, eligible: Node, real: str) -> Tasks:
    """Reduces `entry` where `eligible` holds. Both are in terms of ENTRY, and computed in `real`."""
    entry, eligible = lower([entry, eligible], FORMATS[real])
    return Tasks(lambda tasks, row: _Row(tasks, formula, reduction, entry, eligible, real, row).sweep())


class _Row:
    """A column's *place* is where its sums and operands lie. The argument "order" gives its index."""

    def __init__(
        self,
        tasks: Tasks,
        formula: SparseFormula,
        reduction: str,
        entry: Node,
        eligible: Node,
        real: str,
        row: Value,
    ) -> None:
        self.tasks, self.function, self.formula = tasks, tasks.function, formula
        self.entry, self.eligible, self.real, self.row = entry, eligible, real, row
        self.consumer = CONSUMERS[reduction](tasks, real, row)
        self.sample = tasks.pointer(f"samples {ROW}", "i64")[row]
        self.fast, *ends = lowered(formula.fast, *(end for limit in formula.limits for end in limit))
        self.limits = list(zip(ends[::2], ends[1::2], strict=True))
        self.is_accurate = all_of([low <= high for low, high in self.limits])
        self.terms = lowered(*formula.shared.values())

        places = tasks["panels"] * tasks["panel"]
        sums = tasks.pointer("sums", "double") + tasks.worker * len(self.terms) * places
        self.sums = {leaf: sums + count * places for count, leaf in enumerate(formula.shared)}
        # A touched column is marked once it has been judged.
        self.marks = tasks.pointer("marks", "i8") + tasks.worker * places
        self.listed = tasks.pointer("lists", "i64") + tasks.worker * (places + tasks["panel"] + PANEL_STEP)
        self.patience = self.function.variable(0)
        self.lanes = host().vector_bytes // 8
        self.of_row = {
            node: tasks.pointer(node.attribute, "double")[self.sample if node.axes else 0]
            for node in walk([self.fast, self.is_accurate, *self.terms])
            if node.op == "operand" and node.axes in (ROW, UNIFORM) and node.feature is None
        }

    def _inner(self, place: Value, lanes: int = 1, parts: int = 1) -> Evaluator:
        """For the formula, at one place or at the vectors that start there."""

        def source(node: Node) -> Value:
            if node.op == "offset":
                samples = (self.tasks.pointer(f"samples {COLUMN}", "i64") + place).load(lanes, parts)
                return select(samples.eq(self.sample), self.function.constant(0, "double"), 1)
            array = self.sums.get(node) or self.tasks.pointer(node.attribute, "double")
            return (array + place).load(lanes, parts)

        return Evaluator(self.function, "double", source, known=self.of_row)

    def _outer(self, known: dict[Node, Value], place: Value, lanes: int = 1, parts: int = 1) -> Evaluator:
        """For the consumer's outputs."""

        def source(node: Node) -> Value:
            if node.op == "offset":
                return (self._index(place, lanes, parts) - self.row).to("i32").to(self.real)
            array = self.tasks.pointer(node.attribute, self.real)
            return (
                (array + place).load(lanes, parts)
                if node.axes == COLUMN
                else array[self.row if node.axes else 0]
            )

        rounded = {node: value.to(self.real) for node, value in known.items()}
        return Evaluator(self.function, self.real, source, known=rounded)

    def _index(self, place: Value, lanes: int = 1, parts: int = 1) -> Value:
        return (self.tasks.pointer("order", "i64") + place).load(lanes, parts)

    def _entries(self) -> Iterator[Value]:
        starts = self.tasks.pointer(f"starts {ROW}", "i64") + self.sample
        return self.function.range(starts[0], starts[1])

    def _holders(self, entry: Value) -> Pointer:
        """The first and the end of the postings for an entry's feature."""
        feature = self.tasks.pointer(f"columns {ROW}", "i64")[smaller(entry, self.tasks["last entry"])]
        return self.tasks.pointer("posting starts", "i64") + feature

    def _posting(self, number: Value) -> Pointer:
        """A column's place, then its values for the feature."""
        return self.tasks.pointer("postings", self.real) + number * (1 + len(self.formula.vectors(COLUMN)))

    def _scatter(self) -> Iterator[Value]:
        """Add the row's terms to the sums, giving each place as it is touched."""
        rows, columns = self.formula.vectors(ROW), self.formula.vectors(COLUMN)
        for entry in self._entries():
            self._holders(entry + FAR_AHEAD).prefetch()
            first, end = self._holders(entry + AHEAD)[0], self._holders(entry + AHEAD)[1]
            for number in (first, (first + end) >> 1, end - 1):
                self._posting(number).prefetch()
            own = {leaf: self.tasks.pointer(leaf.attribute, self.real)[entry].to("double") for leaf in rows}
            for number in self.function.range(self._holders(entry)[0], self._holders(entry)[1]):
                posting = self._posting(number)
                place = posting[0].as_integer().to("i64")
                other = {leaf: posting[field].to("double") for field, leaf in enumerate(columns, 1)}
                terms = Evaluator(self.function, "double", (self.of_row | own | other).__getitem__)
                for sums, term in zip(self.sums.values(), self.terms, strict=True):
                    sums[place] += terms(term)
                yield place

    def _reaches_many(self) -> Value:
        reach = self.function.variable(0)
        for entry in self._entries():
            reach.value += self._holders(entry)[1] - self._holders(entry)[0]
        return (reach.value * SCANNED_PER_TOUCHED > self.tasks["width"]) | isinstance(self.consumer, Store)

    def sweep(self) -> None:
        function, tasks = self.function, self.tasks
        scans_all, count = self._reaches_many(), function.variable(0)
        for scans in function.either(scans_all):
            for place in self._scatter():
                if not scans:
                    self.listed[count.value] = place
                    count.value += 1
        touched, judged, following = count.value, function.variable(0), function.variable(-1)
        # The first turn judges the touched columns, and each later one what its panel adds to the list.
        with function.repeat(lambda: following.value < tasks["panels"]):
            panel = following.value
            first, end = panel * tasks["panel"], (panel + 1) * tasks["panel"]
            following.value = panel + 1
            with function.when(panel >= 0):
                matters = scans_all | self._may_matter(2 * panel)
                with function.when(~matters), function.when(~self._may_matter(2 * panel + 1)):
                    following.value = tasks["panels"]
                with function.when(matters):
                    for place in self._scan(first, end):
                        self.listed[count.value] = place
                        count.value += (place < tasks["width"]).to("i64")
            for place in self._worth_judging(judged.value, count.value, panel < 0):
                self._judge(place)
            judged.value = count.value = touched
            with function.when(scans_all & (panel >= 0)):
                zeros = function.filled(function.constant(0, "double"), self.lanes, _PARTS)
                for place in function.range(first, end, self.lanes * _PARTS):
                    for sums in self.sums.values():
                        (sums + place).store(zeros)
        for slot in function.range(0, touched):
            place = self.listed[slot]
            for array in (*self.sums.values(), self.marks):
                array[place] = 0
        self.consumer.finish()

    def _worth_judging(self, first: Value, end: Value, are_touched: Value) -> Iterator[Value]:
        """The listed places, each once, less those whose sums lie in a box that matters in no column.

        The box grows while that can be shown, and stays valid since consumers only get harder to please.
        """
        function = self.function
        box = [
            [function.variable(function.constant(far, "double")) for far in (math.inf, -math.inf)]
            for _ in self.sums
        ]
        self.patience.value = select(are_touched, PATIENCE, -(2**62))
        for slot in function.range(first, end):
            place = self.listed[slot]
            found = [
                (sums[place], low, high) for sums, (low, high) in zip(self.sums.values(), box, strict=True)
            ]
            is_inside = are_touched
            for total, low, high in found:
                is_inside &= (low.value <= total) & (total <= high.value)
            with function.when(~is_inside), function.when(self.marks[place].eq(0)):
                matters = function.variable(function.constant(1, "i1"))
                with function.when(self.patience.value > 0):
                    wider = [
                        (minimum(low.value, total), maximum(high.value, total)) for total, low, high in found
                    ]
                    matters.value = self._may_matter(2 * self.tasks["panels"], wider)
                    self.patience.value -= matters.value.to("i64")
                    for variable, value in zip(chain(*box), chain(*wider), strict=True):
                        variable.value = select(matters.value, variable.value, value)
                with function.when(matters.value):
                    self.marks[place] = are_touched.to("i8")
                    yield place

    def _may_matter(self, group: Value, box: Sequence[tuple[Value, Value]] = ()) -> Value:
        """False only if no column of a group can be taken whose sums lie in the `box`, or else are 0.

        Group 2p is panel p, and 2p + 1 that panel with all that follow. The last is all but empty columns.
        """
        varying = [*self.formula.sides[COLUMN], *self.sums]
        leaves = {leaf: panel_ends(leaf) for leaf in varying} | {offset(): ANYTHING}
        unshared = {} if box else dict.fromkeys(self.sums, constant(0))

        def bounds(node: Node) -> Interval:
            return _enclosed(rewrite([node], given=unshared)[0], leaves)

        inner = self._inner(group)
        inner.known |= dict(zip(chain(*map(panel_ends, self.sums)), chain(*box), strict=False))
        is_accurate = inner.truth(all_of([bounds(low).high <= bounds(high).low for low, high in self.limits]))
        ends = panel_ends(ENTRY)
        outer = self._outer(
            {leaf: inner(end) for leaf, end in zip(ends, bounds(self.fast), strict=True)}, group
        )
        varying = [node for node in walk([self.entry, self.eligible]) if not node.args and node.axes & COLUMN]
        spans = dict.fromkeys(varying, ANYTHING) | {ENTRY: ends}
        first_index = self.tasks.pointer("least order", "i64")[group]
        may_take = self.consumer.may_take(outer(enclose(self.entry, spans).low), first_index)
        return ~is_accurate | (outer.truth(possible(self.eligible, spans)) & may_take)

    def _scan(self, first: Value, end: Value) -> Iterator[Value]:
        """The places that need judging."""
        function, shape, step = self.function, (self.lanes, _PARTS), self.lanes * _PARTS
        for place in function.range(first, end, step):
            inner = self._inner(place, *shape)
            outer = self._outer({ENTRY: inner(self.fast)}, place, *shape)
            entries, doubted = function.filled(outer(self.entry), *shape), ~inner.truth(self.is_accurate)
            if isinstance(self.consumer, Store):
                wanted = place + step > self.tasks["width"]
                with function.when(~wanted):
                    self.consumer.place(place).store(entries)
            else:
                wanted = self.consumer.may_take(entries, self._index(place, *shape)) & outer.truth(
                    self.eligible
                )
            hits = function.variable(function.filled(wanted | doubted, *shape).bitmask())
            with function.repeat(lambda: hits.value.ne(0)):  # noqa: B023
                yield place + intrinsic("cttz", hits.value, flags="i1 true")
                hits.value &= hits.value - 1

    def _judge(self, place: Value) -> None:
        function, inner = self.function, self._inner(place)
        value = function.variable(inner(self.fast))
        with function.when(~inner.truth(self.is_accurate), rarely=True):
            at = {ROW: self.sample, COLUMN: self.tasks.pointer(f"samples {COLUMN}", "i64")[place]}
            value.value = Merged(self.tasks, at).scalar(*lowered(self.formula.exact))
        outer = self._outer({ENTRY: value.value}, place)
        entry = outer(self.entry)
        with function.when(self.consumer.may_take(entry, function.constant(0))):  # noqa: SIM117
            with function.when(outer.truth(self.eligible)):
                self.consumer.take(entry, self._index(place))
                self.patience.value += 1


def panel_width(columns: int) -> int:
    """Testing every panel then costs about as much as scanning a few."""
    return (2 * math.isqrt(columns) // PANEL_STEP + 1) * PANEL_STEP
