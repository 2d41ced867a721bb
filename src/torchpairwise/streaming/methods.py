"""Makes those methods of a lazy matrix that come in families."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from ..dispatch.replay import replayed, step
from . import ranks, statistics
from .linear import Dims
from .selection import Selection

if TYPE_CHECKING:
    from .lazy import LazyPairwise

Method = TypeVar("Method", bound=Callable[..., Any])


def replaying(method: Method) -> Method:
    """Lets a consumer that reads only the expression and its own arguments be replayed."""

    @functools.wraps(method)
    def call(self: LazyPairwise, *given: Any, **named: Any) -> Any:
        entries = self.expression
        name = method, entries.text, entries[3:], self.shape, *named
        values = self.present, *entries.operands, *entries.numbers, *given, *named.values()
        return replayed(name, values, lambda: method(self, *given, **named))

    return call  # type: ignore[return-value]


def reduction(
    compute: Callable[[Selection], Tensor], dtype: Callable[[torch.dtype], torch.dtype], doc: str
) -> Callable[..., Tensor]:
    def method(
        self: LazyPairwise,
        dim: Dims = None,
        *,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Tensor:
        return self._finish(compute(self._along(dim, exclude_self, mask)), dim, keepdim, dtype(self.dtype))

    method.__doc__ = doc
    return replaying(method)


def extreme(largest: bool, part: str) -> Callable[..., Any]:
    def method(
        self: LazyPairwise,
        dim: Dims = None,
        *,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Any:
        selection = self._along(dim, exclude_self, mask, in_order=True)
        values, indices = ranks.extreme(selection, largest)
        values = self._finish(values, dim, keepdim, self.dtype)
        indices = self._finish(indices, dim, keepdim, torch.int64)
        if part == "values and indices" and not (dim is None or isinstance(dim, (list, tuple))):
            return step(named_pair, "max" if largest else "min", values, indices)
        return indices if part == "indices" else values

    method.__doc__ = f"The {part} of the {'largest' if largest else 'smallest'} entries. The first tie wins."
    return replaying(method)


def verdict(every: bool, doc: str) -> Callable[..., Tensor]:
    def method(
        self: LazyPairwise,
        dim: Dims = None,
        *,
        predicate: Any = None,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Tensor:
        deciding = self._count("eq" if every else "ne", predicate, dim, exclude_self, mask)
        return self._finish((deciding == 0) == every, dim, keepdim, torch.bool)

    method.__doc__ = doc
    return method


def spread(rooted: bool, doc: str) -> Callable[..., Tensor]:
    def method(
        self: LazyPairwise,
        dim: Dims = None,
        *,
        correction: float = 1,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Tensor:
        variance = statistics.variance(self._along(dim, exclude_self, mask), correction)
        return self._finish(statistics.root(variance) if rooted else variance, dim, keepdim)

    method.__doc__ = doc
    return method


def weighted_spread(rooted: bool, doc: str) -> Callable[..., Tensor]:
    def method(
        self: LazyPairwise,
        weights: Any,
        dim: Dims = -1,
        *,
        correction: float = 0,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Tensor:
        selection, term, dtype = self._weighted(weights, dim, exclude_self, mask)
        variance = statistics.variance(selection, correction, term)
        return self._finish(statistics.root(variance) if rooted else variance, dim, keepdim, dtype)

    method.__doc__ = doc
    return method


def named_pair(kind: str, values: Tensor, indices: Tensor) -> Any:
    return getattr(torch.return_types, kind)((values, indices))
