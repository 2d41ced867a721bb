"""Linear maps: matrices known only by their products, and the sums and products of such matrices."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..dispatch.replay import step
from ..formula.program import broadcast_batches
from ..formula.tracer import structural
from .capacity import check_fits
from .inputs import as_factor, as_integer, as_tensor, check_device

Dims = int | Sequence[int] | None

# What each of PyTorch's functions does when it meets a linear map, filled in by `spellings`.
SPELLINGS: dict[str, Callable[..., Any]] = {}

# Methods recurse through the parts, and each part is used as often as it occurs.
MOST_DEPTH, MOST_TERMS = 200, 10_000


@structural
def _name_of(function: Any) -> str:
    name: str = function.__name__
    return name.strip("_")


def is_scalar(value: Any) -> bool:
    return value.ndim == 0 if isinstance(value, Tensor) else isinstance(value, (int, float, numbers.Real))


def floating(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


class _KeepsOperandOrder(classmethod):
    """Dynamo hands `lazy @ v` to `__torch_function__` as `v @ lazy`, since its table of reflected operators
    lacks `@`. It looks that method up just before it reads the table, so the entry is supplied then. Doing it
    on import would take a second, to import Dynamo."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        builtins = sys.modules.get("torch._dynamo.variables.builtin")
        getattr(builtins, "BUILTIN_TO_TENSOR_RFN_MAP", {}).setdefault(operator.matmul, Tensor.__rmatmul__)
        return super().__get__(instance, owner)


class LinearMap:
    """A matrix `[..., N, M]` that can multiply, be transposed, scaled, added and solved with.

    A subclass takes its `parts` (tensors, linear maps and plain values) as its constructor's arguments,
    passes them on with its shape, and defines `times`, and `transposed_times` unless it is symmetric.
    """

    # Makes NumPy leave `array @ lazy` to us.
    __array_ufunc__ = None
    dtype: torch.dtype
    device: torch.device
    _depth, _terms = 0, 1

    def __init__(self, parts: Sequence[Any], shape: Sequence[int]) -> None:
        self.parts, self.shape = tuple(parts), torch.Size(shape)
        held = [part for part in parts if isinstance(part, (LinearMap, Tensor))]
        self.device = held[0].device
        for part in held:
            if part.ndim:
                check_device(part, self.device, "an operand")
        self.dtype = floating(functools.reduce(torch.promote_types, [p.dtype for p in held if p.ndim]))
        if maps := [part for part in held if isinstance(part, LinearMap)]:
            self._depth, self._terms = 1 + max([p._depth for p in maps]), sum([p._terms for p in maps])
        if self._depth > MOST_DEPTH or self._terms > MOST_TERMS:
            raise ValueError(
                f"this linear map nests {self._depth} deep and has {self._terms} terms; the limits are "
                f"{MOST_DEPTH} and {MOST_TERMS}. Multiply a tensor by its parts in a loop instead"
            )

    def times(self, values: Tensor) -> Tensor:
        """The product with `values [..., M, Q]`, whose dtype is that of the result."""
        raise NotImplementedError

    def transposed_times(self, values: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def is_symmetric(self) -> bool:
        """Whether the way that it was built makes it symmetric. No entry is looked at."""
        return False

    def split_diagonal(self) -> tuple[LinearMap | None, Tensor | None]:
        """`(K, d)` for a matrix built as `K + diag_embed(d)` or `K + d * eye_like(K)`, with `d [..., N]`.

        A term that is absent is None.
        """
        return self, None

    def _rebuilt(self, change: Callable[[Any], Any]) -> Any:
        return type(self)(*[change(p) if isinstance(p, (LinearMap, Tensor)) else p for p in self.parts])

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> Any:
        """The same map with `change(tensor)` for each of its tensors, taken in the order of `tensors`."""
        return self._rebuilt(lambda p: change(p) if isinstance(p, Tensor) else p.map_tensors(change))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The tensors that it reads, except those that an untraceable metric closes over."""
        found: list[Tensor] = []

        def note(tensor: Tensor) -> Tensor:
            found.append(tensor)
            return tensor

        self.map_tensors(note)
        return tuple(found)

    def with_tensors(self, tensors: Sequence[Tensor]) -> Any:
        """The same map on other tensors, given in the order of `tensors`."""
        remaining = iter(tensors)
        return self.map_tensors(lambda _: next(remaining))

    @property
    def requires_grad(self) -> bool:
        return any(part.requires_grad for part in self.parts if isinstance(part, (LinearMap, Tensor)))

    def detach(self) -> Any:
        """The same matrix with no gradients."""
        return self._rebuilt(lambda part: part.detach())

    def double(self) -> Any:
        """The matrix of the same inputs, computed in float64."""
        return self._rebuilt(lambda p: p.double() if isinstance(p, LinearMap) or p.is_floating_point() else p)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"

    def __bool__(self) -> bool:
        raise TypeError(
            "a lazy matrix has no single truth value; use .any() or .all(), and & or | to combine"
        )

    @_KeepsOperandOrder
    def __torch_function__(cls: Any, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = _name_of(function)
        if name not in SPELLINGS:
            raise TypeError(
                f"torch's {name} does not take a lazy matrix; use its methods, torchpairwise.linalg, "
                "or .to_dense() if it fits in memory"
            )
        return SPELLINGS[name](*args, **(kwargs or {}))

    @property
    def entrywise(self) -> bool:
        """Whether single entries can be computed, as most consumers need."""
        return False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    @property
    def mT(self) -> Any:
        return self if self.is_symmetric else Transposed(self)

    @property
    def T(self) -> Any:
        return self.mT

    def matmul(self, values: Any) -> Any:
        """The product with a vector `[M]` or matrices `[..., M, Q]`. With a lazy matrix it stays lazy."""
        if isinstance(values, LinearMap):
            return Product(self, values)
        values = as_factor(values, self.shape[-1], self.device, "values")
        dtype = floating(torch.promote_types(self.dtype, values.dtype))
        if values.ndim == 1:
            return self.times(values.to(dtype)[:, None])[..., 0].to(dtype)
        return self.times(values.to(dtype)).to(dtype)

    def __matmul__(self, values: Any) -> Any:
        return self.matmul(values)

    def __rmatmul__(self, values: Any) -> Any:
        values = as_tensor(values, "values")
        return self.mT.matmul(values) if values.ndim < 2 else self.mT.matmul(values.mT).mT

    def __add__(self, other: Any) -> Any:
        return Sum(self, other) if isinstance(other, LinearMap) else self._refuse("added to", other)

    def __sub__(self, other: Any) -> Any:
        return Sum(self, -other) if isinstance(other, LinearMap) else self._refuse("less", other)

    def __mul__(self, other: Any) -> Any:
        return Scaled(self, other) if is_scalar(other) else self._refuse("times", other)

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __truediv__(self, other: Any) -> Any:
        return Scaled(self, 1 / other) if is_scalar(other) else self._refuse("divided by", other)

    def __neg__(self) -> Any:
        return self * -1

    def _refuse(self, verb: str, other: Any) -> Any:
        raise TypeError(
            f"a linear-only map {verb} a {type(other).__name__} is not defined; it can be multiplied by a "
            "number and added to another lazy matrix"
        )

    def _check_fits(self, bytes_each: int) -> None:
        things = f"entries of a dense {list(self.shape)} matrix"
        check_fits(math.prod(self.shape), bytes_each, self.device, things, "reduce it lazily instead")

    def to_dense(self) -> Tensor:
        """Every entry, as a tensor. A result larger than memory raises MemoryError."""
        self._check_fits(self.dtype.itemsize)
        identity = torch.eye(min(self.shape[-2:]), dtype=self.dtype, device=self.device)
        dense: Tensor = (
            self.matmul(identity) if self.shape[-1] <= self.shape[-2] else self.__rmatmul__(identity)
        )
        return dense

    def _dims(self, dim: Dims) -> list[int]:
        """The reduced dimensions, counted from the end."""
        given = list(dim) if isinstance(dim, (list, tuple)) else [] if dim is None else [dim]
        named = [as_integer(d, "dim") for d in given] or [-2, -1]
        dims = [d for d in (-2, -1) if d in named or d + self.ndim in named]
        if len(dims) != len(named):
            raise ValueError(f"dim must be -2 (rows), -1 (columns) or both, once each; got {dim}")
        return dims

    @staticmethod
    def _kept(result: Tensor, dims: list[int], keepdim: bool) -> Tensor:
        for dim in reversed(dims) if keepdim else ():
            result = step(Tensor.unsqueeze, result, dim)
        return result

    def sum(self, dim: Dims = None, *, keepdim: bool = False) -> Tensor:
        """The sum over the rows (-2), the columns (-1) or both (None)."""
        dims = self._dims(dim)
        matrix = self.mT if dims == [-2] else self
        sums = matrix.matmul(torch.ones(matrix.shape[-1], dtype=self.dtype, device=self.device))
        return self._kept(sums.sum(-1) if len(dims) == 2 else sums, dims, keepdim)

    def mean(self, dim: Dims = None, *, keepdim: bool = False) -> Tensor:
        return self.sum(dim, keepdim=keepdim) / math.prod([self.shape[d] for d in self._dims(dim)])

    def bilinear(self, left: Any, right: Any) -> Tensor:
        """`leftᵀ·A·right`. Each is a vector or a batch of matrices; a vector leaves no axis in the result."""
        left = as_factor(left, self.shape[-2], self.device, "left")
        right = as_factor(right, self.shape[-1], self.device, "right")
        dtype = floating(functools.reduce(torch.promote_types, [self.dtype, left.dtype, right.dtype]))
        arithmetic = torch.promote_types(dtype, torch.float32)
        left, right = left.to(arithmetic), right.to(arithmetic)
        product = self.matmul(right if right.ndim > 1 else right[:, None])
        result = _precise_product(left.mT if left.ndim > 1 else left, product).to(dtype)
        return result if right.ndim > 1 else result[..., 0]

    def quadratic(self, values: Any) -> Tensor:
        """`valuesᵀ·A·values`."""
        return self.bilinear(values, values)

    def centered(self, reference_mean: Any = None) -> LinearMap:
        """`H·A·H`, where `H` subtracts the mean. Given the column means `μ [..., M]` of a training matrix,
        `(A - 1μᵀ)·H`, which centres new rows as that matrix was."""
        if reference_mean is not None:
            reference_mean = as_tensor(reference_mean, "reference_mean")
            if reference_mean.shape[-1:] != self.shape[-1:]:
                got = list(reference_mean.shape)
                raise ValueError(f"reference_mean must be [..., {self.shape[-1]}], got {got}")
        return Centered(self, reference_mean)


def batch_of(*matrices: Any) -> tuple[int, ...]:
    return broadcast_batches([tuple(matrix.shape[:-2]) for matrix in matrices])


class Transposed(LinearMap):
    def __init__(self, matrix: LinearMap) -> None:
        super().__init__([matrix], (*matrix.shape[:-2], matrix.shape[-1], matrix.shape[-2]))

    def times(self, values: Tensor) -> Tensor:
        product: Tensor = self.parts[0].transposed_times(values)
        return product

    @property
    def mT(self) -> Any:
        return self.parts[0]


class Scaled(LinearMap):
    def __init__(self, matrix: LinearMap, factor: Any) -> None:
        super().__init__([matrix, factor], matrix.shape)
        self.matrix, self.factor = matrix, factor

    def times(self, values: Tensor) -> Any:
        return self.matrix.matmul(values) * self.factor

    @property
    def is_symmetric(self) -> bool:
        return self.matrix.is_symmetric

    @property
    def mT(self) -> Any:
        return Scaled(self.matrix.mT, self.factor)

    def split_diagonal(self) -> Any:
        return tuple([None if part is None else part * self.factor for part in self.matrix.split_diagonal()])


class Sum(LinearMap):
    def __init__(self, left: LinearMap, right: LinearMap) -> None:
        if left.shape[-2:] != right.shape[-2:]:
            raise ValueError(f"cannot add matrices of shapes {list(left.shape)} and {list(right.shape)}")
        super().__init__([left, right], (*batch_of(left, right), *left.shape[-2:]))
        self.left, self.right = left, right

    def times(self, values: Tensor) -> Any:
        return self.left.matmul(values) + self.right.matmul(values)

    @property
    def is_symmetric(self) -> bool:
        return self.left.is_symmetric and self.right.is_symmetric

    @property
    def mT(self) -> Any:
        return Sum(self.left.mT, self.right.mT)

    def split_diagonal(self) -> Any:
        parts: Any = zip(self.left.split_diagonal(), self.right.split_diagonal(), strict=True)
        return tuple([b if a is None else a if b is None else a + b for a, b in parts])


class Product(LinearMap):
    def __init__(self, left: LinearMap, right: LinearMap) -> None:
        if left.shape[-1] != right.shape[-2]:
            raise ValueError(f"cannot multiply matrices of shapes {list(left.shape)} and {list(right.shape)}")
        super().__init__([left, right], (*batch_of(left, right), left.shape[-2], right.shape[-1]))
        self.left, self.right = left, right

    def times(self, values: Tensor) -> Any:
        return self.left.matmul(self.right.matmul(values))

    @property
    def mT(self) -> Any:
        return Product(self.right.mT, self.left.mT)


class Centered(LinearMap):
    def __init__(self, matrix: LinearMap, means: Tensor | None) -> None:
        batch = batch_of(matrix) if means is None else batch_of(matrix, means[..., None])
        super().__init__([matrix, means], (*batch, *matrix.shape[-2:]))
        self.matrix, self.means = matrix, means

    @property
    def is_symmetric(self) -> bool:
        return self.means is None and self.matrix.is_symmetric

    def times(self, values: Tensor) -> Any:
        values = _less_mean(values)
        product = self.matrix.matmul(values)
        if self.means is None:
            return _less_mean(product)
        return product - _precise_product(self.means[..., None, :].to(values.dtype), values)

    def transposed_times(self, values: Tensor) -> Tensor:
        if self.means is None:
            return _less_mean(self.matrix.mT.matmul(_less_mean(values)))
        return _less_mean(
            self.matrix.mT.matmul(values) - self.means[..., None] * values.sum(-2, keepdim=True)
        )


def _precise_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, which autocast would round to half precision."""
    if a.is_meta:
        return a @ b
    with torch.autocast(a.device.type, enabled=False):
        return a @ b


def _less_mean(values: Tensor) -> Tensor:
    return values - values.mean(-2, keepdim=True)
