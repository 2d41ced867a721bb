"""Rows and columns that have moved carry their original indices, in parts that float32 holds exactly."""

from __future__ import annotations

from torch import Tensor

from ..formula.graph import Node

_LOW_BITS = 2**20 - 1


def in_two_parts(indices: Tensor) -> list[Tensor]:
    return [(indices & ~_LOW_BITS).float(), (indices & _LOW_BITS).float()]


def offset_between(row_high: Node, row_low: Node, column_high: Node, column_low: Node) -> Node:
    """From the parts of a row's index and of a column's."""
    return (column_high - row_high) + (column_low - row_low)
