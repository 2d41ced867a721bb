"""The pairs of a tile that a search has to look at."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...formula.graph import Node, offset, where
from ...formula.intervals import all_of
from ..splitting import substitute
from .elementwise import Evaluator
from .filters import bounds, split_threshold
from .frame import Kernel
from .marks import LONGEST_RUN, SHORTEST_RUN, Marks
from .tile import WASTEFUL, Tile, one_sided_scalars
from .values import Pointer, Value, intrinsic, larger, select, smaller

# Up to this k, the first tiles cost less in lone pairs than without their shortcuts.
MOST_EXCUSED = 16

# Takes the row, the lane, the entry and whether it is eligible, and tells whether the pair was of use.
Offer = Callable[[Value, Value, Value, Value], Value]


class Candidates:
    """Vector code screens each pair by `filtered`: the entry, or a bound of it or of its square."""

    def __init__(self, kernel: Kernel, entry: Node, eligible: Node, boldness: int = 0) -> None:
        self._entry, self._eligible, self._boldness = entry, eligible, boldness
        self._form, self._largest = kernel.format, kernel.program.reduction == "largest"
        self._towards = 1 if self._largest else -1
        limit, others = split_threshold(entry, eligible)
        # The largest negated distance, which is how a minimum spreads NaN, is filtered as the smallest one.
        self._sign = -1 if self._largest and limit is None and entry.op == "neg" else 1
        self._bounds = known = bounds(entry if self._sign > 0 else entry.args[0], kernel, boldness)
        self._largest &= known is None or self._sign > 0
        self.filtered = entry if known is None else known.high if self._largest else known.low
        # Leaving out the diagonal costs less on the few pairs that pass.
        self._late = [condition for condition in others if condition is offset().ne(0)]
        self._screens = [condition for condition in others if condition not in self._late]
        # The end that bounds an entry from the other side, where the pair is eligible.
        self._worse = math.inf * (-1 if self._largest else 1)
        surely = entry if known is None else known.low if self._largest else known.high
        self._surely = where(all_of(others), surely, self._worse) if kernel.program.selects else self.filtered
        if limit is not None:
            self._late.append(entry <= limit)
            self._screens.append(~(known.low > known.above(limit, self._form)) if known else entry <= limit)
        self.roots = [self.filtered, *self._screens, self._surely, *one_sided_scalars(entry)]
        # The entry and its condition, for a tile that screens nothing.
        (alone,) = substitute([entry], known.as_alone if known else {})
        self.in_full = alone, all_of(others if limit is None else [*others, alone <= limit])

    def bolder(self, kernel: Kernel) -> Candidates | None:
        bold = Candidates(kernel, self._entry, self._eligible, self._boldness + 1)
        return bold if bold.roots != self.roots else None

    def bound(self, worst: Value) -> Value:
        """What filtered values must be compared with, to find the entries that are as good as `worst`."""
        if self._bounds is None:
            return worst
        return (self._bounds.below if self._largest else self._bounds.above)(worst * self._sign, self._form)

    def strict_bound(self, worst: Value) -> Value:
        """As `bound`, for entries that have to be better than `worst` since they would lose a tie."""
        bits, towards = (worst + 0).as_integer(), self._towards
        past_zero = worst.like(towards * self._form.tiny * self._form.epsilon)
        better = (bits + ((bits >> bits.type.bits - 1) | 1) * towards).view(worst.type.element)
        if self._bounds and self._bounds.squared and not self._largest:
            return select(worst.eq(0), -math.inf, self.bound(better))
        return self.bound(select(worst.eq(0), past_zero, better))

    def may_enter(self, value: Value, bound: Value) -> Value:
        return ~(value < bound) if self._largest else ~(value > bound)

    def estimate(self, tile: Tile, bounds: Pointer) -> None:
        """Set the first bounds without an offer: of k groups of rows, the worst of the best of each."""
        if self._boldness > 1:
            return
        function, k = tile.function, tile.frame["k"]
        better, worse = (larger, smaller) if self._largest else (smaller, larger)
        tile.require(self.roots)
        with function.when(bounds[0].ne(bounds[0]) & (2 * k <= tile.count), rarely=True):
            worst = function.variable(tile.filled(-self._worse))
            for group in function.range(0, k):
                best = function.variable(tile.filled(self._worse))
                start, stop = (tile.count * (group + n) // k for n in (0, 1))
                for _, evaluate in tile.rows([self._surely], start, stop):
                    best.value = better(best.value, evaluate(self._surely))
                worst.value = worse(worst.value, best.value)
            if self._bounds is None:
                bounds.store(worst.value)
            else:
                root = intrinsic("sqrt", worst.value) if self._bounds.squared else worst.value
                bounds.store(self.bound(root * self._sign))

    def visit(
        self, tile: Tile, offer: Offer, at_start: Value | None = None, bounds: Pointer | None = None
    ) -> None:
        """Offer each candidate that is within the bounds `at_start`, and `bounds`, which offers tighten."""
        function, panel = tile.function, tile.kernel.panel
        tile.require(self.roots)
        is_buffered = self.filtered in tile.buffers
        values = tile.buffers[self.filtered] if is_buffered else tile.reserve()
        # Until there are bounds every pair is marked, and the lanes should take turns to set theirs together.
        run = select(bounds[0].ne(bounds[0]), SHORTEST_RUN, LONGEST_RUN) if bounds else LONGEST_RUN

        def mark(row: Value, evaluate: Evaluator) -> Value:
            value = tile.filled(evaluate(self.filtered))
            if not is_buffered:
                (values + row * panel).store(value)
            marked = function.constant(1, "i1") if at_start is None else self.may_enter(value, at_start)
            for screen in self._screens:
                marked &= evaluate.truth(screen)
            return marked

        marks, wasted = Marks(tile, self.roots, mark, run), function.variable(0)
        if self._boldness:
            # While the bounds are young, a few marks for each of the best are no fault, unless they were
            # wasted the last time or there are finer integers to turn to.
            k = tile.frame["k"] if bounds and self._boldness == 1 else function.constant(0)
            is_excused = tile.frame["pause"].eq(0) & (k <= MOST_EXCUSED)
            count = marks.total() - select(is_excused, 4 * k * panel, 0)
            tile.give_up_if(count * 6 > tile.count * panel if self._boldness == 1 else tile.too_many(count))

        def is_live(row: Value, lane: Value) -> Value:
            value = values[row * panel + lane]
            return self.may_enter(value, bounds[lane]) if bounds else function.constant(1, "i1")

        for row, lane, pair in marks.pairs(self._entry, is_live):
            if self._bounds is None:
                pair.scalar.known[self._entry] = values[row * panel + lane]
            eligible = function.constant(1, "i1")
            for condition in self._late:
                eligible &= pair.scalar.truth(condition)
            was_taken = offer(row, lane, pair.scalar(self._entry), eligible)
            wasted.value += (~was_taken).to("i64")
        if self._boldness:
            function.returns(tile.too_many(wasted.value).to("i64") * WASTEFUL)
