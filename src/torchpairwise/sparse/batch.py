"""A batch of sparse matrices, held as one block-diagonal matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..streaming.inputs import as_tensor
from .pattern import Pattern


def item_numbers(batch: Sequence[int], broadcast: Sequence[int], device: torch.device) -> Tensor:
    """For each item of the `broadcast` batch, the item of `batch` that serves it."""
    return torch.arange(math.prod(batch), device=device).view(tuple(batch)).expand(tuple(broadcast)).flatten()


class SparseBatch:
    """Sparse matrices `[..., N, M]`, checked and laid out once. Make one with `torchpairwise.sparse.stack`.

    `values` holds the stored entries of all members, by member, then row, then column.
    """

    def __init__(self, pattern: Pattern, values: Tensor, shape: Sequence[int]) -> None:
        self.pattern, self._values, self.shape = pattern, values, torch.Size(shape)

    def __repr__(self) -> str:
        return f"SparseBatch(shape={list(self.shape)}, entries={len(self.values)}, dtype={self.dtype})"

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def mT(self) -> SparseBatch:
        """Each member transposed."""
        pattern, order = self.pattern.transposed
        *batch, height, width = self.shape
        return SparseBatch(pattern, self.values.index_select(0, order), (*batch, width, height))

    def with_values(self, values: Tensor) -> SparseBatch:
        """The same pattern with other entries, such as learned edge weights. Nothing is prepared again."""
        values = as_tensor(values, "values")
        if values.shape != self.values.shape or values.device != self.device:
            raise ValueError(
                f"values must be [{len(self.values)}] on {self.device}, one for each stored entry; got "
                f"{list(values.shape)} on {values.device}"
            )
        return SparseBatch(self.pattern, values, self.shape)

    def to(self, device: torch.device | str) -> SparseBatch:
        """On another device."""
        device, (starts, columns) = torch.device(device), (self.pattern.starts, self.pattern.columns)
        pattern = Pattern(starts.to(device), columns.to(device), self.pattern.width)
        return SparseBatch(pattern, self.values.to(device), self.shape)

    def indices(self) -> Tensor:
        """The coordinates `[len(shape), entries]` of `values`."""
        rest, coordinates = self.pattern.rows, [self.pattern.columns % max(self.shape[-1], 1)]
        for length in reversed(self.shape[:-1]):
            coordinates.append(rest % max(length, 1))
            rest = rest // max(length, 1)
        return torch.stack(coordinates[::-1])

    def to_sparse_coo(self) -> Tensor:
        """As one coalesced COO tensor."""
        return torch.sparse_coo_tensor(
            self.indices(), self.values, self.shape, is_coalesced=True, check_invariants=False
        )

    def to_dense(self) -> Tensor:
        return self.values.new_zeros(self.shape).index_put(tuple(self.indices()), self.values)

    def facing(self, batch: Sequence[int]) -> Pattern:
        """The pattern whose columns are the rows of matrices with this `batch`, which broadcasts to ours."""
        pattern, width = self.pattern, self.shape[-1]
        if math.prod(batch) * width == pattern.width:
            return pattern
        partners = item_numbers(batch, self.shape[:-2], self.device)[pattern.columns // max(width, 1)]
        return Pattern(
            pattern.starts, partners * width + pattern.columns % max(width, 1), math.prod(batch) * width
        )

    def expanded(self, batch: Sequence[int]) -> SparseBatch:
        """With the members repeated to fill a `batch` that ours broadcasts to."""
        (height, width), items = self.shape[-2:], math.prod(batch)
        if items == math.prod(self.shape[:-2]):
            return SparseBatch(self.pattern, self.values, (*batch, height, width))
        firsts = item_numbers(self.shape[:-2], batch, self.device) * height
        sources = (firsts[:, None] + torch.arange(height, device=self.device)).flatten()
        rows, entries = self.pattern.entries_in(sources)
        columns = rows // max(height, 1) * width + self.pattern.columns[entries] % max(width, 1)
        pattern = Pattern.of_sorted(rows, columns, items * height, items * width)
        return SparseBatch(pattern, self.values[entries], (*batch, height, width))
