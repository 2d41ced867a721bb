"""Every row, in the order of the report."""

from benchmarks.outcome import Row
from benchmarks.rows import dense, footprint, gradients, latency, products, searches, softmax, spatial

ROWS: list[Row] = [
    *dense.ROWS,
    *gradients.ROWS,
    *products.ROWS,
    *softmax.ROWS,
    *searches.ROWS,
    *spatial.ROWS,
    *latency.ROWS,
    *footprint.ROWS,
]
