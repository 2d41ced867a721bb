"""Streams over entries that only PyTorch can compute, such as those of a function that cannot be traced.

Each tile of them becomes an ordinary pair tensor of the same program. Backward computes the tile again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..backends import Settings
from ..backends.reference import merge_best
from ..dispatch import evaluate
from ..formula.graph import COLUMN, PAIR, ROW
from ..formula.program import broadcast_batches, measure, parse
from . import programs

# Pairs times features in a tile.
TILE_ELEMENTS = 2**20


@dataclass(frozen=True)
class TileFunction:
    """Stands for the pair tensor whose entry `(i, j)` is `function(x1[..., i, :], x2[..., j, :])`."""

    function: Callable[[Tensor, Tensor], Tensor]
    x1: Tensor
    x2: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        batch = broadcast_batches([self.x1.shape[:-2], self.x2.shape[:-2]])
        return (*batch, self.x1.shape[-2], self.x2.shape[-2])

    @property
    def mT(self) -> TileFunction:
        return TileFunction(lambda b, a: self.function(a, b), self.x2, self.x1)

    @property
    def tile_pairs(self) -> int:
        return max(TILE_ELEMENTS // max(math.prod(self.shape[:-2]) * self.x1.shape[-1], 1), 1)

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        """The function on matching samples `[..., D]`, which broadcast."""
        shape = broadcast_batches([a.shape[:-1], b.shape[:-1]])
        if 0 in shape:
            return (a.sum(-1) + b.sum(-1)).expand(shape)
        function = self.function
        for _ in shape:
            function = torch.vmap(function)
        entries = function(a.expand(*shape, -1), b.expand(*shape, -1))
        if entries.numel() != math.prod(shape):
            got = tuple(entries.shape[len(shape) :])
            raise ValueError(f"a metric must return one number for two samples, got shape {got}; reduce it")
        return entries.reshape(shape)

    def tile(self, rows: slice, columns: slice) -> Tensor:
        return self.paired(self.x1[..., rows, None, :], self.x2[..., None, columns, :])


def _recomputed(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function`, keeping nothing for backward. `torch.func` allows no such thing."""
    if torch.is_grad_enabled() and not torch._C._are_functorch_transforms_active():
        return checkpoint(function, *args, use_reentrant=False, preserve_rng_state=False)
    return function(*args)


def _spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, max(length, 1), step)]


def _rows_at(samples: Tensor, indices: Tensor) -> Tensor:
    batch = broadcast_batches([samples.shape[:-2], indices.shape[:-1]])
    return samples.expand(*batch, -1, -1).gather(-2, indices[..., None].expand(*batch, -1, samples.shape[-1]))


def gather(pairs: Tensor | TileFunction, rows: Tensor, columns: Tensor) -> Tensor:
    """The entries of a pair tensor at listed pairs. An index out of range reads some other entry."""
    if 0 in pairs.shape[-2:]:
        return rows.new_zeros(rows.shape, dtype=torch.float32)
    rows, columns = (
        index.clamp(0, size - 1) for index, size in zip((rows, columns), pairs.shape[-2:], strict=True)
    )
    if isinstance(pairs, Tensor):
        return _rows_at(pairs.flatten(-2)[..., None], rows * pairs.shape[-1] + columns)[..., 0]

    def some(span: slice) -> Tensor:
        return pairs.paired(_rows_at(pairs.x1, rows[..., span]), _rows_at(pairs.x2, columns[..., span]))

    return torch.cat([_recomputed(some, span) for span in _spans(rows.shape[-1], pairs.tile_pairs)], -1)


def evaluate_in_tiles(
    text: str, operands: Sequence[Any], numbers: Sequence[float], settings: Settings
) -> list[Tensor]:
    """Like `evaluate`, for a grid that keeps its pairs or its rows and has a TileFunction for an operand."""
    program = parse(text)
    sizes = measure(program, [operand.shape for operand in operands])
    pairs = settings.chunk_size**2 or min(x.tile_pairs for x in operands if isinstance(x, TileFunction))
    width = max(math.isqrt(pairs), pairs // max(sizes.rows, 1))
    shifted = programs.for_tiles(text, len(numbers))

    def tile(rows: slice, columns: slice) -> list[Tensor]:
        cut = []
        for operand, (axes, feature) in zip(operands, program.operands, strict=True):
            spans = [span for axis, span in ((ROW, rows), (COLUMN, columns)) if axes & axis]
            features = [slice(None)] * (feature is not None)
            cut.append(
                operand.tile(*spans)
                if isinstance(operand, TileFunction)
                else operand[(..., *spans, *features)]
            )
        return evaluate(shifted, cut, [*numbers, columns.start - rows.start], settings)

    def band(rows: slice) -> list[Tensor]:
        first, *others = _spans(sizes.columns, width)
        merged = _recomputed(tile, rows, first)
        if program.keep == PAIR:
            return [
                torch.cat(parts, -1)
                for parts in zip(merged, *(_recomputed(tile, rows, c) for c in others), strict=True)
            ]
        for columns in others:
            later = _recomputed(tile, rows, columns)
            if program.selects:
                later[1] = torch.where(later[1] < 0, -1, later[1] + columns.start)
                merged = merge_best(merged, later, program.reduction == "largest")
            else:
                merged = [total.double() + part for total, part in zip(merged, later, strict=True)]
        return merged if program.selects else [total.to(settings.dtype) for total in merged]

    bands = [band(rows) for rows in _spans(sizes.rows, max(pairs // min(width, max(sizes.columns, 1)), 1))]
    return [torch.cat(parts, len(sizes.batch)) for parts in zip(*bands, strict=True)]
