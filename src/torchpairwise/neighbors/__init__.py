"""Neighbour search on lazy matrices."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from ..streaming.lazy import LazyPairwise, best_in_rows, check_square


class Neighbors(NamedTuple):
    distances: Tensor
    indices: Tensor


def nearest(matrix: LazyPairwise, k: int, is_similarity: bool, exclude_self: bool) -> Neighbors:
    """The `k` nearest columns of each row, nearest first and NaN last."""
    check_square(matrix, exclude_self)
    return Neighbors(*best_in_rows(matrix, k, "most similar" if is_similarity else "smallest", exclude_self))
