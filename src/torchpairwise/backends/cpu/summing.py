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
from .grid import CAUTION, laned_axis
from .results import Results
from .spreads import Spread
from .tile import Tile
from .transposing import transpose
from .values import Operand, Pointer, Value, blocks, smaller

# The streamed side is split until there are this many tasks. Threads must not decide it: it moves the bits.
ENOUGH_TASKS = 64


class Summing:
    height, scrambled = 96, False

    def __init__(self, results: Sequence[Sequence[Output]]) -> None:
        self._results = Results(results)
        self._terms = [[Spread(node)] for node in self._results.roots]

    @property
    def roots(self) -> list[Node]:
        return [root for terms in self._terms for term in terms for root in term.roots]

    def bolder(self, kernel: Kernel, streamed: int) -> Summing | None:
        bold = copy.copy(self)
        nodes = with_split_forms(self._results.roots, streamed, kernel.format, kernel.variant.split_sums)
        bold._terms = [
            [Spread(node)] if node.feature is None else spreads.bolder(node, streamed, kernel)
            for node in nodes
        ]
        return bold if bold._terms != self._terms else None

    def state_bytes(self, frame: Frame) -> Operand:
        return self._results.starts(frame)[-1] * (8 * frame.kernel.panel)

    def splits(self, frame: Frame, panels: Value, groups: Value, count: Value) -> Value:
        # Without bold tiles, long samples make even one block worth a task.
        shortest = (
            CAUTION
            if frame.kernel.variant.bold
            else blocks(count.like(64 * CAUTION), frame.all_features() + 64)
        )
        return smaller(ENOUGH_TASKS // panels, count // shortest)

    def _vectors(self, frame: Frame) -> Iterator[Value]:
        return frame.function.range(
            0, self._results.starts(frame)[-1] * frame.kernel.panel, frame.kernel.width
        )

    def start(self, frame: Frame, state: Pointer) -> None:
        zero = frame.function.constant(0, "double").broadcast(frame.kernel.width)
        for place in self._vectors(frame):
            (state.cast("double") + place).store(zero)

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        for place in self._vectors(frame):
            ours, theirs = (side.cast("double") + place for side in (state, later))
            ours.store(ours.load(frame.kernel.width) + theirs.load(frame.kernel.width))

    def consume(self, tile: Tile, state: Pointer) -> None:
        panel = tile.kernel.panel
        placed = [
            (term, feature, state.cast("double") + start * panel)
            for terms, (_, feature), start in zip(
                self._terms, self._results.outputs, self._results.starts(tile.frame), strict=False
            )
            for term in terms
        ]
        bold = {term: feature for term, feature, _ in placed if term.is_bold and feature is not None}
        scalars = [term.term for term, feature, _ in placed if feature is None]
        scalars += [node for term in bold for node in (term.weight, abs(term.weight), term.gate)]
        totals = {node: tile.function.variable(tile.filled(0)) for node in scalars}
        featured = [term.term for term, feature, _ in placed if feature is not None]
        for evaluate in tile.materialise(featured, along=scalars):
            for node, total in totals.items():
                total.value = evaluate.given({TOTAL: total.value}, SUM.step(TOTAL, node))
        sums = {node: total.value for node, total in totals.items()}
        # Nothing may be added until every check has passed.
        checked = {term: spreads.checked_sums(tile, term, feature, sums) for term, feature in bold.items()}
        for term, feature, home in placed:
            if feature is None:
                tile.merge(SUM, home, sums[term.term])
            elif term.is_bold:
                buffer, length = checked[term]
                for place in tile.function.range(0, length * panel, panel):
                    tile.merge(SUM, home + place, tile.load(buffer + place))
            else:
                for place, partial in spreads.partial_sums(tile, term.term, feature):
                    tile.merge(SUM, home + place * panel, partial)

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        laned, results = laned_axis(frame.kernel.program.keep), self._results
        homes = [state.cast("double") + start * frame.kernel.panel for start in results.starts(frame)]

        def placed(sample: Value) -> Iterator[tuple[Output, Pointer, Pointer]]:
            addresses = results.addresses(frame, frame[LENGTH[laned]], sample)
            return zip(results.outputs, homes, addresses, strict=False)

        for (_, feature), home, address in placed(first_lane):
            if feature is not None:
                self._turn(frame, home, feature, address, lanes)
        for lane in frame.function.range(0, lanes):
            for (_, feature), home, address in placed(frame.original(laned, first_lane + lane)):
                if feature is None:
                    address[0] = home[lane].to(address.element)

    def _turn(self, frame: Frame, totals: Pointer, feature: int, result: Pointer, lanes: Value) -> None:
        """Write a panel's totals along a feature axis as a row for each lane."""
        kernel, function, length = frame.kernel, frame.function, frame[f"features {feature}"]
        rounded = function.allocate(kernel.real, kernel.width * kernel.panel)
        rows = frame.buffer(kernel.reserve_rows(feature, kernel.panel))
        for top in function.range(0, length, kernel.width):
            for place in function.range(0, kernel.width * kernel.panel, kernel.panel):
                total = (totals + (top * kernel.panel + place)).load(kernel.width, kernel.parts)
                (rounded + place).store(total.to(kernel.real))
            transpose(frame, rounded, kernel.panel, rows + top, frame.pitch(feature), lanes)
        for lane in function.range(0, lanes):
            (result + lane * length).copy(rows + lane * frame.pitch(feature), length, kernel.width)


class Counting(Summing):
    def __init__(self, kernel: Kernel, condition: Node, boldness: int = 0) -> None:
        super().__init__([[Output(decided(condition, kernel, boldness))]])
        self._condition, self._boldness = condition, boldness

    def bolder(self, kernel: Kernel, streamed: int) -> Summing | None:
        bold = Counting(kernel, self._condition, self._boldness + 1)
        return bold if bold.roots != self.roots else None
