"""From a program and the rough sizes of a call to the kernels that run it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ...formula.graph import (
    COLUMN,
    PAIR,
    ROW,
    UNIFORM,
    Node,
    Space,
    apply,
    frontier,
    operand,
    rewrite,
    walk,
    where,
)
from ...formula.program import OUT_OF_RANGE, Output, Program, Sizes, parse
from ..lowering import divides_exactly, lower, unroll
from ..splitting import with_split_forms
from . import consumers, rowwise
from .elementary import expanded
from .emitter import BLOCK, Setting, Target, step_of
from .matrices import as_matrix_spread, with_matrix_folds
from .selecting import selecting
from .source import Kernel
from .tile import LONGEST_SHALLOW, Geometry, Tile

LONGEST_UNROLLED = 4
SHORTEST_MATRIX = 16
# A side of this many samples or fewer does not repay a copy of the other side.
FEW = 16
# A side of this many or fewer would leave most of a long tile empty.
SHORT = 64

# Kept samples, streamed samples and warps; then the same for float64 or more to hold. In the long tiles a
# thread owns whole rows or columns, so that a fold or a reduction exchanges nothing between threads.
TILES = {
    "tall": ((256, 16, 4), (128, 16, 4)),
    "wide": ((16, 256, 4), (16, 128, 4)),
    "flat": ((4, 256, 4), (4, 128, 4)),
    "small": ((32, 32, 1), (32, 16, 1)),
    "matrix": ((64, 64, 4), (64, 32, 4)),
}


class Variant(NamedTuple):
    """All that a plan is specialised on besides its program."""

    double: bool
    batch_rank: int
    unrolled: tuple[tuple[int, int], ...]  # the short feature axes, with their lengths
    matrices: tuple[int, ...]  # the feature axes that are long enough for the matrix units
    longest: float
    few: int  # the pair axes with few samples
    short: int


def variant_for(program: Program, sizes: Sizes, double: bool) -> Variant:
    features, is_grid = list(enumerate(sizes.features)), program.pairs not in ("rows", "listed")
    longest = max(sizes.features, default=0)
    few, short = ((ROW * (sizes.rows <= n) + COLUMN * (sizes.columns <= n)) * is_grid for n in (FEW, SHORT))
    return Variant(
        double,
        len(sizes.batch),
        tuple((axis, length) for axis, length in features if 0 < length <= LONGEST_UNROLLED),
        tuple(axis for axis, length in features if length >= SHORTEST_MATRIX),
        min(bound for bound in (BLOCK, LONGEST_SHALLOW, math.inf) if longest <= bound),
        few,
        short,
    )


class Side(NamedTuple):
    """A kernel that computes values of one side's samples, each into a new operand."""

    kernel: Kernel
    axis: int
    values: tuple[tuple[Target, bool], ...]  # and whether a matrix product reads it
    reads: tuple[tuple[str, int], ...]  # operands, each with how many dimensions follow its batch


class Plan:
    """`centres` run first, then `sides`, then `kernel`. Collecting in splits runs `counter` before that."""

    def __init__(self, text: str, variant: Variant) -> None:
        self.program = program = parse(text)
        messages = [node.attribute for node in walk(program.roots) if node.op == "require"]
        self.messages = (*[OUT_OF_RANGE] * (program.pairs == "listed"), *dict.fromkeys(messages))
        self._variant, self._spaces = variant, list(program.operands)
        self._setting = Setting(variant.double, variant.batch_rank, variant.longest, self.messages)
        self.centres: list[Side] = []
        self.sides: list[Side] = []
        targets = self._targets()
        if program.pairs == "listed" and program.keep != PAIR:
            self.kernel = rowwise.segments(self._setting, targets)
        elif program.pairs in ("listed", "rows"):
            self.kernel = rowwise.each(self._setting, targets, program.pairs == "listed")
        else:
            self.kernel = self._grid(targets)

    def _targets(self) -> list[Target]:
        outputs, form = self.program.outputs, self._setting.format
        roots = self.program.roots
        if self.program.reduction == "exponential":
            roots[1:] = [apply("exp", roots[0] - consumers.SHIFT) * term for term in roots[1:]]
        roots = lower(roots, form)
        if not divides_exactly(roots):
            roots = rewrite(roots, _quick_division)
        lowered = [
            Output(root, feature) for root, (_, feature) in zip(expanded(roots, form), outputs, strict=True)
        ]
        lengths = dict(self._variant.unrolled)
        return [
            Target(node, feature, f"r{index}", component if outputs[index].feature in lengths else None)
            for index, parts in enumerate(unroll(lowered, lengths, step_of))
            for component, (node, feature) in enumerate(parts)
        ]

    def _grid(self, targets: list[Target]) -> Kernel:
        program, variant = self.program, self._variant
        kept = COLUMN if program.keep == COLUMN else ROW
        roots = self._on_matrix_units(targets, PAIR - kept)
        roots = self._with_centres(roots)
        # A reduction has no registers to spare for deeper products.
        depth = 32 if program.keep == PAIR else 16
        self.geometry = Geometry(
            kept, *self._tile(roots, kept), depth, program.pairs == "condensed", len(self._spaces)
        )
        for axis in (ROW, COLUMN):
            roots = self._with_side(roots, axis, copies=not variant.few & (PAIR - axis))
        targets = [target._replace(node=root) for target, root in zip(targets, roots, strict=True)]

        tile = Tile(self._setting, self.geometry)
        if program.reduction == "count":
            return consumers.counting(tile, roots[0])
        if program.reduction == "collect":
            self.counter = consumers.counting(Tile(self._setting, self.geometry), roots[1])
            return consumers.collecting(tile, roots[0], roots[1])
        if program.selects:
            return selecting(tile, roots[0], roots[1], program.reduction == "largest")
        if program.reduction == "exponential":
            return consumers.summing(tile, targets[1:], roots[0])
        if program.keep == PAIR:
            return consumers.storing(tile, targets, program.pairs == "symmetric")
        return consumers.summing(tile, targets)

    def _on_matrix_units(self, targets: Sequence[Target], streamed: int) -> list[Node]:
        program, variant, roots = self.program, self._variant, [target.node for target in targets]
        # Searches must give an entry the same bits however many rows they have, and decide on direct values.
        if not variant.matrices or (program.is_differentiable and variant.few):
            return roots
        folded = {node.attribute for node in walk(roots) if node.op == "sum" and node.axes == PAIR}
        if program.is_differentiable and folded <= set(variant.matrices):
            roots = with_split_forms(roots, streamed, self._setting.format, ["square"])
        roots = with_matrix_folds(roots, variant.matrices)
        spreads = variant.matrices if program.keep != PAIR else ()
        return [as_matrix_spread(root, streamed) if root.feature in spreads else root for root in roots]

    def _tile(self, roots: Sequence[Node], kept: int) -> tuple[int, int, int]:
        variant, stores, nodes = self._variant, self.program.keep == PAIR, walk(roots)
        if any(node.op == "matrix" for node in nodes):
            kind = "matrix"
        elif variant.few & kept and variant.short != PAIR:
            kind = "flat"
        elif stores and not variant.short & COLUMN:
            kind = "wide"
        else:
            kind = "small" if variant.short & kept else "tall"
        # Each fold holds a tile in registers. So do a spread beside a product, a search and a triangle.
        folds = frontier(roots, lambda node: node.axes != PAIR or node.op in ("sum", "max", "guarded"))
        held = sum(node.axes == PAIR for node in folds)
        held += kind == "matrix" and any(node.feature is not None for node in roots)
        held += self.program.pairs in ("symmetric", "condensed") or not self.program.is_differentiable
        return TILES[kind][variant.double or held > 1 or variant.longest > LONGEST_SHALLOW]

    def _side(self, axis: int, nodes: Sequence[Node], space: int) -> tuple[Side, list[Node]]:
        """The kernel for `nodes`, and the operands over the axes in `space` that then stand for them."""
        operands = [
            operand(len(self._spaces) + n, Space(space, node.feature)) for n, node in enumerate(nodes)
        ]
        self._spaces += [Space(space, node.feature) for node in nodes]
        targets = [
            Target(node.args[0] if node.op == "matrix" else node, node.feature, f"x{new.attribute}")
            for node, new in zip(nodes, operands, strict=True)
        ]
        leaves = [node for node in walk(nodes) if node.op in ("operand", "component")]
        indices = {node.attribute if node.op == "operand" else node.attribute[0] for node in leaves}
        reads = tuple((f"x{index}", self.program.rank(self._spaces[index])) for index in indices)
        values = tuple(zip(targets, (node.op == "matrix" for node in nodes), strict=True))
        return Side(rowwise.each(self._setting, targets), axis, values, reads), operands

    def _with_centres(self, roots: list[Node]) -> list[Node]:
        given = {}
        for node in walk(roots):
            if node.op == "centre":
                (sampled,) = node.args
                finite = where(abs(sampled) < math.inf, sampled, 0)
                side, (given[node],) = self._side(sampled.axes, [finite], UNIFORM)
                self.centres.append(side)
        return rewrite(roots, given=given)

    def _with_side(self, roots: list[Node], axis: int, copies: bool) -> list[Node]:
        """With `copies`, plain operands are copied too, so that neighbouring samples are adjacent."""
        given, nodes = {}, []
        for node in frontier(roots, lambda node: node.axes != PAIR):
            if node.axes != axis:
                continue
            if node.op == "matrix" and node.args[0].op == "operand":
                given[node] = node.args[0]
            elif node.args or copies:
                nodes.append(node)
        if nodes:
            side, operands = self._side(axis, nodes, axis)
            self.sides.append(side)
            given |= zip(nodes, operands, strict=True)
        return rewrite(roots, given=given)


def _quick_division(node: Node) -> Node | None:
    """Two ULPs are soon lost in a sum over the features, and rounding correctly takes thrice as long."""
    is_inner = node.op == "div" and node.axes == PAIR and node.feature is not None
    return apply("quick_div", *node.args) if is_inner else None


load = functools.lru_cache(maxsize=512)(Plan)
