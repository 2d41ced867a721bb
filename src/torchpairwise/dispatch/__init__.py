"""The private operator `torchpairwise::_evaluate`, with its autograd, forward-mode, vmap and fake rules."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import backends
from ..backends import Settings
from ..formula.gradients import backward_steps, result_saves_work, tangent_program, with_known_shift
from ..formula.graph import UNIFORM
from ..formula.program import measure, parse, results
from .plain import is_differentiated as is_differentiated
from .plain import is_plain as is_plain
from .replay import replayed, step

LIBRARY = torch.library.Library("torchpairwise", "FRAGMENT")
LIBRARY.define(
    "_evaluate(str program, Tensor[] tensors, float[] numbers, ScalarType dtype, int k, str backend, "
    "int chunk_size) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
_operator = torch.ops.torchpairwise._evaluate.default

# With fewer features, computing an entry again is faster than reading it.
SHORTEST_KEPT = 16


def evaluate(
    text: str, tensors: Sequence[Tensor], numbers: Sequence[float], settings: Settings
) -> list[Tensor]:
    """Run a program, differentiably and under any of PyTorch's transforms."""
    if torch.compiler.is_dynamo_compiling() or not is_plain(tensors):
        return list(_operator(text, list(tensors), list(numbers), *settings))
    run = backends.prepare(text, tensors, numbers, settings)
    if is_differentiated(tensors):
        run = functools.partial(_apply_plainly, (text, numbers, settings, run))
    return list(step(run, *tensors))


class _Rule(NamedTuple):
    """What a call's derivatives follow from."""

    text: str  # the program to differentiate
    settings: Settings
    inputs: int
    wanted: tuple[int, ...]  # the inputs that need a gradient
    constants: int  # how many of the first results have no derivative
    featured: tuple[int, ...] = ()  # if reading stored entries saves work, an input for each feature axis


@functools.lru_cache(maxsize=512)
def _rule(text: str, settings: Settings, needs: tuple[bool, ...]) -> _Rule:
    program, wanted = parse(text), tuple(index for index, needed in enumerate(needs[1:]) if needed)
    facts = settings, len(program.operands), wanted
    if program.reduction == "exponential":
        return _Rule(with_known_shift(text), *facts, 1)
    if not program.is_differentiable:
        return _Rule(text, *facts, 1 if program.reduction == "count" else 2)
    featured = {feature: index for index, (_, feature) in enumerate(program.operands) if feature is not None}
    return _Rule(text, *facts, 0, (*featured.values(),) if wanted and result_saves_work(text, wanted) else ())


def _added(total: Tensor | None, part: Tensor, shape: torch.Size, rows_at: int | None) -> Tensor:
    part = (part if rows_at is None else part.sum(rows_at)).sum_to_size(shape)
    return part if total is None else total + part


def _gradients(
    rule: _Rule, numbers: Sequence[float], given: Sequence[Tensor], result_known: bool
) -> tuple[Tensor | None, ...]:
    """What backward returns, given the operands, the results' gradients and perhaps the stored entries."""
    text, settings, count, wanted, *_ = rule
    spaces, tensors, gradients = parse(text).operands, list(given), dict[int, Tensor]()
    for program, inputs, targets in backward_steps(text, wanted, result_known):
        outputs = evaluate(program, [tensors[place] for place in inputs], numbers, settings)
        tensors += outputs
        for index, part in zip(targets, outputs, strict=True):
            if index is not None:
                (axes, feature), shape = spaces[index], tensors[index].shape
                if axes == UNIFORM or index in gradients or part.shape != shape:
                    rows_at = None if axes != UNIFORM else -1 if feature is None else -2
                    part = step(_added, gradients.get(index), part, shape, rows_at)
                gradients[index] = part
    # An operand that the result is flat in still gets a gradient, of zeros.
    gradients |= {index: step(torch.zeros_like, tensors[index]) for index in wanted if index not in gradients}
    return None, *map(gradients.get, range(count))


def _witness(entries: Tensor) -> tuple[Tensor, int]:
    """An empty tensor that shares their version counter, and their version now.

    The user may still change the entries in place, and backward must then compute them again.
    """
    witness = entries.detach()
    witness.data = entries.new_empty(0)
    return witness, entries._version


class _Evaluate(torch.autograd.Function):
    """Its first argument holds the program, its numbers and settings, and for plain tensors its launch."""

    @staticmethod
    def forward(call: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        text, numbers, settings, run = call
        if run is not None:
            return tuple(run(*tensors))
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(_operator(text, list(tensors), list(numbers), *settings))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        (text, numbers, settings, run), *tensors = inputs
        rule, witness = _rule(text, settings, ctx.needs_input_grad), None
        if rule.constants:
            ctx.mark_non_differentiable(*output[: rule.constants])
        if rule.text != text:
            tensors.append(output[0])
        if run is None or forward_ad._current_level >= 0:
            ctx.save_for_forward(*tensors)
        for index in rule.featured:
            if run is not None and witness is None and tensors[index].shape[-1] >= SHORTEST_KEPT:
                witness = _witness(output[0])
                tensors.append(output[0].data)
        ctx.call = rule, numbers, witness
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        rule, numbers, witness = ctx.call
        tensors = ctx.saved_tensors
        if witness is None:
            tensors += incoming[rule.constants :]
        elif torch.is_grad_enabled() or witness[0]._version != witness[1] or forward_ad._current_level >= 0:
            tensors, witness = (*tensors[:-1], *incoming), None
        else:
            tensors = *tensors[:-1], *incoming, tensors[-1]
        return replayed(rule, (*numbers, *tensors), lambda: _gradients(rule, numbers, tensors, bool(witness)))

    @staticmethod
    def jvp(ctx: Any, __: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        rule, numbers, _ = ctx.call
        text, settings, constants = rule.text, rule.settings, (None,) * rule.constants
        if not parse(text).is_differentiable:
            return constants
        given = {index: tangent for index, tangent in enumerate(tangents) if tangent is not None}
        moving = {index: tangent for index, tangent in given.items() if tangent.is_floating_point()}
        # PyTorch calls this with forward gradients off, which would make an outer jvp of it silently zero.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [forward_ad.unpack_dual(tensor).primal for tensor in ctx.saved_tensors]
            program = tangent_program(text, tuple(moving))
            return *constants, *evaluate(program, [*primals, *moving.values()], numbers, settings)

    @staticmethod
    def vmap(__: Any, dims: tuple[Any, ...], call: Any, *tensors: Tensor) -> tuple[tuple[Tensor, ...], int]:
        text, numbers, settings, _ = call
        program = parse(text)
        batch_ranks = [
            tensor.ndim - (dim is not None) - program.rank(space)
            for tensor, dim, space in zip(tensors, dims[1:], program.operands, strict=True)
        ]
        aligned = [
            tensor
            if dim is None
            else tensor.movedim(dim, 0)[(slice(None), *[None] * (max(batch_ranks) - rank))]
            for tensor, dim, rank in zip(tensors, dims[1:], batch_ranks, strict=True)
        ]
        return tuple(evaluate(text, aligned, numbers, settings)), 0


# Without the inspection of `forward`'s signature, which takes longer than a small call.
_apply_plainly = super(torch.autograd.Function, _Evaluate).apply


def _apply(text: str, tensors: list[Tensor], numbers: list[float], *settings: Any) -> list[Tensor]:
    return list(_Evaluate.apply((text, tuple(numbers), Settings(*settings), None), *tensors))


def _compute(text: str, tensors: list[Tensor], numbers: list[float], *settings: Any) -> list[Tensor]:
    return backends.run(text, tensors, numbers, Settings(*settings))


def _batched(text: str, tensors: list[Tensor], numbers: list[float], *settings: Any) -> list[Tensor]:
    """The older vmap, behind `is_grads_batched` and `jacobian(vectorize=True)`."""
    level = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()
    plain = [torch._remove_batch_dim(tensor, level, 1, 0) for tensor in tensors]
    call = text, tuple(numbers), Settings(*settings), None
    outputs, _ = _Evaluate.vmap(None, (0,) * (1 + len(plain)), call, *plain)
    return [torch._add_batch_dim(output, 0, level) for output in outputs]


def _fake(
    text: str, tensors: list[Tensor], _: list[float], dtype: torch.dtype, k: int, *__: Any
) -> list[Tensor]:
    program = parse(text)
    sizes = measure(program, [tensor.shape for tensor in tensors])
    like = next((tensor for tensor in tensors if tensor.device.type != "cpu"), tensors[0])
    return [like.new_empty(shape, dtype=dtype) for shape, dtype in results(program, sizes, dtype, k)]


LIBRARY.impl("_evaluate", _apply, "Autograd")
LIBRARY.impl("_evaluate", _apply, "FuncTorchDynamicLayerFrontMode")
LIBRARY.impl("_evaluate", _batched, "Batched")
LIBRARY.impl("_evaluate", _compute, "CompositeExplicitAutograd")
LIBRARY.impl("_evaluate", _fake, "Meta")
