"""A program is all that a back end needs to know of a call, sizes and values aside. It travels as JSON."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch

from .graph import COLUMN, FOLDS, PAIR, ROW, TRANSCENDENTAL, Node, Space, apply, intern, walk

MAX_NODES = 20_000
# These take as long to compile as 8 plain operations, and a fold over both samples of a pair as 40.
_COSTLY = FOLDS | TRANSCENDENTAL | {"number"}

OUT_OF_RANGE = "a listed pair has an index beyond the last row or column"

Pairs = Literal["grid", "symmetric", "condensed", "listed", "rows"]
Reduction = Literal["sum", "count", "exponential", "smallest", "largest", "collect"]


class Output(NamedTuple):
    node: Node
    feature: int | None = None


@dataclass(frozen=True)
class Program:
    """Evaluate `outputs` on some pairs, and reduce over the pair axes that are not kept.

    `pairs` is one of:

    - `grid`: every row with every column.
    - `symmetric`: a square grid whose entries are symmetric, so that one triangle is enough.
    - `condensed`: row < column. Pair tensors are `[*batch, N(N-1)/2]`.
    - `listed`: operands 0 and 1 hold row and column indices, and pair tensors are `[*batch, P]`. A pair with
      a negative index is absent: it stores and adds 0.
    - `rows`: there is no column axis.

    Every `reduction` but `sum` works on a grid and keeps the rows:

    - `count`: the one output is a truth value, and the result is how often it holds, as int64.
    - `exponential`: the outputs are a logit and some terms. The results are a shift, which is the row's
      largest logit or 0 if that is not finite, and `Σ exp(logit - shift)·term` for each term. The shift
      counts as a constant in derivatives.
    - `smallest`, `largest`: the outputs are an entry and whether it is eligible. The results are the k best
      values and their columns. NaN ranks as the largest value.
    - `collect`: the outputs are as for `smallest`. The last operand gives each row the first of its slots in
      two flat results of length k, which receive its eligible entries and their columns, in order.
    """

    operands: tuple[Space, ...]
    outputs: tuple[Output, ...]
    pairs: Pairs = "grid"
    keep: int = PAIR
    reduction: Reduction = "sum"

    @property
    def selects(self) -> bool:
        return self.reduction in ("smallest", "largest")

    @property
    def is_differentiable(self) -> bool:
        return self.reduction in ("sum", "exponential")

    @property
    def flat_pairs(self) -> bool:
        return self.pairs in ("condensed", "listed")

    @property
    def roots(self) -> list[Node]:
        return [output.node for output in self.outputs]

    @functools.cached_property
    def is_huge(self) -> bool:
        """Whether the time to compile it matters more than the last of its speed."""
        return sum(map(_compile_cost, walk(self.roots))) > MAX_NODES // 5

    @property
    def feature_count(self) -> int:
        return 1 + max((space.feature for space in self.operands if space.feature is not None), default=-1)

    def rank(self, space: Space) -> int:
        """How many dimensions follow the batch in a tensor of this space."""
        pair_rank = 1 if self.flat_pairs and space.axes == PAIR else space.axes.bit_count()
        return pair_rank + (space.feature is not None)


def _compile_cost(node: Node) -> int:
    return 40 if node.op in FOLDS and node.axes == PAIR else 8 if node.op in _COSTLY else 1


def serialize(program: Program) -> str:
    order = walk(program.roots)
    if len(order) > MAX_NODES:
        raise ValueError(
            f"the expression, or a derivative of it, has {len(order)} operations, and the limit is "
            f"{MAX_NODES}; use operations on whole vectors in place of loops, or compute it in parts"
        )
    index = {node: place for place, node in enumerate(order)}
    nodes = [
        [node.op, node.attribute, [index[arg] for arg in node.args] or {"space": [node.axes, node.feature]}]
        for node in order
    ]
    outputs = [[index[output.node], output.feature] for output in program.outputs]
    fields = [program.pairs, program.keep, program.reduction, program.operands, nodes, outputs]
    return json.dumps(fields, separators=(",", ":"))


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Program:
    pairs, keep, reduction, operands, lines, outputs = json.loads(text)
    nodes: list[Node] = []
    for op, attribute, args in lines:
        if isinstance(args, dict):
            nodes.append(intern(op, (), attribute, Space(*args["space"])))
        else:
            nodes.append(apply(op, *(nodes[arg] for arg in args), attribute=attribute))
    return Program(
        tuple(Space(*space) for space in operands),
        tuple(Output(nodes[node], feature) for node, feature in outputs),
        pairs,
        keep,
        reduction,
    )


class Sizes(NamedTuple):
    batch: tuple[int, ...]
    rows: int
    columns: int
    pairs: int  # the length of a flat pair axis
    features: tuple[int, ...]


def measure(program: Program, shapes: Sequence[Sequence[int]]) -> Sizes:
    """The sizes of a call. Kernels trust these, so every disagreement between the shapes raises here."""
    if len(shapes) != len(program.operands):
        raise ValueError(f"the program takes {len(program.operands)} tensors, got {len(shapes)}")
    found: dict[Any, int] = {}
    batches = []
    for space, shape in zip(program.operands, shapes, strict=True):
        names = _dimension_names(program, space)
        split = len(shape) - len(names)
        if split < 0:
            raise ValueError(f"expected a tensor of shape [..., {', '.join(names)}], got {tuple(shape)}")
        batches.append(tuple(shape[:split]))
        for name, length in zip(names, shape[split:], strict=True):
            if found.setdefault(name, length) != length:
                raise ValueError(f"the tensors disagree on the number of {name}: {found[name]} and {length}")
    rows, columns = found.get("rows", 1), found.get("columns", 1)
    if program.pairs in ("symmetric", "condensed") and rows != columns:
        raise ValueError(f"a self-comparison needs as many rows as columns, got {rows} and {columns}")
    if program.pairs == "condensed":
        expected = rows * (rows - 1) // 2
        if found.setdefault("pairs", expected) != expected:
            raise ValueError(f"{rows} rows have {expected} pairs, got {found['pairs']}")
    features = tuple(found.get(f"features ({axis})", 1) for axis in range(program.feature_count))
    return Sizes(broadcast_batches(batches), rows, columns, found.get("pairs", 1), features)


def broadcast_batches(batches: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    # torch.broadcast_shapes imports SymPy, which would add a third of a second to the first call.
    result = [1] * max(len(batch) for batch in batches)
    for batch in batches:
        for place in range(-len(batch), 0):
            if result[place] == 1:
                result[place] = batch[place]
            elif batch[place] != 1 and batch[place] != result[place]:
                shown = " and ".join([str(tuple(batch)) for batch in batches if batch])
                raise ValueError(f"the batch shapes {shown} do not broadcast")
    return tuple(result)


def results(program: Program, sizes: Sizes, dtype: torch.dtype, k: int) -> list[tuple[tuple[int, ...], Any]]:
    """The shape and dtype of each result."""
    kept = {ROW: (sizes.rows,), COLUMN: (sizes.columns,), PAIR: (sizes.rows, sizes.columns)}[program.keep]
    if program.keep == PAIR and program.flat_pairs:
        kept = (sizes.pairs,)
    shape = (*sizes.batch, *kept)
    if program.reduction == "count":
        return [(shape, torch.int64)]
    if not program.is_differentiable:
        shape = (*shape, k) if program.selects else (k,)
        return [(shape, dtype), (shape, torch.int64)]
    return [
        (shape if feature is None else (*shape, sizes.features[feature]), dtype)
        for _, feature in program.outputs
    ]


def _dimension_names(program: Program, space: Space) -> list[str]:
    names = [name for axis, name in ((ROW, "rows"), (COLUMN, "columns")) if space.axes & axis]
    if space.axes == PAIR and program.flat_pairs:
        names = ["pairs"]
    return names if space.feature is None else [*names, f"features ({space.feature})"]
