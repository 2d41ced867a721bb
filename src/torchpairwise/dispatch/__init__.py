"""The private operator `torchpairwise::_evaluate`, with its autograd, forward-mode, vmap and fake rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import backends
from ..backends import Settings
from ..formula.gradients import in_two_parts, tangent_program
from ..formula.program import measure, parse, results
from .backward import input_gradients, rule_for, witness_of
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


def evaluate(
    text: str, tensors: Sequence[Tensor], numbers: Sequence[float], settings: Settings
) -> list[Tensor]:
    """Run a program, differentiably and under any of PyTorch's transforms."""
    if torch.compiler.is_dynamo_compiling() or not is_plain(tensors):
        return list(_operator(text, list(tensors), list(numbers), *settings))
    if not is_differentiated(tensors):
        return step(backends.prepare(text, tensors, numbers, settings), *tensors)
    wanted = tuple([index for index, tensor in enumerate(tensors) if tensor.requires_grad])
    rule, last = rule_for(text, tensors, settings, wanted, forward_ad._current_level < 0), text
    if rule.known == "folds" and (parts := in_two_parts(text, wanted, rule.mirrored)):
        first = functools.partial(
            _without_gradients, backends.prepare(parts.folds, tensors, numbers, settings)
        )
        tensors, last = [*tensors, *step(first, *tensors)], parts.rest
    call = text, numbers, settings, (rule, backends.prepare(last, tensors, numbers, settings))
    return list(step(functools.partial(_apply_plainly, call), *tensors))


def _without_gradients(run: Callable[..., list[Tensor]], *tensors: Tensor) -> list[Tensor]:
    with torch.set_grad_enabled(False):
        return run(*tensors)


class _Evaluate(torch.autograd.Function):
    """Takes a program with its numbers and settings and, for plain tensors, its rule and a function that runs
    it. Then come the operands, and any folds that are known."""

    @staticmethod
    def forward(call: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        text, numbers, settings, prepared = call
        if prepared:
            return tuple(prepared[1](*tensors))
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(_operator(text, list(tensors), list(numbers), *settings))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        (text, numbers, settings, prepared), *tensors = inputs
        if prepared:
            rule = prepared[0]
        else:
            wanted = tuple([index for index, needed in enumerate(ctx.needs_input_grad[1:]) if needed])
            rule = rule_for(text, tensors, settings, wanted, False)
        if rule.constants:
            ctx.mark_non_differentiable(*output[: rule.constants])
        if rule.text != text:
            tensors.insert(rule.inputs, output[0])
        if not prepared or forward_ad._current_level >= 0:
            ctx.save_for_forward(*tensors)
        witness = None
        if rule.known == "result":
            witness = witness_of(output[0])
            tensors.append(output[0].data)
        ctx.call = rule, numbers, witness
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        (rule, numbers, witness), saved = ctx.call, ctx.saved_tensors
        # The shift of exponentials is a constant result, and the last operand.
        operands, inputs = rule.inputs + rule.constants, len(ctx.needs_input_grad) - 1
        if rule.known and (
            torch.is_grad_enabled()
            or forward_ad._current_level >= 0
            or (witness and witness[0]._version != witness[1])
        ):
            rule, saved = rule._replace(known=None), saved[:operands]
        tensors = *saved[:operands], *incoming[rule.constants :], *saved[operands:]

        def compute() -> tuple[Tensor | None, ...]:
            return None, *map(input_gradients(evaluate, rule, numbers, tensors).get, range(inputs))

        return replayed((rule, inputs), (*numbers, *tensors), compute)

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
