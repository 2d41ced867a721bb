"""Every row, in the order of the report."""

from benchmarks.outcome import Row
from benchmarks.rows import dense, footprint, gradients, latency, products, searches

ROWS: list[Row] = [
    *dense.ROWS,
    *gradients.ROWS,
    *products.ROWS,
    *searches.ROWS,
    *latency.ROWS,
    *footprint.ROWS,
]
