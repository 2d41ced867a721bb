"""The consumer that sums over the streamed side. An output with a feature axis is a spread.

Each tile sums in the arithmetic's type, and the tiles meet in float64 in an order that sizes alone decide.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...formula.graph import Node, frontier
from ...formula.program import Output
from .folding import SUM, TOTAL
from .frame import LENGTH, Frame
from .grid import laned_axis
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
        self.roots = [output.node for output in self._outputs]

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
        homes = [state.cast("double") + start * tile.kernel.panel for start in self._starts(tile.frame)]
        placed = list(zip(self._outputs, homes, strict=False))
        steps = [(SUM.step(TOTAL, node), home) for (node, feature), home in placed if feature is None]
        spreads = [(node, feature, home) for (node, feature), home in placed if feature is not None]
        totals = [tile.function.variable(tile.filled(0)) for _ in steps]
        scalars = [node for node, feature in self._outputs if feature is None]
        for evaluate in tile.materialise([node for node, _, _ in spreads], along=scalars):
            for (step, _), total in zip(steps, totals, strict=True):
                total.value = evaluate.given({TOTAL: total.value}, step)
        for (_, home), total in zip(steps, totals, strict=True):
            tile.merge(SUM, home, total.value)
        for node, feature, home in spreads:
            _spread(tile, node, feature, home)

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        kernel, function = frame.kernel, frame.function
        starts = iter(self._starts(frame))
        element = "i64" if kernel.program.reduction == "count" else kernel.real
        for index, outputs in enumerate(self._results, len(kernel.program.outputs) - len(self._results)):
            start, *_ = (next(starts) for _ in outputs)
            width = frame.features(outputs[0].feature) * len(outputs)
            result = frame.result(index, element, frame[LENGTH[laned_axis(kernel.program.keep)]] * width)
            for lane in function.range(0, lanes):
                for place in function.range(0, width):
                    total = state.cast("double")[(place + start) * kernel.panel + lane]
                    result[(first_lane + lane) * width + place] = total.to(element)


def _spread(tile: Tile, term: Node, feature: int, home: Pointer) -> None:
    sources = frontier([term], tile.is_source)
    held = [node for node in sources if node.axes == tile.grid.laned and node.feature is not None]
    if tile.kernel.variant.target.registers < 32 or len(held) > 1:
        held = []
    height = tile.register_rows(term, len(held))
    for top in tile.function.range(0, tile.frame.features(feature), height):
        places = [top + n for n in range(height)]
        coordinates = [lambda row, place=place: (row, place) for place in places]
        for place, partial in zip(
            places, tile.contract(SUM, term, (0, tile.count), coordinates, held), strict=True
        ):
            tile.merge(SUM, home + place * tile.kernel.panel, partial)
