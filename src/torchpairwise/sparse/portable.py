"""Metrics on sparse rows from PyTorch's operations and the engine's: for gradients, and for any device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..backends.cpu.sparse.merged import SIDES, STORED, VALUE, named
from ..formula.graph import COLUMN, ROW, Node, offset, rewrite, where
from ..formula.intervals import all_of
from ..streaming.tiles import recomputed
from .metric import Pass
from .pattern import Pattern, runs

# How many entries, or products of two, are in memory at once.
MOST_ENTRIES = 2**19
# Shorter rows would each compile a kernel of their own.
_SHORTEST_PADDED = 8

_SAMPLE = {axis: named(f"sample {axis}", axis) for axis in SIDES}


def _with_samples(node: Node) -> Node:
    return rewrite([node], given={offset(): _SAMPLE[COLUMN] - _SAMPLE[ROW]})[0]


def _over_entries(
    run: Pass, outputs: Sequence[Node], pattern: Pattern, given: Mapping[Node, Tensor]
) -> list[Tensor]:
    """Evaluate nodes on the rows of a pattern. What has features is given, and comes back, for each entry.

    Rows of like length are padded to one dense matrix. Its padding counts as not stored.
    """
    given = {**given, **{leaf: vector[pattern.columns] for leaf, vector in run.vectors.items()}}
    padded = {
        leaf: x if leaf.feature is None else torch.cat([x, x.new_zeros(1)]) for leaf, x in given.items()
    }
    exponents = torch.frexp((pattern.lengths.clamp(min=_SHORTEST_PADDED) - 1).float()).exponent
    counts = [pattern.height if node.feature is None else len(pattern.columns) for node in outputs]
    results = [torch.zeros(count, dtype=run.wide, device=run.device) for count in counts]
    for exponent in exponents.unique().tolist():
        rows, slots = (exponents == exponent).nonzero()[:, 0], torch.arange(2**exponent, device=run.device)
        is_real = slots < pattern.lengths[rows, None]
        entries = torch.where(is_real, pattern.starts[rows, None] + slots, len(pattern.columns))
        cut = {leaf: x.take(rows if leaf.feature is None else entries) for leaf, x in padded.items()}
        for result, found in zip(results, run.each(outputs, cut), strict=True):
            if found.ndim == 1:
                result[rows] = found
            else:
                result[entries[is_real]] = found[is_real]
    return results


def side_values(run: Pass, axis: int) -> dict[Node, Tensor]:
    """The operands that the formula names for one side."""
    side, values = run.formula.sides[axis], run.values[axis]
    given = {VALUE[axis]: values, STORED[axis]: torch.ones_like(values)}
    found = _over_entries(run, list(side.values()), run.patterns[axis], given) if side else []
    return dict(zip(side, found, strict=True))


def exact_entries(run: Pass, at: Mapping[int, Tensor]) -> Tensor:
    """The entries of listed pairs, each from the union of its two rows."""

    def some(span: slice) -> Tensor:
        width = run.patterns[ROW].width
        found = {axis: run.patterns[axis].entries_in(at[axis][span]) for axis in SIDES}
        keys = [
            pairs * width + run.patterns[axis].columns[entries] for axis, (pairs, entries) in found.items()
        ]
        union, places = torch.cat(keys).unique(return_inverse=True)
        given = {_SAMPLE[axis]: at[axis][span] for axis in SIDES}
        blank = torch.zeros(len(union), dtype=run.wide, device=run.device)
        for axis, slots in zip(SIDES, places.split([len(part) for part in keys]), strict=True):
            given[VALUE[axis]] = blank.index_copy(0, slots, run.values[axis].index_select(0, found[axis][1]))
            given[STORED[axis]] = blank.index_fill(0, slots, 1)
        pattern = Pattern.of_sorted(
            union // max(width, 1), union % max(width, 1), span.stop - span.start, width
        )
        return _over_entries(run, [_with_samples(run.formula.exact)], pattern, given)[0]

    costs = _SHORTEST_PADDED + run.patterns[ROW].lengths[at[ROW]] + run.patterns[COLUMN].lengths[at[COLUMN]]
    return torch.cat([recomputed(some, span) for span in runs(costs, MOST_ENTRIES)])


def block(
    run: Pass, sides: Mapping[Node, Tensor], at: Mapping[int, Tensor], postings: Pattern, sources: Tensor
) -> Tensor:
    """The entries of some rows and columns. `postings, sources` are those columns by feature."""
    formula, pattern, width = run.formula, run.patterns[ROW], len(at[COLUMN])

    def shared_sums(rows: Tensor) -> list[Tensor]:
        places, entries = pattern.entries_in(rows)
        owners, found = postings.entries_in(pattern.columns[entries])
        picks = {ROW: entries[owners], COLUMN: sources[found]}
        given = {
            leaf: x.index_select(0, picks[leaf.axes]) for leaf, x in sides.items() if leaf.feature is not None
        }
        pairs = places[owners] * width + postings.columns[found]
        return [
            terms.new_zeros(len(rows) * width).index_add(0, pairs, terms).view(len(rows), width)
            for terms in run.each(list(formula.shared.values()), given)
        ]

    given = {leaf: x[at[leaf.axes]] for leaf, x in sides.items() if leaf.feature is None}
    given |= {_SAMPLE[axis]: at[axis] for axis in SIDES}
    if formula.shared:
        places, entries = pattern.entries_in(at[ROW])
        costs = torch.zeros_like(at[ROW]).index_add_(0, places, postings.lengths[pattern.columns[entries]])
        parts = [recomputed(shared_sums, at[ROW][span]) for span in runs(costs, MOST_ENTRIES)]
        given |= dict(zip(formula.shared, map(torch.cat, zip(*parts, strict=True)), strict=True))
    is_accurate = all_of([low <= high for low, high in formula.limits])
    fast, accurate = run.grid([where(is_accurate, _with_samples(formula.fast), 0), is_accurate], given)
    rows, columns = (accurate == 0).nonzero(as_tuple=True)
    return fast.index_put(
        (rows, columns), exact_entries(run, {ROW: at[ROW][rows], COLUMN: at[COLUMN][columns]})
    )
