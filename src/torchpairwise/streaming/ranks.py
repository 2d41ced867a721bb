"""The consumers that pick entries by their order: extremes, medians and quantiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..dispatch.replay import step
from .selection import Selection
from .terms import apply
from .tiles import spans

# The entries that are stored at once to find the quantiles of rows.
BAND_ENTRIES = 2**22

_ROUND: dict[str, Callable[[float], int]] = {"floor": math.floor, "ceil": math.ceil, "round": round}
_ROUNDINGS: dict[str, tuple[str, ...]] = {
    "linear": ("floor", "ceil"),
    "midpoint": ("floor", "ceil"),
    "lower": ("floor",),
    "higher": ("ceil",),
    "nearest": ("round",),
}


def extreme(selection: Selection, largest: bool) -> tuple[Tensor, Tensor]:
    """The first largest or smallest entry and its index, which for a whole matrix is flat. NaN beats all."""
    *_, rows, columns = selection.entries.shape
    if columns == 0 or (selection.whole and rows == 0):
        raise ValueError(f"there is no smallest or largest of no entries; the matrix is {rows} × {columns}")
    # NaN ranks as the largest value, so it spreads only through a search for the largest.
    signed = selection if largest else selection.of(apply("neg", selection.entries))
    return step(_winners, *signed.best(1, True), largest, selection.whole, columns)


def _winners(
    values: Tensor, indices: Tensor, largest: bool, whole: bool, columns: int
) -> tuple[Tensor, Tensor]:
    values, indices = values.squeeze(-1), indices.squeeze(-1)
    if whole:
        wins = ((values == values.amax(-1, keepdim=True)) | values.isnan()) & (indices >= 0)
        row = wins.to(torch.uint8).argmax(-1, keepdim=True)
        values, column = values.gather(-1, row)[..., 0], indices.gather(-1, row)[..., 0]
        indices = torch.where(column < 0, -1, row[..., 0] * columns + column)
    return values if largest else 0 - values, indices


def _bands(selection: Selection) -> Iterator[tuple[slice, Selection]]:
    *batch, rows, columns = selection.entries.shape
    for span in spans(rows, max(BAND_ENTRIES // max(math.prod(batch) * columns, 1), 1)):
        yield span, selection.restricted(torch.arange(span.start, span.stop, device=selection.entries.device))


def count_in_bands(selection: Selection, predicate: Callable[[Tensor], Tensor], verdict: bool) -> Tensor:
    """For how many entries a `predicate` that only takes tensors gives this `verdict`."""
    counts = []
    with torch.no_grad():
        for _, band in _bands(selection):
            entries = band.entries.stored()
            verdicts = predicate(entries)
            if (
                not isinstance(verdicts, Tensor)
                or verdicts.dtype != torch.bool
                or verdicts.shape != entries.shape
            ):
                raise TypeError("predicate must give a bool tensor with the shape of the tile that it gets")
            agree = verdicts == verdict
            counts.append((agree if band.eligible is None else agree & band.eligible.stored()).sum(-1))
    return torch.cat(counts, -1).sum(-1) if selection.whole else torch.cat(counts, -1)


def quantile(selection: Selection, q: float, interpolation: str) -> Tensor:
    if interpolation not in _ROUNDINGS:
        raise ValueError(f"interpolation must be one of {', '.join(_ROUNDINGS)}, got {interpolation!r}")
    if isinstance(q, bool) or not isinstance(q, (int, float)):
        raise TypeError(f"q must be a number, got {type(q).__name__}; ask for one quantile at a time")
    if not 0 <= q <= 1:
        raise ValueError(f"q must be between 0 and 1, got {q}")
    counts = selection.counts()
    if 0 in selection.entries.shape:
        return selection.sums(selection.entries)[0] * math.nan
    place = q * (counts - 1).clamp(min=0).double()
    roundings = _ROUNDINGS[interpolation]
    ranks = torch.stack([getattr(place, rounding)().long() for rounding in roundings], -1)
    target = _ROUND[roundings[-1]](q * (selection.entries.shape[-1] - 1))
    found = _in_matrix(selection, ranks) if selection.whole else _in_rows(selection, ranks, target)
    low, high = found[..., 0], found[..., -1]
    share = (place - place.floor()).to(low.dtype) if interpolation == "linear" else 0.5
    between = torch.where((low == high) & low.isinf(), low, torch.lerp(low, high, share))
    return torch.where(counts == 0, math.nan, between)


def _in_rows(selection: Selection, ranks: Tensor, target: int) -> Tensor:
    """The entries of these `ranks [..., N, R]`, which are equal or adjacent, from bands of rows.

    The last of them is `target` in a full row. In the others, absent entries count as -inf until it is, so
    that one partial sort serves all rows.
    """
    values, indices = [], []
    with torch.no_grad():
        for span, band in _bands(selection):
            entries = band.entries.with_dtype(band.entries.arithmetic).stored().detach()
            if band.eligible is not None:
                absent = ~band.eligible.stored()
                below = absent.cumsum(-1) <= target - ranks[..., span, -1:]
                entries = torch.where(absent, torch.where(below, -math.inf, math.inf), entries)
            found = _ranked(entries, target, ranks[..., span, :])
            values.append(entries.gather(-1, found))
            indices.append(found)
    return selection.found_in_rows(torch.cat(indices, -2), torch.cat(values, -2))


def _ranked(entries: Tensor, target: int, ranks: Tensor) -> Tensor:
    """The column of rank `target`, after that of the one below if `ranks` has two; or that of a NaN."""
    value, found = entries.kthvalue(target + 1, keepdim=True)
    if ranks.shape[-1] == 2:
        smaller = entries < value
        before = torch.where(smaller, entries, -math.inf).argmax(-1, keepdim=True)
        is_other = (smaller.sum(-1, keepdim=True) == target) & (ranks[..., :1] < ranks[..., 1:])
        found = torch.cat([torch.where(is_other, before, found), found], -1)
    largest, place = entries.max(-1, keepdim=True)
    return torch.where(largest.isnan(), place, found)


def _in_matrix(selection: Selection, ranks: Tensor) -> Tensor:
    """The entries of these `ranks [..., R]`, which are equal or adjacent. Each pass decides one bit."""
    entries, dtype = selection.entries, selection.entries.arithmetic
    integer = torch.int64 if dtype == torch.float64 else torch.int32
    limits = torch.iinfo(integer)

    def count(comparison: str, bound: Tensor) -> Tensor:
        return selection.where(apply(comparison, entries, selection.spread(bound))).counts()

    def as_float(key: Tensor) -> Tensor:
        """Integers in order, as the floats in order."""
        return torch.where(key < 0, key ^ limits.max, key).view(dtype)

    # The largest bound that no more than `rank` entries are below is the entry of that rank.
    rank = ranks[..., 0]
    key = torch.full_like(rank, limits.min, dtype=integer)
    for bit in range(limits.bits - 1, -1, -1):
        higher = key ^ (limits.min if bit == limits.bits - 1 else 1 << bit)
        bound = as_float(higher)
        key = torch.where((count("lt", bound) <= rank) & ~(bound.isnan() & (higher > 0)), higher, key)

    def first_from(bound: Tensor) -> Tensor:
        """The smallest entry that is not below `bound`; a NaN is not."""
        below = apply("lt", entries, selection.spread(bound))
        return extreme(selection.where(apply("logical_not", below)), False)[0]

    bounds = [as_float(key)]
    if ranks.shape[-1] == 2:
        bounds.append(torch.where(count("le", bounds[0]) > ranks[..., 1], bounds[0], as_float(key + 1)))
    return torch.stack([first_from(bound) for bound in bounds], -1)
