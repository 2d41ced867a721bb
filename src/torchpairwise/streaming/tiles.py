"""Streams over entries that only PyTorch can compute, such as those of a function that cannot be traced.

Each tile of them becomes an ordinary pair tensor of the same program. Backward computes the tile again.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..backends import Settings
from ..backends.progress import tracked
from ..dispatch import evaluate
from ..formula.graph import COLUMN, PAIR, ROW
from ..formula.program import broadcast_batches, measure, parse
from . import merging, programs

# Pairs times features in a tile.
TILE_ELEMENTS = 2**20


@dataclass(frozen=True)
class TileFunction:
    """Stands for the pair tensor whose entry `(i, j)` is `function(x1[..., i, :], x2[..., j, :])`."""

    function: Callable[[Tensor, Tensor], Tensor]
    x1: Tensor
    x2: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        batch = broadcast_batches([self.x1.shape[:-2], self.x2.shape[:-2]])
        return (*batch, self.x1.shape[-2], self.x2.shape[-2])

    @property
    def mT(self) -> TileFunction:
        return TileFunction(lambda b, a: self.function(a, b), self.x2, self.x1)

    @property
    def device(self) -> torch.device:
        return self.x1.device

    @property
    def requires_grad(self) -> bool:
        """Only a call can tell whether the function closes over a tensor that does."""
        with torch.enable_grad():
            return self.tile(slice(0, 1), slice(0, 1)).requires_grad

    def detach(self) -> TileFunction:
        """Also from the tensors that the function closes over."""
        return _Detached(self.function, self.x1.detach(), self.x2.detach(), self)

    def restricted(self, rows: Tensor | None, columns: Tensor | None) -> TileFunction:
        return replace(self, x1=take(self.x1, rows, 1), x2=take(self.x2, columns, 1))

    @property
    def tile_pairs(self) -> int:
        return max(TILE_ELEMENTS // max(math.prod(self.shape[:-2]) * self.x1.shape[-1], 1), 1)

    @property
    def least_width(self) -> int:
        """Of a tile whose size the user has not chosen."""
        return 1

    def is_differentiated(self) -> bool:
        """Whether anything may ask for derivatives of the entries."""
        return True

    def evaluate(
        self, text: str, operands: Sequence[Any], numbers: Sequence[float], settings: Settings
    ) -> list[Tensor]:
        """Run a program among whose operands this is the first TileFunction."""
        return evaluate_in_tiles(text, operands, numbers, settings)

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        """The function on matching samples `[..., D]`, which broadcast."""
        shape = broadcast_batches([a.shape[:-1], b.shape[:-1]])
        if 0 in shape:
            return (a.sum(-1) + b.sum(-1)).expand(shape)
        function = self.function
        for _ in shape:
            function = torch.vmap(function)
        try:
            entries = function(a.expand(*shape, -1), b.expand(*shape, -1))
        except RuntimeError as error:
            # These are PyTorch's words for a branch on a value, `.item()` and a conversion to NumPy.
            if not str(error).startswith(("vmap: ", "Cannot access data pointer")):
                raise
            raise TypeError(
                "a metric must work under torch.vmap, with no NumPy, .item(), random draw or branch on a "
                "value; use PyTorch's functions and torch.where, or make_pairwise with form='broadcast'"
            ) from error
        if entries.numel() != math.prod(shape):
            got = tuple(entries.shape[len(shape) :])
            raise ValueError(f"a metric must return one number for two samples, got shape {got}; reduce it")
        return entries.reshape(shape)

    def tile(self, rows: slice, columns: slice) -> Tensor:
        return self.paired(self.x1[..., rows, None, :], self.x2[..., None, columns, :])


@dataclass(frozen=True)
class _Detached(TileFunction):
    source: TileFunction

    @property
    def _live(self) -> TileFunction:
        return replace(self.source, x1=self.x1, x2=self.x2)

    @property
    def mT(self) -> TileFunction:
        return self._live.mT.detach()

    @property
    def tile_pairs(self) -> int:
        return self._live.tile_pairs

    def paired(self, a: Tensor, b: Tensor) -> Tensor:
        return self._live.paired(a, b).detach()

    def tile(self, rows: slice, columns: slice) -> Tensor:
        return self._live.tile(rows, columns).detach()


def recomputed(function: Callable[..., Any], *args: Any, draws_on: torch.device | None = None) -> Any:
    """Call `function`, keeping nothing for backward. `torch.func` allows no such thing.

    If it may draw random numbers, as a user's dropout does, backward repeats those of the device `draws_on`.
    """
    if not torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return function(*args)
    if draws_on is None:
        return checkpoint(function, *args, use_reentrant=False, preserve_rng_state=False)
    return checkpoint(lambda _: function(*args), torch.empty(0, device=draws_on), use_reentrant=False)


def spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, max(length, 1), step)]


# PyTorch cannot gather these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def take(tensor: Tensor, indices: Tensor | None, after: int, before: int = 0) -> Tensor:
    """Index one axis, which `before` axes separate from the batch and `after` axes from the end.

    `indices [..., k]` may differ between batch items. None takes everything.
    """
    if indices is None:
        return tensor
    if tensor.dtype in _SIGNED:
        return take(tensor.view(_SIGNED[tensor.dtype]), indices, after, before).view(tensor.dtype)
    dim = -1 - after
    if indices.ndim == 1:
        return tensor.index_select(dim, indices)
    own = list(tensor.shape[dim - before :])
    batch = broadcast_batches([tensor.shape[: dim - before], indices.shape[:-1]])
    tensor, own[dim] = tensor.expand(*batch, *own), indices.shape[-1]
    return tensor.gather(
        dim, indices[(..., *[None] * before, slice(None), *[None] * after)].expand(*batch, *own)
    )


def gather(pairs: Tensor | TileFunction, rows: Tensor, columns: Tensor) -> Tensor:
    """The entries of a pair tensor at listed pairs. An index out of range reads some other entry."""
    if 0 in pairs.shape[-2:]:
        nothing = pairs if isinstance(pairs, Tensor) else pairs.tile(slice(0, 0), slice(0, 0))
        return nothing.sum() + rows.new_zeros(rows.shape, dtype=torch.float32)
    rows, columns = (
        index.clamp(0, size - 1) for index, size in zip((rows, columns), pairs.shape[-2:], strict=True)
    )
    if isinstance(pairs, Tensor):
        return take(pairs.flatten(-2), rows * pairs.shape[-1] + columns, 0)

    def some(span: slice) -> Tensor:
        return pairs.paired(take(pairs.x1, rows[..., span], 1), take(pairs.x2, columns[..., span], 1))

    # Unlike a tile, a list copies both samples of each pair.
    copied = math.prod(pairs.shape[:-2]) * (pairs.x1.shape[-1] + pairs.x2.shape[-1])
    parts = spans(rows.shape[-1], min(pairs.tile_pairs, max(16 * TILE_ELEMENTS // max(copied, 1), 1)))
    return torch.cat([recomputed(some, span, draws_on=pairs.device) for span in parts], -1)


def evaluate_in_tiles(
    text: str, operands: Sequence[Any], numbers: Sequence[float], settings: Settings
) -> list[Tensor]:
    """Like `evaluate`, for a grid that keeps its pairs or its rows and has a TileFunction for an operand."""
    program = parse(text)
    sizes = measure(program, [operand.shape for operand in operands])
    pairs = settings.chunk_size**2 or min(x.tile_pairs for x in operands if isinstance(x, TileFunction))
    least = [x.least_width for x in operands if isinstance(x, TileFunction) and not settings.chunk_size]
    width = max(math.isqrt(pairs), pairs // max(sizes.rows, 1), *least)
    height = max(pairs // min(width, max(sizes.columns, 1)), 1)
    collects = program.reduction == "collect"
    shifted = programs.for_tiles(programs.consumer(text, "sum", PAIR) if collects else text, len(numbers))

    def tile(rows: slice, columns: slice) -> list[Tensor]:
        cut = []
        for operand, (axes, feature) in zip(operands, program.operands, strict=True):
            kept = [span for axis, span in ((ROW, rows), (COLUMN, columns)) if axes & axis]
            features = [slice(None)] * (feature is not None)
            cut.append(
                operand.tile(*kept) if isinstance(operand, TileFunction) else operand[(..., *kept, *features)]
            )
        return evaluate(shifted, cut, [*numbers, columns.start - rows.start], settings)

    if collects:
        return _collect(tile, spans(sizes.rows, height), spans(sizes.columns, width), operands[-1], settings)

    device = next(x.device for x in operands if isinstance(x, TileFunction))
    unkept = functools.partial(recomputed, tile, draws_on=device)

    def band(rows: slice) -> list[Tensor]:
        first, *others = spans(sizes.columns, width)
        merged = unkept(rows, first)
        if program.keep == PAIR:
            parts = zip(merged, *(unkept(rows, columns) for columns in others), strict=True)
            return [torch.cat(part, -1) for part in parts]
        dtypes = [result.dtype for result in merged]
        for columns in others:
            merged = merging.merge(program.reduction, merged, unkept(rows, columns), columns.start)
        return [result.to(dtype) for result, dtype in zip(merged, dtypes, strict=True)]

    bands = [band(rows) for rows in tracked(spans(sizes.rows, height))]
    return [torch.cat(parts, len(sizes.batch)) for parts in zip(*bands, strict=True)]


def _collect(
    tile: Callable[[slice, slice], list[Tensor]],
    bands: list[slice],
    strips: list[slice],
    starts: Tensor,
    settings: Settings,
) -> list[Tensor]:
    """`tile` stores the entries and whether they are eligible."""
    values, indices = starts.new_zeros(settings.k, dtype=settings.dtype), starts.new_zeros(settings.k)
    for rows in bands:
        cursors = starts[..., rows, None]
        for columns in strips:
            entries, eligible = tile(rows, columns)
            found = eligible != 0
            slots = (cursors + found.cumsum(-1) - 1)[found]
            values[slots], indices[slots] = entries[found], found.nonzero()[:, -1] + columns.start
            cursors = cursors + found.sum(-1, keepdim=True)
    return [values, indices]
