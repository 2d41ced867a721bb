"""What `knn`, `pairs` and `matrix` share: files become a lazy matrix in blocks, and results a file."""

from __future__ import annotations

import argparse
import bisect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..api import binding
from ..api.streamed import lazy
from ..backends.progress import progress
from ..neighbors.search import Search
from ..streaming import masks
from ..streaming.inputs import as_tensor
from ..streaming.lazy import LazyPairwise
from . import writers
from .ranks import Ranks, joined
from .samples import Samples, check_finite, read
from .writers import Chunk, Result

# The most bytes of samples in a block's rows and in its columns, and the most results held at once.
BAND_BYTES, BLOCK_BYTES, CHUNK_ENTRIES = 2**23, 2**27, 2**22


def _option(name: str, text: str) -> Any:
    try:
        return _option_value(text)
    except (ValueError, TypeError, OSError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"is not an array of numbers ({error})"
        raise ValueError(f"--option {name}={text}: {cause}") from None


def _option_value(text: str) -> Any:
    if text.lower().endswith(".npy"):
        return as_tensor(np.load(text), "it")
    for parse in (int, float, lambda text: json.loads(text.lower())):
        try:
            value = parse(text)
        except ValueError:
            continue
        return torch.tensor(value, dtype=torch.float64) if isinstance(value, list) else value
    return text


def _row_bytes(samples: Samples) -> int:
    return samples.values[0].numel() * max(samples.values.dtype.itemsize, 4)


class Job:
    """The matrix of the samples against the references, of which only a block is ever in memory."""

    def __init__(self, options: argparse.Namespace, ranks: Ranks) -> None:
        self.ranks, self.is_self = ranks, options.references is None
        self.metric = binding.resolve(options.metric)
        self.is_similarity = binding.is_similarity(self.metric)
        self.value_name = "similarity" if self.is_similarity else "distance"
        self.options = {name: _option(name, value) for name, value in options.option}
        self.samples = self.references = read(options.samples, options)
        self.files = files = {options.samples: self.samples}
        if not self.is_self:
            self.references = files[options.references] = read(
                options.references, options, self.samples.columns
            )
        if options.id and all(samples.ids is None for samples in files.values()):
            raise ValueError(
                f"--id names a column of a Parquet or CSV file, but {options.samples} is neither"
            )
        for path, samples in files.items():
            check_finite(path, samples, ranks.share(len(samples.values)), self.metric.key == "nan_euclidean")
        self.matrix = self._bind(" and ".join(map(str, files)))
        self.labels = self.samples.ids, self.references.ids

    def _bind(self, names: str) -> LazyPairwise:
        x1, x2 = self.samples.values, self.references.values
        shapes = f"{list(x1.shape)}" + f" and {list(x2.shape)}" * (not self.is_self)
        axes = self.metric.sample_ndims
        if {(x1.ndim - 1,), (x2.ndim - 1,)} != {axes} or (axes == (1,) and x1.shape[1] != x2.shape[1]):
            raise ValueError(f"{names}: {self.metric.key} cannot compare samples stacked as {shapes}")
        # float32 cannot hold every int32, and half precision would round the results.
        is_wide = any(x.dtype.itemsize > (4 if x.is_floating_point() else 2) for x in (x1, x2))
        self.dtype = torch.float64 if is_wide else torch.float32
        self.options = {
            name: value.to(self.dtype) if isinstance(value, Tensor) and value.is_floating_point() else value
            for name, value in self.options.items()
        }
        matrix = lazy(x1, None if self.is_self else x2, self.metric, **self.options)
        if not matrix.dtype.is_floating_point:
            return matrix
        return LazyPairwise(matrix.expression.with_dtype(self.dtype))

    def by_bands(self, work: Callable[[range], Iterator[Chunk]], results_per_row: int = 1) -> Iterator[Chunk]:
        """The chunks of each band of rows, in order."""
        height = len(self.samples.values)
        limits = [BAND_BYTES // _row_bytes(self.samples), CHUNK_ENTRIES // results_per_row]
        if self.ranks.size > 1:
            limits.append(height // (4 * self.ranks.size))
        rows, step = range(height), max(min(limits), 1)
        try:
            yield from self.ranks.in_order(rows[::step], lambda start: work(rows[start : start + step]))
        except ValueError as error:
            raise self._located(error) from None

    def _located(self, error: ValueError) -> ValueError:
        """Finds the sample that lies outside the metric's domain, which a kernel does not name."""

        def fails(values: Tensor, last: int | None = None) -> bool:
            try:
                lazy(
                    values if last is None else values[: last + 1], None, self.metric, **self.options
                ).diagonal()
            except ValueError as raised:
                return raised.args == error.args
            return False

        for path, samples in self.files.items():
            step = max(BAND_BYTES // _row_bytes(samples), 1)
            for start in range(0, len(samples.values), step):
                if fails(band := samples.values[start : start + step]):
                    row = bisect.bisect_left(range(len(band)), True, key=partial(fails, band))
                    # If the first and the last both fail, the cause may be an option.
                    if start + row or not fails(samples.values[-1:]):
                        return ValueError(f"{path}: {samples.place(start + row, None)}: {error}")
                    return ValueError(f"{path}: {error}")
        return error

    def blocks(self, rows: range, start: int = 0) -> Iterator[tuple[range, LazyPairwise]]:
        """The band of these rows, from column `start`."""
        height, width = self.matrix.shape

        def indices(some: range, count: int) -> Tensor | None:
            return None if len(some) == count else torch.arange(some.start, some.stop)

        step = max(BLOCK_BYTES // _row_bytes(self.references), 1)
        for first in range(start, width, step):
            columns, block = range(first, min(first + step, width)), self.matrix
            if (len(rows), len(columns)) != (height, width):
                block = block.take(indices(rows, height), indices(columns, width))
            yield columns, block.map_tensors(lambda tensor: tensor.to(self.ranks.device))

    def searches(self, rows: range, once: bool = False) -> Iterator[tuple[range, Search]]:
        """As `blocks`, with no sample among its own candidates or, if `once`, those before it."""
        for columns, block in self.blocks(rows, rows.start if once else 0):
            mask, diagonal = None, rows.start - columns.start
            if self.is_self and -len(rows) < diagonal < len(columns):
                mask = masks.causal(diagonal) if once else masks.band(-diagonal, diagonal)
            yield columns, Search.among(block, self.is_similarity, False, None if mask is None else ~mask)


def run(
    options: argparse.Namespace, compute: Callable[[Job, argparse.Namespace], Result], can_draw: bool = False
) -> None:
    write = writers.writer_for(options, can_draw)
    with joined(options.device) as ranks, torch.no_grad():
        # A bar would cut into a table on the same terminal.
        has_bar = ranks.rank == 0 and sys.stderr.isatty() and bool(options.output or not sys.stdout.isatty())
        with progress() if has_bar else nullcontext():
            result = compute(Job(options, ranks), options)
            if ranks.rank == 0:
                write(result)
            else:
                list(result.chunks)
