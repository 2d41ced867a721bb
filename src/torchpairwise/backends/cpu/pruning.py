"""Prepares a search in few dimensions for `tree`: one-sided values, spatial order and boxes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...formula.graph import COLUMN, PAIR, ROW, UNIFORM, Node, Space, frontier, offset, operand, rewrite, walk
from ...formula.intervals import ANYTHING, enclose, possible
from ...formula.program import Output, Program, measure, parse, serialize
from ...formula.sides import over_one_side
from ..places import in_two_parts, offset_between
from . import launch
from .frame import Kernel, Variant
from .ordering import spatial_order
from .plan import lowered
from .target import Target, host
from .tree import LEAF, box_ends
from .variants import LONGEST_PRUNED

# With fewer samples on a side, or fewer pairs, looking at every pair is faster than ordering the points.
FEWEST_SAMPLES, FEWEST_PAIRS = 1024, 2**23


class Side(NamedTuple):
    """The program that computes what a search reads of one side. Its `inputs` are operands of the search."""

    program: str | None
    inputs: tuple[int, ...]


class Pruned(NamedTuple):
    """The search takes its tree, then the `uniform` operands, each side's values, and the slots."""

    search: str
    uniform: tuple[int, ...]
    points: tuple[int, ...]
    sides: tuple[Side, ...]
    reads_indices: bool


def _side(program: Program, axis: int, nodes: list[Node]) -> Side:
    if all(node.op == "operand" for node in nodes):
        return Side(None, tuple(node.attribute for node in nodes))
    inputs = [index for index, space in enumerate(program.operands) if space.axes in (axis, UNIFORM)]
    outputs = [Output(node, node.feature) for node in nodes]
    return Side(over_one_side(program.operands, inputs, outputs), tuple(inputs))


@functools.lru_cache(maxsize=256)
def _rewritten(text: str, features: tuple[int, ...]) -> Pruned | None:
    """None unless boxes bound what the search is about."""
    program = parse(text)
    featured = [
        [i for i, space in enumerate(program.operands) if space.axes == axis and space.feature is not None]
        for axis in (ROW, COLUMN)
    ]
    if any(space.axes == PAIR for space in program.operands) or not all(featured):
        return None
    hoisted = frontier(program.roots, lambda node: node.axes != PAIR)
    uniform = [index for index, space in enumerate(program.operands) if space.axes == UNIFORM]
    spaces = [Space(ROW), Space(COLUMN), Space(UNIFORM), Space(UNIFORM)]

    def added(space: Space) -> Node:
        spaces.append(space)
        return operand(len(spaces) - 1, space)

    given = {operand(index, program.operands[index]): added(program.operands[index]) for index in uniform}
    reads_indices, sides, indices = offset() in walk(program.roots), [], []
    for axis in (ROW, COLUMN):
        nodes = [node for node in hoisted if node.axes == axis]
        sides.append(_side(program, axis, nodes))
        given |= {node: added(Space(axis, node.feature)) for node in nodes}
        indices += [added(Space(axis)) for _ in range(2 * reads_indices)]
    if reads_indices:
        given[offset()] = offset_between(*indices)
    if program.reduction == "collect":
        added(Space(ROW))
    outputs = tuple(Output(root) for root in rewrite(program.roots, given=given))
    search = Program(tuple(spaces), outputs, keep=ROW, reduction=program.reduction)
    lengths = {node.attribute for node in walk(search.roots) if node.op in ("size", "position")}
    if not lengths <= {space.feature for space in spaces} or not _is_bounded(search, features):
        return None
    return Pruned(
        serialize(search), tuple(uniform), tuple(found[0] for found in featured), tuple(sides), reads_indices
    )


def _is_bounded(search: Program, features: tuple[int, ...]) -> bool:
    kernel = Kernel(search, Variant(host(), torch.float32, (), tuple(enumerate(features))))
    roots, ends = [outputs[0].node for outputs in lowered(kernel)], box_ends(kernel)
    test = enclose(roots[0], ends).low if search.selects else possible(roots[-1], ends)
    return test is not ANYTHING.low and any(node.op == "end" for node in walk([test]))


def _tree(values: Sequence[Tensor], order: Tensor) -> list[Tensor]:
    """The box and the lowest index of each node, from the columns' values `[B, M, ...]` in their order."""
    items, count = order.shape
    table = torch.cat([value.reshape(items, count, -1) for value in values], -1)
    table = torch.cat([table, -table], -1).nan_to_num_(-math.inf, math.inf, -math.inf)
    leaves = 1 << (math.ceil(count / LEAF) - 1).bit_length()
    trees = []
    for samples, nothing in ((table, math.inf), (order[..., None], count)):
        nodes = samples.new_full((items, 2 * leaves, samples.shape[-1]), nothing)
        whole = count // LEAF
        nodes[:, leaves : leaves + whole] = samples[:, : whole * LEAF].unflatten(1, (whole, LEAF)).amin(2)
        if count % LEAF:
            nodes[:, leaves + whole] = samples[:, whole * LEAF :].amin(1)
        for width in (leaves >> level for level in range(1, leaves.bit_length())):
            children = nodes[:, 2 * width : 4 * width]
            nodes[:, width : 2 * width] = torch.minimum(children[:, ::2], children[:, 1::2])
        # The plan reads on from the first element of each batch item.
        trees.append(nodes[:, 0, 0])
    return trees


def prepare(
    text: str,
    tensors: Sequence[Tensor],
    numbers: Sequence[float],
    dtype: torch.dtype,
    k: int,
    processor: Target | None,
) -> launch.Run | None:
    """As `launch.prepare`, with the same results, or None where pruning does not apply or would not pay."""
    program = parse(text)
    if program.reduction not in ("smallest", "count", "collect"):
        return None
    if not any(tensor.ndim > 1 and tensor.shape[-2] >= FEWEST_SAMPLES for tensor in tensors):
        return None
    batch, rows, columns, _, features = measure(program, [tensor.shape for tensor in tensors])
    items, found = math.prod(batch), k if program.reduction == "collect" else k * rows * math.prod(batch)
    is_large = (
        min(rows, columns) >= FEWEST_SAMPLES and rows * columns >= FEWEST_PAIRS and max(rows, columns) < 2**31
    )
    is_short = all(0 < length <= LONGEST_PRUNED for length in features)
    if not (is_large and is_short and 8 * found < items * rows * columns) or not (
        pruned := _rewritten(text, features)
    ):
        return None
    return functools.partial(search, program, pruned, batch, numbers, dtype, k, processor)


def search(
    program: Program,
    pruned: Pruned,
    batch: tuple[int, ...],
    numbers: Sequence[float],
    dtype: torch.dtype,
    k: int,
    processor: Target | None,
    *tensors: Tensor,
) -> list[Tensor]:
    items = math.prod(batch)

    def flat(tensor: Tensor, rank: int) -> Tensor:
        shape = tensor.shape[tensor.ndim - rank :]
        return tensor.detach().expand((*batch, *shape)).reshape((items, *shape))

    def ordered(tensor: Tensor, order: Tensor) -> Tensor:
        places = order if items == 1 else order + order.shape[1] * torch.arange(items, device="cpu")[:, None]
        return tensor.flatten(0, 1).index_select(0, places.flatten()).view(tensor.shape)

    x, y = (tensors[index] for index in pruned.points)
    orders = [spatial_order(flat(x, 2).to(dtype))]
    is_self = x.dtype == y.dtype and x.is_set_to(y)
    orders.append(orders[0] if is_self else spatial_order(flat(y, 2).to(dtype)))
    sides = []
    for side, order in zip(pruned.sides, orders, strict=True):
        values = [flat(tensors[index], program.rank(program.operands[index])) for index in side.inputs]
        if side.program:
            values = launch.prepare(side.program, values, numbers, dtype, 0, processor)(*values)
        indices = in_two_parts(order) if pruned.reads_indices else []
        sides.append(
            [value.to(dtype) for value in (*(ordered(v.to(dtype), order) for v in values), *indices)]
        )
    uniform = [flat(tensors[index], program.rank(program.operands[index])) for index in pruned.uniform]
    slots = [ordered(flat(tensors[-1], 1), orders[0])] if program.reduction == "collect" else []
    operands = [*orders, *_tree(sides[1], orders[1]), *uniform, *sides[0], *sides[1], *slots]
    results = launch.prepare(pruned.search, operands, numbers, dtype, k, processor, pruned=True)(*operands)
    return results if slots else [result.view((*batch, *result.shape[1:])) for result in results]
