"""The back end in plain PyTorch operations, for any device. It works in tiles of bounded size."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from ..formula.graph import COLUMN, PAIR, ROW, Node, walk
from ..formula.program import OUT_OF_RANGE, Program, measure, parse, results
from . import progress

# Elements in one tile of one node.
TILE_ELEMENTS = 2**20

Shapes = Sequence[tuple[int, ...]]


def _norm(term: Tensor, weight: Tensor, p: Tensor) -> Tensor:
    size = torch.where((weight != 0) | term.isnan(), term.abs(), 0)
    largest = size.amax(-1, keepdim=True)
    scale = torch.where((largest > 0) & (largest < math.inf), largest, 1)
    # Scaling by a power of two keeps ties between whole numbers. A high power needs its largest term at 1.
    scale = torch.where(
        p <= 16, scale.log2().floor().clamp(max=math.frexp(torch.finfo(term.dtype).max)[1] - 1).exp2(), scale
    )
    total = (weight * (size / scale) ** p).sum(-1, keepdim=True)
    return scale * torch.where(p == 2, total.sqrt(), total ** (1 / p))


def _common_bits(a: Tensor, b: Tensor) -> Tensor:
    both = a.to(torch.uint8) & b.to(torch.uint8)
    both = both - ((both >> 1) & 0x55)
    both = (both & 0x33) + ((both >> 2) & 0x33)
    return (both + (both >> 4)) & 0x0F


_AS_IN_TORCH = (
    "add sub mul div neg abs square sqrt pow exp expm1 log log1p sin cos tanh sigmoid atan2 floor round fmod "
    "maximum minimum lt le eq ne"
).split()
_OPERATIONS: dict[str, Callable[..., Tensor]] = {name: getattr(torch, name) for name in _AS_IN_TORCH} | {
    "common_bits": _common_bits,
    "sign": lambda x: torch.where(x.isnan(), x, x.sign()),
    "and": torch.logical_and,
    "or": torch.logical_or,
    "not": torch.logical_not,
    "at_least": torch.maximum,
    "at_most": torch.minimum,
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    "detach": operator.pos,
    "declared": lambda value, variable, slope: value,
    "sum": lambda term: term.sum(-1, keepdim=True),
    "max": lambda term: term.amax(-1, keepdim=True),
    "norm": _norm,
}


class _Call:
    """Values in a tile are `[*batch, rows, columns, features]`, with 1 for an axis that they lack. Flat pairs
    lie along the rows."""

    def __init__(
        self,
        program: Program,
        tensors: Sequence[Tensor],
        numbers: Sequence[float],
        dtype: torch.dtype,
        side: int,
    ) -> None:
        self.program, self.tensors, self.numbers, self.dtype = program, tensors, numbers, dtype
        self.sizes = measure(program, [tensor.shape for tensor in tensors])
        self.device = next((tensor.device for tensor in tensors if not tensor.is_cpu), tensors[0].device)
        self.order = walk(program.roots)
        per_pair = max(math.prod(self.sizes.batch), 1) * max((1, *self.sizes.features))
        self.tile_pairs = side * side or max(TILE_ELEMENTS // per_pair, 1)

    def arange(self, span: slice) -> Tensor:
        return torch.arange(span.start, span.stop, device=self.device)

    def evaluate(self, fetch: Callable[[Tensor, int], Tensor], offset: Tensor) -> list[Tensor]:
        """`fetch` cuts the tile out of a tensor `[*batch, axes, features]`."""
        values: dict[Node, Tensor] = {}
        last_use = {arg: node for node in self.order for arg in node.args}
        for node in self.order:
            args = [values[arg] for arg in node.args]
            if node.op == "operand":
                tensor = self.tensors[node.attribute].to(self.device)
                value = fetch(tensor if node.feature is not None else tensor.unsqueeze(-1), node.axes)
            elif node.op == "require":
                if not args[1].all():
                    raise ValueError(node.attribute)
                value = args[0]
            elif node.args:
                value = _OPERATIONS[node.op](*args)
            else:
                value = offset if node.op == "offset" else self._uniform(node)
            values[node] = value.to(self.dtype)
            for arg in set(node.args).difference(self.program.roots):
                if last_use[arg] is node:
                    del values[arg]
        return [values[root] for root in self.program.roots]

    def _uniform(self, node: Node) -> Tensor:
        if node.op == "position":
            return self.arange(slice(0, self.sizes.features[node.attribute])).view(1, 1, -1)
        given = {"number": self.numbers, "size": self.sizes.features}
        value = given[node.op][node.attribute] if node.op in given else node.literal
        return torch.tensor([[[value]]], dtype=self.dtype, device=self.device)

    def full(self, value: Tensor, rows: int, columns: int, feature: int | None) -> Tensor:
        return value.expand(
            *self.sizes.batch, rows, columns, 1 if feature is None else self.sizes.features[feature]
        )

    def grid_tiles(self) -> Iterator[tuple[slice, slice, list[Tensor]]]:
        width = max(
            min(
                self.sizes.columns,
                max(math.isqrt(self.tile_pairs), self.tile_pairs // max(self.sizes.rows, 1)),
            ),
            1,
        )
        for rows in progress.tracked(_spans(self.sizes.rows, max(self.tile_pairs // width, 1))):
            for columns in _spans(self.sizes.columns, width):
                yield rows, columns, self._grid_tile(rows, columns)

    def _grid_tile(self, rows: slice, columns: slice) -> list[Tensor]:
        def fetch(tensor: Tensor, axes: int) -> Tensor:
            tensor = tensor if axes & COLUMN else tensor.unsqueeze(-2)
            tensor = tensor if axes & ROW else tensor.unsqueeze(-3)
            return tensor[
                ..., rows if axes & ROW else slice(None), columns if axes & COLUMN else slice(None), :
            ]

        offset = (self.arange(columns) - self.arange(rows)[:, None])[..., None]
        values = self.evaluate(fetch, offset * (self.program.pairs != "rows"))
        height, width = offset.shape[:2]
        return [
            self.full(value, height, width, feature)
            for value, (_, feature) in zip(values, self.program.outputs, strict=True)
        ]

    def flat_tiles(self) -> Iterator[tuple[slice, dict[int, Tensor], list[Tensor]]]:
        sizes = self.sizes
        for span in progress.tracked(_spans(sizes.pairs, self.tile_pairs)):
            if self.program.pairs == "listed":
                rows, columns = (indices[..., span] for indices in self.tensors[:2])
                if (rows >= sizes.rows).any() or (columns >= sizes.columns).any():
                    raise ValueError(OUT_OF_RANGE)
            else:
                rows, columns = condensed_pairs(self.arange(span), sizes.rows)
            present = (rows >= 0) & (columns >= 0)
            if present.any():
                at = {ROW: rows.clamp(min=0), COLUMN: columns.clamp(min=0)}
                at = {axis: index.expand(*sizes.batch, -1)[..., None] for axis, index in at.items()}
                values = self._flat_tile(span, at)
                yield span, at, [torch.where(present[..., None], value, 0) for value in values]

    def _flat_tile(self, span: slice, at: dict[int, Tensor]) -> list[Tensor]:
        def fetch(tensor: Tensor, axes: int) -> Tensor:
            if axes in at:
                return tensor.expand(*self.sizes.batch, -1, -1).take_along_dim(at[axes], -2).unsqueeze(-2)
            return tensor[..., span, None, :] if axes == PAIR else tensor[..., None, None, :]

        values = self.evaluate(fetch, (at[COLUMN] - at[ROW])[..., None])
        return [
            self.full(value, span.stop - span.start, 1, feature).squeeze(-2)
            for value, (_, feature) in zip(values, self.program.outputs, strict=True)
        ]


def _spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def condensed_pairs(places: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The row and column at these places among the condensed pairs of `count` samples."""
    rows = torch.arange(count, device=places.device)
    starts = rows * (2 * count - rows - 1) // 2
    found = torch.searchsorted(starts, places, right=True) - 1
    return found, places - starts[found] + found + 1


def run(
    text: str,
    tensors: Sequence[Tensor],
    numbers: Sequence[float],
    dtype: torch.dtype,
    k: int,
    chunk_size: int,
) -> list[Tensor]:
    program = parse(text)
    call = _Call(program, [tensor.detach() for tensor in tensors], numbers, dtype, chunk_size)
    shapes = [shape for shape, _ in results(program, call.sizes, dtype, k)]
    with torch.autocast(call.device.type, enabled=False):
        return _CONSUMERS[program.reduction](call, shapes)


def _zeros(call: _Call, shapes: Shapes) -> tuple[list[Tensor], list[Tensor]]:
    """Totals, and views of them that all have a feature axis."""
    # Apple's GPUs have no float64.
    wide = call.program.keep != PAIR and call.program.pairs != "rows" and call.device.type != "mps"
    totals = [
        torch.zeros(shape, dtype=torch.float64 if wide else call.dtype, device=call.device)
        for shape in shapes
    ]
    outputs = zip(totals, call.program.outputs, strict=True)
    return totals, [total.unsqueeze(-1) if feature is None else total for total, (_, feature) in outputs]


def _sum(call: _Call, shapes: Shapes) -> list[Tensor]:
    totals, views = _zeros(call, shapes)
    (_add_flat if call.program.flat_pairs else _add_grid)(call, views)
    return [total.to(call.dtype) for total in totals]


def _count(call: _Call, shapes: Shapes) -> list[Tensor]:
    counts = torch.zeros(shapes[0], dtype=torch.int64, device=call.device)
    for rows, _, (holds,) in call.grid_tiles():
        counts[..., rows] += holds.count_nonzero((-2, -1))
    return [counts]


def _exponential(call: _Call, shapes: Shapes) -> list[Tensor]:
    totals, (largest, *sums) = _zeros(call, shapes)
    largest.fill_(-math.inf)
    for rows, _, (logits, *terms) in call.grid_tiles():
        before = largest[..., rows, :]
        after = torch.maximum(before, logits.amax(-2))
        shift = after.nan_to_num(0, 0, 0)
        weights = (logits - shift.to(call.dtype).unsqueeze(-2)).exp()
        for total, term in zip(sums, terms, strict=True):
            total[..., rows, :] = total[..., rows, :] * (before - shift).exp() + (weights * term).sum(-2)
        before.copy_(after)
    largest.nan_to_num_(0, 0, 0)
    return [total.to(call.dtype) for total in totals]


def _collect(call: _Call, shapes: Shapes) -> list[Tensor]:
    values = torch.zeros(shapes[0], dtype=call.dtype, device=call.device)
    indices = torch.zeros(shapes[0], dtype=torch.int64, device=call.device)
    cursors = call.tensors[-1].expand(*call.sizes.batch, -1).clone()
    for rows, columns, tiles in call.grid_tiles():
        entries, eligible = tiles[0].squeeze(-1), tiles[1].squeeze(-1) != 0
        slots = cursors[..., rows, None] + eligible.cumsum(-1) - 1
        cursors[..., rows] += eligible.sum(-1)
        eligible &= (slots >= 0) & (slots < len(values))
        values[slots[eligible]] = entries[eligible]
        indices[slots[eligible]] = call.arange(columns).expand_as(slots)[eligible]
    return [values, indices]


def _add_grid(call: _Call, totals: list[Tensor]) -> None:
    keep = call.program.keep
    for rows, columns, values in call.grid_tiles():
        for total, value in zip(totals, values, strict=True):
            if keep != PAIR:
                total[..., rows if keep == ROW else columns, :] += value.sum(-2 if keep == ROW else -3)
            elif call.program.pairs == "symmetric":
                upper = (call.arange(rows)[:, None] <= call.arange(columns))[..., None]
                for half in (total, total.transpose(-2, -3)):
                    half[..., rows, columns, :] = torch.where(upper, value, half[..., rows, columns, :])
            else:
                total[..., rows, columns, :] = value


def _add_flat(call: _Call, totals: list[Tensor]) -> None:
    for span, at, values in call.flat_tiles():
        for total, value in zip(totals, values, strict=True):
            if call.program.keep == PAIR:
                total[..., span, :] = value
            else:
                total.scatter_add_(-2, at[call.program.keep].expand_as(value), value.to(total.dtype))


def merge_best(best: Sequence[Tensor], later: Sequence[Tensor], largest: bool) -> list[Tensor]:
    """Add the values and indices of `later`, whose indices are higher, to `best`. Index -1 is no entry."""
    values, indices = (torch.cat(pair, -1) for pair in zip(best, later, strict=True))
    order = values.argsort(dim=-1, descending=largest, stable=True)
    filled_first = (indices.gather(-1, order) < 0).argsort(dim=-1, stable=True)
    order = order.gather(-1, filled_first[..., : best[0].shape[-1]])
    return [values.gather(-1, order), indices.gather(-1, order)]


def _select(call: _Call, shapes: Shapes) -> list[Tensor]:
    shape, largest = shapes[0], call.program.reduction == "largest"
    absent = -math.inf if largest else math.inf
    values = torch.full(shape, absent, dtype=call.dtype, device=call.device)
    indices = torch.full(shape, -1, device=call.device)
    for rows, columns, tiles in call.grid_tiles():
        entries, eligible = (tile.squeeze(-1) for tile in tiles)
        later = (
            torch.where(eligible != 0, entries, absent),
            torch.where(eligible != 0, call.arange(columns), -1),
        )
        best = values[..., rows, :], indices[..., rows, :]
        values[..., rows, :], indices[..., rows, :] = merge_best(best, later, largest)
    return [values, indices]


_CONSUMERS = {
    "sum": _sum,
    "count": _count,
    "exponential": _exponential,
    "smallest": _select,
    "largest": _select,
    "collect": _collect,
}
