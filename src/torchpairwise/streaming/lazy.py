"""The lazy matrix that users hold."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import programs
from .expression import Expression
from .inputs import as_tensor

Dims = int | Sequence[int] | None


class LazyPairwise:
    """A matrix `[..., N, M]` whose entries are computed when they are needed and never stored.

    It holds references to its inputs and caches nothing. Make one with `torchpairwise.lazy`.
    """

    # Makes NumPy leave `array @ lazy` to us.
    __array_ufunc__ = None

    def __init__(self, expression: Expression, shape: Sequence[int], device: torch.device) -> None:
        self.expression, self.shape, self.device = expression, torch.Size(shape), device

    def __repr__(self) -> str:
        return f"LazyPairwise(shape={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"

    @property
    def dtype(self) -> torch.dtype:
        return self.expression.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    @property
    def mT(self) -> LazyPairwise:
        """The transposed entries. The metric still takes its samples in the same order."""
        *batch, rows, columns = self.shape
        return LazyPairwise(self.expression.transposed(), (*batch, columns, rows), self.device)

    T = mT

    def to_dense(self) -> Tensor:
        """Every entry, as a tensor."""
        return self.expression.stored()

    def matmul(self, values: Any) -> Tensor:
        """The product with a vector `[M]` or with matrices `[..., M, Q]`."""
        values = as_tensor(values, "values")
        if values.ndim == 0 or values.shape[max(values.ndim - 2, 0)] != self.shape[-1]:
            length = self.shape[-1]
            raise ValueError(f"values must be [{length}] or [..., {length}, Q], got {list(values.shape)}")
        if values.device != self.device:
            raise ValueError(
                f"values is on {values.device} but the matrix is on {self.device}; move one of them"
            )
        dtype = torch.promote_types(self.dtype, values.dtype)
        expression = Expression(*self.expression[:3], dtype, *self.expression[4:])
        return expression.run(programs.product(expression.text, values.ndim > 1), [values])[0].to(dtype)

    __matmul__ = matmul

    def __rmatmul__(self, values: Any) -> Tensor:
        values = as_tensor(values, "values")
        return self.mT.matmul(values) if values.ndim < 2 else self.mT.matmul(values.mT).mT

    def sum(self, dim: Dims = None, *, keepdim: bool = False, exclude_self: bool = False) -> Tensor:
        """The sum over the rows (-2), the columns (-1) or both (None). `exclude_self` skips the diagonal."""
        dims = self._pair_dims(dim, exclude_self)
        # The longer side is kept until last, since it fills the vector lanes better.
        by_column = dims == [-2] or (len(dims) == 2 and self.shape[-1] > self.shape[-2])
        expression = self.expression.transposed() if by_column else self.expression
        (sums,) = expression.run(programs.row_sums(expression.text, exclude_self))
        sums = sums.sum(-1) if len(dims) == 2 else sums
        for reduced in reversed(dims) if keepdim else ():
            sums = sums.unsqueeze(reduced)
        return sums.to(self.dtype)

    def topk(
        self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, *, exclude_self: bool = False
    ) -> Any:
        """The `k` largest or smallest entries along `dim`, as `(values, indices)`, always in order.

        Ties go to the lower index, and NaN ranks as the largest value. A slot that `exclude_self` leaves
        empty has index -1 and an infinite value.
        """
        along_rows = self._pair_dims(operator.index(dim), exclude_self) == [-2]
        matrix = self.mT if along_rows else self
        values, indices = best_in_rows(matrix, k, "largest" if largest else "smallest", exclude_self)
        return torch.return_types.topk((values.mT, indices.mT) if along_rows else (values, indices))

    def _pair_dims(self, dim: Dims, exclude_self: bool) -> list[int]:
        given = [dim] if isinstance(dim, int) else list(dim or (-2, -1))
        dims = sorted({d - self.ndim if d >= 0 else d for d in given})
        if len(dims) != len(given) or any(d not in (-2, -1) for d in dims):
            raise ValueError(f"dim must be -2 (rows), -1 (columns) or both, once each; got {dim}")
        check_square(self, exclude_self)
        return dims


def check_square(matrix: LazyPairwise, exclude_self: bool) -> None:
    if exclude_self and matrix.shape[-2] != matrix.shape[-1]:
        raise ValueError(f"exclude_self needs as many rows as columns, got shape {list(matrix.shape)}")


def best_in_rows(matrix: LazyPairwise, k: int, order: str, exclude_self: bool) -> tuple[Tensor, Tensor]:
    """The `order` is "smallest", "largest", or "most similar", which is the largest with NaN last."""
    if isinstance(k, bool) or not hasattr(k, "__index__"):
        raise TypeError(f"k must be an integer, got {k!r}")
    k, expression, (*batch, rows, columns) = operator.index(k), matrix.expression, matrix.shape
    if not 0 <= k <= columns:
        raise ValueError(f"k must be between 0 and the number of candidates, {columns}; got {k}")
    negated = order == "most similar"
    text = programs.best(
        expression.text, "largest" if order == "largest" else "smallest", exclude_self, negated
    )
    with torch.no_grad():
        values, indices = (found[..., :k] for found in expression.run(text, k=max(k, 1)))
    values = 0 - values if negated else values
    if expression.is_differentiated():
        # The search has no derivative of its own: the entries that it found have.
        owners = torch.arange(rows, device=matrix.device)[:, None].expand(rows, k).flatten()
        found = expression.at(owners, indices.flatten(-2), values.flatten(-2))
        values = torch.where(indices < 0, values, found.reshape(*batch, rows, k))
    return values.to(matrix.dtype), indices
