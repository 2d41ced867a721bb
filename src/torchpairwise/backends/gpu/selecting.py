"""Top-k for any k. Each row has a heap in memory with its worst entry on top, and all rows sift in step.

Entries are ranked by an integer key, then by column. A slot with column -1 is empty and ranks last.
"""

from __future__ import annotations

from typing import NamedTuple

from ...formula.graph import COLUMN, ROW, Node
from .source import Kernel
from .tile import Tile


class _Entry(NamedTuple):
    key: str
    column: str
    value: str

    def is_worse_than(self, other: _Entry) -> str:
        return (
            f"(({self.key} > {other.key}) | (({self.key} == {other.key}) & ({self.column} > {other.column})))"
        )


class _Heaps:
    def __init__(self, tile: Tile, largest: bool) -> None:
        self.tile, self.largest = tile, largest
        self.bits = 64 if tile.setting.double else 32
        self.empty = 2 ** (self.bits - 1) - 1

    def key(self, value: str) -> str:
        """An integer that orders as the value does, with the zeros equal and NaN above infinity."""
        tile = self.tile
        bits = tile.let(f"({value} + 0.0).to({tile.integer}, bitcast=True)")
        ordered = f"tl.where({bits} < 0, {bits} ^ {self.empty}, {bits})"
        return tile.let(f"{'-' * self.largest}tl.where({value} == {value}, {ordered}, {self.empty - 1})")

    def _addresses(self, slot: str) -> list[str]:
        return [self.tile.address(name, "split", f"at{ROW}", slot) for name in ("r0", "r1")]

    def load(self, slot: str, mask: str) -> _Entry:
        tile = self.tile
        value, column = (tile.let(f"tl.load({address}, {mask}, 0)") for address in self._addresses(slot))
        return _Entry(tile.let(f"tl.where({column} < 0, {self.empty}, {self.key(value)})"), column, value)

    def either(self, condition: str, chosen: _Entry, otherwise: _Entry) -> _Entry:
        pairs = zip(chosen, otherwise, strict=True)
        return _Entry(*(self.tile.let(f"tl.where({condition}, {a}, {b})") for a, b in pairs))

    def replace_top(self, entry: _Entry, wanted: str) -> None:
        """Sift `entry` down in the rows where `wanted` holds, and keep `worst` the key on top."""
        tile = self.tile
        slot, moving = tile.filled(ROW, 0, "tl.int64"), tile.let(wanted)
        with tile.scope(f"for level in range(0, {tile.size('levels')})"):
            child = tile.let(f"2 * {slot} + 1")
            has_left, has_right = (tile.let(f"{moving} & ({child} + {n} < {tile.size('k')})") for n in (0, 1))
            left, right = self.load(child, has_left), self.load(f"({child} + 1)", has_right)
            goes_right = tile.let(f"{has_right} & {right.is_worse_than(left)}")
            worse = self.either(goes_right, right, left)
            sinks = tile.let(f"{has_left} & {worse.is_worse_than(entry)}")
            placed = self.either(sinks, worse, entry)
            for address, value in zip(self._addresses(slot), (placed.value, placed.column), strict=True):
                tile.line(f"tl.store({address}, {value}, {moving})")
            tile.line(f"worst = tl.where({moving} & ({slot} == 0), {placed.key}, worst)")
            tile.line(f"{slot} = {child} + {goes_right}.to(tl.int64)")
            tile.line(f"{moving} = {sinks}")
            # Several threads may hold one row, and the next level overwrites what this one read.
            tile.line("tl.debug_barrier()")


def selecting(tile: Tile, entry: Node, eligible: Node, largest: bool) -> Kernel:
    heaps, lanes = _Heaps(tile, largest), f"lanes{COLUMN}"
    tile.own_rows([entry, eligible])
    # Nothing beats the worst of a row that is padding.
    tile.line(
        f"worst = tl.where({tile.valid(ROW)}, {tile.filled(ROW, heaps.empty, tile.integer)}, {-heaps.empty})"
    )
    with tile.stream():
        values = tile.spanning(tile.value(entry))
        tile.line(
            f"keys = tl.where({tile.truth(eligible)} & {tile.counted()}, {heaps.key(values)}, {heaps.empty})"
        )
        tile.line("best = tl.min(keys, 1)[:, None]")
        # Columns come in order, so an entry that ties with the worst stays out.
        with tile.scope(f"while {tile.any('best < worst')}"):
            tile.line(f"lane = tl.min(tl.where(keys == best, {lanes}, {tile.geometry.width}), 1)[:, None]")
            bits = f"tl.where({lanes} == lane, {values}.to({tile.integer}, bitcast=True), 0)"
            value = tile.let(f"tl.sum({bits}, 1)[:, None].to({tile.real}, bitcast=True)")
            # Sorting on a GPU may go by the bits, and so by the sign of a NaN.
            value = tile.let(f'tl.where({value} == {value}, {value}, float("nan"))')
            heaps.replace_top(_Entry("best", tile.let(f"first{COLUMN} + lane"), value), "best < worst")
            tile.line(f"keys = tl.where({lanes} == lane, {heaps.empty}, keys)")
            tile.line("best = tl.min(keys, 1)[:, None]")
    # Left to itself, ptxas would spill a little to stay at 128 registers.
    return tile.kernel("selecting", tile.geometry.warps, maxnreg=255)
