"""Kernels on compressed sparse rows: products in `csr`, and metrics in `merged` and `sweep`."""
