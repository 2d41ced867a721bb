"""A sum over a whole tile, with the bits that each pair would have alone.

A lone pair has the features in the lanes: each lane sums its own, and then the lanes meet in a tree. So here
a register tile runs once for each of those lanes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...formula.graph import PAIR, Node, walk
from .bits import on_words
from .folding import BLOCK, SUM
from .frame import Kernel
from .values import Pointer, larger, select, smaller

if TYPE_CHECKING:
    from .tile import Tile

# Operations in a term.
_MOST_LIGHT = 4


def is_interleaved(node: Node, kernel: Kernel) -> bool:
    """Whether a search takes this fold in that order anyway, since its terms are so many or so costly."""
    if kernel.program.is_differentiable or node.op != "sum" or on_words(node, kernel) is not node:
        return False
    inner = walk(node.args, lambda node: node.axes != PAIR or node.feature is None)
    return kernel.variant.lengthy or sum(node.axes == PAIR for node in inner) > _MOST_LIGHT


def sum_interleaved(tile: Tile, node: Node, buffer: Pointer) -> None:
    function, kernel, (term,) = tile.function, tile.kernel, node.args
    width, panel, height = kernel.width, kernel.panel, tile.register_rows(term)
    length = tile.frame[f"features {node.attribute}"]
    # A run stays in the first-level cache while all the lanes pass over it.
    run = BLOCK * width
    block = run if kernel.variant.deep else larger(length, 1)
    totals = tile.reserve("double") if kernel.variant.deep else buffer
    # For each row, its lanes' sums and then zeros.
    partials, pitch = function.allocate(kernel.real, height * (width + 1) * panel), (width + 1) * panel
    for n in range(height):
        (partials + n * pitch + width * panel).store(tile.filled(0))
    for start in function.range(0, larger(length, 1), block):
        for top in function.range(0, tile.count, height):
            coordinates = [lambda place, row=top + n: (row, place) for n in range(height)]
            for first in function.range(start, start + block, run):
                for lane in function.range(0, width):
                    span = first + lane, smaller(first + run, length), width
                    before = partials + select(first > start, lane, width) * panel
                    starts = [tile.load(before + n * pitch) for n in range(height)]
                    for n, partial in enumerate(tile.contract(SUM, term, span, coordinates, starts=starts)):
                        (partials + lane * panel + n * pitch).store(partial)
            for row in function.range(0, height):
                sums = [tile.load(partials + row * pitch + n * panel) for n in range(width)]
                while half := len(sums) // 2:
                    sums = [a + b for a, b in zip(sums[:half], sums[half:], strict=True)]
                address = totals + (top + row) * panel
                for is_first in function.either(start.eq(0)) if kernel.variant.deep else [True]:
                    if is_first:
                        address.store(sums[0].to(totals.element))
                    else:
                        tile.merge(SUM, address, sums[0])
    for row in function.range(0, tile.count) if kernel.variant.deep else ():
        (buffer + row * panel).store(tile.load(totals + row * panel).to(buffer.element))
