"""Every row, in the order of the report."""

from benchmarks.outcome import Row
from benchmarks.rows import (
    catalog,
    dense,
    end_to_end,
    footprint,
    gradients,
    latency,
    least_squares,
    modes,
    products,
    searches,
    soak,
    softmax,
    solvers,
    sparse_products,
    sparse_rows,
    spatial,
    structured,
    training,
)

ROWS: list[Row] = [
    *dense.ROWS,
    *gradients.ROWS,
    *modes.ROWS,
    *products.ROWS,
    *softmax.ROWS,
    *searches.ROWS,
    *spatial.ROWS,
    *sparse_products.ROWS,
    *sparse_rows.ROWS,
    *solvers.ROWS,
    *least_squares.ROWS,
    *end_to_end.ROWS,
    *latency.ROWS,
    *footprint.ROWS,
    *soak.ROWS,
    *training.ROWS,
    *structured.ROWS,
    *catalog.ROWS,
]
