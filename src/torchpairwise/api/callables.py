"""Binds a user's function into an expression: compiled if the tracer can follow it, or else run in tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..formula.graph import COLUMN, ROW
from ..formula.program import broadcast_batches
from ..formula.tracer import Tape, UntraceableError
from ..streaming.expression import Expression
from ..streaming.inputs import exceeds_float32
from ..streaming.terms import of_tiles
from ..streaming.tiles import TileFunction, spans
from .arguments import check_vectors, result_dtype

# A user's function may be a network, whose activations are far larger than its samples.
_MOST_PAIRS = 2**14
# A function of blocks yields matching pairs only as the diagonals of blocks, here this wide.
_DIAGONAL_BLOCK = 16


@dataclass(frozen=True)
class SampleTiles(TileFunction):
    """A function of two samples, called on at most `most_pairs` pairs at once."""

    most_pairs: int | None = None

    @property
    def mT(self) -> TileFunction:
        return replace(self, function=lambda b, a: self.function(a, b), x1=self.x2, x2=self.x1)

    @property
    def tile_pairs(self) -> int:
        items = max(math.prod(self.shape[:-2]), 1)
        return max((self.most_pairs or min(super().tile_pairs * items, _MOST_PAIRS)) // items, 1)


@dataclass(frozen=True)
class BlockTiles(SampleTiles):
    """A function from `[n, D]` and `[m, D]` to `[n, m]`. It needs no vmap, and never sees a batch."""

    @property
    def mT(self) -> TileFunction:
        return replace(self, function=lambda b, a: self.function(a, b).mT, x1=self.x2, x2=self.x1)

    def _block(self, a: Tensor, b: Tensor) -> Tensor:
        entries = self.function(a, b)
        if entries.shape != (len(a), len(b)):
            raise ValueError(
                f"the function must return [n, m] for n and m samples, here {[len(a), len(b)]}, got "
                f"{list(entries.shape)}; for a function of two samples, use make_pairwise with form='scalar'"
            )
        return entries

    def tile(self, rows: slice, columns: slice) -> Tensor:
        a, b = self.x1[..., rows, :], self.x2[..., columns, :]
        batch = self.shape[:-2]
        if 0 in (*batch, a.shape[-2], b.shape[-2]):
            return a.sum(-1, keepdim=True) + b.sum(-1).unsqueeze(-2)
        items = (x.expand(*batch, -1, -1).reshape(-1, *x.shape[-2:]) for x in (a, b))
        return torch.stack(list(map(self._block, *items))).reshape(*batch, a.shape[-2], b.shape[-2])

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        shape = broadcast_batches([a.shape[:-1], b.shape[:-1]])
        if 0 in shape:
            return a.sum(-1) + b.sum(-1)
        a, b = (x.expand(*shape, -1).reshape(-1, x.shape[-1]) for x in (a, b))
        parts = spans(len(a), min(_DIAGONAL_BLOCK, math.isqrt(self.tile_pairs)))
        return torch.cat([self._block(a[part], b[part]).diagonal() for part in parts]).reshape(shape)


def traced(function: Callable[[Any, Any], Any], x1: Tensor, x2: Tensor, symmetric: bool) -> Expression | None:
    tape = Tape(x1.shape[-1])
    samples = [tape.operand(axis, True) for axis in (ROW, COLUMN)]
    if x1.dtype == x2.dtype == torch.bool:
        samples = [sample != 0 for sample in samples]
    try:
        entry = function(*samples)
        if entry is None:
            raise ValueError("a metric must return one number for two samples, got None")
    except (UntraceableError, TypeError, AttributeError, RuntimeError):
        # A function that is simply wrong raises again, more clearly, on real tensors.
        return None
    text = tape.program(entry, "symmetric" if symmetric else "grid")
    operands = (x1, x2, *tape.captured)
    dtype = result_dtype(operands)
    return Expression(text, operands, tuple(tape.numbers), dtype, None, 0, exceeds_float32(x1, x2))


def bind_function(function: Callable[..., Any], x1: Any, x2: Any, options: Mapping[str, Any]) -> Expression:
    x2 = x1 if x2 is None else x2
    if not (isinstance(x1, Tensor) and isinstance(x2, Tensor)):
        raise TypeError("a function of two samples takes no PackedBits; use .unpack()")
    check_vectors(x1.shape, x2.shape)
    given = {name: value for name, value in options.items() if value is not None}
    if (compiled := traced(lambda a, b: function(a, b, **given), x1, x2, False)) is not None:
        return compiled
    dtype = result_dtype([x1, x2])
    arithmetic = (
        torch.bool if x1.dtype == x2.dtype == torch.bool else torch.promote_types(dtype, torch.float32)
    )
    return of_tiles(
        SampleTiles(lambda a, b: function(a.to(arithmetic), b.to(arithmetic), **given), x1, x2), dtype
    )
