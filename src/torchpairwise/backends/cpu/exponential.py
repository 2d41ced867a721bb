"""The consumer that sums terms weighted by `exp(logit - shift)`. The shift follows the largest logit."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...formula.graph import PAIR, Node, Space, apply, intern
from ...formula.program import Output
from ..splitting import with_split_forms
from . import vector_math
from .frame import Frame, Kernel
from .summing import Summing
from .tile import Tile
from .values import Operand, Pointer, Value, larger, select

SHIFT = intern("shift", (), None, Space(PAIR))


def weighted(outputs: Sequence[Output]) -> list[Output]:
    """The logit, then each term with its weight."""
    logit, *terms = outputs
    weight = apply("exp", logit.node - SHIFT)
    return [logit, *(Output(weight * node, feature) for node, feature in terms)]


def shift_for(largest: Value) -> Value:
    return select(abs(largest) < math.inf, largest, 0)


class Exponential(Summing):
    """Each lane's largest logit so far follows the totals in the state."""

    def __init__(self, results: Sequence[Sequence[Output]]) -> None:
        super().__init__(results[1:])
        self._logit = results[0][0].node

    @property
    def roots(self) -> list[Node]:
        return [self._logit, *super().roots]

    def bolder(self, kernel: Kernel, streamed: int) -> Summing | None:
        bold = super().bolder(kernel, streamed)
        if isinstance(bold, Exponential):
            (bold._logit,) = with_split_forms(
                [self._logit], streamed, kernel.format, kernel.variant.split_sums
            )
        return bold

    def state_bytes(self, frame: Frame) -> Operand:
        return super().state_bytes(frame) + 8 * frame.kernel.panel

    def _largest(self, frame: Frame, state: Pointer) -> Pointer:
        return (state + super().state_bytes(frame)).cast(frame.kernel.real)

    def start(self, frame: Frame, state: Pointer) -> None:
        super().start(frame, state)
        for lane in frame.function.range(0, frame.kernel.panel):
            self._largest(frame, state)[lane] = -math.inf

    def _raise(self, frame: Frame, state: Pointer, others: Pointer) -> None:
        """Take in other largest logits, and scale the totals to the new shifts."""
        function, width, panel = frame.function, frame.kernel.width, frame.kernel.panel
        for lane in function.range(0, panel, width):
            before = (self._largest(frame, state) + lane).load(width)
            after = larger(before, (others + lane).load(width))
            with function.when((after > before).bitmask().ne(0), rarely=True):
                (self._largest(frame, state) + lane).store(after)
                factor = vector_math.exp(before.to("double") - shift_for(after).to("double"))
                for place in function.range(lane, self._results.starts(frame)[-1] * panel, panel):
                    totals = state.cast("double") + place
                    totals.store(totals.load(width) * factor)

    def consume(self, tile: Tile, state: Pointer) -> None:
        function, kernel = tile.function, tile.kernel
        logits, largest = tile.reserve(), function.variable(tile.filled(-math.inf))
        for row, evaluate in tile.rows([self._logit]):
            logit = tile.filled(evaluate(self._logit))
            (logits + row * kernel.panel).store(logit)
            largest.value = larger(largest.value, logit)
        tile.buffers[self._logit] = logits
        found = function.allocate(kernel.real, kernel.panel)
        found.store(largest.value)
        self._raise(tile.frame, state, found)
        tile.given[SHIFT] = shift_for(tile.load(self._largest(tile.frame, state)))
        super().consume(tile, state)

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        self._raise(frame, state, self._largest(frame, later))
        self._raise(frame, later, self._largest(frame, state))
        super().merge(frame, state, later)

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        shifts = frame.result(0, frame.kernel.real, frame["rows"]) + first_lane
        for lane in frame.function.range(0, lanes):
            shifts[lane] = shift_for(self._largest(frame, state)[lane])
        super().finish(frame, state, first_lane, lanes)
