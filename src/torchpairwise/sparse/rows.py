"""A metric between sparse rows as a pair operand, so that every consumer of a lazy matrix works on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .. import backends
from ..backends import Settings
from ..backends.cpu.sparse import merged
from ..dispatch import is_differentiated, is_plain
from ..formula.graph import COLUMN, PAIR, ROW, Node
from ..formula.program import broadcast_batches, measure, parse
from ..streaming import programs
from ..streaming.expression import Expression
from ..streaming.tiles import TILE_ELEMENTS, TileFunction, evaluate_in_tiles
from . import compiled, portable
from .batch import SparseBatch
from .decomposition import decomposed
from .eager import eager
from .metric import Pass, SparseMetric
from .pattern import Pattern

# With more features than this for each stored entry, those that nobody stores are dropped.
MOST_FEATURES_PER_ENTRY = 16
# A band of tiles fills the vector lanes with its rows.
FEWEST_ROWS = 16
# A sweep numbers its columns in 32 bits.
MOST_COLUMNS = 2**30


class Blocks:
    """Computes blocks of entries during one pass, which prepares each side once."""

    def __init__(self, metric: SparseMetric, backend: str, dtype: torch.dtype | None = None) -> None:
        self.run = Pass(metric, backend)
        self.dtype = dtype or self.run.wide
        self.sides: dict[Node, Tensor] = {}
        for axis in merged.SIDES:
            if self.run.is_compiled:
                self.sides |= merged.side_values(self.run.formula, axis, self.run.arguments, self.dtype)
            else:
                self.sides |= portable.side_values(self.run, axis)
        self._latest: tuple[Tensor, bool, Any] | None = None

    def by_feature(self, columns: Tensor, for_search: bool = False) -> Any:
        """Bands of rows, and the items of a batch, often face the same columns one after another."""
        if self._latest is None or not self._latest[0].equal(columns) or self._latest[1] != for_search:
            laid_out = (
                compiled.Columns(self.run, self.sides, columns, self.dtype, for_search)
                if self.run.is_compiled
                else self.run.patterns[COLUMN].by_column(columns)
            )
            self._latest = columns, for_search, laid_out
        return self._latest[2]

    def __call__(self, rows: Tensor, columns: Tensor) -> Tensor:
        if self.run.is_compiled:
            return compiled.swept(self.run, rows, self.by_feature(columns), self.dtype)[0]
        at = {ROW: rows, COLUMN: columns}
        return portable.block(self.run, self.sides, at, *self.by_feature(columns)).to(self.dtype)


@dataclass(frozen=True)
class SparseTiles(TileFunction):
    """`x1` and `x2` are `[..., N, 1]` and hold the numbers of rows, so they can be cut like dense samples."""

    function: SparseMetric  # type: ignore[assignment]
    blocks: Blocks | None = None  # during a pass

    @property
    def mT(self) -> TileFunction:
        return SparseTiles(self.function.transposed(), self.x2, self.x1)

    @property
    def requires_grad(self) -> bool:
        return any(tensor.requires_grad for tensor in self.function.tensors)

    def is_differentiated(self) -> bool:
        return is_differentiated(self.function.tensors)

    def detach(self) -> TileFunction:
        return replace(self, function=self.function.detached())

    @property
    def tile_pairs(self) -> int:
        pairs = max(TILE_ELEMENTS // max(math.prod(self.shape[:-2]), 1), FEWEST_ROWS * self.shape[-1])
        return min(pairs, MOST_COLUMNS)

    @property
    def least_width(self) -> int:
        return min(self.shape[-1], MOST_COLUMNS)

    @eager
    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = torch.broadcast_tensors(a[..., 0], b[..., 0])
        run, at = Pass(self.function, backends.choice.name), {ROW: a.flatten(), COLUMN: b.flatten()}
        if run.is_compiled:
            return merged.exact_entries(run.formula, at, run.arguments).view(a.shape)
        return portable.exact_entries(run, at).view(a.shape)

    @eager
    def tile(self, rows: slice, columns: slice) -> Tensor:
        blocks, batch = self.blocks or Blocks(self.function, backends.choice.name), self.shape[:-2]
        sides = self.x1[..., rows, 0], self.x2[..., columns, 0]
        shape = (*batch, *(side.shape[-1] for side in sides))
        if not batch:
            return blocks(*sides)
        if 0 in shape:
            return torch.zeros(shape, dtype=blocks.dtype, device=self.device)
        items = (side.expand(*batch, -1).reshape(-1, side.shape[-1]) for side in sides)
        return torch.stack(list(map(blocks, *items))).view(shape)

    @eager
    def evaluate(
        self, text: str, operands: Sequence[Any], numbers: Sequence[float], settings: Settings
    ) -> list[Tensor]:
        ready = [
            replace(x, blocks=Blocks(x.function, settings.backend, settings.dtype))
            if isinstance(x, SparseTiles)
            else x
            for x in operands
        ]
        blocks = next(x.blocks for x in ready if isinstance(x, SparseTiles) and x.blocks)
        consumer, others = compiled.consumer_of(text), [x for x in operands if isinstance(x, Tensor)]
        batch, rows, columns, *_ = measure(parse(text), [x.shape for x in operands])
        can_sweep = blocks.run.is_compiled and is_plain(others) and not is_differentiated(others)
        if consumer is None or not can_sweep or 0 in (*batch, rows) or max(rows, columns) > MOST_COLUMNS:
            return evaluate_in_tiles(text, ready, numbers, settings)

        def items(tensor: Tensor, rank: int) -> Tensor:
            own = tensor.shape[tensor.ndim - rank :]
            return tensor.expand((*batch, *own)).reshape(math.prod(batch), *own)

        outer = {
            place: (items(x, axes.bit_count()), axes)
            for place, (x, (axes, _)) in enumerate(zip(operands, programs.axes_of(text), strict=True))
            if axes != PAIR
        }
        counts = [settings.k] * math.prod(batch)
        if consumer.reduction == "collect":
            firsts = items(operands[-1], 1)[:, 0]
            counts = firsts.diff(append=firsts.new_tensor([settings.k])).tolist()
        results = []
        for item, (first, second) in enumerate(
            zip(items(self.x1[..., 0], 1), items(self.x2[..., 0], 1), strict=True)
        ):
            own = {place: (x[item], axes) for place, (x, axes) in outer.items()}
            laid_out = blocks.by_feature(second, consumer.reduction != "sum")
            results.append(
                compiled.swept(
                    blocks.run, first, laid_out, blocks.dtype, consumer, counts[item], own, numbers
                )
            )
        if not batch:
            return results[0]
        joined = [torch.cat(parts) for parts in zip(*results, strict=True)]
        return joined if consumer.reduction == "collect" else [x.unflatten(0, (*batch, rows)) for x in joined]


def _as_rows(batch: SparseBatch) -> Pattern:
    """The members one below the other."""
    pattern, width = batch.pattern, batch.shape[-1]
    return pattern if pattern.width == width else Pattern(pattern.starts, pattern.columns % width, width)


def sparse_tiles(dense: Expression, x1: SparseBatch, x2: SparseBatch) -> SparseTiles:
    """The entries of an expression whose two samples are replaced. Raises UnsuitedError for some."""
    decomposed(dense.text, False)
    broadcast_batches([tuple(x1.shape[:-2]), tuple(x2.shape[:-2])])
    patterns, features, kept = [_as_rows(x1), _as_rows(x2)], x1.shape[-1], None
    counts = [len(pattern.columns) for pattern in patterns]
    if features > MOST_FEATURES_PER_ENTRY * sum(counts):
        kept, renumbered = torch.cat([pattern.columns for pattern in patterns]).unique(return_inverse=True)
        parts = zip(patterns, renumbered.split(counts), strict=True)
        patterns = [Pattern(pattern.starts, columns, len(kept)) for pattern, columns in parts]
    spaces = enumerate(programs.axes_of(dense.text))
    metric = SparseMetric(
        dense.text,
        dict(zip(merged.SIDES, patterns, strict=True)),
        {ROW: x1.values, COLUMN: x2.values},
        {place: dense.operands[place] for place, (axes, _) in spaces if not axes},
        dense.numbers,
        features,
        kept,
        dense.dtype == torch.float64 and all((p.lengths > merged.LONGEST_SUM).any() for p in patterns),
    )
    rows, columns = (torch.arange(x.pattern.height, device=x.device).view(*x.shape[:-1], 1) for x in (x1, x2))
    return SparseTiles(metric, rows, columns)
