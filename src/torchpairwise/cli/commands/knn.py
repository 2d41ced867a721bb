"""Find the k nearest references of each sample, exactly.

Without references, the samples are searched among themselves, and none is its own neighbour. For a
similarity, nearest means largest.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ... import distributed
from ...streaming import merging
from ..arguments import add_shared, count

if TYPE_CHECKING:
    from ..job import Job
    from ..writers import Chunk, Labels, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=count, default=1, help="neighbours for each sample (default: 1)")
    add_shared(parser)


def run(options: argparse.Namespace) -> None:
    from .. import job

    job.run(options, _result)


def _chunk(job: Job, entries: Tensor, indices: Tensor) -> Chunk:
    """From entries of which the smaller are nearer."""
    distances = (0 - entries if job.is_similarity else entries).to(job.matrix.dtype)
    return {"distances": distances.cpu().numpy(), "indices": indices.cpu().numpy()}


def _in_blocks(job: Job, rows: range, k: int) -> Iterator[Chunk]:
    best: list[Tensor] = []
    for columns, search in job.searches(rows):
        found = list(search.candidates.best(min(k, len(columns)), False))
        if not best and len(columns) < k:
            best = [
                part.new_full((len(rows), k), empty)
                for part, empty in zip(found, (torch.inf, -1), strict=True)
            ]
        best = merging.merge("smallest", best, found, columns.start) if best else found
    yield _chunk(job, *best)


def _round_the_ring(job: Job, k: int) -> Iterator[Chunk]:
    def shard(values: Tensor) -> Tensor:
        share = job.ranks.share(len(values))
        return values[share.start : share.stop].to(
            job.ranks.device, job.dtype if values.is_floating_point() else None
        )

    options = {
        name: x.to(job.ranks.device) if isinstance(x, Tensor) else x for name, x in job.options.items()
    }
    references = None if job.is_self else shard(job.references.values)
    matrix: Any = distributed.lazy(shard(job.samples.values), references, job.metric, **options)
    matrix = matrix.double() if job.dtype == torch.float64 else matrix
    found = (-matrix if job.is_similarity else matrix).topk(k, largest=False, exclude_self=job.is_self)
    yield from job.ranks.in_order(range(job.ranks.size), lambda _: [_chunk(job, *found)])


def _result(job: Job, options: argparse.Namespace) -> Result:
    import numpy as np

    from ..writers import Result, named

    k, (height, width) = options.k, job.matrix.shape
    if not 1 <= k <= width - job.is_self:
        raise ValueError(f"-k must be between 1 and the number of candidates, {width - job.is_self}; got {k}")

    def tabulate(chunk: Chunk, start: int, labels: Labels) -> list[tuple[str, Any]]:
        rows = len(chunk["indices"])
        return [
            ("sample", named(labels[0], np.arange(start, start + rows).repeat(k))),
            ("rank", np.tile(np.arange(1, k + 1), rows)),
            ("neighbor", named(labels[1], chunk["indices"].ravel())),
            (job.value_name, chunk["distances"].ravel()),
        ]

    if job.ranks.size > 1:
        chunks = _round_the_ring(job, k)
    else:
        chunks = job.by_bands(lambda rows: _in_blocks(job, rows, k), k)
    return Result(chunks, job.labels, tabulate, height * k * (job.matrix.dtype.itemsize + 8))
