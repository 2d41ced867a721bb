"""Registers each named function as a `torchpairwise::` operator, and calls it.

The default overload takes numbers. The overload `extended` takes every parameter, and beside each one that
may be a number a keyword `<name>_tensor` that replaces it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..catalog import FUNCTIONS
from ..catalog.bits import PackedBits
from ..catalog.entry import Entry, Metric, Parameter
from ..dispatch import LIBRARY
from ..dispatch.replay import replayed
from ..sparse.formats import is_sparse
from ..streaming.inputs import is_dense
from .arguments import TENSOR_KINDS, as_samples, plain_value, unknown_option
from .binding import BINDERS, expression

_SCHEMA_TYPES = dict.fromkeys(TENSOR_KINDS, "Tensor") | {
    "integer": "int",
    "flag": "bool",
    "text": "str",
    "reals": "float[]",
    "triples": "int[]",
    "generator": "Generator",
}


def define(overload: str, signature: str, body: Callable[..., Any], returns: str = "Tensor") -> None:
    LIBRARY.define(f"{overload}({signature}) -> {returns}", tags=[torch.Tag.pt2_compliant_tag])
    # The second key keeps torch.func from unwrapping the tensors before the body has seen them.
    for key in ("CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"):
        LIBRARY.impl(overload, body, key)


def declaration(parameter: Parameter) -> str:
    kind, default = _SCHEMA_TYPES.get(parameter.kind, "float"), plain_value(parameter, None)
    if parameter.required:
        return f"{kind} {parameter.name}"
    return f"{kind}{'?' * (default is None)} {parameter.name}={default!r}".replace("'", '"')


def has_twin(parameter: Parameter) -> bool:
    return parameter.kind in ("real", "exponent", "scale")


def _body(entry: Entry, declared: Sequence[Parameter]) -> Callable[..., Tensor]:
    binder, defaults = BINDERS[type(entry)], [parameter.default for parameter in entry.parameters]
    places = [entry.parameters.index(parameter) for parameter in declared]
    twins = {f"{parameter.name}_tensor": place for place, parameter in enumerate(entry.parameters)}

    def compute(x1: Tensor, x2: Tensor | None = None, *given: Any, **tensors: Tensor | None) -> Tensor:
        values = defaults.copy()
        # The dispatcher leaves out trailing arguments that have their default value.
        for place, value in zip(places, given, strict=False):
            values[place] = value
        for name, tensor in tensors.items():
            if tensor is not None:
                values[twins[name]] = tensor
        return binder(entry, x1, x2, values).stored()

    def body(*given: Any, **tensors: Any) -> Tensor:
        values = (*given, *tensors, *tensors.values()) if tensors else given
        return replayed(compute, values, lambda: compute(*given, **tensors))

    return body


class _Overloads(NamedTuple):
    default: Callable[..., Tensor]
    extended: Callable[..., Tensor]
    parameters: dict[str, Parameter]


def _register(name: str, entry: Entry) -> _Overloads:
    twins = [f"Tensor? {parameter.name}_tensor=None" for parameter in entry.parameters if has_twin(parameter)]
    usual = [parameter for parameter in entry.parameters if not parameter.extended]
    overloads: list[tuple[str, list[Parameter], list[str]]] = [(name, usual, [])]
    if twins or len(usual) < len(entry.parameters):
        overloads.append((f"{name}.extended", list(entry.parameters), ["*", *twins] if twins else []))
    for overload, declared, keywords in overloads:
        signature = ", ".join(["Tensor x1", "Tensor? x2=None", *map(declaration, declared), *keywords])
        define(overload, signature, _body(entry, declared))
    packet = getattr(torch.ops.torchpairwise, name)
    extended = packet.extended if len(overloads) > 1 else packet.default
    return _Overloads(packet.default, extended, {parameter.name: parameter for parameter in entry.parameters})


_OVERLOADS = {name: _register(name, entry) for name, entry in FUNCTIONS.items() if isinstance(entry, Metric)}


def call(name: str, x1: Any, x2: Any, options: Mapping[str, Any]) -> Tensor:
    """Call the operator `name`, unless its samples are of a kind that no operator takes."""
    if not (is_dense(x1) and (x2 is None or is_dense(x2))):
        if any(is_sparse(x) or type(x) is PackedBits for x in (x1, x2)):
            return expression(x1, x2, FUNCTIONS[name], options).stored()
        x1, x2 = as_samples(x1, x2)
    overload, extended, parameters = _OVERLOADS[name]
    keywords = {}
    for key, value in options.items():
        if value is not None:
            if key not in parameters:
                raise unknown_option(FUNCTIONS[name], key)
            parameter = parameters[key]
            value = plain_value(parameter, value)
            if type(value) is not float and isinstance(value, Tensor) and has_twin(parameter):
                key, overload = f"{key}_tensor", extended
            elif parameter.extended:
                overload = extended
            keywords[key] = value
    return overload(x1, x2, **keywords)


# The options that an operator with a `metric` argument takes: their types in its schema and in Python.
_METRIC_OPTIONS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(["w", "V", "VI"], ("Tensor", Tensor)),
    **dict.fromkeys(["p", "base"], ("float", (float, int))),
    "shuffle": ("bool", bool),
    "generator": ("Generator", torch.Generator),
}


def selector(name: str, positional: str, body: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Register `body`, which takes a metric and its options, and give a function that calls it.

    That takes the samples, the other positional arguments and the options, and goes through the operator
    wherever its schema can hold them.
    """
    keywords = [f"{kind}? {key}=None" for key, (kind, _) in _METRIC_OPTIONS.items()]
    define(name, ", ".join([positional, "*", *keywords]), body)
    overload: Callable[..., Tensor] = getattr(torch.ops.torchpairwise, name).default

    def call(samples: Sequence[Any], others: Sequence[Any], options: Mapping[str, Any]) -> Tensor:
        given = {key: value for key, value in options.items() if value is not None}
        fits = is_dense(samples[0]) and (samples[-1] is None or is_dense(samples[-1]))
        for value in others[:-1]:
            fits = fits and type(value) in (int, float)
        for key, value in given.items():
            fits = fits and key in _METRIC_OPTIONS and isinstance(value, _METRIC_OPTIONS[key][1])
        return (overload if fits and isinstance(others[-1], str) else body)(*samples, *others, **given)

    return call
