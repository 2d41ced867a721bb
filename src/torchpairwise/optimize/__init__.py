"""Optimisation on lazy and dense matrices: entropic transport and quadratic programs."""

from .quadratic import QPResult, QPStatus, box_qp
from .transport import SinkhornResult, sinkhorn, sinkhorn_divergence, sinkhorn_plan
from .transport_ascent import SinkhornStatus

__all__ = [
    "QPResult",
    "QPStatus",
    "SinkhornResult",
    "SinkhornStatus",
    "box_qp",
    "sinkhorn",
    "sinkhorn_divergence",
    "sinkhorn_plan",
]
