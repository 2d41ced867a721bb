"""Exact searches: the nearest columns of each row, and all those within a radius."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..dispatch.replay import step
from ..streaming import terms
from ..streaming.capacity import check_fits
from ..streaming.expression import Expression
from ..streaming.inputs import fixed
from ..streaming.lazy import LazyPairwise
from ..streaming.selection import Selection, as_dtype
from .threshold import as_radius, largest_within

# A pass collects up to this many pairs, however small the chunks that they are then cut into.
PAIRS_PER_PASS = 2**20


class Neighbors(NamedTuple):
    distances: Tensor
    indices: Tensor


class Pairs(NamedTuple):
    rows: Tensor
    columns: Tensor
    distances: Tensor


class Search(NamedTuple):
    """The candidates of each query, with smaller entries nearer: a similarity is negated."""

    candidates: Selection
    is_similarity: bool
    dtype: torch.dtype

    @staticmethod
    def among(matrix: LazyPairwise, is_similarity: bool, exclude_self: bool, mask: Any) -> Search:
        candidates = matrix.select(exclude_self, mask)
        if is_similarity:
            candidates = candidates.of(terms.apply("neg", candidates.entries))
        return Search(candidates, is_similarity, matrix.dtype)

    def where(self, condition: Expression) -> Search:
        return Search(self.candidates.where(condition), *self[1:])

    def within(self, radius: Any, name: str) -> Search:
        entries, bound = self.candidates.entries, as_radius(radius, name)
        bound = -bound if self.is_similarity else bound
        if self.dtype != entries.arithmetic:
            bound = largest_within(fixed(bound), self.dtype, entries.arithmetic)
        return self.where(terms.apply("le", entries, terms.number(bound)))

    def each_pair_once(self) -> Search:
        return self.where(terms.apply("ge", terms.leaf("offset"), terms.number(0)))

    def distances(self, entries: Tensor) -> Tensor:
        return as_dtype(step(_negated, entries) if self.is_similarity else entries, self.dtype)

    def nearest(self, k: int) -> Neighbors:
        entries, indices = self.candidates.best(k, False)
        return step(Neighbors, self.distances(entries), indices)

    def graph(self) -> Tensor:
        """The candidates as a CSR matrix. The items of a batch lie along its diagonal."""
        candidates = self.candidates
        *batch, height, width = candidates.entries.shape
        counts = candidates.counts()
        total, items = int(counts.sum()), math.prod(batch)
        bytes_each = candidates.entries.arithmetic.itemsize + torch.int64.itemsize
        advice = "stream them with radius_pairs, or use a smaller radius"
        check_fits(total, bytes_each, counts.device, "pairs within the radius", advice)
        has_hits = counts.reshape(items, height).any(0).nonzero()[:, 0]
        entries, columns = _collect(candidates, counts, has_hits)
        sizes = counts.sum(-1).flatten()
        if items and candidates.entries.is_differentiated():
            parts = zip(*(found.split(sizes.tolist()) for found in (columns, entries)), strict=True)
            entries = torch.cat(
                [
                    candidates.item(index).entries.at(torch.repeat_interleave(counts[index]), *part)
                    for index, part in zip(_items(batch), parts, strict=True)
                ]
            )
        if items > 1:
            columns = columns + torch.repeat_interleave(sizes) * width
        starts = torch.cat([counts.new_zeros(1), counts.flatten().cumsum(0)])
        graph: Tensor = _Graph.apply(
            self.distances(entries), starts, columns, (items * height, items * width)
        )
        return graph

    def pairs(self, max_pairs: int) -> Iterator[Pairs]:
        """The candidates in order, numbered as in `graph`."""
        *batch, height, width = self.candidates.entries.shape
        all_counts = self.candidates.counts()
        for place, index in enumerate(_items(batch)):
            candidates, counts = self.candidates.item(index), all_counts[index]
            # Every pass prepares all the columns again, so it must do more work than that.
            for queries in _passes(counts, max(PAIRS_PER_PASS, max_pairs, 4 * width)):
                entries, columns = _collect(candidates, counts, queries)
                rows = queries.repeat_interleave(counts[queries])
                for *pair, found in zip(*(t.split(max_pairs) for t in (rows, columns, entries)), strict=True):
                    if candidates.entries.is_differentiated():
                        found = candidates.entries.at(pair[0], pair[1], found)
                    yield Pairs(pair[0] + place * height, pair[1] + place * width, self.distances(found))


def _negated(entries: Tensor) -> Tensor:
    """With 0 for 0, not -0."""
    return torch.zeros_like(entries) - entries


def _items(batch: list[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, batch))


def _passes(counts: Tensor, limit: int) -> Iterator[Tensor]:
    """The rows that have hits, in runs with at most `limit` hits, which no single row exceeds."""
    rows = counts.nonzero()[:, 0]
    ends, start = counts[rows].cumsum(0), 0
    while start < len(rows):
        stop = int(torch.searchsorted(ends, limit + (ends[start - 1] if start else 0), right=True))
        yield rows[start:stop]
        start = stop


def _collect(candidates: Selection, counts: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The entries and columns of the hits in some `rows`, of which `counts` has been taken."""
    wanted = counts[..., rows]
    total = int(wanted.sum())
    if total == 0:
        return counts.new_zeros(0, dtype=candidates.entries.arithmetic), counts.new_zeros(0)
    with torch.no_grad():
        # Leaving out a few rows is not worth a copy of the others.
        if 2 * len(rows) <= counts.shape[-1] or total < counts.sum():
            candidates, counts = candidates.restricted(rows), wanted
        slots = counts.flatten().cumsum(0).view(counts.shape) - counts
        eligible = 1 if candidates.eligible is None else candidates.eligible
        entries, columns = candidates.run("collect", candidates.entries, eligible, k=total, slots=slots)
    return entries, columns


class _Graph(torch.autograd.Function):
    """`torch.sparse_csr_tensor`, whose own backward makes the gradient dense."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, starts: Tensor, columns: Tensor, shape: tuple[int, int]) -> Tensor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            graph = torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)
        ctx.save_for_backward(starts, columns)
        return graph

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        starts, columns = ctx.saved_tensors
        rows = torch.repeat_interleave(starts.diff())
        if gradient.layout == torch.strided:
            return gradient[rows, columns], None, None, None
        # A sparse gradient may have another pattern.
        given = gradient.to_sparse_coo().coalesce()
        given_rows, given_columns = given.indices()
        keys, wanted = given_rows * given.shape[1] + given_columns, rows * given.shape[1] + columns
        places = torch.searchsorted(keys, wanted)
        keys, values = (
            torch.cat([keys, keys.new_full((1,), -1)]),
            torch.nn.functional.pad(given.values(), (0, 1)),
        )
        return torch.where(keys[places] == wanted, values[places], 0), None, None, None
