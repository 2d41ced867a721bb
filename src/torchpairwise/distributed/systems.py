"""A sharded matrix as a solver sees it: a small square map whose inner products span the ranks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from ..streaming.linear import LinearMap

if TYPE_CHECKING:
    from .sharded import ShardedPairwise


class ShardedSystem(LinearMap):
    """Never given to users, since its sums, entries and compositions would be those of one rank."""

    def __init__(self, matrix: ShardedPairwise, *operands: Tensor) -> None:
        super().__init__([matrix, *operands], matrix.local.shape)
        self.matrix = type(matrix)(matrix.layout, matrix.blocks._replace(operands=operands))
        self.dtype = matrix.dtype

    @property
    def requires_grad(self) -> bool:
        return self.matrix.requires_grad

    def times(self, values: Tensor) -> Any:
        return self.matrix.matmul(values)

    @property
    def mT(self) -> ShardedSystem:
        return self.matrix.mT.as_system()

    def column_inner(self, a: Tensor, b: Tensor) -> Tensor:
        return self.matrix.layout.ring.gather((a * b).sum(-2, keepdim=True)).sum(0)
