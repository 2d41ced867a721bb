"""Registers each structured comparison as an operator in each of its modes, and calls those.

As for vectors, the overload `extended` adds a keyword `<name>_tensor` beside each real-valued parameter.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from ..catalog import VARIANTS
from ..catalog.families import Structured, Variant
from . import modes
from .arguments import arguments, plain_value
from .operators import declaration, define, has_twin
from .structured import Side, arranged, as_sides, bound, expression_of

_WITNESSED = "(Tensor output, Tensor x1_indices, Tensor x2_indices)"


def _sides(variant: Variant, samples: tuple[Any, ...]) -> tuple[Any, Any]:
    count = len(variant.entry.inputs)
    first, second = samples[:count], samples[count:]
    if all(tensor is None for tensor in second):
        return first, None
    if len(second) < count or any(tensor is None for tensor in second):
        names = ", ".join([name for name, _ in variant.samples[count:]])
        raise ValueError(f"give all of {names}, or none of them")
    return first, second


def _body(variant: Variant) -> Any:
    entry, names = variant.entry, {key: parameter.name for key, parameter in variant.parameters.items()}
    defaults = {parameter.name: plain_value(parameter, None) for parameter in entry.parameters}

    def body(*samples: Tensor | None, **given: Any) -> Any:
        values = []
        for key, default in defaults.items():
            twin = given.get(f"{key}_tensor")
            values.append(given.get(names.get(key, key), default) if twin is None else twin)
        call = bound(entry.layout, entry.parameters, *_sides(variant, samples), values)
        if variant.has_witnesses:
            distances, *indices = cast(Any, entry.witnessed)(call.x, call.y, call.chunk_size)
            return distances.to(call.dtype), *indices
        return modes.dense(expression_of(entry, call), variant.mode)

    return body


def _register(variant: Variant) -> None:
    samples = [f"Tensor? {name}=None" if optional else f"Tensor {name}" for name, optional in variant.samples]
    parameters = list(variant.parameters.values())
    usual = [declaration(parameter) for parameter in parameters if not parameter.extended]
    every = [declaration(replace(p, required=False) if has_twin(p) else p) for p in parameters]
    every += [f"Tensor? {parameter.name}_tensor=None" for parameter in parameters if has_twin(parameter)]
    overloads = {variant.name: usual} | ({f"{variant.name}.extended": every} if every != usual else {})
    for overload, keywords in overloads.items():
        signature = ", ".join([*samples, "*", *keywords])
        define(overload, signature, _body(variant), _WITNESSED if variant.has_witnesses else "Tensor")


for _variant in VARIANTS.values():
    _register(_variant)

_NAMES = {(variant.entry.name, variant.mode): name for name, variant in VARIANTS.items()}


def _run(name: str, x1: Side, x2: Side | None, options: Mapping[str, Any]) -> Any:
    """`options` has a plain value for each of the variant's parameters, by its name in the entry."""
    keywords, extended = {}, False
    for key, parameter in VARIANTS[name].parameters.items():
        value = options[key]
        if isinstance(value, Tensor) and has_twin(parameter):
            keywords[f"{key}_tensor"], extended = value, True
        elif value is None and parameter.required:
            raise TypeError(f"{parameter.name} is required: {parameter.doc}")
        elif isinstance(value, Tensor) or value != parameter.default:
            keywords[parameter.name], extended = value, extended or parameter.extended
    overloads = getattr(torch.ops.torchpairwise, name)
    return (overloads.extended if extended else overloads.default)(*x1, *(x2 or ()), **keywords)


def call(name: str, *given: Any) -> Any:
    """Call the operator `name` with its samples, then a value for each of its parameters."""
    variant = VARIANTS[name]
    count = len(variant.samples)
    x1, x2 = _sides(variant, given[:count])
    modes.check_mode(variant.mode, x2 is not None, True, name)
    if len(x1) == 1:
        x1, x2 = x1[0], x2 and x2[0]
    values = zip(variant.parameters.items(), given[count:], strict=True)
    options = {key: plain_value(parameter, value) for (key, parameter), value in values}
    return _run(name, *as_sides(variant.entry.layout, x1, x2), options)


def _collection(entry: Structured, side: Side, options: Mapping[str, Any], name: str) -> Side:
    """A single sample as a collection of one."""
    tensors = zip(arranged(side, options, name, True), entry.sample_ndims, strict=True)
    return tuple([modes.as_collection(tensor, rank, name) for tensor, rank in tensors])


def compare(entry: Structured, x1: Any, x2: Any, mode: str, given: Mapping[str, Any]) -> Tensor:
    modes.check_mode(mode, x2 is not None, entry.symmetric, entry.key)
    options = dict(
        zip([parameter.name for parameter in entry.parameters], arguments(entry, given), strict=True)
    )
    first, second = as_sides(entry.layout, x1, x2)
    if mode == "condensed" and options.get("x2_lengths") is not None:
        raise ValueError("mode='condensed' takes no x2_lengths; x1_lengths holds for both sides")
    if mode != "single":
        results = _run(_NAMES[entry.name, mode], first, second, options)
        return cast(Tensor, results if isinstance(results, Tensor) else results[0])
    first, second = _collection(entry, first, options, "x1"), _collection(entry, second or (), options, "x2")
    options |= {"batched": None, "feature_dim": -1}
    options |= {
        key: options[key][..., None] for key in ("x1_lengths", "x2_lengths") if options.get(key) is not None
    }
    return cast(Tensor, _run(_NAMES[entry.name, "paired"], first, second, options)[..., 0])
