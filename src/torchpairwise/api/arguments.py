"""Checks the types, shapes and options of a call. Conditions on a tensor's values travel in the program."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..catalog.bits import PackedBits
from ..catalog.entry import Entry, Parameter
from ..streaming.inputs import as_tensor, is_dense
from .names import suggestion

_SINGLE_OR_DOUBLE = (torch.float32, torch.float64)
# For the kinds that are never tensors: the type, and what to call it.
PLAIN_KINDS = {"option": (float, "a number"), "integer": (int, "an integer"), "flag": (bool, "True or False")}
TENSOR_KINDS = ("weights", "matrix", "columns", "lengths")


def as_samples(x1: Any, x2: Any) -> tuple[Any, Any]:
    """Each as a tensor or PackedBits. An x2 that is None stays so, and one that is x1 still is."""
    first = x1 if type(x1) is PackedBits else as_tensor(x1, "x1")
    if x2 is None or type(x2) is PackedBits:
        return first, x2
    if isinstance(x2, str):
        raise TypeError(f"x2 must be a tensor or None, got a string; write metric={x2!r}")
    if isinstance(x2, (int, float)):
        raise TypeError(f"x2 must be a tensor or None, got {x2}; without x2, pass the rest by keyword")
    return first, first if x2 is x1 else as_tensor(x2, "x2")


def _are(values: Any, kind: Any) -> bool:
    return isinstance(values, (tuple, list)) and all(isinstance(value, kind) for value in values)


# What each accepts, how the operators take it, and what to call it.
_OTHER_KINDS: dict[str, tuple[Callable[[Any], bool], Callable[[Any], Any], str]] = {
    "text": (lambda value: isinstance(value, str), str, "a string"),
    "generator": (
        lambda value: value is None or isinstance(value, torch.Generator),
        lambda value: value,
        "a torch.Generator",
    ),
    "reals": (
        lambda values: _are(values, numbers.Real),
        lambda values: [float(v) for v in values],
        "a sequence of numbers",
    ),
    "triples": (
        lambda rows: (
            _are(rows, (tuple, list)) and all(_are(row, numbers.Integral) and len(row) == 3 for row in rows)
        ),
        lambda rows: [int(value) for row in rows for value in row],
        "a sequence of triples of integers",
    ),
}


def _other_value(parameter: Parameter, value: Any) -> Any:
    accepts, convert, description = _OTHER_KINDS[parameter.kind]
    if not accepts(value):
        raise TypeError(f"{parameter.name} must be {description}, got {value!r}")
    return convert(value)


def plain_value(parameter: Parameter, value: Any) -> Any:
    """An argument as None, a Python number or a tensor."""
    if parameter.kind in _OTHER_KINDS:
        return _other_value(parameter, parameter.default if value is None else value)
    if value is None:
        return parameter.default
    if parameter.kind == "lengths" and isinstance(value, (int, list, tuple)):
        return torch.tensor(value)
    is_number = isinstance(value, (float, int)) or (not is_dense(value) and isinstance(value, numbers.Real))
    if parameter.kind in PLAIN_KINDS:
        convert, description = PLAIN_KINDS[parameter.kind]
        if not is_number or (convert is not float and (value % 1 != 0 or convert(value) != value)):
            raise TypeError(f"{parameter.name} must be {description}, got {value!r}")
        return convert(value)
    if is_number and parameter.kind not in TENSOR_KINDS:
        return float(value)
    if isinstance(value, str) and parameter.kind not in TENSOR_KINDS:
        raise TypeError(f"{parameter.name} must be a number or a tensor, got {value!r}")
    return as_tensor(value, parameter.name)


def unknown_option(entry: Entry, name: str) -> TypeError:
    names = [parameter.name for parameter in entry.parameters]
    takes = ", ".join(names) or "none"
    return TypeError(f"{entry.name} has no option {name!r}.{suggestion(name, names)} Its options: {takes}")


def arguments(entry: Entry, options: Mapping[str, Any]) -> list[Any]:
    """The value of each of the entry's parameters."""
    for name, value in options.items():
        if value is not None and name not in [parameter.name for parameter in entry.parameters]:
            raise unknown_option(entry, name)
    return [plain_value(parameter, options.get(parameter.name)) for parameter in entry.parameters]


def check_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")


def check_vectors(shape1: Sequence[int], shape2: Sequence[int]) -> int:
    """The number of features."""
    if len(shape1) < 2 or len(shape2) < 2 or shape1[-1] != shape2[-1] or shape1[-1] == 0:
        for name, shape in (("x1", shape1), ("x2", shape2)):
            if len(shape) < 2 or shape[-1] == 0:
                raise ValueError(
                    f"{name} must be [..., samples, features] with at least one feature, got {list(shape)}; "
                    f"use {name}[None] for one sample or {name}[:, None] for one feature"
                )
        raise ValueError(
            f"x1 and x2 must have as many features, got shapes {list(shape1)} and {list(shape2)}"
        )
    return shape1[-1]


def feature_rank(parameter: Parameter, value: Tensor, features: int) -> int:
    """How many of the tensor's last axes are features, which this checks."""
    if parameter.kind in ("real", "exponent") or (parameter.kind == "scale" and value.ndim == 0):
        return 0
    wanted = (features,) * (1 + (parameter.kind == "matrix"))
    if value.shape[-len(wanted) :] != wanted and not (parameter.kind == "scale" and value.shape[-1] == 1):
        raise ValueError(
            f"{parameter.name} must be [..., {', '.join([str(size) for size in wanted])}] for samples of "
            f"{features} features, got {list(value.shape)}"
        )
    return len(wanted)


def result_dtype(tensors: Sequence[Tensor], ignored: int = 0) -> torch.dtype:
    """Also checks the devices. As in PyTorch, a 0-d tensor neither promotes nor has to move.

    The dtypes of the first `ignored` tensors do not count, and without others the result is float32.
    """
    device = tensors[0].device
    for tensor in tensors[1:]:
        if tensor.device != device and (tensor.ndim or not tensor.is_cpu):
            raise ValueError(
                f"all tensors must be on one device, got {device} and {tensor.device}; use .to()"
            )
    if len(tensors) == ignored:
        return torch.float32
    dtype = tensors[ignored].dtype
    for tensor in tensors[ignored + 1 :]:
        if tensor.dtype != dtype and tensor.ndim:
            dtype = torch.promote_types(dtype, tensor.dtype)
    if dtype in _SINGLE_OR_DOUBLE:
        return dtype
    if dtype.is_complex:
        raise TypeError(f"the samples must be real, got {dtype}; use torch.view_as_real(x).flatten(-2)")
    if not dtype.is_floating_point:
        return torch.get_default_dtype()
    return torch.float32 if device.type != "meta" and torch.is_autocast_enabled(device.type) else dtype
