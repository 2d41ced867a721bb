"""What users may pass where a tensor is expected."""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch import Tensor


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor as it is, or a NumPy array as a tensor, sharing its memory where PyTorch can."""
    if isinstance(value, Tensor):
        if value.layout != torch.strided or value.is_complex():
            raise TypeError(
                f"{name} must be a dense tensor of real numbers, got {value.layout}, {value.dtype}"
            )
        return value
    if not hasattr(value, "__array_interface__") or not hasattr(value, "strides"):
        raise TypeError(
            f"{name} must be a tensor or a NumPy array, got {type(value).__name__}; use torch.tensor"
        )
    if not value.dtype.isnative or any(stride < 0 or stride % value.itemsize for stride in value.strides):
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    with warnings.catch_warnings():
        # We never write to an input, so a read-only memory map is welcome.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return as_tensor(torch.as_tensor(value), name)
