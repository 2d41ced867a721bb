"""A few samples against any number, or the rows of a program without columns.

Packing the many would cost more than comparing them, and the few would leave most lanes empty. So a step
takes a strip of the many, and compares it with each of the few in turn.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...formula.graph import COLUMN, PAIR, ROW, Node, frontier
from ...formula.program import Output
from . import vector_math
from .exponential import SHIFT, shift_for
from .folding import SUM, TOTAL
from .frame import LENGTH, Frame, Kernel, condensed_start
from .pointwise import fixed, places
from .results import Results
from .sides import Samples, Uniforms
from .strip import LONGEST, STRIP_COST, Strip, strip_length
from .summing import ENOUGH_TASKS
from .values import Operand, Pointer, Value, blocks, larger, select, share, smaller

MOST_FEW = 32
# Less than this, in pairs times features, does not repay the merging of another split.
SMALLEST_SPLIT = 2**15


class Thin:
    """The results are kept by pair or by sample of the many, and tasks share out the many."""

    def __init__(self, kernel: Kernel, results: Sequence[Sequence[Output]]) -> None:
        self._kernel, self._few = kernel, kernel.variant.few
        self._many = COLUMN if self._few == ROW else ROW
        self._results = Results(results)
        self._uniforms = Uniforms(kernel, self._results.roots)
        hoisted = frontier(self._results.roots, lambda node: node.axes != PAIR) if self._few else []
        hoisted = [node for node in hoisted if node.op != "operand" or node.feature is None]
        self._sides = {
            axis: Samples(kernel, axis, nodes, capacity, self._uniforms.stored, in_use)
            for axis, capacity, in_use in ((self._few, MOST_FEW, "few"), (self._many, LONGEST, "strip"))
            if (nodes := [node for node in hoisted if axis and node.axes == axis])
        }

    def divide(self, frame: Frame) -> None:
        frame["many"], frame["few"] = frame[LENGTH[self._many]], frame[LENGTH[self._few]] if self._few else 1
        frame["strip"] = select(frame["many"] < MOST_FEW, MOST_FEW, strip_length(frame))
        frame["pairs per item"] = STRIP_COST * frame["many"] * frame["few"]
        self._divide(frame, larger(frame["items"], 1))

    def _divide(self, frame: Frame, items: Value) -> None:
        # Each task prepares the few again.
        rounds = smaller(larger(frame["many"] // (64 * frame["threads"] * larger(frame["few"], 1)), 1), 8)
        frame["groups"] = smaller(blocks(rounds * frame["threads"], items), blocks(frame["many"], 8))
        frame["splits"], frame["task state"] = 1, 0

    def _shares(self, frame: Frame) -> tuple[Operand, ...]:
        """Where the task's few begin and end, and its many."""
        return 0, frame["few"], *share(frame["many"], frame["group"], frame["groups"])

    def begin(self, frame: Frame) -> Value:
        frame["low"], frame["high"], frame["first"], frame["end"] = self._shares(frame)
        self._uniforms.fill(frame)
        if self._few in self._sides:
            self._sides[self._few].fill(frame, frame["low"], frame["high"] - 1, frame["high"] - frame["low"])
        return blocks(frame["end"] - frame["first"], frame["strip"])

    def step(self, frame: Frame, step: Value) -> Value:
        first = frame["first"] + step * frame["strip"]
        count = smaller(frame["end"] - first, frame["strip"])
        if many := self._sides.get(self._many):
            many.fill(frame, first, first + count - 1, count)
        for index in frame.function.range(frame["low"], frame["high"]):
            skipped, end = self._span(index - first, count)
            with frame.function.when(skipped < end):
                self._consume(self._strip(frame, index, first, skipped, end - skipped), index)
        return STRIP_COST * count * frame["few"]

    def _span(self, diagonal: Value, count: Value) -> tuple[Value, Value]:
        """The slots that are in the upper triangle, if only that is wanted."""
        pairs, zero = self._kernel.program.pairs, count.like(0)
        if pairs in ("grid", "rows"):
            return zero, count
        if self._few == COLUMN:
            return zero, smaller(diagonal, count)
        return larger(diagonal + (pairs == "condensed"), 0), count

    def _strip(self, frame: Frame, index: Value, first: Value, skipped: Value, count: Value) -> Strip:
        def at(slot: Value) -> dict[int, Value]:
            return {self._few: index, self._many: first + skipped + slot}

        consecutive = None if self._kernel.program.flat_pairs else count
        strip = Strip(frame, self._many, at, count, self._uniforms.stored, consecutive=consecutive)
        if few := self._sides.get(self._few):
            strip.stored |= {node: fixed(few.at(frame, node, index - frame["low"])) for node in few.nodes}
        if many := self._sides.get(self._many):
            strip.buffers |= {node: many.at(frame, node, skipped) for node in many.nodes}
        if not self._few:
            strip.remember(self._results.roots, "strip")
        return strip

    def _consume(self, strip: Strip, index: Value) -> None:
        frame, program, write = strip.frame, self._kernel.program, self._results.write

        def other(slot: Value) -> Value:
            return strip.at(slot)[self._many]

        if program.keep != PAIR:
            write(strip, frame["many"], other, index > 0 if self._few else None, consecutive=True)
        elif program.pairs == "condensed":
            start = condensed_start(frame, index)
            write(strip, frame["pairs"], lambda slot: start + other(slot), consecutive=True)
        else:
            size = frame["many"] * frame["few"]
            if self._few == ROW:
                write(strip, size, lambda slot: index * frame["many"] + other(slot), consecutive=True)
            if self._few == COLUMN or program.pairs == "symmetric":
                write(strip, size, lambda slot: other(slot) * frame["few"] + index)

    def finish(self, frame: Frame) -> None:
        """The steps have written everything."""


class ThinSums(Thin):
    """The results are kept by sample of the few. Each has its totals in float64 in the state, and after them
    its largest logit."""

    def __init__(self, kernel: Kernel, results: Sequence[Sequence[Output]]) -> None:
        super().__init__(kernel, results)
        self._logit = results[0][0].node if kernel.program.reduction == "exponential" else None
        if self._logit:
            self._results = Results(results[1:])

    def _totals(self, frame: Frame, index: Value, split: Operand = 0) -> Pointer:
        state = (frame.pointer("state", "i8") + frame["task state"] * split).cast("double")
        return state + (index - frame["low"]) * (self._results.starts(frame)[-1] + 1)

    def _largest(self, frame: Frame, totals: Pointer) -> Pointer:
        return (totals + self._results.starts(frame)[-1]).cast(self._kernel.real)

    def _divide(self, frame: Frame, items: Value) -> None:
        worthwhile = smaller(
            frame["many"] * (frame.all_features() + 8) // SMALLEST_SPLIT, frame["many"] // 32
        )
        frame["splits"] = splits = larger(
            smaller(ENOUGH_TASKS // larger(items * frame["few"], 1), worthwhile), 1
        )
        frame["groups"] = groups = smaller(blocks(frame["threads"], items * splits), frame["few"])
        state_bytes = blocks(frame["few"], larger(groups, 1)) * (self._results.starts(frame)[-1] + 1) * 8
        frame["task state"] = blocks(state_bytes, 64) * 64

    def _shares(self, frame: Frame) -> tuple[Operand, ...]:
        few = share(frame["few"], frame["group"], frame["groups"])
        return *few, *share(frame["many"], frame["split"], frame["splits"])

    def begin(self, frame: Frame) -> Value:
        steps = super().begin(frame)
        frame.pointer("state", "i8").clear(frame["task state"])
        for index in frame.function.range(frame["low"], frame["high"]):
            self._largest(frame, self._totals(frame, index))[0] = -math.inf
        return steps

    def _raise(self, frame: Frame, totals: Pointer, other: Value) -> None:
        """Take in another largest logit, and scale the totals to the new shift."""
        before = self._largest(frame, totals)[0]
        with frame.function.when(other > before, rarely=True):
            self._largest(frame, totals)[0] = other
            factor = vector_math.exp(before.to("double") - shift_for(other).to("double"))
            for place in frame.function.range(0, self._results.starts(frame)[-1]):
                totals[place] *= factor

    def _over_strip(self, strip: Strip, nodes: Sequence[Node], is_sum: bool) -> list[Value]:
        start, merge = (0, SUM.merge) if is_sum else (-math.inf, larger)
        first = strip.function.constant(start, self._kernel.real).broadcast(self._kernel.width)
        totals = [strip.function.variable(first) for _ in nodes]
        for _, evaluate, real in strip.lanes(nodes) if nodes else ():
            for node, total in zip(nodes, totals, strict=True):
                total.value = merge(total.value, select(real, evaluate(node), start))
        return [total.value.reduce(merge) for total in totals]

    def _consume(self, strip: Strip, index: Value) -> None:
        frame, totals = strip.frame, self._totals(strip.frame, index)
        if self._logit:
            strip.keep([self._logit])
            self._raise(frame, totals, *self._over_strip(strip, [self._logit], is_sum=False))
            shift = frame.function.allocate(self._kernel.real, 1)
            shift[0] = shift_for(self._largest(frame, totals)[0])
            strip.stored[SHIFT] = fixed(shift)
        placed = [
            (*output, totals + start)
            for output, start in zip(self._results.outputs, self._results.starts(frame), strict=False)
        ]
        for node, feature, home in placed:
            if feature is not None:
                self._spread(strip, node, feature, home)
        scalars = [(node, home) for node, feature, home in placed if feature is None]
        sums = self._over_strip(strip, [node for node, _ in scalars], is_sum=True)
        for (_, home), total in zip(scalars, sums, strict=True):
            home[0] += total.to("double")

    def _spread(self, strip: Strip, term: Node, feature: int, home: Pointer) -> None:
        frame, kernel = strip.frame, self._kernel
        sums = frame.buffer(kernel.reserve_rows(feature, 1))
        sums.clear(frame.pitch(feature))
        for group in strip.points([term], strip.company([term])):
            for _, point in group:
                point.prepare([term])
            for place, mask in places(frame, frame[f"features {feature}"]):
                total = (sums + place).load(kernel.width)
                for _, point in group:
                    total = point.vectors(place, mask).given({TOTAL: total}, SUM.step(TOTAL, term))
                (sums + place).store(total)
        for place in frame.function.range(0, frame.features(feature), kernel.width):
            (home + place).store(
                (home + place).load(kernel.width) + (sums + place).load(kernel.width).to("double")
            )

    def finish(self, frame: Frame) -> None:
        function, real = frame.function, self._kernel.real
        for index in function.range(frame["low"], frame["high"]):
            totals = self._totals(frame, index)
            for split in function.range(1, frame["splits"]):
                later = self._totals(frame, index, split)
                if self._logit:
                    self._raise(frame, totals, self._largest(frame, later)[0])
                    self._raise(frame, later, self._largest(frame, totals)[0])
                for place in function.range(0, self._results.starts(frame)[-1]):
                    totals[place] += later[place]
            if self._logit:
                frame.result(0, real, frame["few"])[index] = shift_for(self._largest(frame, totals)[0])
            addresses = self._results.addresses(frame, frame["few"], index)
            for (_, feature), start, address in zip(
                self._results.outputs, self._results.starts(frame), addresses, strict=False
            ):
                if feature is None:
                    address[0] = totals[start].to(real)
                    continue
                for place, mask in places(frame, frame[f"features {feature}"]):
                    (address + place).store_first(
                        (totals + start + place).load(self._kernel.width).to(real), mask
                    )
