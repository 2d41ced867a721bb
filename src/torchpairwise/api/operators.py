"""Registers each named function as a `torchpairwise::` operator, and calls it.

The default overload takes numbers. The overload `extended` takes every parameter, and beside each one that
may be a number a keyword `<name>_tensor` that replaces it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..catalog import METRICS
from ..catalog.entry import Metric, Parameter
from ..dispatch import LIBRARY
from ..streaming.inputs import as_tensor
from .binding import bind, plain_value


def _declaration(parameter: Parameter) -> str:
    if parameter.kind == "weights":
        return f"Tensor? {parameter.name}=None"
    return f"float{'?' * (parameter.default is None)} {parameter.name}={parameter.default}"


def _has_twin(parameter: Parameter) -> bool:
    return parameter.kind in ("real", "scale")


def _body(metric: Metric, declared: Sequence[Parameter]) -> Callable[..., Tensor]:
    defaults = [parameter.default for parameter in metric.parameters]
    places = [metric.parameters.index(parameter) for parameter in declared]
    twins = {f"{parameter.name}_tensor": place for place, parameter in enumerate(metric.parameters)}

    def body(x1: Tensor, x2: Tensor | None = None, *given: Any, **tensors: Tensor | None) -> Tensor:
        values = defaults.copy()
        # The dispatcher leaves out trailing arguments that have their default value.
        for place, value in zip(places, given, strict=False):
            values[place] = value
        for name, tensor in tensors.items():
            if tensor is not None:
                values[twins[name]] = tensor
        return bind(metric, x1, x2, values).stored()

    return body


def _register(name: str, metric: Metric) -> None:
    twins = [
        f"Tensor? {parameter.name}_tensor=None" for parameter in metric.parameters if _has_twin(parameter)
    ]
    usual = [parameter for parameter in metric.parameters if not parameter.extended]
    overloads = [(name, usual, [])]
    if twins or len(usual) < len(metric.parameters):
        overloads.append((f"{name}.extended", list(metric.parameters), ["*", *twins] if twins else []))
    for overload, declared, keywords in overloads:
        signature = ", ".join(["Tensor x1", "Tensor? x2=None", *map(_declaration, declared), *keywords])
        LIBRARY.define(f"{overload}({signature}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
        # The second key keeps torch.func from unwrapping the tensors before the body has seen them.
        for key in ("CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"):
            LIBRARY.impl(overload, _body(metric, declared), key)


_NAMED = METRICS | {f"{alias}_distances": metric for metric in METRICS.values() for alias in metric.aliases}
for _name, _metric in _NAMED.items():
    _register(_name, _metric)
_OPERATORS = {name: getattr(torch.ops.torchpairwise, name) for name in _NAMED}


def call(name: str, x1: Any, x2: Any, *given: Any) -> Tensor:
    """Call the operator `name`, with a value for each of its metric's parameters."""
    is_self = x2 is None or x2 is x1
    x1, x2 = as_tensor(x1, "x1"), None if is_self else as_tensor(x2, "x2")
    usual, every, twins, extended = [], [], {}, False
    for parameter, value in zip(_NAMED[name].parameters, given, strict=True):
        value = plain_value(parameter, value)
        if _has_twin(parameter) and isinstance(value, Tensor):
            twins[f"{parameter.name}_tensor"], value = value, parameter.default
        every.append(value)
        if not parameter.extended:
            usual.append(value)
        elif value is not None:
            extended = True
    if extended or twins:
        return _OPERATORS[name].extended(x1, x2, *every, **twins)  # type: ignore[no-any-return]
    return _OPERATORS[name].default(x1, x2, *usual)  # type: ignore[no-any-return]
