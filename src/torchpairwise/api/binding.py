"""Checks a call's arguments against a metric, and binds them into an expression."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..catalog import METRICS
from ..catalog.entry import Metric, Parameter
from ..formula.graph import COLUMN, PAIR, ROW, UNIFORM
from ..formula.program import Pairs
from ..formula.tracer import Tape, UntraceableError, structural
from ..formula.vocabulary import require
from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..streaming.tiles import TileFunction

_BY_NAME = {
    name: metric
    for metric in METRICS.values()
    for name in (
        metric.key,
        metric.name,
        *metric.aliases,
        *(f"{alias}_distances" for alias in metric.aliases),
    )
}
_SINGLE_OR_DOUBLE = (torch.float32, torch.float64)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(wrong.lower(), list(known), 1)
    return f" Did you mean {close[0]!r}?" if close else ""


def resolve(metric: Any) -> Metric | Callable[..., Any]:
    if callable(metric):
        return metric  # type: ignore[no-any-return]
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name or a function of two samples, got {type(metric).__name__}")
    if metric not in _BY_NAME:
        keys = ", ".join(sorted(entry.key for entry in METRICS.values()))
        raise ValueError(f"unknown metric {metric!r}.{suggestion(metric, _BY_NAME)} The metrics are: {keys}")
    return _BY_NAME[metric]


def plain_value(parameter: Parameter, value: Any) -> Any:
    """An argument as None, a Python number or a tensor."""
    if value is None:
        return parameter.default
    if isinstance(value, (int, float, numbers.Real)) and parameter.kind != "weights":
        return float(value)
    if parameter.kind == "option":
        raise TypeError(f"{parameter.name} must be a number, got {type(value).__name__}")
    return as_tensor(value, parameter.name)


def arguments(metric: Metric, options: Mapping[str, Any]) -> list[Any]:
    """The value of each of the metric's parameters."""
    names = [parameter.name for parameter in metric.parameters]
    for name, value in options.items():
        if name not in names and value is not None:
            takes = ", ".join(names) or "none"
            raise TypeError(
                f"{metric.key} has no option {name!r}.{suggestion(name, names)} Its options: {takes}"
            )
    return [plain_value(parameter, options.get(parameter.name)) for parameter in metric.parameters]


def _check_samples(x1: Tensor, x2: Tensor) -> int:
    """The number of features."""
    shape1, shape2 = x1.shape, x2.shape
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


def _result_dtype(tensors: list[Tensor]) -> torch.dtype:
    """Also checks the devices. As in PyTorch, a 0-d tensor neither promotes nor has to move."""
    first = tensors[0]
    dtype, device = first.dtype, first.device
    for tensor in tensors[1:]:
        if tensor.dtype != dtype and tensor.ndim:
            dtype = torch.promote_types(dtype, tensor.dtype)
        if tensor.device != device and (tensor.ndim or not tensor.is_cpu):
            raise ValueError(
                f"all tensors must be on one device, got {device} and {tensor.device}; use .to()"
            )
    if dtype in _SINGLE_OR_DOUBLE:
        return dtype
    if dtype.is_complex:
        raise TypeError(f"the samples must be real, got {dtype}; use torch.view_as_real(x).flatten(-2)")
    if not dtype.is_floating_point:
        return torch.get_default_dtype()
    return torch.float32 if device.type != "meta" and torch.is_autocast_enabled(device.type) else dtype


def bind(metric: Metric, x1: Tensor, x2: Tensor | None, values: Iterable[Any]) -> Expression:
    """`values` are as `arguments` gives them."""
    is_self = x2 is None or x2 is x1
    operands = [x1, x1 if x2 is None else x2]
    features = _check_samples(*operands)
    scalars, kinds = [], []
    for parameter, value in zip(metric.parameters, values, strict=True):
        if isinstance(value, Tensor):
            has_features = parameter.kind != "real" and value.ndim > 0
            if parameter.kind == "scale" and has_features and value.shape[-1] == 1:
                value, has_features = value.squeeze(-1), False
            if (has_features or parameter.kind == "weights") and value.shape[-1:] != (features,):
                raise ValueError(
                    f"{parameter.name} must be [..., {features}], one per feature; got {list(value.shape)}"
                )
            operands.append(value)
            kinds.append("vector" if has_features else "scalar")
        elif value is None:
            kinds.append(None)
        elif parameter.domain and not parameter.domain.holds(value):
            raise ValueError(f"{parameter.name} must be {parameter.domain.text}, got {value}")
        elif parameter.kind == "option":
            kinds.append(value)
        else:
            scalars.append(value)
            kinds.append("number")
    text = _traced(metric.name, tuple(kinds), "symmetric" if is_self and metric.symmetric else "grid")
    return Expression(text, tuple(operands), tuple(scalars), _result_dtype(operands))


@structural
def _traced(name: str, kinds: tuple[Any, ...], pairs: Pairs) -> str:
    metric, tape = METRICS[name], Tape()
    samples = tape.operand(ROW, True), tape.operand(COLUMN, True)
    values = []
    for parameter, kind in zip(metric.parameters, kinds, strict=True):
        value = tape.number(0) if kind == "number" else kind
        if kind in ("vector", "scalar"):
            value = tape.operand(UNIFORM, kind == "vector")
            if domain := parameter.domain:
                value = require(
                    value, domain.holds(value), f"every value of {parameter.name} must be {domain.text}"
                )
        values.append(value)
    return tape.program(metric.formula(*samples, *values), pairs)


def bind_function(
    function: Callable[..., Any], x1: Tensor, x2: Tensor | None, options: Mapping[str, Any]
) -> Expression:
    """A user's function of two samples: compiled if the tracer can follow it, and otherwise run in tiles."""
    x2 = x1 if x2 is None else x2
    tape = Tape(_check_samples(x1, x2))
    try:
        entry = function(tape.operand(ROW, True), tape.operand(COLUMN, True), **options)
    except (UntraceableError, TypeError, AttributeError, RuntimeError):
        # A function that is simply wrong raises again, more clearly, on real tensors.
        dtype = _result_dtype([x1, x2])
        arithmetic = torch.promote_types(dtype, torch.float32)
        source = TileFunction(lambda a, b: function(a.to(arithmetic), b.to(arithmetic), **options), x1, x2)
        tape = Tape()
        return Expression(tape.program(tape.operand(PAIR, False), "grid"), (source,), (), dtype)
    text = tape.program(entry, "grid")
    operands = [x1, x2, *tape.captured]
    return Expression(text, tuple(operands), tuple(tape.numbers), _result_dtype(operands))


def expression(x1: Any, x2: Any, metric: Any, options: Mapping[str, Any]) -> Expression:
    """From a public function's arguments."""
    is_self = x2 is None or x2 is x1
    x1, x2, metric = as_tensor(x1, "x1"), None if is_self else as_tensor(x2, "x2"), resolve(metric)
    if isinstance(metric, Metric):
        return bind(metric, x1, x2, arguments(metric, options))
    return bind_function(metric, x1, x2, options)
