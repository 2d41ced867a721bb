"""A stored matrix as a linear map."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..streaming.linear import LinearMap

# A band converted to float64 stays in the cache.
BAND_ENTRIES = 2**17


def bands(matrix: Tensor, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
    """The matrix in `dtype`, a few rows at a time. A band may be overwritten by the next."""
    rows = matrix.shape[-2]
    step = max(BAND_ENTRIES * rows // max(matrix.numel(), 1), 64)
    if matrix.dtype == dtype or rows <= step:
        yield slice(None), matrix.to(dtype)
        return
    # A new tensor for each band fragments the heap until it is as large as a whole copy.
    buffer = None if torch.is_grad_enabled() else torch.empty_like(matrix[..., :step, :], dtype=dtype)
    for start in range(0, rows, step):
        band = matrix[..., start : start + step, :]
        converted = band.to(dtype) if buffer is None else buffer[..., : band.shape[-2], :].copy_(band)
        yield slice(start, start + step), converted


class Dense(LinearMap):
    def __init__(self, matrix: Tensor) -> None:
        super().__init__([matrix], matrix.shape)
        self.matrix = matrix

    def times(self, values: Tensor) -> Tensor:
        # Autocast would lower the precision. BLAS is faster with the thin factor on the left.
        with torch.autocast(self.device.type, enabled=False):
            return torch.cat([values.mT @ band.mT for _, band in bands(self.matrix, values.dtype)], -1).mT

    def transposed_times(self, values: Tensor) -> Any:
        with torch.autocast(self.device.type, enabled=False):
            return sum(values[..., rows, :].mT @ band for rows, band in bands(self.matrix, values.dtype)).mT  # type: ignore[union-attr]

    def diagonal(self) -> Tensor:
        return self.matrix.diagonal(dim1=-2, dim2=-1)

    def to_dense(self) -> Tensor:
        return self.matrix
