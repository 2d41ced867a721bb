"""Batches whose items have different numbers of samples, padded to one length."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import terms
from .inputs import as_tensor, check_device


def presence(lengths: Any, count: int, device: torch.device, name: str) -> Tensor:
    """For `lengths [...]`, which of the `count` samples of each item are not padding."""
    if lengths is None:
        return torch.ones(count, dtype=torch.bool, device=device)
    if isinstance(lengths, (int, list, tuple)):
        lengths = torch.tensor(lengths, device=device)
    lengths = as_tensor(lengths, name)
    if lengths.is_floating_point() or lengths.dtype == torch.bool:
        raise TypeError(f"{name} must hold integers, got {lengths.dtype}")
    check_device(lengths, device, name)
    lengths = lengths.long()[..., None]
    in_range = (lengths >= 0) & (lengths <= count)
    checked = terms.required(in_range, in_range, f"{name} must be between 0 and the padded number of samples")
    return (torch.arange(count, device=device) < lengths) & (checked != 0)


def with_harmless_padding(samples: Any, present: Tensor) -> Any:
    """Padding may be NaN or outside a metric's domain, so it becomes a row that every metric accepts."""
    if not isinstance(samples, Tensor) or samples.dtype == torch.bool:
        return samples
    harmless = 1 + torch.arange(samples.shape[-1], device=samples.device) % 2
    return torch.where(present[..., None], samples, harmless.to(samples.dtype))
