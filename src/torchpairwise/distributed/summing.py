"""Differentiable sums over the ring.

The gradient for the side that stayed is another sum of the same kind. So is that for the side that travelled,
with the sides exchanged. No gradient has to travel home, and derivatives of every order keep only shards.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .blocks import COLUMNS, PARAMETER, ROWS, Blocks, Kind, Layout, Owners, fold
from .ring import Ring


class _Sum(NamedTuple):
    layout: Layout
    blocks: Blocks
    side: int
    results: Sequence[Kind]


def ring_sum(layout: Layout, blocks: Blocks, known: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
    """The sum, for this rank's rows, of the one tensor in the list that each block gives.

    Sums that are `known` already, which may be several, only get their derivatives attached.
    """
    return _apply(_Sum(layout, blocks, ROWS, [Kind(ROWS)] * (len(known) if known else 1)), known)


def _apply(job: _Sum, known: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
    sums: Sequence[Tensor] = _RingSum.apply(job, known, *job.blocks.operands, *job.blocks.hidden)
    return sums


class _RingSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: _Sum, known: Sequence[Tensor] | None, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.job = job._replace(blocks=job.blocks._replace(operands=()))
        ctx.save_for_backward(*job.blocks.operands)
        if known is not None:
            return tuple(total.clone() for total in known)
        dtypes: list[torch.dtype] = []

        def terms(operands: Sequence[Tensor], owners: Owners) -> list[Tensor]:
            found: list[Tensor] = job.blocks.function(operands, owners)
            dtypes[:] = [term.dtype for term in found]
            return found

        sums = fold(job.layout, job.blocks._replace(function=terms), "sum", job.side)
        # A view, which one rank alone may give, could not be changed in place.
        return tuple(total.to(dtype, copy=True) for total, dtype in zip(sums, dtypes, strict=True))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        job: _Sum = ctx.job
        blocks = job.blocks._replace(operands=ctx.saved_tensors)
        kinds = [*blocks.kinds, *[PARAMETER] * len(blocks.hidden)]
        gradients: dict[int, Tensor] = {}
        for side in (ROWS, COLUMNS):
            if wanted := [
                i for i, kind in enumerate(kinds) if kind.side == side and ctx.needs_input_grad[2 + i]
            ]:
                pulled = _pulled_back(blocks, wanted, incoming, job.results)
                found = _apply(_Sum(job.layout, pulled, side, [kinds[i] for i in wanted]))
                gradients.update(zip(wanted, found, strict=True))
        return None, None, *map(gradients.get, range(len(kinds)))


def _pulled_back(
    blocks: Blocks, wanted: list[int], incoming: Sequence[Tensor], kinds: Sequence[Kind]
) -> Blocks:
    """Each block's share of the gradients for the `wanted` ones of the operands and hidden leaves."""
    function, count, hidden = blocks.function, len(blocks.operands), blocks.hidden

    def gradients(operands: Sequence[Tensor], owners: Owners) -> list[Tensor]:
        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            inputs = [
                x.view_as(x).requires_grad_() if index in wanted else x
                for index, x in enumerate(operands[:count])
            ]
            results = zip(function(inputs, owners), operands[count:], strict=True)
            live = [pair for pair in results if pair[0].requires_grad]
            sources = [[*inputs, *hidden][index] for index in wanted]
            if not live:
                return [torch.zeros_like(source) for source in sources]
            outputs, weights = zip(*live, strict=True)
            # The graph behind a closed-over tensor serves every block.
            retain = keep_graph or bool(hidden)
            return list(
                torch.autograd.grad(outputs, sources, weights, retain, keep_graph, materialize_grads=True)
            )

    return Blocks(gradients, (*blocks.operands, *incoming), (*blocks.kinds, *kinds), hidden)


def replicated(ring: Ring, value: Tensor) -> Tensor:
    """Every rank's 0-d `value` as one vector, the same on all ranks, which counts once in a loss."""
    gathered: Tensor = _Replicated.apply(ring, value)
    return gathered


class _Replicated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ring: Ring, value: Tensor) -> Tensor:
        ctx.ring = ring
        return ring.gather(value)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[None, Tensor]:
        ctx.ring.agree("the gradient of a total")
        everyone = ctx.ring.gather(incoming)
        if not torch.allclose(everyone, everyone[0], rtol=1e-4, atol=0, equal_nan=True):
            raise RuntimeError(
                "a total over the whole matrix must enter the loss in the same way on every rank, but its "
                "gradients differ; reduce with dim=-1, and combine the ranks with a differentiable all_reduce"
            )
        return None, incoming[ctx.ring.rank]
