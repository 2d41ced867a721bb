"""Batches whose items have different numbers of samples, padded to one length."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..formula.graph import COLUMN, ROW
from ..formula.program import broadcast_batches
from . import terms
from .expression import Expression
from .inputs import as_integers, as_tensor

# Something of the rows and the same of the columns.
Sides = tuple[Tensor, Tensor]


def _presence(lengths: Any, count: int, device: torch.device, name: str) -> Tensor:
    """For `lengths [...]`, which of the `count` samples of each item are not padding."""
    if lengths is None:
        return torch.ones(count, dtype=torch.bool, device=device)
    lengths = as_integers(lengths, device, name)[..., None]
    in_range = (lengths >= 0) & (lengths <= count)
    checked = terms.required(in_range, in_range, f"{name} must be between 0 and the padded number of samples")
    return (torch.arange(count, device=device) < lengths) & (checked != 0)


def _side(samples: Any, lengths: Any, rank: int, name: str) -> tuple[Any, Tensor]:
    if isinstance(samples, tuple):
        # A Gaussian's mean and covariance have the same leading axes.
        leading = samples[0].ndim - rank
        parts = [_side(as_tensor(part, name), lengths, part.ndim - leading, name) for part in samples]
        return tuple([part for part, _ in parts]), parts[0][1]
    if len(getattr(samples, "shape", ())) <= rank:
        raise TypeError(f"lengths need {name} as padded samples [..., N, D], got {type(samples).__name__}")
    present = _presence(lengths, samples.shape[-1 - rank], samples.device, f"{name}_lengths")
    if lengths is None or not isinstance(samples, Tensor) or samples.dtype == torch.bool:
        return samples, present
    broadcast_batches([tuple(present.shape[:-1]), tuple(samples.shape[: -1 - rank])])
    # Padding may be NaN or outside a metric's domain, so it becomes the item's first sample or, where there
    # is none, a row that the named metrics accept.
    harmless = (1 + torch.arange(samples.shape[-1], device=samples.device) % 2).to(samples.dtype)
    if rank == 2 and samples.shape[-2] == samples.shape[-1]:
        harmless = 1 + harmless.diag()
    is_real = present[(..., *[None] * rank)]
    first: Any = (..., slice(1), *[slice(None)] * rank)
    filler = torch.where(is_real[first], samples.detach()[first], harmless)
    return torch.where(is_real, samples, filler), present


def unpadded(x1: Any, x2: Any, x1_lengths: Any, x2_lengths: Any, rank: int) -> tuple[Any, Any, Sides]:
    """Both sides with harmless padding, and which rows and columns are real. A sample has `rank` axes."""
    x1, rows = _side(x1, x1_lengths, rank, "x1")
    if x2 is None:
        if x2_lengths is not None and x2_lengths is not x1_lengths:
            raise ValueError("x2_lengths needs x2; without x2, x1_lengths holds for both sides")
        return x1, None, (rows, rows)
    x2, columns = _side(x2, x2_lengths, rank, "x2")
    return x1, x2, (rows, columns)


def condition(present: Sides) -> Expression:
    """True where neither the row nor the column is padding."""
    return terms.leaf("both", present, (ROW, COLUMN), symmetric=present[0] is present[1])
