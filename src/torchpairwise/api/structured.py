"""Binds a comparison of structured samples and a call's arguments into an expression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..catalog.entry import Parameter
from ..catalog.families import Family, Structured
from ..dispatch.replay import never_replay
from ..formula.program import broadcast_batches
from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..structured.samples import Samples, checked
from .arguments import feature_rank, result_dtype

Side = tuple[Tensor, ...]


def as_sides(family: Family, x1: Any, x2: Any) -> tuple[Side, Side | None]:
    """Each as a tuple with one tensor for each of the family's inputs."""

    def side(given: Any, name: str) -> Side:
        if len(family.axes) == 1:
            return (as_tensor(given, name),)
        if not isinstance(given, (tuple, list)) or len(given) != len(family.axes):
            raise TypeError(f"{name} must be a tuple ({', '.join(family.axes)}), got {type(given).__name__}")
        return tuple(
            [as_tensor(part, f"{name}_{role}") for part, role in zip(given, family.axes, strict=True)]
        )

    first = side(x1, "x1")
    return first, None if x2 is None else first if len(first) == 1 and x2 is x1 else side(x2, "x2")


def arranged(side: Side, options: Mapping[str, Any], name: str, is_single: bool = False) -> Side:
    """Point clouds as `[..., N, P, C]`, or a single one as `[..., P, C]`. Other samples stay as they are."""
    if "batched" not in options:
        return side
    (points,), batched, dim = side, options["batched"], options["feature_dim"]
    leading = points.ndim - 2 if batched is None else batched + (not is_single)
    if not (not is_single) <= leading <= points.ndim - 2:
        batch = "..., " if batched is None else "B, " * batched
        raise ValueError(
            f"{name} must be [{batch}{'N, ' * (not is_single)}points, C], got {list(points.shape)}"
        )
    if not leading <= (dim + points.ndim if dim < 0 else dim) < points.ndim:
        raise ValueError(
            f"feature_dim must be one of the last {points.ndim - leading} axes of {name}, got {dim}"
        )
    return (points.movedim(dim, -1).flatten(leading, -2),)


def _leading(family: Family, side: Side, name: str, sizes: dict[str, int]) -> tuple[int, ...]:
    """The side's `(*batch, N)`. This checks its other axes against `sizes`, and adds them there."""
    sizes.pop(family.ragged, None)
    shapes = []
    for tensor, (role, axes) in zip(side, family.axes.items(), strict=True):
        split = tensor.ndim - len(axes)
        own = list(zip(("N", *axes), tensor.shape[split - 1 :], strict=False))
        known = ", ".join([f"{axis}={sizes[axis]}" for axis in dict.fromkeys(("N", *axes)) if axis in sizes])
        is_empty = 0 in tensor.shape[split:] and not family.holds_integers
        if split < 1 or is_empty or any(sizes.setdefault(axis, size) != size for axis, size in own):
            label = name if len(side) == 1 else f"{name}_{role}"
            condition = " with no empty axis after N" if is_empty else f" with {known}" * bool(known)
            raise ValueError(
                f"{label} must be [..., N, {', '.join(axes)}]{condition}, got {list(tensor.shape)}"
            )
        shapes.append(tuple(tensor.shape[:split]))
    del sizes["N"]
    return broadcast_batches(shapes)


def _samples(
    family: Family,
    name: str,
    side: Side,
    lengths: Tensor | None,
    leading: tuple[int, ...],
    dtype: torch.dtype,
) -> Samples:
    eps = max([torch.finfo(x.dtype).eps if x.is_floating_point() else 0.0 for x in side])
    tensors = [
        x.to(dtype).expand((*leading, *x.shape[x.ndim - len(axes) :]))
        for x, axes in zip(side, family.axes.values(), strict=True)
    ]
    rank, device = len(leading), tensors[0].device
    width = tensors[0].shape[rank]
    if lengths is None:
        present = torch.ones((), dtype=torch.bool, device=device).expand((*leading, width))
        return Samples(name, leading, tuple(tensors), present, False, eps)
    least = int(not family.holds_integers)
    message = f"{name}_lengths must be between {least} and the padded size {family.ragged} of {name}"
    lengths = lengths.to(device, torch.int64)
    lengths = checked(lengths, (lengths >= least) & (lengths <= width), message)
    present = (torch.arange(width, device=device) < lengths[..., None]).expand((*leading, width))
    if least:
        tensors = [
            torch.where(present[(..., *[None] * (x.ndim - rank - 1))], x, x.detach().narrow(rank, 0, 1))
            for x in tensors
        ]
    return Samples(name, leading, tuple(tensors), present, True, eps)


def _with_lengths(leading: tuple[int, ...], lengths: Tensor | None, name: str) -> tuple[int, ...]:
    if lengths is None:
        return leading
    if lengths.is_floating_point() or lengths.dtype == torch.bool:
        raise TypeError(f"{name}_lengths must hold integers, got {lengths.dtype}")
    if lengths.shape[-1:] != leading[-1:]:
        raise ValueError(
            f"{name}_lengths must be [..., {leading[-1]}], one for each sample, got {list(lengths.shape)}"
        )
    return broadcast_batches([leading, tuple(lengths.shape)])


def check_domain(parameter: Parameter, value: Any) -> Any:
    domain = parameter.domain
    if value is None and parameter.required:
        raise TypeError(f"{parameter.name} is required: {parameter.doc}")
    if value is None or domain is None:
        return value
    if isinstance(value, Tensor):
        return checked(value, domain.holds(value), f"the values of {parameter.name} must be {domain.text}")
    if not domain.holds(value):
        raise ValueError(f"{parameter.name} must be {domain.text}, got {value!r}")
    return value


class Bound(NamedTuple):
    """A call's arguments, checked. Each real-valued tensor among the `values` begins `[..., 1]`, for N."""

    x: Samples
    y: Samples
    values: list[Any]  # of the entry's own parameters
    dtype: torch.dtype
    chunk_size: int | None


def bound(
    family: Family, parameters: Sequence[Parameter], x1: Side, x2: Side | None, values: Sequence[Any]
) -> Bound:
    options = {p.name: check_domain(p, value) for p, value in zip(parameters, values, strict=True)}
    lengths = [options.get("x1_lengths"), options.get("x2_lengths")]
    if x2 is None and lengths[1] is not None and lengths[1] is not lengths[0]:
        raise ValueError("x2_lengths needs x2; without x2, x1_lengths holds for both sides")
    sides = {"x1": x1}
    if x2 is not None and not (lengths[0] is lengths[1] and all(a is b for a, b in zip(x1, x2, strict=True))):
        sides["x2"] = x2
    sides = {name: arranged(side, options, name) for name, side in sides.items()}
    sizes: dict[str, int] = {}
    leading = [
        _with_lengths(_leading(family, side, name, sizes), own, name)
        for (name, side), own in zip(sides.items(), lengths, strict=False)
    ]

    tensors = [tensor for side in sides.values() for tensor in side]
    if family.holds_integers and (wrong := [x.dtype for x in tensors if x.is_floating_point()]):
        raise TypeError(f"tokens must be integers, got {wrong[0]}; use .long()")
    others = [
        options[p.name] for p in parameters if p.kind != "lengths" and isinstance(options[p.name], Tensor)
    ]
    dtype = result_dtype([*tensors, *others])
    dtype = torch.int64 if family.holds_integers else dtype
    arithmetic = dtype if family.holds_integers else torch.promote_types(dtype, torch.float32)

    reals = {
        p.name: p for p in parameters if p.kind in ("real", "scale") and isinstance(options[p.name], Tensor)
    }
    features = tensors[0].shape[-1]
    splits = {
        name: options[name].ndim - feature_rank(p, options[name], features) for name, p in reals.items()
    }
    batches = [tuple(options[name].shape[:split]) for name, split in splits.items()]
    rank = len(broadcast_batches([*batches, *[shape[:-1] for shape in leading]]))
    shared = broadcast_batches([(1,) * rank, *batches])
    for name, split in splits.items():
        value = options[name].to(tensors[0].device, arithmetic)
        own = tuple(value.shape[split:])
        options[name] = value.expand((*shared, *own)).reshape((*shared, 1, *(() if own == (1,) else own)))

    samples = [
        _samples(family, name, side, own, broadcast_batches([(*shared, 1), shape]), arithmetic)
        for (name, side), own, shape in zip(sides.items(), lengths, leading, strict=False)
    ]
    own_values = list(options.values())[: len(parameters) - len(family.shared)]
    return Bound(samples[0], samples[-1], own_values, dtype, options.get("chunk_size"))


def expression_of(entry: Structured, call: Bound) -> Expression:
    entries = entry.function(call.x, call.y, *call.values)
    if (blocks := entries.blocks) is not None:
        entries = entries.with_operands(lambda *_: blocks.within(call.chunk_size))
    return (
        entries.with_dtype(call.dtype)
        if entry.differentiable
        else entries.with_dtype(torch.float64).with_dtype(call.dtype)
    )


def bind_structured(entry: Structured, x1: Any, x2: Any, values: Sequence[Any]) -> Expression:
    # Their checks and per-sample work may look at values.
    never_replay()
    return expression_of(
        entry, bound(entry.layout, entry.parameters, *as_sides(entry.layout, x1, x2), values)
    )
