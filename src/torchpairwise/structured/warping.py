"""Dynamic time warping. On the CPU, values and gradients are kernels; all else is PyTorch code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.functional import pad

from .. import backends
from ..backends.cpu import warps
from ..streaming.expression import Expression
from ..streaming.inputs import widened
from ..streaming.statistics import root
from .primitives import broadcast, has_kernels, is_differentiated, primitive, processor
from .samples import Parts, Samples, debiased, tiled

# Of x, y, their lengths and, for a soft minimum, gamma.
_RANKS = (2, 2, 0, 0, 0)


def _by_diagonals(
    window: int, x: Tensor, y: Tensor, x_lengths: Tensor, y_lengths: Tensor, gamma: Tensor | None = None
) -> Tensor:
    """Entry i of diagonal k is the cost of aligning the first i frames of x with the first k - i of y."""
    rows, columns = x.shape[-2], y.shape[-2]
    previous = x.new_full((*x.shape[:-2], rows + 1), math.inf)
    earlier, costs, backwards = pad(previous[..., 1:], (1, 0)), previous[..., 0], y.flip(-2)
    for k in range(2, rows + columns + 1):
        low = max(1, k - columns, (k - window + 1) // 2)
        stop = min(rows, k - 1, (k + window) // 2) + 1
        if low >= stop:
            earlier, previous = previous, torch.full_like(previous, math.inf)
            continue
        steps = x[..., low - 1 : stop - 1, :] - backwards[..., columns - k + low : columns - k + stop, :]
        sources = torch.stack(
            [earlier[..., low - 1 : stop - 1], previous[..., low - 1 : stop - 1], previous[..., low:stop]]
        )
        if gamma is None:
            least = sources.amin(0)
        else:
            least = sources.detach().amin(0).nan_to_num()
            least = least - gamma[..., None] * ((least - sources) / gamma[..., None]).exp().sum(0).log()
        earlier, previous = (
            previous,
            pad(steps.square().sum(-1) + least, (low, rows + 1 - stop), value=math.inf),
        )
        costs = torch.where(
            x_lengths + y_lengths == k, previous.gather(-1, x_lengths[..., None])[..., 0], costs
        )
    return costs


def _empty(tensors: list[Tensor], window: int, backend: str, slopes: bool) -> list[Tensor]:
    x, y, *_ = broadcast(tensors, _RANKS)
    return [x.new_empty(shape) for shape in ([x.shape, y.shape] if slopes else [x.shape[:-2]])]


@primitive("int window, str backend, bool slopes", _empty)
def _warp(tensors: list[Tensor], window: int, backend: str, slopes: bool) -> list[Tensor]:
    x, y, x_lengths, y_lengths, *gamma = broadcast(tensors, _RANKS)
    found = warps.warp(
        x, y, x_lengths, y_lengths, gamma[0] if gamma else None, window, slopes, processor(backend)
    )
    # Only an infinite or NaN cost has such slopes.
    return [part.nan_to_num_(0, 0, 0) for part in found] if slopes else found


class _Costs(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(window: int, backend: str, *tensors: Tensor) -> Any:
        return _warp(tensors, window, backend, False)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.options = inputs[:2]
        ctx.save_for_backward(*inputs[2:])
        ctx.save_for_forward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        slopes = [incoming[0][..., None, None] * slope for slope in _Slopes.apply(*ctx.options, *tensors)]
        return None, None, *slopes, *[None] * (len(tensors) - 2)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        # As in `dispatch`, an outer jvp must see this one.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [forward_ad.unpack_dual(tensor).primal for tensor in ctx.saved_tensors]
            of_x, of_y = _Slopes.apply(*ctx.options, *primals)
            return (of_x * tangents[2]).sum((-2, -1)) + (of_y * tangents[3]).sum((-2, -1))


class _Slopes(_Costs):
    @staticmethod
    def forward(window: int, backend: str, *tensors: Tensor) -> Any:
        return tuple(_warp(tensors, window, backend, True))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        x, y, *rest = ctx.saved_tensors
        slopes = torch.func.grad(lambda x, y: _by_diagonals(ctx.options[0], x, y, *rest).sum(), (0, 1))
        return None, None, *torch.func.vjp(slopes, x, y)[1](incoming), *[None] * len(rest)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        """A Hessian is its own transpose."""
        return _Slopes.backward(ctx, *tangents[2:4])[2:4]


def _cost(a: Parts, b: Parts, window: int | None, gamma: Any = None) -> Tensor:
    (x, x_lengths), (y, y_lengths), scale = a, b, None
    longest = max(x.shape[-2], y.shape[-2])
    window = longest if window is None else min(window, longest)
    if isinstance(gamma, Tensor):
        # Scaling gamma and the squared distances alike scales the cost, which gives gamma its derivatives.
        scale, gamma, origin = gamma / gamma.detach(), gamma.detach(), x.detach()[..., :1, :]
        x, y = (side + (side - origin) * (scale.rsqrt() - 1)[..., None, None] for side in (x, y))
    elif gamma is not None:
        gamma = x.new_full(x_lengths.shape, gamma)
    tensors = broadcast(
        [x, y, x_lengths.long(), y_lengths.long(), *([] if gamma is None else [gamma])], _RANKS
    )
    if not has_kernels(x):
        costs = _by_diagonals(window, *tensors)
    elif is_differentiated(x, y):
        costs = _Costs.apply(window, backends.choice.name, *tensors)
    else:
        costs = _Costs.forward(window, backends.choice.name, *tensors)
    return costs if scale is None else _unless_infinite(costs, lambda finite: finite * scale)


def _unless_infinite(costs: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.where(costs.isinf(), math.inf, change(torch.where(costs.isinf(), 0, costs)))


def _prepared(side: Samples) -> Parts:
    return widened(side.tensors[0]), side.present.sum(-1)


def _elements(x: Samples, y: Samples) -> int:
    """A kernel keeps the frames, and autograd every step between them."""
    (rows, features), columns = x.tensors[0].shape[-2:], y.tensors[0].shape[-2]
    keeps_steps = not has_kernels(x.tensors[0]) and is_differentiated(*x.tensors, *y.tensors)
    return features * (rows * columns if keeps_steps else rows + columns)


def hard(x: Samples, y: Samples, squared: bool, window: int | None) -> Expression:
    def distance(a: Parts, b: Parts) -> Tensor:
        return _unless_infinite(_cost(a, b, window), torch.clone if squared else root)

    return tiled(x, y, _prepared, distance, _elements(x, y), compiled=has_kernels(x.tensors[0]))


def soft_divergences(x: Samples, y: Samples, gamma: Any, window: int | None) -> Expression:
    return debiased(
        x,
        y,
        _prepared,
        _cost,
        _elements(x, y),
        lambda gap: _unless_infinite(gap, torch.clone),
        compiled=has_kernels(x.tensors[0]),
        options={"gamma": gamma, "window": window},
    )
