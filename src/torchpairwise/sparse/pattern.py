"""Where the entries of a 2-D sparse matrix lie. Every index in a pattern is known to be in range."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import backends
from ..backends.cpu.sparse import csr
from .eager import kept


def is_compiled(tensor: Tensor, backend: str | None = None) -> bool:
    """Whether our kernels serve this tensor. If not, PyTorch's operations do."""
    return tensor.is_cpu and (backend or backends.choice.name) != "reference"


def starts_of(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))


def runs(costs: Tensor, limit: int) -> Iterator[slice]:
    """Cuts items into runs that cost at most `limit`, or hold one item. No items make one empty run."""
    totals, start = starts_of(costs), 0
    while True:
        stop = int(torch.searchsorted(totals, totals[start] + limit, right=True)) - 1
        stop = min(max(stop, start + 1), len(costs))
        yield slice(start, stop)
        if (start := stop) == len(costs):
            return


@dataclass(frozen=True, eq=False)
class Pattern:
    """Compressed rows, whose columns increase. Both tensors are int64, and nobody else can write to them."""

    starts: Tensor
    columns: Tensor
    width: int

    @staticmethod
    def of_sorted(rows: Tensor, columns: Tensor, height: int, width: int) -> Pattern:
        return Pattern(torch._convert_indices_from_coo_to_csr(rows, height), columns, width)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @kept
    def lengths(self) -> Tensor:
        return self.starts.diff()

    @kept
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.columns))

    def entries_in(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For each entry of these rows in turn, its row's place in `rows`, and the entry."""
        lengths = self.lengths[rows]
        places = torch.repeat_interleave(lengths)
        shifts = self.starts[rows] - starts_of(lengths)[:-1]
        return places, torch.arange(len(places), device=rows.device) + shifts[places]

    def by_column(self, rows: Tensor | None = None) -> tuple[Pattern, Tensor]:
        """The transpose of some rows or of all, and which of our entries each of its entries is."""
        count = len(self.columns) if rows is None else int(self.lengths[rows].sum())
        rows = torch.arange(self.height, device=self.starts.device) if rows is None else rows
        if is_compiled(rows):
            starts, (places, entries) = csr.transposed(self.starts, self.columns, self.width, rows, count)
            return Pattern(starts, places, len(rows)), entries
        places, entries = self.entries_in(rows)
        columns, order = self.columns[entries].sort(stable=True)
        return Pattern.of_sorted(columns, places[order], self.width, len(rows)), entries[order]

    @kept
    def transposed(self) -> tuple[Pattern, Tensor]:
        return self.by_column()

    def is_in_order(self) -> bool:
        """Whether the columns do increase, which only a pattern fresh from a user may fail."""
        rises = self.columns.new_empty(len(self.columns) + 1)
        torch.sub(self.columns[1:], self.columns[:-1], out=rises[1:-1])
        return bool(rises.index_fill_(0, self.starts, 1).min() > 0)


def stable_order(keys: Tensor, limit: int) -> Tensor:
    """`argsort` of keys from 0 to below `limit`."""
    if limit > 4 * len(keys):
        return keys.argsort(stable=True)
    return Pattern(keys.new_tensor([0, len(keys)]), keys, limit).transposed[1]


def summed(rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int) -> tuple[Pattern, Tensor]:
    """The matrix of entries that come in any order, with repeated ones added up."""
    if len(rows) < 2 or rows.diff().min() >= 0:
        pattern = Pattern.of_sorted(rows, columns, height, width)
        if pattern.is_in_order():
            return pattern, values
    order = stable_order(columns, width)
    order = order.index_select(0, stable_order(rows.index_select(0, order), height))
    rows, columns, values = (tensor.index_select(0, order) for tensor in (rows, columns, values))
    pattern = Pattern.of_sorted(rows, columns, height, width)
    if pattern.is_in_order():
        return pattern, values
    is_first = torch.nn.functional.pad(
        (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1]), (1, 0), value=1
    )
    firsts = is_first.nonzero()[:, 0]
    pattern = Pattern.of_sorted(rows.index_select(0, firsts), columns.index_select(0, firsts), height, width)
    return pattern, values.new_zeros(len(firsts)).index_add(0, is_first.cumsum(0) - 1, values)
