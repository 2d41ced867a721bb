"""Checks what users pass to the solvers, and brings it to one form."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..formula.program import broadcast_batches
from ..streaming.inputs import as_factor, as_integer, as_tensor, check_device
from ..streaming.linear import LinearMap, floating
from .dense import Dense
from .driver import Stopping


def working_dtype(*dtypes: torch.dtype) -> torch.dtype:
    """float32 or float64: no solution in half precision would meet a tolerance."""
    return torch.float64 if torch.float64 in map(floating, dtypes) else torch.float32


def count(value: Any, name: str, least: int = 0, most: float = math.inf) -> int:
    number = as_integer(value, name)
    if not least <= number <= most:
        bounds = f"at least {least}" if most == math.inf else f"between {least} and {most}"
        raise ValueError(f"{name} must be {bounds}, got {number}")
    return number


def real(value: Any, name: str) -> float:
    if isinstance(value, Tensor) and value.ndim == 0 and not value.requires_grad:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a plain number, which has no gradient; got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return float(value)


def nonnegative(value: Any, name: str) -> float:
    if (number := real(value, name)) < 0:
        raise ValueError(f"{name} must be at least 0, got {number}")
    return number


def positive(value: Any, name: str) -> float:
    if (number := real(value, name)) <= 0:
        raise ValueError(f"{name} must be positive, got {number}")
    return number


def stopping_rule(rtol: Any, atol: Any, max_iter: Any) -> Stopping:
    rtol = None if rtol is None else nonnegative(rtol, "rtol")
    return Stopping(rtol, nonnegative(atol, "atol"), count(max_iter, "max_iter"))


def beside(owner: Tensor | LinearMap, value: Any, name: str) -> Tensor:
    """A tensor on the device of `owner`. A number becomes a 0-d tensor."""
    if isinstance(value, numbers.Real):
        return torch.tensor(float(value), dtype=torch.float64, device=owner.device)
    tensor = as_tensor(value, name)
    if tensor.ndim:
        check_device(tensor, owner.device, name)
    return tensor.to(owner.device)


def as_map(matrix: Any, name: str = "A") -> LinearMap:
    if isinstance(matrix, LinearMap):
        return matrix
    if hasattr(matrix, "as_system"):
        raise TypeError(f"{name} is a {type(matrix).__name__}; of the solvers, only cg spans several ranks")
    matrix = as_tensor(matrix, name)
    if matrix.ndim < 2:
        raise ValueError(
            f"{name} must be a matrix [..., N, M], lazy or dense; got shape {list(matrix.shape)}"
        )
    return Dense(matrix)


def as_square(matrix: Any, name: str = "A") -> LinearMap:
    square = as_map(matrix, name)
    if square.shape[-2] != square.shape[-1]:
        raise ValueError(
            f"{name} must be square, got shape {list(square.shape)}; see lstsq and svd for others"
        )
    return square


class _Tripwire(torch.autograd.Function):
    """PyTorch calls `jvp` and `vmap` only if an input has a tangent or a mapped axis, at any level."""

    @staticmethod
    def forward(solver: str, *_: Tensor) -> Tensor:
        return torch.zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.solver = inputs[0]

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(
            f"{ctx.solver} has no forward-mode derivative, but an input has a tangent; detach it, or use "
            "reverse mode (backward, grad, jacrev) if the solver has a gradient"
        )

    @staticmethod
    def vmap(_: Any, dims: Any, solver: str, *tensors: Tensor) -> Any:
        raise NotImplementedError(
            f"{solver} cannot run under vmap; give its inputs leading batch axes instead"
        )


def refuse_transforms(solver: str, *inputs: Tensor | LinearMap, differentiable: bool = True) -> None:
    """Solvers detach their inputs, which would silently turn a tangent into zero. Unless `differentiable`,
    tangents are the caller's business, and only vmap is refused."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        tensors = [t for given in inputs for t in ([given] if isinstance(given, Tensor) else given.tensors)]
        _Tripwire.apply(solver, *(t if differentiable else t.detach() for t in tensors))


def refuse_gradients(solver: str, *inputs: Tensor | LinearMap) -> None:
    refuse_transforms(solver, *inputs)
    if torch.is_grad_enabled() and any(given.requires_grad for given in inputs):
        raise ValueError(
            f"{solver} has no gradient, but an input requires one; pass input.detach(), or call it under "
            "torch.no_grad()"
        )


class Columns(NamedTuple):
    """Right-hand sides `[..., N, R]` with the matrix's batch axes, and the way back to the user's shapes."""

    values: Tensor
    is_vector: bool

    def vectors(self, columns: Tensor) -> Tensor:
        return columns[..., 0] if self.is_vector else columns

    def scalars(self, columns: Tensor) -> Tensor:
        return self.vectors(columns[..., 0, :])

    def matching(self, value: Any, name: str, rows: int) -> Tensor:
        """Another argument, which must broadcast to the shape that `vectors` gives for `rows` rows."""
        shape = (*self.values.shape[:-2], rows, self.values.shape[-1])
        tensor = beside(self.values, value, name)
        columns = tensor[..., None] if self.is_vector or tensor.ndim == 1 else tensor
        sizes = zip(reversed(columns.shape), reversed(shape), strict=False)
        if columns.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
            wanted = list(shape[:-1] if self.is_vector else shape)
            raise ValueError(f"{name} must broadcast to {wanted}, got shape {list(tensor.shape)}")
        return columns.expand(shape)


def as_columns(matrix: LinearMap, values: Any, name: str) -> Columns:
    """`values` is `[N]` or `[..., N, R]`. The columns take the working dtype."""
    values = as_factor(values, matrix.shape[-2], matrix.device, name)
    columns = values[:, None] if values.ndim == 1 else values
    batch = broadcast_batches([matrix.shape[:-2], columns.shape[:-2]])
    return Columns(
        columns.to(working_dtype(matrix.dtype, values.dtype)).expand(*batch, -1, -1), values.ndim == 1
    )
