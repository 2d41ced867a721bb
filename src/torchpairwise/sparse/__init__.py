"""Batched products with sparse matrices, whose gradients stay sparse."""

from .batch import SparseBatch
from .formats import stack
from .products import baddbmm, bmm, sampled_bmm

__all__ = ["SparseBatch", "baddbmm", "bmm", "sampled_bmm", "stack"]
