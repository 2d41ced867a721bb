"""Every row, in the order of the report."""

from benchmarks.outcome import Row
from benchmarks.rows import (
    catalog,
    dense,
    footprint,
    gradients,
    latency,
    modes,
    products,
    searches,
    softmax,
    spatial,
)

ROWS: list[Row] = [
    *dense.ROWS,
    *gradients.ROWS,
    *modes.ROWS,
    *products.ROWS,
    *softmax.ROWS,
    *searches.ROWS,
    *spatial.ROWS,
    *latency.ROWS,
    *footprint.ROWS,
    *catalog.ROWS,
]
