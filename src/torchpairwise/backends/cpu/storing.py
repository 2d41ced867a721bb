"""The consumer that writes every entry: dense, mirrored or condensed."""

from __future__ import annotations

from collections.abc import Sequence

from ...formula.graph import Node
from ..splitting import with_split_forms
from .frame import Frame, Kernel, condensed_start
from .tile import Tile
from .transposing import transpose
from .values import Operand, Pointer, Value, blocks, larger, select, smaller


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
        copies = [tile.reserve() for _ in self.roots]

        def place(row: Value) -> tuple[Value, Value]:
            """Where a row's lanes start in a result, and the first of them to store."""
            index = tile.first + row
            start = condensed_start(frame, index) if pairs == "condensed" else index * frame["columns"]
            low = larger(index - tile.first_lane + (pairs == "condensed"), 0)
            return start + tile.first_lane, tile.function.constant(0) if pairs == "grid" else low

        is_whole = tile.lanes.eq(kernel.panel) & place(tile.count - 1)[1].eq(0)
        for row, evaluate in tile.rows(self.roots):
            for result, copy, root in zip(results, copies, self.roots, strict=True):
                entry, target, staged = (
                    tile.filled(evaluate(root)),
                    result + place(row)[0],
                    copy + row * kernel.panel,
                )
                Pointer(select(is_whole, target.address, staged.address), kernel.real).store(entry)
                tile.prefetch(target + kernel.panel, kernel.panel)
                if pairs == "symmetric":
                    staged.store(entry)
        with tile.function.when(~is_whole):
            for row in tile.function.range(0, tile.count):
                start, low = place(row)
                for result, copy in zip(results, copies, strict=True):
                    (result + (start + low)).copy(
                        copy + (row * kernel.panel + low), tile.lanes - low, kernel.width
                    )
        for result, copy in zip(results, copies, strict=True) if pairs == "symmetric" else ():
            _mirror(tile, copy, result)

    def state_bytes(self, frame: Frame) -> Operand:
        return 0

    def start(self, frame: Frame, state: Pointer) -> None:
        """There is no state."""

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None:
        """Shares write different rows."""

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None:
        """The tiles have written everything."""


def _mirror(tile: Tile, entries: Pointer, result: Pointer) -> None:
    """Write the tile again below the diagonal."""
    frame, function, kernel, height = tile.frame, tile.function, tile.kernel, tile.grid.height
    turned = tile.reserve()
    for row in function.range(0, tile.count, kernel.width):
        transpose(frame, entries + row * kernel.panel, kernel.panel, turned + row, height, tile.lanes)
    for lane in function.range(0, tile.lanes):
        index = tile.first_lane + lane
        count = smaller(index - tile.first, tile.count)
        tile.prefetch(result + ((index + kernel.panel) * frame["columns"] + tile.first), height)
        target, line = result + (index * frame["columns"] + tile.first), turned + lane * height
        for is_whole in function.either(count.eq(height)):
            if is_whole:
                target.store(line.load(kernel.width, height // kernel.width))
            else:
                target.copy(line, count, kernel.width)
