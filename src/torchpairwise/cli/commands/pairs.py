"""List all pairs that lie within a radius.

Without references, each pair of samples comes once, or in both orders if the metric is not symmetric.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from ..arguments import add_shared

if TYPE_CHECKING:
    from ..job import Job
    from ..writers import Chunk, Labels, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "the greatest distance, or the least similarity"
    parser.add_argument("-r", "--radius", type=float, required=True, help=meaning)
    add_shared(parser)


def run(options: argparse.Namespace) -> None:
    from .. import job

    job.run(options, _result)


def _chunk(*found: torch.Tensor) -> Chunk:
    return {
        name: part.cpu().numpy() for name, part in zip(("rows", "columns", "distances"), found, strict=True)
    }


def _result(job: Job, options: argparse.Namespace) -> Result:
    from ..job import CHUNK_ENTRIES
    from ..writers import Result, named

    def within(rows: range) -> Iterator[Chunk]:
        for columns, search in job.searches(rows, once=job.is_self and job.metric.symmetric):
            for found in search.within(options.radius, "--radius").pairs(CHUNK_ENTRIES):
                yield _chunk(found.rows + rows.start, found.columns + columns.start, found.distances)

    def tabulate(chunk: Chunk, _: int, labels: Labels) -> list[tuple[str, Any]]:
        return [
            ("sample", named(labels[0], chunk["rows"])),
            ("neighbor", named(labels[1], chunk["columns"])),
            (job.value_name, chunk["distances"]),
        ]

    def chunks() -> Iterator[Chunk]:
        found, nothing = job.by_bands(within), torch.zeros(0, dtype=torch.int64)
        yield next(found, _chunk(nothing, nothing, nothing.to(job.matrix.dtype)))
        yield from found

    return Result(chunks(), job.labels, tabulate)
