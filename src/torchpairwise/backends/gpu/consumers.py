"""The kernels that store, sum, count or collect the entries of a grid.

A reduction's program owns some kept samples in one of `splits` partial results, so none needs atomics.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...formula.graph import COLUMN, PAIR, ROW, Node, Space, apply, intern, where
from .elementary import expm1
from .emitter import Target
from .source import Kernel
from .tile import Tile

# The largest logit of a row so far. It changes with the tile, so it counts as varying over pairs.
SHIFT = intern("shift", (), None, Space(PAIR))


def storing(tile: Tile, targets: Sequence[Target], is_symmetric: bool) -> Kernel:
    """Programs go down a band of tiles before they go across, which keeps both sides in the L2 cache."""
    _, height, width, warps, _, is_condensed, _ = tile.geometry
    band = tile.size("band")
    tile.line(f"tiles_across = tl.cdiv(tl.cast({tile.size('columns')}, tl.int64), {width})")
    tile.place(ROW, f"(task // (tiles_across * {band}) * {band} + task % {band}) * {height}")
    tile.place(COLUMN, f"task // {band} % tiles_across * {width}")
    upper = f" & (first{ROW} < first{COLUMN} + {width})" * (is_symmetric or is_condensed)

    def put(target: Target) -> None:
        value, place = tile.spanning(tile.value(target.node)), target.place(tile.position)
        halves = [(tile.indices(PAIR), f" & (at{ROW} <= at{COLUMN})" * is_symmetric)]
        halves += [(tile.indices(PAIR)[::-1], f" & (at{ROW} < at{COLUMN})")] * is_symmetric
        for indices, half in halves:
            tile.line(
                f"tl.store({tile.address(target.name, *indices, *place)}, {value}, {tile.valid(PAIR)}{half})"
            )

    with tile.scope(f"if (first{ROW} < rows){upper}"):
        for target in targets:
            if target.feature is None:
                put(target)
                continue
            tile.before_features([target.node])
            with tile.features("0", tile.size(f"features{target.feature}")):
                put(target)
    return tile.kernel("storing", warps)


def _slot(tile: Tile, name: str, *place: str) -> str:
    return tile.address(name, "split", f"at{tile.kept}", *place)


def _keep(tile: Tile, value: str, name: str, *place: str) -> None:
    tile.line(f"tl.store({_slot(tile, name, *place)}, {value}, {tile.valid(tile.kept)})")


def summing(tile: Tile, targets: Sequence[Target], logit: Node | None = None) -> Kernel:
    """Each tile's sums join float64 totals: in registers, or in the result if they have features.

    With a `logit`, the targets are in terms of `SHIFT`, and the totals shrink whenever that grows.
    """
    tile.own_rows([target.node for target in targets])
    totals = {target: tile.filled(tile.kept, 0, "tl.float64") for target in targets if target.feature is None}
    top = "" if logit is None else tile.filled(tile.kept, -math.inf)
    with tile.stream():
        decay = "" if logit is None else f" * {_raise_shift(tile, top, logit)}"
        for target, total in totals.items():
            tile.line(f"{total} = {total}{decay} + {tile.row_sums(tile.value(target.node))}")
        for target in targets:
            if target.feature is not None:
                _spread(tile, target, decay)
    for target, total in totals.items():
        _keep(tile, total, target.name, *target.place())
    if logit is not None:
        _keep(tile, top, "r0")
    return tile.kernel("summing", tile.geometry.warps)


def _raise_shift(tile: Tile, top: str, logit: Node) -> str:
    """Take this tile's logits into `top`, and give the factor for earlier sums."""
    before, after = (intern(name, (), None, Space(tile.kept)) for name in ("top before", "top after"))
    tile.known[before] = tile.let(top)
    tile.line(f"{top} = tl.maximum({top}, {tile.row_maxima(tile.value(logit))})")
    tile.known[after] = top
    shift = where(abs(after) < math.inf, after, 0)
    tile.known[SHIFT] = tile.value(shift)
    # Rounded to float32, the factors near 1 of slowly rising logits would add up their errors.
    step = before - shift
    slight, steep = (tile.value(node) for node in (expm1(tile.setting.format, step), apply("exp", step)))
    return tile.let(
        f"tl.where({tile.truth(step > -0.35)}, 1 + {slight}.to(tl.float64), {steep}.to(tl.float64))"
    )


def _spread(tile: Tile, target: Target, decay: str) -> None:
    """`matrix_spread(weight, values, term)` is a matrix product, and `term` where that is not finite."""
    length, depth = tile.size(f"features{target.feature}"), tile.geometry.depth

    def add(sums: str, place: str, mask: str) -> None:
        address = tile.let(_slot(tile, target.name, place))
        tile.line(f"tl.store({address}, tl.load({address}, {mask}){decay} + {sums}, {mask})")

    def by_feature(term: Node, start: str, stop: str) -> None:
        tile.before_features([term])
        with tile.features(start, stop):
            add(tile.row_sums(tile.value(term)), tile.position, tile.valid(tile.kept))

    if target.node.op != "matrix_spread":
        by_feature(target.node, "0", length)
    else:
        weight, values, term = target.node.args
        weights = tile.let(f"tl.where({tile.counted()}, {tile.value(weight)}, 0)")
        with tile.features("0", length, depth):
            sums, start = tile.dot(weights, tile.block(values, True)), tile.position
            doubted = f'~(tl.abs({sums}) < float("inf")) & {tile.valid(tile.kept)}'
            with tile.scope(f"if {tile.any(doubted)}"):
                by_feature(term, start, f"tl.minimum({start} + {depth}, {length})")
            with tile.scope("else"):
                places = tile.let(f"{start} + tl.arange(0, {depth})[None, :]")
                add(f"{sums}.to(tl.float64)", places, f"{tile.valid(tile.kept)} & ({places} < {length})")
    # Another thread may read these totals for the next tile.
    tile.line("tl.debug_barrier()")


def counting(tile: Tile, holds: Node) -> Kernel:
    tile.own_rows([holds])
    total = tile.filled(ROW, 0, "tl.int64")
    with tile.stream():
        ones = tile.let(f"{tile.truth(holds)}.to(tl.int32)")
        tile.line(f"{total} += {tile.row_sums(ones, 'tl.int64')}")
    _keep(tile, total, "counts")
    return tile.kernel("counting", tile.geometry.warps)


def collecting(tile: Tile, entry: Node, eligible: Node) -> Kernel:
    """`cursors` holds each row's first slot for each split."""
    tile.own_rows([entry, eligible])
    tile.line(f"cursor = tl.load({_slot(tile, 'cursors')}, {tile.valid(ROW)}, 0).to(tl.int64)")
    with tile.stream():
        tile.line(f"chosen = {tile.truth(eligible)} & {tile.valid(PAIR)}")
        with tile.scope(f"if {tile.any('chosen')}"):
            tile.line("slots = cursor + (tl.cumsum(chosen.to(tl.int32), 1) - 1)")
            tile.line(f"fits = chosen & (slots >= 0) & (slots < {tile.size('k')})")
            for name, value in (("r0", tile.value(entry)), ("r1", f"at{COLUMN}")):
                tile.line(f"tl.store({tile.pointer(name)} + slots, {value}, fits)")
            tile.line("cursor += tl.sum(chosen.to(tl.int32), 1)[:, None]")
    return tile.kernel("collecting", tile.geometry.warps)
