"""The consumer that sums over the streamed side. An output with a feature axis is a spread.

Each tile sums in the arithmetic's type, and the tiles meet in float64 in an order that sizes alone decide.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence

from ...formula.graph import Node
from ...formula.program import Output
from ..splitting import with_split_forms
from . import spreads
from .filters import decided
from .folding import SUM, TOTAL
from .frame import LENGTH, Frame, Kernel
from .grid import laned_axis
from .spreads import Spread
from .tile import Tile
from .values import Operand, Pointer, Value, smaller

# The streamed side is split until there are this many tasks. Threads must not decide it: it moves the bits.
ENOUGH_TASKS = 64


class Summing:
    height, scrambled = 96, False

    def __init__(self, results: Sequence[Sequence[Output]]) -> None:
        """Each result is one output, or one for each component of an unrolled axis."""
        self._results = results
        self._outputs = [output for result in results for output in result]
        self._terms = [Spread(node) for node, _ in self._outputs]

    @property
    def roots(self) -> list[Node]:
        return [root for term in self._terms for root in term.roots]

    def bolder(self, kernel: Kernel, streamed: int) -> Summing | None:
        bold = copy.copy(self)
        nodes = with_split_forms(
            [node for node, _ in self._outputs], streamed, kernel.format, kernel.variant.split_sums
        )
        bold._terms = [
            Spread(node) if node.feature is None else spreads.bolder(node, streamed, kernel) for node in nodes
        ]
        return bold if bold._terms != self._terms else None

    def _starts(self, frame: Frame) -> list[Operand]:
        """Where each output's totals begin in the state, in rows of a panel, and where the last ends."""
        starts: list[Operand] = [0]
        for _, feature in self._outputs:
            starts.append(starts[-1] + (1 if feature is None else frame.pitch(feature)))
        return starts

    def state_bytes(self, frame: Frame) -> Operand:
        return self._starts(frame)[-1] * (8 * frame.kernel.panel)

    def splits(self, frame: Frame, panels: Value, groups: Value, blocks: Value) -> Value:
        return smaller(ENOUGH_TASKS // panels, blocks // 8)

    def _vectors(self, frame: Frame) -> Iterator[Value]:
        return frame.function.range(0, self._starts(frame)[-1] * frame.kernel.panel, frame.kernel.width)

    def start(self, frame: Frame, state: Pointer) -> None:
        zero = frame.function.constant(0, "double").broadcast(frame.kernel.width)
        for place in self._vectors(frame):
            (state.cast("double") + place).store(zero)

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        for place in self._vectors(frame):
            ours, theirs = (side.cast("double") + place for side in (state, later))
            ours.store(ours.load(frame.kernel.width) + theirs.load(frame.kernel.width))

    def consume(self, tile: Tile, state: Pointer) -> None:
        panel, features = tile.kernel.panel, [feature for _, feature in self._outputs]
        homes = [state.cast("double") + start * panel for start in self._starts(tile.frame)]
        placed = list(zip(self._terms, features, homes, strict=False))
        scalars = [term.term for term, feature, _ in placed if feature is None]
        scalars += [node for term in self._terms if term.is_bold for node in (term.weight, abs(term.weight))]
        totals = {node: tile.function.variable(tile.filled(0)) for node in scalars}
        featured = [term.term for term, feature, _ in placed if feature is not None]
        for evaluate in tile.materialise(featured, along=scalars):
            for node, total in totals.items():
                total.value = evaluate.given({TOTAL: total.value}, SUM.step(TOTAL, node))
        checked = {
            term: spreads.checked_sums(
                tile, term, feature, totals[term.weight].value, totals[abs(term.weight)].value
            )
            for term, feature, _ in placed
            if term.is_bold and feature is not None
        }
        for term, feature, home in placed:
            if feature is None:
                tile.merge(SUM, home, totals[term.term].value)
            elif term.is_bold:
                for place in tile.function.range(0, tile.frame.features(feature) * panel, panel):
                    tile.merge(SUM, home + place, tile.load(checked[term] + place))
            else:
                for place, partial in spreads.partial_sums(tile, term.term, feature):
                    tile.merge(SUM, home + place * panel, partial)

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        kernel, function = frame.kernel, frame.function
        starts, laned = iter(self._starts(frame)), laned_axis(kernel.program.keep)
        element = "i64" if kernel.program.reduction == "count" else kernel.real
        for index, outputs in enumerate(self._results, len(kernel.program.outputs) - len(self._results)):
            start, *_ = (next(starts) for _ in outputs)
            width = frame.features(outputs[0].feature) * len(outputs)
            result = frame.result(index, element, frame[LENGTH[laned]] * width)
            for lane in function.range(0, lanes):
                sample = frame.original(laned, first_lane + lane)
                for place in function.range(0, width):
                    total = state.cast("double")[(place + start) * kernel.panel + lane]
                    result[sample * width + place] = total.to(element)


class Counting(Summing):
    def __init__(self, kernel: Kernel, condition: Node, boldness: int = 0) -> None:
        super().__init__([[Output(decided(condition, kernel, boldness))]])
        self._condition, self._boldness = condition, boldness

    def bolder(self, kernel: Kernel, streamed: int) -> Summing | None:
        bold = Counting(kernel, self._condition, self._boldness + 1)
        return bold if bold.roots != self.roots else None
