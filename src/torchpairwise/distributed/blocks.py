"""A matrix as a grid of blocks, one for each pair of ranks, and the pass that visits a line of that grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..formula.program import Reduction
from ..streaming import merging
from .ring import Ring

ROWS, COLUMNS = 0, 1
# The ranks that own a block's rows and its columns.
Owners = tuple[int, int]


class Kind(NamedTuple):
    """The side that a tensor belongs to, and whether its first axis is that side's samples."""

    side: int
    per_sample: bool = True


PARAMETER = Kind(ROWS, per_sample=False)


class Layout(NamedTuple):
    """For each side, how many samples each rank holds."""

    ring: Ring
    sizes: tuple[tuple[int, ...], tuple[int, ...]]

    def start(self, side: int, rank: int) -> int:
        return sum(self.sizes[side][:rank])


class Blocks(NamedTuple):
    """`function(operands, owners)` gives something for one block.

    The `operands` here are this rank's; the function gets each from the owner of its side. `hidden` are the
    leaves behind the tensors that it closes over.
    """

    function: Callable[[Sequence[Tensor], Owners], Any]
    operands: tuple[Tensor, ...]
    kinds: tuple[Kind, ...]
    hidden: tuple[Tensor, ...] = ()

    def transposed(self) -> Blocks:
        return self._replace(
            function=lambda operands, owners: self.function(operands, owners[::-1]).mT,
            kinds=tuple(Kind(1 - side, per_sample) for side, per_sample in self.kinds),
        )


OWNERS = Blocks(lambda _, owners: owners, (), ())


def given(value: Any, kind: Kind = PARAMETER) -> Blocks:
    """A tensor as an operand, or any other value as it is."""
    if isinstance(value, Tensor):
        return Blocks(lambda operands, _: operands[0], (value,), (kind,))
    return Blocks(lambda *_: value, (), ())


def combine(function: Callable[..., Any], *parts: Blocks) -> Blocks:
    """`function` of what the `parts` give. An operand that they share travels once."""
    keys = [[(id(x), kind) for x, kind in zip(part.operands, part.kinds, strict=True)] for part in parts]
    shared = {
        key: x
        for part, own in zip(parts, keys, strict=True)
        for key, x in zip(own, part.operands, strict=True)
    }
    places = [[list(shared).index(key) for key in own] for own in keys]
    functions = [part.function for part in parts]

    def combined(operands: Sequence[Tensor], owners: Owners) -> Any:
        return function(
            *[each([operands[i] for i in own], owners) for each, own in zip(functions, places, strict=True)]
        )

    hidden = {id(leaf): leaf for part in parts for leaf in part.hidden}
    return Blocks(combined, tuple(shared.values()), tuple(kind for _, kind in shared), tuple(hidden.values()))


def describe(blocks: Blocks) -> str:
    """All that must be the same on every rank."""
    return ", ".join(
        f"{x.dtype} [{', '.join(['n'] * per_sample + [str(size) for size in x.shape[per_sample:]])}]"
        + " that requires grad" * x.requires_grad
        for x, (_, per_sample) in zip(
            (*blocks.operands, *blocks.hidden),
            (*blocks.kinds, *[PARAMETER] * len(blocks.hidden)),
            strict=True,
        )
    )


def fold(layout: Layout, blocks: Blocks, reduction: Reduction, side: int = ROWS) -> list[Tensor]:
    """Merge the results of the blocks whose `side` is this rank's, while the other side travels.

    The function gives a list of tensors, as `reduction` does. There is no gradient.
    """
    ring = layout.ring
    ring.agree(f"{reduction} over {('columns', 'rows')[side]} of {describe(blocks)}")
    own = [x.detach() for x in blocks.operands]
    moving = [index for index, kind in enumerate(blocks.kinds) if kind.side != side]
    # A merge takes its ranges in order, and the ranks below this one arrive last.
    runs: dict[bool, list[Tensor]] = {}

    def shapes(owner: int) -> list[tuple[int, ...]]:
        count = layout.sizes[1 - side][owner]
        return [(count, *own[i].shape[1:]) if blocks.kinds[i].per_sample else own[i].shape for i in moving]

    def visit(owner: int, block: Sequence[Tensor]) -> None:
        arrived, is_below = dict(zip(moving, block, strict=True)), owner < ring.rank
        owners = (ring.rank, owner) if side == ROWS else (owner, ring.rank)
        found = blocks.function([arrived.get(index, x) for index, x in enumerate(own)], owners)
        runs[is_below] = merging.merge(reduction, runs[is_below], found, 0) if is_below in runs else found
        if owner == ring.rank - 1:
            runs[False] = merging.merge(reduction, runs[True], runs[False], 0)

    with torch.no_grad():
        ring.circulate([own[index] for index in moving], shapes, visit)
    return runs[False]
