"""Dense results for a metric chosen by name, or given as a function."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ..catalog.entry import Metric
from . import binding, operators


def compare(x1: Any, x2: Any = None, metric: Any = "euclidean", **options: Any) -> Tensor:
    """Compare each sample of `x1 [..., N, D]` with each of `x2 [..., M, D]`, giving `[..., N, M]`."""
    resolved = binding.resolve(metric)
    if isinstance(resolved, Metric):
        return operators.call(resolved.name, x1, x2, *binding.arguments(resolved, options))
    return binding.expression(x1, x2, metric, options).stored()
