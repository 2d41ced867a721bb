"""Binds a catalog formula and a call's arguments into an expression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from ..catalog import ENTRIES
from ..catalog.bits import Bits, PackedBits, pack_bits
from ..catalog.entry import Metric, Parameter
from ..dispatch.replay import step
from ..formula.graph import COLUMN, ROW, UNIFORM
from ..formula.program import broadcast_batches
from ..formula.tracer import Tape, structural
from ..formula.vocabulary import require
from ..streaming.expression import Expression
from ..streaming.inputs import exceeds_float32
from .arguments import check_vectors, feature_rank, result_dtype

# How a side is held, unless it is a tuple, whose length says so.
_TENSOR, _BITS = 0, -1


def bind_formula(metric: Metric, x1: Any, x2: Any, values: Sequence[Any]) -> Expression:
    """The samples are as `as_samples` gives them, and `values` as `arguments` does."""
    is_self = x2 is None or x2 is x1
    other = x1 if x2 is None else x2
    features = check_vectors(x1.shape, other.shape)
    if metric.features is not None and features != metric.features:
        raise ValueError(f"{metric.key} needs samples of {metric.features} features, got {list(x1.shape)}")
    if type(x1) is PackedBits or type(other) is PackedBits:
        return _bind_bits(metric, x1, other, values)
    parameters, layout = metric.parameters, _TENSOR
    tensors, numbers, kinds = _sorted_out(parameters, values, features)
    operands = [x1, other, *tensors]
    dtype = result_dtype(operands, 0 if metric.differentiable else 2)
    wide = metric.differentiable and exceeds_float32(x1, other)
    if metric.prepare is not None:
        _check_batches(metric, x1, other, values, features)
        x1, x2, *values = step(metric.prepare, x1, x2, *values)
        tensors, numbers, kinds = _sorted_out(metric.prepared or parameters, values, features)
        other = x1 if x2 is None else x2
        layout = len(x1) if isinstance(x1, tuple) else _TENSOR
        operands = [*x1, *other, *tensors] if layout else [x1, other, *tensors]
    text = _traced(metric.name, layout, kinds, is_self)
    return Expression(text, tuple(operands), numbers, dtype, None, 0, wide)


def _sorted_out(
    parameters: Sequence[Parameter], values: Sequence[Any], features: int
) -> tuple[list[Tensor], tuple[float, ...], tuple[Any, ...]]:
    """The tensors and the run-time numbers, and what the formula gets for each parameter."""
    tensors, numbers, kinds = [], [], []
    for parameter, value in zip(parameters, values, strict=True):
        if isinstance(value, Tensor):
            rank = feature_rank(parameter, value, features)
            if parameter.kind == "scale" and rank and value.shape[-1] == 1:
                value, rank = step(Tensor.squeeze, value, -1), 0
            tensors.append(value)
            value = "vector" if rank else "scalar"
        elif value is not None:
            if parameter.domain and not parameter.domain.holds(value):
                raise ValueError(f"{parameter.name} must be {parameter.domain.text}, got {value}")
            if parameter.kind in ("real", "scale"):
                numbers.append(value)
                value = "number"
            elif torch.compiler.is_dynamo_compiling():
                # With dynamic shapes a float is symbolic, but this one selects the formula.
                value = torch.fx.experimental.symbolic_shapes.guard_scalar(value)
        kinds.append(value)
    return tensors, tuple(numbers), tuple(kinds)


def _check_batches(metric: Metric, x1: Tensor, x2: Tensor, values: Sequence[Any], features: int) -> None:
    """Before a row transform meets them and complains in its own terms."""
    batches = [tuple(x1.shape[:-2]), tuple(x2.shape[:-2])]
    for parameter, value in zip(metric.parameters, values, strict=True):
        if isinstance(value, Tensor):
            batches.append(tuple(value.shape[: value.ndim - feature_rank(parameter, value, features)]))
    broadcast_batches(batches)


def _bind_bits(metric: Metric, x1: Any, x2: Any, values: Sequence[Any]) -> Expression:
    if not metric.takes_bits:
        raise TypeError(
            f"{metric.key} takes no PackedBits, only boolean metrics and tanimoto do; use .unpack()"
        )
    are_bits = all(type(x) is PackedBits or x.dtype == torch.bool for x in (x1, x2))
    if not are_bits or any(value is not None for value in values):
        first, second = (x.unpack() if type(x) is PackedBits else x for x in (x1, x2))
        return bind_formula(metric, first, None if x2 is x1 else second, values)
    operands = tuple((x if type(x) is PackedBits else pack_bits(x)).data for x in (x1, x2))
    text = _traced(metric.name, _BITS, (None,) * len(values), x2 is x1)
    return Expression(text, operands, (float(x1.shape[-1]),), result_dtype(operands, 2))


@structural
def _traced(name: str, layout: int, kinds: tuple[Any, ...], is_self: bool) -> str:
    metric, tape = cast(Metric, ENTRIES[name]), Tape()
    sides = [tuple(tape.operand(axis, True) for _ in range(max(layout, 1))) for axis in (ROW, COLUMN)]
    given: list[Any] = [side if layout > 0 else side[0] for side in sides]
    if layout == _BITS:
        count = tape.number(0)
        given = [Bits(data, count) for data in given]
    for parameter, kind in zip(metric.prepared or metric.parameters, kinds, strict=False):
        value = tape.number(0) if kind == "number" else kind
        if kind in ("vector", "scalar"):
            value = tape.operand(UNIFORM, kind == "vector")
            if domain := parameter.domain:
                message = f"the values of {parameter.name} must be {domain.text}"
                value = require(value, domain.holds(value), message)
        given.append(value)
    if metric.takes_diagonal:
        given.append(tape.record("offset", None, (), False) == 0 if is_self else False)
    return tape.program(metric.formula(*given), "symmetric" if is_self and metric.symmetric else "grid")
