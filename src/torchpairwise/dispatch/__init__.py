"""The private operator `torchpairwise::_evaluate`, with its autograd, forward-mode, vmap and fake rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import backends
from ..backends import Settings
from ..formula.gradients import backward_steps, result_saves_work, tangent_program, with_known_shift
from ..formula.graph import UNIFORM
from ..formula.program import measure, parse, results

LIBRARY = torch.library.Library("torchpairwise", "FRAGMENT")
LIBRARY.define(
    "_evaluate(str program, Tensor[] tensors, float[] numbers, ScalarType dtype, int k, str backend, "
    "int chunk_size) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
_operator = torch.ops.torchpairwise._evaluate.default

# With fewer features, computing an entry again is faster than reading it.
SHORTEST_KEPT = 16

_Key = torch._C.DispatchKey


def _key_sets(*always: Any, optional: Sequence[Any]) -> set[int]:
    sets = [torch._C.DispatchKeySet(_Key.Undefined)]
    for key in always:
        sets = [keys.add(key) for keys in sets]
    for key in optional:
        sets += [keys.add(key) for keys in sets]
    return {keys.raw_repr() for keys in sets}


_PLAIN_TENSOR = _key_sets(_Key.CPU, _Key.AutocastCPU, optional=[_Key.ADInplaceOrView, _Key.AutogradCPU])
_PLAIN_THREAD = _key_sets(_Key.BackendSelect, optional=[_Key.ADInplaceOrView])


def is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether the dispatcher would hand these straight to the CPU kernel, so that the hop can be saved."""
    for tensor in tensors:
        if torch._C._dispatch_keys(tensor).raw_repr() not in _PLAIN_TENSOR:
            return False
    return torch._C._dispatch_tls_local_include_set().raw_repr() in _PLAIN_THREAD


def is_differentiated(tensors: Sequence[Tensor]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return forward_ad._current_level >= 0


def evaluate(
    text: str, tensors: Sequence[Tensor], numbers: Sequence[float], settings: Settings
) -> list[Tensor]:
    """Run a program, differentiably and under any of PyTorch's transforms."""
    if torch.compiler.is_dynamo_compiling() or not is_plain(tensors):
        return list(_operator(text, list(tensors), list(numbers), *settings))
    if is_differentiated(tensors):
        return list(_apply_plainly((text, numbers, settings), *tensors))
    return backends.run(text, tensors, numbers, settings)


def _wanted(ctx: Any) -> tuple[int, ...]:
    return tuple(index for index, needed in enumerate(ctx.needs_input_grad[1:]) if needed)


def _kept_result(ctx: Any, tensors: Sequence[Tensor], result: Tensor) -> list[Tensor]:
    """Stored entries, if a first-order backward is faster for reading them.

    The user may still change them in place: an empty witness shares their version counter, and backward then
    computes them again.
    """
    if (
        not is_plain(tensors)
        or max(
            x.shape[-1] if space.feature is not None else 0
            for x, space in zip(tensors, parse(ctx.call[0]).operands, strict=True)
        )
        < SHORTEST_KEPT
    ):
        return []
    if not result_saves_work(ctx.call[0], _wanted(ctx)):
        return []
    ctx.witness, ctx.version = result.detach(), result._version
    ctx.witness.data = result.new_empty(0)
    return [result.data]


class _Evaluate(torch.autograd.Function):
    @staticmethod
    def forward(call: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        text, numbers, settings = call
        if is_plain(tensors):
            return tuple(backends.run(text, tensors, numbers, settings))
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(_operator(text, list(tensors), list(numbers), *settings))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        (text, *rest), *tensors = inputs
        program = parse(text)
        ctx.constants = 0 if program.is_differentiable else len(output)
        if program.reduction == "exponential":
            text, tensors, ctx.constants = with_known_shift(text), [*tensors, output[0]], 1
        ctx.call = text, *rest
        ctx.save_for_backward(*tensors, *_kept_result(ctx, tensors, output[0]))
        ctx.save_for_forward(*tensors)
        ctx.mark_non_differentiable(*output[: ctx.constants])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        text, numbers, settings = ctx.call
        saved, spaces, wanted = ctx.saved_tensors, parse(text).operands, _wanted(ctx)
        operands, result = saved[: len(spaces)], saved[len(spaces) :]
        if result and (
            torch.is_grad_enabled() or ctx.witness._version != ctx.version or forward_ad._current_level >= 0
        ):
            result = ()
        tensors = [*operands, *incoming[ctx.constants :], *result]
        gradients: dict[int, Tensor] = {}
        for step in backward_steps(text, wanted, bool(result)):
            outputs = evaluate(step.program, [tensors[place] for place in step.inputs], numbers, settings)
            tensors += outputs
            for index, part in zip(step.targets, outputs, strict=True):
                if index is not None:
                    if spaces[index].axes == UNIFORM:
                        part = part.sum(-1 if spaces[index].feature is None else -2)
                    part = part.sum_to_size(operands[index].shape)
                    gradients[index] = gradients[index] + part if index in gradients else part
        # An operand that the result is flat in still gets a gradient, of zeros.
        gradients |= {index: torch.zeros_like(operands[index]) for index in wanted if index not in gradients}
        return None, *(gradients.get(index) for index in range(len(ctx.needs_input_grad) - 1))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        text, numbers, settings = ctx.call
        constants = (None,) * ctx.constants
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
    def vmap(_: Any, dims: tuple[Any, ...], call: Any, *tensors: Tensor) -> tuple[tuple[Tensor, ...], int]:
        text, numbers, settings = call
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
    return list(_Evaluate.apply((text, tuple(numbers), Settings(*settings)), *tensors))


def _compute(text: str, tensors: list[Tensor], numbers: list[float], *settings: Any) -> list[Tensor]:
    return backends.run(text, tensors, numbers, Settings(*settings))


def _batched(text: str, tensors: list[Tensor], numbers: list[float], *settings: Any) -> list[Tensor]:
    """The older vmap, behind `is_grads_batched` and `jacobian(vectorize=True)`."""
    level = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()
    plain = [torch._remove_batch_dim(tensor, level, 1, 0) for tensor in tensors]
    call = text, tuple(numbers), Settings(*settings)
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
