"""Registers each named function as a `torchpairwise::` operator, and calls it.

The default overload takes numbers. The overload `extended` takes every parameter, and beside each one that
may be a number a keyword `<name>_tensor` that replaces it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..catalog import FUNCTIONS
from ..catalog.bits import PackedBits
from ..catalog.entry import Entry, Metric, Parameter
from ..dispatch import LIBRARY
from ..sparse.formats import is_sparse
from .arguments import TENSOR_KINDS, as_samples, plain_value
from .binding import BINDERS, bind, expression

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

    def body(x1: Tensor, x2: Tensor | None = None, *given: Any, **tensors: Tensor | None) -> Tensor:
        values = defaults.copy()
        # The dispatcher leaves out trailing arguments that have their default value.
        for place, value in zip(places, given, strict=False):
            values[place] = value
        for name, tensor in tensors.items():
            if tensor is not None:
                values[twins[name]] = tensor
        return binder(entry, x1, x2, values).stored()

    return body


def _register(name: str, entry: Entry) -> None:
    twins = [f"Tensor? {parameter.name}_tensor=None" for parameter in entry.parameters if has_twin(parameter)]
    usual = [parameter for parameter in entry.parameters if not parameter.extended]
    overloads: list[tuple[str, list[Parameter], list[str]]] = [(name, usual, [])]
    if twins or len(usual) < len(entry.parameters):
        overloads.append((f"{name}.extended", list(entry.parameters), ["*", *twins] if twins else []))
    for overload, declared, keywords in overloads:
        signature = ", ".join(["Tensor x1", "Tensor? x2=None", *map(declaration, declared), *keywords])
        define(overload, signature, _body(entry, declared))


for _name, _entry in FUNCTIONS.items():
    if isinstance(_entry, Metric):
        _register(_name, _entry)


def call(name: str, x1: Any, x2: Any, *given: Any) -> Tensor:
    """Call the operator `name`, with a value for each of its entry's parameters."""
    if is_sparse(x1) or is_sparse(x2):
        names = [parameter.name for parameter in FUNCTIONS[name].parameters]
        return expression(x1, x2, FUNCTIONS[name], dict(zip(names, given, strict=True))).stored()
    entry, (x1, x2) = FUNCTIONS[name], as_samples(x1, x2)
    if type(x1) is PackedBits or type(x2) is PackedBits:
        return bind(entry, x1, x2, list(map(plain_value, entry.parameters, given))).stored()
    usual, every, twins, extended = [], [], {}, False
    for parameter, value in zip(entry.parameters, given, strict=True):
        value = plain_value(parameter, value)
        if isinstance(value, Tensor) and has_twin(parameter):
            twins[f"{parameter.name}_tensor"], value = value, parameter.default
        every.append(value)
        if not parameter.extended:
            usual.append(value)
        elif value is not None:
            extended = True
    overloads = getattr(torch.ops.torchpairwise, name)
    result: Tensor = (
        overloads.extended(x1, x2, *every, **twins)
        if extended or twins
        else overloads.default(x1, x2, *usual)
    )
    return result
