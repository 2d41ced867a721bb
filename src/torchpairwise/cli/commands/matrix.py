"""Write or draw the whole matrix of samples against references.

It streams to its file, so it may be larger than memory.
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
    add_shared(parser, ".npy, .npz, .parquet, .csv, .tsv or, for a heat map, .png")


def run(options: argparse.Namespace) -> None:
    from .. import job

    job.run(options, _result, can_draw=True)


def _result(job: Job, _: argparse.Namespace) -> Result:
    import numpy as np

    from ..writers import Result, named

    height, width = job.matrix.shape

    def band(rows: range) -> Iterator[Chunk]:
        blocks = [block.to_dense() for _, block in job.blocks(rows)]
        yield {"distances": (blocks[0] if len(blocks) == 1 else torch.cat(blocks, 1)).cpu().numpy()}

    def tabulate(chunk: Chunk, start: int, labels: Labels) -> list[tuple[str, Any]]:
        names = range(width) if labels[1] is None else labels[1].to_pylist()
        return [
            ("sample", named(labels[0], np.arange(start, start + len(chunk["distances"])))),
            *zip(map(str, names), np.ascontiguousarray(chunk["distances"].T), strict=True),
        ]

    chunks = job.by_bands(band, width)
    return Result(chunks, job.labels, tabulate, height * width * job.matrix.dtype.itemsize, (height, width))
