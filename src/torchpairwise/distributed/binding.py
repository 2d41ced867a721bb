"""From each rank's shards and a metric to the blocks of their matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..api import binding, streamed
from ..catalog.bits import PackedBits
from ..catalog.entry import Entry
from ..streaming.inputs import as_tensor
from .blocks import COLUMNS, OWNERS, ROWS, Blocks, Kind, Layout, Owners, combine, describe, given
from .ring import Ring
from .sharded import ShardedPairwise

_PER_SAMPLE_OPTIONS = {"x1_lengths": Kind(ROWS), "x2_lengths": Kind(COLUMNS)}


def lazy(
    x1_shard: Any, x2_shard: Any = None, metric: Any = "euclidean", *, group: Any = None, **options: Any
) -> ShardedPairwise:
    """`torchpairwise.lazy` of the shards of all ranks of `group`, joined in rank order, without joining them.

    A shard holds its samples along the first axis, and may be of any size, empty too. Every rank makes this
    call and each later one, with the same metric and options.
    """
    is_self = x2_shard is None or x2_shard is x1_shard
    rows = _shard(x1_shard, ROWS, "x1_shard")
    ring = Ring(group, rows.operands[0].device)
    with ring.checking():
        columns = _shard(x1_shard if is_self else x2_shard, COLUMNS, "x2_shard")
        blocks = _bind(rows, columns, is_self, metric, options)
        counts = _count(blocks, ROWS), _count(blocks, COLUMNS)
        # A block between two ranks, which refuses to estimate V or VI from a shard.
        corner = blocks.function(_first_samples(blocks), (0, 1))
        if corner.ndim != 2:
            raise ValueError(
                f"shards and options must have no batch axes, but theirs are {list(corner.shape[:-2])}; "
                "samples go along the first axis"
            )
        if not isinstance(binding.resolve(metric), Entry):
            blocks = blocks._replace(hidden=_hidden_leaves(blocks))
    plain = sorted((name, value) for name, value in options.items() if isinstance(value, (int, float, str)))
    call = f"lazy({metric if isinstance(metric, str) else '...'}, {plain}) of {describe(blocks)}"
    sizes = ring.agree(call, counts)
    return ShardedPairwise(Layout(ring, sizes), blocks)


def _shard(samples: Any, side: int, name: str) -> Blocks:
    if isinstance(samples, tuple):
        return combine(lambda *parts: parts, *[_shard(part, side, name) for part in samples])
    if isinstance(samples, PackedBits):
        n_bits = samples.n_bits
        return combine(lambda data: PackedBits(data, n_bits), given(samples.data, Kind(side)))
    return given(as_tensor(samples, name), Kind(side))


def _bind(rows: Blocks, columns: Blocks, is_self: bool, metric: Any, options: dict[str, Any]) -> Blocks:
    if is_self and options.get("x1_lengths") is not None:
        options = options | {"x2_lengths": options["x1_lengths"]}
    names = list(options)

    def block(owners: Owners, x1: Any, x2: Any, *values: Any) -> Any:
        chosen = dict(zip(names, values, strict=True))
        if is_self and owners[ROWS] == owners[COLUMNS]:
            return streamed.lazy(x1, None, metric, **chosen | {"x2_lengths": None})
        return streamed.lazy(x1, x2, metric, **chosen)

    def option(name: str, value: Any) -> Blocks:
        if name in _PER_SAMPLE_OPTIONS and value is not None:
            return given(as_tensor(value, name), _PER_SAMPLE_OPTIONS[name])
        return given(as_tensor(value, name) if hasattr(value, "strides") and value.ndim else value)

    return combine(block, OWNERS, rows, columns, *[option(*item) for item in options.items()])


def _count(blocks: Blocks, side: int) -> int:
    shapes = [
        list(x.shape) for x, kind in zip(blocks.operands, blocks.kinds, strict=True) if kind == Kind(side)
    ]
    if not all(shape and shape[0] == shapes[0][0] for shape in shapes):
        raise ValueError(f"a shard's tensors and lengths must share a first axis of samples, got {shapes}")
    return shapes[0][0]


def _first_samples(blocks: Blocks) -> list[Tensor]:
    pairs = zip(blocks.operands, blocks.kinds, strict=True)
    return [x.detach()[:1] if kind.per_sample else x.detach() for x, kind in pairs]


@torch.enable_grad()
def _hidden_leaves(blocks: Blocks) -> tuple[Tensor, ...]:
    """The parameters of a user's metric, as the graph of one entry shows them."""
    samples = [x if x.numel() else x.new_ones(1, *x.shape[1:]) for x in _first_samples(blocks)]
    corner = blocks.function(samples, (0, 1))
    nodes: list[Any] = [corner.to_dense().grad_fn] if corner.requires_grad else []
    seen = set(nodes)
    for node in nodes:
        earlier: Sequence[Any] = [source for source, _ in node.next_functions if source is not None]
        nodes += [source for source in dict.fromkeys(earlier) if source not in seen]
        seen.update(earlier)
    return tuple(node.variable for node in nodes if hasattr(node, "variable"))
