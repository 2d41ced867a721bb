"""A matrix of any size as a picture."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import IO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .table_writers import printable
from .writers import Result

MOST_CELLS = 1000  # along each side
MOST_LABELS = 50
LABEL_LENGTH = 30


def averaged(bands: Iterable[np.ndarray], height: int, width: int) -> np.ndarray:
    """The means over a grid of cells, from the matrix's bands of rows."""
    row_cells, column_cells = (np.arange(n) * min(n, MOST_CELLS) // n for n in (height, width))
    edges = np.flatnonzero(np.diff(column_cells, prepend=-1))
    sums, start = np.zeros((row_cells[-1] + 1, len(edges))), 0
    for band in bands:
        np.add.at(sums, row_cells[start : start + len(band)], np.add.reduceat(band, edges, 1, np.float64))
        start += len(band)
    means: np.ndarray = sums / np.outer(np.bincount(row_cells), np.bincount(column_cells))
    return means


def draw(result: Result, file: IO[bytes], options: argparse.Namespace) -> None:
    assert result.shape is not None
    height, width = result.shape
    means = averaged((chunk["distances"] for chunk in result.chunks), height, width)
    figure = Figure((9, 8), dpi=160, layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(means, extent=(-0.5, width - 0.5, height - 0.5, -0.5), aspect="auto")
    figure.colorbar(image, label=options.metric + " (mean of each cell)" * (means.shape != result.shape))
    paths = options.samples, options.references or options.samples
    for axis, ids, path, angle in zip((axes.yaxis, axes.xaxis), result.labels, paths, (0, 90), strict=True):
        axis.set_label_text(path.name, parse_math=False)
        axis.set_major_locator(MaxNLocator(integer=True))
        if ids is not None and len(ids) <= MOST_LABELS:
            names = [printable(value)[:LABEL_LENGTH] for value in ids.to_pylist()]
            axis.set_ticks(range(len(ids)), names, rotation=angle, parse_math=False)
    figure.savefig(file, format="png")
