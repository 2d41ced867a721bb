"""Explains catalog entries, users' metrics and lazy matrices."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ... import backends
from ...backends.cpu import plan, target, variants
from ...catalog import FUNCTIONS as FUNCTIONS
from ...catalog.entry import Entry, Metric
from ...formula.graph import COLUMN, ROW
from ...formula.program import measure, parse
from ...formula.tracer import Tape, UntraceableError
from ...streaming.entrywise import Entrywise
from ...streaming.expression import Expression
from ...streaming.linear import LinearMap
from ...streaming.tiles import TileFunction
from .. import binding
from ..custom import CustomComparison
from . import natives
from .layout import field, formula, location

SAMPLES, FEATURES = 64, 32


def takes_two_samples(function: Any) -> bool:
    try:
        inspect.signature(function).bind_partial(None, None)
    except (TypeError, ValueError):
        return False
    return True


def metric(
    thing: Any, inputs: Sequence[Any], options: Mapping[str, Any], device: Any, code: bool
) -> list[str]:
    if len(inputs) > 2 or (inputs and device is not None):
        raise TypeError("a metric takes either its samples, x1 and perhaps x2, or a device")
    is_entry = isinstance(thing, Entry)
    function = thing.fn if isinstance(thing, CustomComparison) else thing
    lines = _entry(thing) if is_entry else [getattr(function, "__name__", type(function).__name__)]
    lines += [] if is_entry else field("defined at", location(getattr(function, "forward", function)))
    if not inputs and not isinstance(thing, Metric) and (is_entry or isinstance(function, torch.nn.Module)):
        return lines + field("back end", "depends on the samples; pass them to explain")
    if not inputs:
        shape = [getattr(thing, "features", None) or FEATURES] * getattr(thing, "sample_ndim", 1)
        samples = torch.rand(2, SAMPLES, *shape, generator=torch.Generator())
        # A row transform may estimate a parameter, which takes a self-comparison.
        inputs = samples[:1].unbind() if getattr(thing, "prepare", None) else samples.unbind()
    x1, x2 = (*inputs, None)[:2]
    expression = binding.expression(x1, x2, thing, options)
    if not is_entry and (tiles := _tiles(expression)):
        why = _why_untraceable(thing, tiles[0].x1.shape[-1], options)
        return lines + field("back end", f"PyTorch operations in tiles, since {why}")
    return lines + _expression(expression, _device(device or expression.device), code)


def matrix(thing: LinearMap, code: bool) -> list[str]:
    lines = [repr(thing)]
    if isinstance(thing, Entrywise):
        return lines + _expression(thing.expression, thing.device, code)
    lines += field("defined at", location(type(thing).times))
    parts = [part for part in thing.parts if isinstance(part, LinearMap)]
    return lines + field("made of", *(line for part in parts for line in matrix(part, code)))


def _device(device: Any) -> torch.device:
    try:
        device = torch.device(device)
    except RuntimeError:
        raise ValueError(f"device must name a PyTorch device, such as 'cuda:0'; got {device!r}") from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {device}, but PyTorch finds no CUDA device here")
    return device


def _entry(entry: Entry) -> list[str]:
    summary = " ".join(inspect.cleandoc(entry.doc).partition("\n\n")[0].split())
    lines = [f"{entry.name}: {summary}"]
    functions = [value for value in vars(entry).values() if inspect.isfunction(value)]
    for place, function in enumerate(functions):
        lines += field("also uses" if place else "defined at", location(function))
    lines += [] if functions else field("defined at", str(sys.modules[entry.section].__file__))
    overloads = natives.overloads_of(getattr(torch.ops.torchpairwise, entry.name))
    return lines + field("operator", *(str(overload._schema) for overload in overloads))


def _tiles(expression: Expression) -> list[TileFunction]:
    return [operand for operand in expression.operands if isinstance(operand, TileFunction)]


def _why_untraceable(thing: Any, features: int, options: Mapping[str, Any]) -> str:
    if isinstance(thing, binding.Comparison) and not isinstance(thing, CustomComparison):
        return "it has a head of its own"
    tape, function = Tape(features), getattr(thing, "_apply_fn", thing)
    if getattr(thing, "rule", None) is None and getattr(thing, "sample_ndim", 1) == 1:
        try:
            function(tape.operand(ROW, True), tape.operand(COLUMN, True), **options)
        except UntraceableError as cause:
            return str(cause)
        except (TypeError, AttributeError, RuntimeError) as cause:
            return f"tracing it raised {type(cause).__name__}: {cause}"
    return "only functions of two floating-point vectors of one length, with no backward, are compiled"


def _expression(expression: Expression, device: torch.device, code: bool) -> list[str]:
    program, chosen = parse(expression.text), expression.settings().backend
    operands = [
        f"t{place}: {list(x.shape)} "
        + (f"tiles of {location(x.function)}" if isinstance(x, TileFunction) else str(x.dtype)[6:])
        for place, x in enumerate(expression.operands)
    ]
    lines = field("formula", *formula(program, expression.numbers)) + field("tensors", *operands)
    forced = {"reference": "reference", backends.TRITON: "gpu"}
    name, why = (forced[chosen], "it was asked for") if chosen in forced else backends.for_device(device)
    lines += field("back end", f"{name}, since {why}")
    if name == "reference":
        return lines + field("runs in", location(backends.reference.run))
    sizes = measure(program, [operand.shape for operand in expression.operands])
    if name == "gpu":
        from ...backends.gpu import plan as on_gpu

        is_double = expression.arithmetic == torch.float64
        kernel = on_gpu.Plan(expression.text, on_gpu.variant_for(program, sizes, is_double)).kernel
        return [*lines, "", kernel.function.src] if code else lines
    processor = target.runnable(chosen[7:]) if chosen.startswith("native:") else target.host()
    storage = tuple(getattr(x, "dtype", expression.arithmetic) for x in expression.operands)
    variant = variants.variant_for(program, sizes, processor, expression.arithmetic, storage)
    summary = f"{str(variant.dtype)[6:]} in {8 * processor.vector_bytes}-bit vectors, for {processor.cpu}"
    lines += field("kernel", summary + ", with the features unrolled" * bool(variant.short))
    return [*lines, "", plan.emit(expression.text, variant).ir] if code else lines
