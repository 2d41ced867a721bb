"""What users may pass where a tensor is expected."""

from __future__ import annotations

import math
import numbers
import operator
import warnings
from typing import Any, TypeGuard

import torch
from torch import Tensor


def is_dense(value: Any) -> TypeGuard[Tensor]:
    """Whether it is a dense tensor of real numbers."""
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.dtype.is_complex


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor as it is, or a NumPy array as a tensor, sharing its memory where PyTorch can."""
    if is_dense(value):
        return value
    if isinstance(value, Tensor):
        raise TypeError(f"{name} must be a dense tensor of real numbers, got {value.layout}, {value.dtype}")
    if not hasattr(value, "__array_interface__") or not hasattr(value, "strides"):
        raise TypeError(
            f"{name} must be a tensor or a NumPy array, got {type(value).__name__}; use torch.tensor"
        )
    if value.dtype.kind not in "biufc" or value.dtype.char in "gG":
        raise TypeError(
            f"{name} must hold numbers of at most 64 bits, got {value.dtype}; use .astype(float), "
            "or for labels numpy.unique(labels, return_inverse=True)[1]"
        )
    if hasattr(value, "mask") and value.mask.any():
        raise TypeError(f"{name} is a masked array, whose mask would be ignored; use .filled(numpy.nan)")
    if not value.dtype.isnative or any(stride < 0 or stride % value.itemsize for stride in value.strides):
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    with warnings.catch_warnings():
        # We never write to an input, so a read-only memory map is welcome.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return as_tensor(torch.as_tensor(value, device="cpu"), name)


def widened(tensor: Tensor) -> Tensor:
    """In the widest float of its device, which also keeps autocast and TF32 out of a row transform."""
    return tensor.to(torch.float32 if tensor.device.type == "mps" else torch.float64)


def as_integers(value: Any, device: torch.device, name: str) -> Tensor:
    """Indices or lengths as int64. They may be Python's integers too."""
    if isinstance(value, (int, list, tuple, range)):
        value = torch.tensor(value, device=device)
        value = value if value.numel() else value.long()
    integers = as_tensor(value, name)
    if integers.is_floating_point() or integers.dtype == torch.bool:
        hint = "; for a mask, use its nonzero()" * (integers.dtype == torch.bool)
        raise TypeError(f"{name} must hold integers, got {integers.dtype}{hint}")
    check_device(integers, device, name)
    return integers.long()


def exceeds_float32(*tensors: Tensor) -> bool:
    """Whether float32 may round the integers in any of these, and their device has float64."""
    for tensor in tensors:
        if not tensor.is_floating_point() and tensor.dtype.itemsize > 2 and not tensor.is_mps:
            return True
    return False


def exact_parts(labels: Tensor, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Tensors that float32 holds exactly, and that are all equal just where labels of this `dtype` are."""
    labels = labels.detach()
    if dtype.itemsize <= 2 or dtype == torch.float32:
        return (labels,)
    # Adding 0 turns -0.0 into 0.0.
    bits = (labels.double() + 0).view(torch.int64) if dtype.is_floating_point else labels.long()
    low, *others = (((bits >> shift) & (2**22 - 1)).float() for shift in range(0, 8 * dtype.itemsize, 22))
    return low.masked_fill(labels != labels, math.nan), *others


def as_integer(value: Any, name: str) -> int:
    if isinstance(value, bool) or not (isinstance(value, int) or hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    return operator.index(value)


def fixed(value: float) -> float:
    """A number that `torch.compile` has made symbolic, as a constant for a `structural` function."""
    if not torch.compiler.is_compiling():
        return value
    from torch.fx.experimental.symbolic_shapes import guard_scalar

    return guard_scalar(value)


def check_device(value: Any, device: torch.device, name: str) -> None:
    if value.device != device:
        raise ValueError(f"{name} is on {value.device} but the matrix is on {device}; move one of them")


def as_vector(value: Any, length: int, device: torch.device, name: str) -> Tensor:
    """One number for each row or column of a matrix: `[..., length]`."""
    vector = as_tensor(value, name)
    if vector.shape[-1:] != (length,):
        raise ValueError(f"{name} must be [..., {length}], got {list(vector.shape)}")
    check_device(vector, device, name)
    return vector


def as_factor(value: Any, length: int, device: torch.device, name: str) -> Tensor:
    """What a matrix with `length` columns can multiply."""
    factor = as_tensor(value, name)
    if factor.ndim == 0 or factor.shape[max(factor.ndim - 2, 0)] != length:
        raise ValueError(f"{name} must be [{length}] or [..., {length}, Q], got {list(factor.shape)}")
    check_device(factor, device, name)
    return factor


def as_indices(value: Any, length: int, device: torch.device, name: str) -> Tensor:
    """Places among `length` rows or columns. Negative ones count from the end."""
    indices = as_tensor(value, name)
    if indices.dtype != torch.int64 or indices.ndim != 1:
        raise TypeError(f"{name} must be 1-D int64 indices, got {indices.dtype} {list(indices.shape)}")
    check_device(indices, device, name)
    # Compiled code cannot branch on values; there, index_select raises instead.
    if not torch.compiler.is_compiling() and ((indices < -length) | (indices >= length)).any():
        got = f"{int(indices.min())} to {int(indices.max())}"
        raise ValueError(f"{name} must be indices below {length}, got {got}")
    return torch.where(indices < 0, indices + length, indices)


def check_chunk_size(chunk_size: Any) -> int:
    """As `Settings` takes it."""
    if chunk_size is None:
        return 0
    if isinstance(chunk_size, bool) or not isinstance(chunk_size, (int, numbers.Integral)) or chunk_size < 1:
        raise ValueError(f"chunk_size must be a positive integer or None, got {chunk_size!r}")
    return int(chunk_size)
