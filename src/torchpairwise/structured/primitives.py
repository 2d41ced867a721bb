"""Private operators for what PyTorch's transforms cannot look into: kernels, and loops that test values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import backends, dispatch
from ..backends.cpu import target
from ..dispatch import LIBRARY
from ..formula.program import broadcast_batches

Compute = Callable[..., list[Tensor]]


def _detached(tensor: Tensor) -> Tensor:
    """A tensor of the older vmap cannot be detached, and comes only from a backward pass."""
    return tensor if torch._C._functorch.is_legacy_batchedtensor(tensor) else tensor.detach()


def primitive(schema: str, empty: Compute) -> Callable[[Compute], Compute]:
    """Make `compute(tensors, *options)` an operator without derivatives. `schema` declares the options.

    The tensors begin with equally many axes that broadcast, and so do the results. `empty` takes the same
    arguments and gives results of the right shapes.
    """

    def register(compute: Compute) -> Compute:
        name = f"_{compute.__name__.lstrip('_')}"
        arguments = ", ".join(["Tensor[] tensors", *[schema] * bool(schema)])
        LIBRARY.define(f"{name}({arguments}) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag])
        operator = getattr(torch.ops.torchpairwise, name).default

        def mapped(_: Any, dims: Any, tensors: list[Tensor], *options: Any) -> tuple[list[Tensor], list[int]]:
            moved = [
                x[None] if dim is None else x.movedim(dim, 0) for x, dim in zip(tensors, dims[0], strict=True)
            ]
            results = operator(moved, *options)
            return results, [0] * len(results)

        def batched(tensors: list[Tensor], *options: Any) -> list[Tensor]:
            """The older vmap, behind `is_grads_batched` and `jacobian(vectorize=True)`."""
            level = torch._C._vmapmode_increment_nesting() - 1
            torch._C._vmapmode_decrement_nesting()
            results = operator([torch._remove_batch_dim(x, level, 1, 0) for x in tensors], *options)
            return [torch._add_batch_dim(result, 0, level) for result in results]

        LIBRARY.impl(name, batched, "Batched")
        LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
        LIBRARY.impl(name, empty, "Meta")
        torch.library.register_vmap(operator, mapped, lib=LIBRARY)
        return lambda tensors, *options: operator(list(map(_detached, tensors)), *options)

    return register


def broadcast(tensors: Sequence[Tensor], ranks: Sequence[int]) -> list[Tensor]:
    """With one leading shape, before the last `rank` axes of each."""
    splits = [tensor.ndim - rank for tensor, rank in zip(tensors, ranks, strict=False)]
    leading = broadcast_batches([tuple(x.shape[:split]) for x, split in zip(tensors, splits, strict=True)])
    return [x.expand((*leading, *x.shape[split:])) for x, split in zip(tensors, splits, strict=True)]


def has_kernels(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and backends.choice.name != "reference"


def processor(backend: str) -> target.Target:
    instructions = backend.partition(":")[2]
    return target.runnable(instructions) if instructions in target.PORTABLE else target.host()


def is_differentiated(*tensors: Tensor) -> bool:
    return torch._C._are_functorch_transforms_active() or dispatch.is_differentiated(tensors)


def change(tensor: Tensor) -> Tensor:
    """Zeros with the derivatives of `tensor`, by which a primitive's result is given its own."""
    return tensor - tensor.detach()
