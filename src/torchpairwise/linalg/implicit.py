"""The gradient of a linear solve, through its solution and not its iterations.

If `A·x = b`, the gradient for `b` is `λ = A⁻ᵀ·g`, and that for `A` is the gradient of `-λᵀ·A·x`. Backward is
one more solve and one more product. Both are differentiable, so derivatives of every order are exact.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..dispatch import is_differentiated
from ..streaming.linear import LinearMap


@dataclass(frozen=True)
class Inverse:
    """`solve(values, transposed)` applies the inverse of `matrix`, or its transpose, with no gradient."""

    matrix: LinearMap
    solve: Callable[[Tensor, bool], Tensor]
    transposed: bool = False


def product_gradients(
    matrix: LinearMap, tensors: Sequence[Tensor], needed: Sequence[bool], left: Tensor, right: Tensor
) -> list[Tensor | None]:
    """The partial derivatives of `Σ left·(matrix @ right)` for those of its `tensors` that are `needed`."""
    wanted = [tensor for tensor, is_needed in zip(tensors, needed, strict=True) if is_needed]
    if not wanted:
        return [None] * len(tensors)

    def product(*moving: Tensor) -> Any:
        remaining = iter(moving)
        chosen = [next(remaining) if is_needed else t for t, is_needed in zip(tensors, needed, strict=True)]
        return matrix.with_tensors(chosen) @ right

    if torch._C._are_functorch_transforms_active():
        found = torch.func.vjp(product, *wanted)[1](left)
    else:
        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # A view separates this use of a tensor from those that `left` and `right` came from.
            views = [tensor.view_as(tensor).requires_grad_() for tensor in wanted]
            found = torch.autograd.grad(
                product(*views), views, left, create_graph=keep_graph, allow_unused=True
            )
    gradients = iter(found)
    return [next(gradients) if is_needed else None for is_needed in needed]


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(inverse: Inverse, known: Tensor | None, b: Tensor, *_: Tensor) -> Tensor:
        return (inverse.solve(b.detach(), inverse.transposed) if known is None else known).clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.inverse = inputs[0]
        ctx.save_for_backward(output, *inputs[3:])

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        (solution, *tensors), matrix, transposed = (
            ctx.saved_tensors,
            ctx.inverse.matrix,
            ctx.inverse.transposed,
        )
        adjoint = _Solve.apply(replace(ctx.inverse, transposed=not transposed), None, incoming, *tensors)
        left, right = (solution, adjoint) if transposed else (adjoint, solution)
        return (
            None,
            None,
            adjoint,
            *product_gradients(matrix, tensors, ctx.needs_input_grad[3:], -left, right),
        )

    @staticmethod
    def vmap(
        _: Any, dims: tuple[Any, ...], inverse: Inverse, known: None, b: Tensor, *tensors: Tensor
    ) -> Any:
        """Serves `jacrev`, whose batch of incoming gradients becomes more columns."""
        columns = b.movedim(dims[2], -1)
        solution = _Solve.apply(inverse, known, columns.flatten(-2), *tensors)
        return solution.unflatten(-1, columns.shape[-2:]), columns.ndim - 1


class FirstOrder(torch.autograd.Function):
    """Zeros, whose gradient `transform` turns into that of `values`. It refuses higher derivatives."""

    @staticmethod
    def forward(values: Tensor, transform: Callable[[Tensor], Tensor], what: str) -> Tensor:
        return torch.zeros_like(values)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        values, ctx.transform, ctx.what = inputs
        ctx.save_for_backward(values)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        if incoming is None:
            return None, None, None
        with torch.no_grad():
            gradient = ctx.transform(incoming)
        return _Refusal.apply(ctx.what, gradient, incoming, *ctx.saved_tensors), None, None


class _Refusal(torch.autograd.Function):
    """Depends on all that the gradient truly does, so that no way to a higher derivative avoids it."""

    @staticmethod
    def forward(what: str, gradient: Tensor, *_: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.what = inputs[0]

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Any:
        raise RuntimeError(f"derivatives of this order are not available for {ctx.what}")


def hidden_product(matrix: LinearMap, values: Tensor) -> Tensor | float:
    """Zero, with the gradient of `matrix @ values` for the tensors that an untraceable metric closes over."""
    rest = matrix.map_tensors(Tensor.detach)
    if not (torch.is_grad_enabled() and rest.requires_grad):
        return 0.0
    what = "a solve whose metric cannot be traced and closes over parameters"
    return FirstOrder.apply(rest @ values, lambda gradient: gradient, what)


def with_gradient(inverse: Inverse, b: Tensor, solution: Tensor | None = None) -> Tensor:
    """`A⁻¹·b`, differentiable in `A` and `b`. A `solution` that is known already is not computed again."""
    if solution is None:
        solution = inverse.solve(b.detach(), False)
    b = b - hidden_product(inverse.matrix, solution)
    tensors = inverse.matrix.tensors
    if not is_differentiated([b, *tensors]):
        return solution
    return _Solve.apply(inverse, solution, b, *tensors)
