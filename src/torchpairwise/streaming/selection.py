"""The entries that a consumer reduces, and the streamed passes from which every consumer is built."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..dispatch.replay import step
from ..formula.graph import ROW, UNIFORM
from ..formula.program import Reduction
from . import merging, programs, terms
from .expression import Expression, cast
from .inputs import as_integer

# The gradients of a column's copies add up in its own dtype, which from float32 up is accurate for this many.
MOST_COPIES = 128
# Copying pays only if it spares backward this many columns.
FEWEST_SPARED = 512


class Selection(NamedTuple):
    """The `eligible` ones of `entries`, in each row or, if `whole`, in all rows together.

    Results are `[..., N]` or `[...]`, in the arithmetic's dtype.
    """

    entries: Expression
    eligible: Expression | None = None
    whole: bool = False

    def of(self, entries: Expression) -> Selection:
        return Selection(entries, self.eligible, self.whole)

    def where(self, condition: Expression | None) -> Selection:
        return Selection(self.entries, terms.both(self.eligible, condition), self.whole)

    def by_row(self) -> Selection:
        return Selection(self.entries, self.eligible)

    def transposed(self) -> Selection:
        eligible = None if self.eligible is None else self.eligible.transposed()
        return Selection(self.entries.transposed(), eligible, self.whole)

    def restricted(self, rows: Tensor) -> Selection:
        return self._cut(lambda expression: expression.restricted(rows, None))

    def item(self, index: tuple[int, ...]) -> Selection:
        return self._cut(lambda expression: expression.item(self.entries.shape[:-2], index))

    def _cut(self, cut: Callable[[Expression], Expression]) -> Selection:
        if self.eligible is None:
            return Selection(cut(self.entries))
        # Cut together, the two still share their operands.
        both = cut(terms.join(self.entries, self.eligible))
        return Selection(terms.output(both, 0), terms.output(both, 1).with_dtype(torch.bool))

    def spread(self, result: Tensor) -> Expression:
        """An earlier result as a term, which gives each entry that of its own row or matrix."""
        return terms.tensor(result, UNIFORM if self.whole else ROW)

    def masked(self, term: Expression | float, otherwise: float) -> Expression | float:
        if self.eligible is None:
            return term
        return terms.apply("where", self.eligible, term, terms.constant(otherwise))

    def run(
        self, reduction: Reduction, *outputs: Expression | float, k: int = 0, slots: Tensor | None = None
    ) -> list[Tensor]:
        """One pass. The first output spans the matrix."""
        joined = terms.join(*outputs)
        return joined.run(programs.consumer(joined.text, reduction), [] if slots is None else [slots], k)

    def sums(self, *summands: Expression | float) -> list[Tensor]:
        """The sum of each term. The first spans the matrix."""
        sums = self.run("sum", *[self.masked(term, 0) for term in summands])
        return [step(Tensor.sum, total, -1) for total in sums] if self.whole else sums

    def counts(self) -> Tensor:
        """How many entries are eligible."""
        eligible = terms.constant(True) if self.eligible is None else self.eligible
        # A condition on the entries has their operands already. Any other needs only their shape.
        has_them = all(any(x is y for y in eligible.operands) for x in self.entries.operands)
        (counts,) = self.run("count", (terms.first if has_them else terms.spanning)(eligible, self.entries))
        return step(Tensor.sum, counts, -1) if self.whole else counts

    def exponentials(self, *factors: Expression) -> list[Tensor]:
        """A shift, the sum of `exp(entry - shift)`, and the sum of that times each factor."""
        results = self.run("exponential", self.masked(self.entries, -math.inf), 1, *factors)
        return merging.pool_exponentials(results, results[0].ndim - 1) if self.whole else results

    def best(self, k: int, largest: bool) -> tuple[Tensor, Tensor]:
        """The `k` smallest or largest entries in each row and their columns, or -1 for an empty slot."""
        k, columns = as_integer(k, "k"), self.entries.shape[-1]
        if not 0 <= k <= columns:
            raise ValueError(f"k must be between 0 and the number of candidates, {columns}; got {k}")
        eligible = 1 if self.eligible is None else self.eligible
        with torch.no_grad():
            found = self.run("largest" if largest else "smallest", self.entries, eligible, k=max(k, 1))
        values, indices = found if k else [part[..., :0] for part in found]
        return self.found_in_rows(indices, values), indices

    def found_in_rows(self, columns: Tensor, values: Tensor) -> Tensor:
        """The `values [..., N, k]` that a search found at `columns`, with those entries' derivatives."""
        if not self.entries.is_differentiated():
            return values
        entries, (owners, listed, known) = self.entries, step(_listed, columns, values)
        if _are_few(columns, entries):
            chosen, listed = step(_renumbered, listed)
            entries = entries.restricted(None, chosen)
        found = step(Tensor.reshape_as, entries.at(owners, listed, known), values)
        return found if self.eligible is None else step(_unless_empty, found, columns, values)


def _listed(columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The row, column and value of each of a search's slots."""
    rows, k = columns.shape[-2:]
    owners = torch.arange(rows, device=columns.device).as_strided((rows, k), (1, 0))
    return owners.flatten(), columns.flatten(-2), values.flatten(-2)


def _are_few(columns: Tensor, entries: Expression) -> bool:
    """Whether to copy the columns that were found, so that backward does no work for the others."""
    return (
        columns.is_cpu
        and not torch.compiler.is_compiling()
        and math.prod(columns.shape[:-1]) <= MOST_COPIES
        and entries.shape[-1] >= 8 * columns.numel() + FEWEST_SPARED
        and all(isinstance(x, Tensor) and x.dtype.itemsize != 2 for x in entries.operands)
    )


def _renumbered(columns: Tensor) -> tuple[Tensor, Tensor]:
    """A column to copy for each listed pair, and the pair's column among the copies."""
    places = torch.arange(columns.shape[-1], device=columns.device)
    return columns.clamp(min=0), torch.where(columns < 0, columns, places)


def _unless_empty(found: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    return torch.where(columns < 0, values, found)


def as_dtype(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Results in the dtype that users get. An infinity becomes the most extreme integer or bool."""
    if dtype.is_floating_point or not values.is_floating_point():
        return cast(values, dtype)
    if dtype == torch.bool:
        return values > 0
    limits, whole = torch.iinfo(dtype), values.nan_to_num(0, 0, 0).round().to(dtype)
    return whole.masked_fill(values == math.inf, limits.max).masked_fill(values == -math.inf, limits.min)
