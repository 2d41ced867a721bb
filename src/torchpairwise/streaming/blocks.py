"""A tile function that takes whole blocks of samples, and the dense results that are put together from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..backends.progress import tracked
from ..formula.program import broadcast_batches
from .tiles import TileFunction, recomputed


@dataclass(frozen=True)
class BlockFunction(TileFunction):
    """Its function takes samples `[..., F]` and `[..., G]` of one rank, whose leading axes broadcast."""

    elements: int  # of the temporaries for one pair; 0 for an exact function that has none
    most_pairs: int  # in one call, over the whole batch
    symmetric: bool
    compiled: bool = False  # a kernel that works in tiles of its own

    @property
    def mT(self) -> TileFunction:
        def swapped(b: Tensor, a: Tensor) -> Tensor:
            # The function may know a grid by its shape, so the rows stay its first axis.
            if a.ndim < 3:
                return self.function(a, b)
            return self.function(a.transpose(-3, -2), b.transpose(-3, -2)).mT

        return replace(self, function=swapped, x1=self.x2, x2=self.x1)

    @property
    def tile_pairs(self) -> int:
        return max(self.most_pairs // max(math.prod(self.shape[:-2]), 1), 1)

    def within(self, side: int | None) -> BlockFunction:
        """With no tile that is a tensor larger than `side` by `side`."""
        if not side or self.compiled:
            return self
        return replace(self, most_pairs=min(self.most_pairs, side**2 * math.prod(self.shape[:-2])))

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        shape = broadcast_batches([a.shape[:-1], b.shape[:-1]])
        if 0 in shape:
            return a.sum(-1) + b.sum(-1)
        return self.function(*(x[(None,) * (len(shape) + 1 - x.ndim)] for x in (a, b)))

    def _call(self, keeps_little: bool) -> Callable[[Tensor, Tensor], Tensor]:
        if keeps_little or not (self.x1.requires_grad or self.x2.requires_grad):
            return self.paired
        return lambda a, b: recomputed(self.paired, a, b)

    # These cut the samples by `split`. The gradient of each slice would be as large as the whole.

    def dense(self) -> Tensor:
        """Every entry. A symmetric function of one collection computes each pair once."""
        *_, rows, columns = self.shape
        if self.elements == 0:
            return self.tile(slice(None), slice(None))
        if self.symmetric and self.x1 is self.x2 and rows:
            bands = self._upper_bands()
            return torch.cat(
                [
                    torch.cat([*(bands[j][i - j].mT for j in range(i)), *band], -1)
                    for i, band in enumerate(bands)
                ],
                -2,
            )
        width = max(math.isqrt(self.tile_pairs), self.tile_pairs // max(rows, 1))
        height = max(self.tile_pairs // min(width, max(columns, 1)), 1)
        call, strips = (
            self._call(rows * columns <= self.tile_pairs),
            self.x2[..., None, :, :].split(width, -2),
        )
        bands = self.x1[..., None, :].split(height, -3)
        return torch.cat([torch.cat([call(a, b) for b in strips], -1) for a in tracked(bands)], -2)

    def matched(self) -> Tensor:
        """The diagonal of a square matrix."""
        in_proportion = self.elements <= 4 * (self.x1.shape[-1] + self.x2.shape[-1])
        call = self._call(in_proportion or self.shape[-1] <= self.tile_pairs)
        return torch.cat(list(map(call, *(x.split(self.tile_pairs, -2) for x in (self.x1, self.x2)))), -1)

    def condensed(self) -> Tensor:
        """The entries above the diagonal, in row order."""
        parts = []
        for band in self._upper_bands():
            entries = torch.cat(band, -1)
            rows, columns = torch.triu_indices(entries.shape[-2], entries.shape[-1], 1, device=self.device)
            parts.append(entries[..., rows, columns])
        return torch.cat(parts, -1)

    def _upper_bands(self) -> list[list[Tensor]]:
        """For each band of rows, its blocks from the diagonal on."""
        blocks = self.x1.split(math.isqrt(self.tile_pairs), -2)
        call = self._call(len(blocks) == 1)

        def on_diagonal(x: Tensor) -> Tensor:
            if self.elements == 0:
                return call(x[..., None, :], x[..., None, :, :])
            count = x.shape[-2]
            rows, columns = torch.triu_indices(count, count, device=self.device)
            order, places = torch.arange(len(rows), device=self.device), rows.new_empty(count, count)
            places = places.index_put((rows, columns), order).index_put((columns, rows), order)
            return call(x.index_select(-2, rows), x.index_select(-2, columns))[..., places]

        return [
            [on_diagonal(a), *(call(a[..., None, :], b[..., None, :, :]) for b in blocks[place + 1 :])]
            for place, a in enumerate(tracked(blocks))
        ]


def as_grid(a: Tensor, b: Tensor, rank: int) -> tuple[Tensor, Tensor] | None:
    """Samples `[..., N, 1, *sample]` and `[..., 1, M, *sample]` without the 1, or None for other shapes."""
    if a.ndim < rank + 2 or a.shape[-1 - rank] != 1 or b.shape[-2 - rank] != 1:
        return None
    return a.squeeze(-1 - rank), b.squeeze(-2 - rank)
