"""The consumer that writes every entry: dense, mirrored or condensed."""

from __future__ import annotations

from collections.abc import Sequence

from ...formula.graph import Node
from ..splitting import with_split_forms
from .frame import Frame, Kernel, condensed_start
from .tile import Tile
from .values import Operand, Pointer, Value, blocks, larger, smaller


class Storing:
    height, scrambled = 48, False

    def __init__(self, roots: Sequence[Node]) -> None:
        self.roots = roots

    def bolder(self, kernel: Kernel, streamed: int) -> Storing | None:
        roots = with_split_forms(self.roots, streamed, kernel.format, kernel.variant.split_sums)
        return Storing(roots) if roots != list(self.roots) else None

    def splits(self, frame: Frame, panels: Value, groups: Value, blocks_: Value) -> Value:
        # Each share packs its panels again, which a few blocks repay.
        return smaller(blocks(4 * frame["threads"], groups), blocks_ // 8)

    def consume(self, tile: Tile, state: Pointer) -> None:
        frame, kernel = tile.frame, tile.kernel
        pairs = kernel.program.pairs
        item_size = frame["pairs" if pairs == "condensed" else "pairs per item"]
        results = [frame.result(index, kernel.real, item_size) for index in range(len(self.roots))]
        copies = [tile.reserve() for _ in self.roots] if pairs == "symmetric" else []
        for row, evaluate in tile.rows(self.roots):
            index = tile.first + row
            start = condensed_start(frame, index) if pairs == "condensed" else index * frame["columns"]
            low = (
                tile.function.constant(0)
                if pairs == "grid"
                else index - tile.first_lane + (pairs == "condensed")
            )
            entries = [tile.filled(evaluate(root)) for root in self.roots]
            for result, entry in zip(results, entries, strict=True):
                _store_between(result + (start + tile.first_lane), entry, low, tile.lanes)
                tile.prefetch(result + (start + tile.first_lane + kernel.panel), kernel.panel)
            for copy, entry in zip(copies, entries, strict=False):
                (copy + row * kernel.panel).store(entry)
        for result, copy in zip(results, copies, strict=False):
            _mirror(tile, copy, result)

    def state_bytes(self, frame: Frame) -> Operand:
        return 0

    def start(self, frame: Frame, state: Pointer) -> None:
        """There is no state."""

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        """Shares write different rows."""

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        """The tiles have written everything."""


def _store_between(address: Pointer, value: Value, low: Value, high: Value) -> None:
    function, lanes = value.function, value.type.lanes * len(value.parts)
    for whole in function.either((low <= 0) & (high >= lanes)):
        if whole:
            address.store(value)
        else:
            numbers = function.lane_numbers("i32", value.type.lanes, len(value.parts))
            first, end = (smaller(larger(bound, 0), lanes).to("i32") for bound in (low, high))
            address.store(value, (numbers >= first) & (numbers < end))


def _mirror(tile: Tile, entries: Pointer, result: Pointer) -> None:
    """Write the tile again below the diagonal."""
    frame, function, kernel, height = tile.frame, tile.function, tile.kernel, tile.grid.height
    turned = tile.reserve()
    for row in function.range(0, tile.count, kernel.width):
        frame.call(
            tile.grid.transposer, entries + row * kernel.panel, kernel.panel, turned + row, height, tile.lanes
        )
    for lane in function.range(0, tile.lanes):
        index = tile.first_lane + lane
        line = (turned + lane * height).load(kernel.width, height // kernel.width)
        count = smaller(index - tile.first, tile.count)
        tile.prefetch(result + ((index + kernel.panel) * frame["columns"] + tile.first), height)
        _store_between(result + (index * frame["columns"] + tile.first), line, function.constant(0), count)
