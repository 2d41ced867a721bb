"""A lazy matrix whose entries are tensors, called events: `[..., N, M, *event]`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..formula.program import broadcast_batches
from . import terms
from .blocks import BlockFunction
from .capacity import check_fits
from .expression import Expression
from .inputs import as_integer, widened
from .lazy import LazyPairwise
from .statistics import root
from .tiles import recomputed

TILE_ELEMENTS = 2**21

# Stands for the event axes.
EVENTS: Any = type("Events", (), {"__repr__": lambda _: "<the event axes>"})()


class Reduction(NamedTuple):
    of_tile: Callable[[Tensor, list[int]], Tensor]  # keeps the axes
    merge: Callable[[Tensor, Tensor], Tensor]


def _product(tile: Tensor, dims: list[int]) -> Tensor:
    for dim in dims:
        tile = tile.prod(dim, True)
    return tile


_REDUCTIONS = {
    "sum": Reduction(lambda tile, dims: tile.sum(dims, True), torch.add),
    "min": Reduction(lambda tile, dims: tile.amin(dims, True), torch.minimum),
    "max": Reduction(lambda tile, dims: tile.amax(dims, True), torch.maximum),
    "prod": Reduction(_product, torch.mul),
    "all": Reduction(lambda tile, dims: tile.all(dims, True), torch.logical_and),
    "any": Reduction(lambda tile, dims: tile.any(dims, True), torch.logical_or),
}
_MOMENTS = ("mean", "var", "std")
# Over all of an event, as formulas.
_FOLDS: dict[str, Callable[..., Any]] = {
    "sum": lambda v: v.sum(),
    "mean": lambda v: v.mean(),
    "min": lambda v: v.amin(),
    "max": lambda v: v.amax(),
    "all": lambda v: v.all(),
    "any": lambda v: v.any(),
    "var": lambda v, correction: v.var(correction=correction),
    "std": lambda v, correction: v.std(correction=correction),
}


def _of_whole(name: str, tile: Tensor, dims: list[int], correction: float) -> Tensor:
    if name not in _MOMENTS:
        return _REDUCTIONS[name].of_tile(tile, dims)
    if name == "mean":
        return tile.mean(dims, True)
    variance = tile.var(dims, correction=correction, keepdim=True)
    return variance if name == "var" else root(variance)


def _method(name: str) -> Callable[..., Any]:
    def reduce(self: EventMatrix, dim: Any = EVENTS, *, keepdim: bool = False) -> Any:
        return self.reduce(name, dim, keepdim=keepdim)

    def spread(self: EventMatrix, dim: Any = EVENTS, *, correction: float = 1, keepdim: bool = False) -> Any:
        return self.reduce(name, dim, correction=correction, keepdim=keepdim)

    method: Any = spread if name in ("var", "std") else reduce
    method.__doc__ = f"`reduce({name!r}, ...)`."
    return method


@dataclass(frozen=True, eq=False, repr=False)
class EventMatrix:
    """`function` takes rows `[..., F]` of `x1 [..., N, F]` and `x2`, which broadcast, and gives their events.

    Where an event is an elementwise function of two rows, `compiled(fold, *numbers)` is the matrix of
    `fold(event, *numbers)`.
    """

    function: Callable[[Tensor, Tensor], Tensor]
    x1: Tensor
    x2: Tensor
    event_shape: tuple[int, ...]
    dtype: torch.dtype
    chunk_size: int
    compiled: Callable[..., Expression] | None = None
    feature_chunk_size: int = 0  # for an event that is `[F]`, elementwise

    @property
    def shape(self) -> torch.Size:
        batch = broadcast_batches([self.x1.shape[:-2], self.x2.shape[:-2]])
        return torch.Size([*batch, self.x1.shape[-2], self.x2.shape[-2], *self.event_shape])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def device(self) -> torch.device:
        return self.x1.device

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={list(self.shape)}, dtype={self.dtype}, device='{self.device}')"

    def _dims(self, dim: Any) -> list[int]:
        """Counted from the end."""
        events = len(self.event_shape)
        if dim is EVENTS or dim is None or (isinstance(dim, (tuple, list)) and not dim):
            return list(range(-events - 2 * (dim is not EVENTS), 0))
        given = [as_integer(axis, "dim") for axis in (dim if isinstance(dim, (tuple, list)) else [dim])]
        dims = sorted({axis - self.ndim if axis >= 0 else axis for axis in given})
        if len(dims) < len(given) or dims[0] < -events - 2 or dims[-1] >= 0:
            raise ValueError(
                f"dim must be distinct axes among the last {events + 2} of {list(self.shape)}, got {dim}"
            )
        return dims

    def _in_tiles(
        self,
        of_tile: Callable[[Tensor, dict[int, slice]], Any],
        merge: Callable[[Any, Any], Any],
        dims: Sequence[int],
        join: Callable[..., Any] = torch.cat,
    ) -> Any:
        """`of_tile` takes a tile and its span on each axis that is cut. Its results are merged along the
        `dims` and joined along the other axes."""
        events, features = len(self.event_shape), self.feature_chunk_size or self.x1.shape[-1]
        pair_elements = max(min(features, self.x1.shape[-1]) * math.prod(self.shape[: -2 - events]), 1)
        side = min(self.chunk_size, max(math.isqrt(TILE_ELEMENTS // pair_elements), 1))
        # For each axis to cut: its step, and the axis of x1 and of x2 that it is.
        cuts = [
            (-events - 2, side, -3, None),
            (-events - 1, side, None, -2),
            *[(-1, features, -1, -1)] * bool(self.feature_chunk_size),
        ]

        def tile(a: Tensor, b: Tensor, spans: dict[int, slice]) -> Any:
            return of_tile(self.function(a, b), spans)

        def over(a: Tensor, b: Tensor, spans: dict[int, slice]) -> Any:
            if len(spans) == len(cuts):
                return (
                    recomputed(tile, a, b, spans) if a.requires_grad or b.requires_grad else tile(a, b, spans)
                )
            dim, step, *axes = cuts[len(spans)]
            count = max(math.ceil(self.shape[dim] / step), 1)
            pieces = [
                [x] * count if axis is None else x.split(step, axis)
                for x, axis in zip((a, b), axes, strict=True)
            ]
            parts = (
                over(pair[0], pair[1], spans | {dim: slice(place * step, (place + 1) * step)})
                for place, pair in enumerate(zip(*pieces, strict=True))
            )
            return functools.reduce(merge, parts) if dim in dims else join(list(parts), dim)

        return over(self.x1[..., None, :], self.x2[..., None, :, :], {})

    def _check_fits(self, count: int) -> None:
        check_fits(
            count, self.x1.dtype.itemsize, self.device, "results", "reduce more axes, or use fewer samples"
        )

    def to_dense(self) -> Tensor:
        """Every entry. A result larger than memory raises MemoryError."""
        self._check_fits(self.shape.numel())
        dense: Tensor = self._in_tiles(lambda tile, _: tile.to(self.dtype), torch.add, ())
        return dense

    def reduce(
        self,
        reduction: str = "sum",
        dim: Any = EVENTS,
        *,
        correction: float | None = None,
        keepdim: bool = False,
    ) -> Any:
        """Reduce over the event axes, or over `dim`, where None is those with N and M.

        A reduction of event axes alone is lazy, and a `LazyPairwise` once none remain. Others give a tensor.
        """
        if reduction not in (*_REDUCTIONS, *_MOMENTS):
            raise ValueError(
                f"reduction must be one of {', '.join([*_REDUCTIONS, *_MOMENTS])}, got {reduction!r}"
            )
        if correction is not None and reduction not in ("var", "std"):
            raise TypeError(f"correction is for var and std, not for {reduction}")
        dims, correction = self._dims(dim), 1 if correction is None else correction
        floating = (
            self.dtype
            if self.dtype.is_floating_point
            else torch.get_default_dtype()
            if reduction in _MOMENTS
            else torch.int64
        )
        dtype = torch.bool if reduction in ("all", "any") else floating
        if dims[0] >= -len(self.event_shape):
            return self._within_events(reduction, dims, correction, keepdim, dtype)
        result = self._across_samples(reduction, dims, correction).to(dtype)
        return result if keepdim else result.squeeze(dims)

    def _within_events(
        self, name: str, dims: list[int], correction: float, keepdim: bool, dtype: torch.dtype
    ) -> Any:
        sizes = enumerate(self.event_shape, -len(self.event_shape))
        shape = tuple(1 if axis in dims else size for axis, size in sizes if keepdim or axis not in dims)

        def function(a: Tensor, b: Tensor) -> Tensor:
            reduced = _of_whole(name, self.function(a, b), dims, correction).to(self.x1.dtype)
            return reduced if keepdim else reduced.squeeze(dims)

        if shape:
            return replace(
                self, function=function, event_shape=shape, dtype=dtype, compiled=None, feature_chunk_size=0
            )
        if self.compiled and name in _FOLDS:
            numbers = [float(correction)] * (name in ("var", "std"))
            return LazyPairwise(self.compiled(_FOLDS[name], *numbers).with_dtype(dtype))
        elements = self.x1.shape[-1]
        blocks = BlockFunction(function, self.x1, self.x2, elements, TILE_ELEMENTS // elements, False)
        return LazyPairwise(terms.of_tiles(blocks.within(self.chunk_size), dtype))

    def _across_samples(self, name: str, dims: list[int], correction: float) -> Tensor:
        count = math.prod(self.shape[dim] for dim in dims)
        self._check_fits(self.shape.numel() // max(count, 1))
        if name not in _MOMENTS:
            if count == 0 and name in ("min", "max"):
                raise ValueError(f"{name} needs at least one entry along dim, got shape {list(self.shape)}")
            of_tile, merge = _REDUCTIONS[name]
            result: Tensor = self._in_tiles(lambda tile, _: widened(of_tile(tile, dims)), merge, dims)
            return result
        mean = self._across_samples("sum", dims, 0) / count
        if name == "mean":
            return mean

        def squares(tile: Tensor, spans: dict[int, slice]) -> Tensor:
            own = [
                slice(None) if dim in dims else spans.get(dim, slice(None)) for dim in range(-self.ndim, 0)
            ]
            return (tile - mean[tuple(own)]).square().sum(dims, True)

        variance: Tensor = self._in_tiles(squares, torch.add, dims) / max(count - correction, 0)
        return variance if name == "var" else root(variance)

    sum, mean, prod = _method("sum"), _method("mean"), _method("prod")
    min, max, all, any = _method("min"), _method("max"), _method("all"), _method("any")
    var, std = _method("var"), _method("std")

    def topk(self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
        """The `k` largest or smallest along one axis, as tensors. Ties go to the lower index."""
        k, (dim,) = as_integer(k, "k"), self._dims(as_integer(dim, "dim"))
        if not 0 <= k <= self.shape[dim]:
            raise ValueError(f"k must be between 0 and the size of dim, {self.shape[dim]}; got {k}")
        self._check_fits(3 * k * self.shape.numel() // max(self.shape[dim], 1))

        def best(values: Tensor) -> tuple[Tensor, Tensor]:
            order = values.argsort(dim=dim, descending=largest, stable=True).narrow(
                dim, 0, min(k, values.shape[dim])
            )
            return values.gather(dim, order), order.clone()

        def of_tile(tile: Tensor, spans: dict[int, slice]) -> tuple[Tensor, Tensor]:
            values, order = best(tile)
            return values, order + (spans[dim].start if dim in spans else 0)

        def join(parts: list[tuple[Tensor, Tensor]], axis: int) -> tuple[Tensor, ...]:
            return tuple(torch.cat(halves, axis) for halves in zip(*parts, strict=True))

        def merge(*parts: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            candidates, indices = join(list(parts), dim)
            values, order = best(candidates)
            return values, indices.gather(dim, order)

        values, indices = self._in_tiles(of_tile, merge, [dim], join)
        return torch.return_types.topk((values.to(self.dtype), indices))
