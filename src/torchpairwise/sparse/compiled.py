"""Lays out the columns for the CPU's sweep over sparse rows, and runs it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..backends.cpu.frame import ELEMENTS
from ..backends.cpu.sparse import sweep
from ..backends.cpu.sparse.csr import transposed
from ..backends.cpu.sparse.merged import named
from ..backends.cpu.tasks import allocated, workers_for
from ..formula.graph import COLUMN, PAIR, ROW, Node, constant, rewrite, walk
from ..formula.program import parse
from .metric import Pass


class Consumer(NamedTuple):
    """What to do with the entries. The program's other operands are named "outer n" and "outer number n"."""

    reduction: str
    entry: Node
    eligible: Node


STORE = Consumer("sum", sweep.ENTRY, constant(1))


@functools.lru_cache(maxsize=256)
def consumer_of(text: str) -> Consumer | None:
    """For a program that has only the sparse metric for a pair operand, if a sweep can run it whole."""
    program = parse(text)
    nodes = walk(program.roots)
    stores = program.reduction == "sum" and program.keep == PAIR and len(program.outputs) == 1
    if (
        not (stores or program.reduction in ("count", "collect", "smallest"))
        or [space.axes for space in program.operands].count(PAIR) != 1
        or any(node.feature is not None or node.op in ("require", "size") for node in nodes)
    ):
        return None
    names = {"operand": "outer", "number": "outer number"}
    given = {
        node: sweep.ENTRY if node.axes == PAIR else named(f"{names[node.op]} {node.attribute}", node.axes)
        for node in nodes
        if node.op in names
    }
    roots = rewrite(program.roots, given=given)
    if program.reduction == "count":
        return Consumer("count", constant(0), roots[0])
    return Consumer(program.reduction, roots[0], constant(1) if stores else roots[1])


def _extremes(values: Tensor, panel: int, has_entries: Tensor) -> list[Tensor]:
    """The least and the greatest of each group of columns that the sweep bounds."""
    if not len(values):
        return [values, values]
    least, greatest = values.view(-1, panel).aminmax(dim=1)
    onward = least.flip(0).cummin(0).values.flip(0), greatest.flip(0).cummax(0).values.flip(0)
    touchable = values.where(has_entries, values[has_entries.byte().argmax()]).aminmax()
    groups = zip((least, greatest), onward, touchable, strict=True)
    return [torch.cat([torch.stack([own, rest], 1).flatten(), last[None]]) for own, rest, last in groups]


class Columns:
    """Some of the second side's rows, by feature. For a search, like ones share a panel."""

    def __init__(
        self, run: Pass, sides: Mapping[Node, Tensor], samples: Tensor, dtype: torch.dtype, for_search: bool
    ) -> None:
        self.count, panel = len(samples), sweep.panel_width(len(samples))
        numbers = {
            leaf: x[samples] for leaf, x in sides.items() if leaf.axes == COLUMN and leaf.feature is None
        }
        order = torch.arange(self.count, device="cpu")
        if for_search and numbers:
            # Rounded, so that lengths of 1 tie and keep their order.
            order = torch.stack(list(numbers.values())).sum(0).float().argsort(stable=True)
        pattern, count = run.patterns[COLUMN], int(run.patterns[COLUMN].lengths[samples].sum())
        carried = [sides[leaf] for leaf in run.formula.vectors(COLUMN)]
        starts, postings = transposed(
            pattern.starts, pattern.columns, pattern.width, samples[order], count, carried, dtype
        )
        self.order = torch.cat([order, order[-1:].expand(-self.count % panel)])
        has_entries = pattern.lengths[samples[self.order]] > 0
        self.arguments: dict[str, Any] = {
            "width": self.count,
            "panel": panel,
            "panels": len(self.order) // panel,
            "order": self.order,
            "least order": _extremes(self.order, panel, has_entries)[0],
            f"samples {COLUMN}": samples[self.order],
            "posting starts": starts,
            "postings": postings,
            "last entry": len(run.patterns[ROW].columns) - 1,
            **{leaf.attribute: values for leaf, values in sides.items() if leaf.axes == ROW},
        }
        for leaf, values in numbers.items():
            self.arguments[leaf.attribute] = placed = values[self.order]
            ends = zip(sweep.panel_ends(leaf), _extremes(placed, panel, has_entries), strict=True)
            self.arguments |= {end.attribute: extremes for end, extremes in ends}
        # The terms that a row like these columns would meet, judged by some of the entries.
        some = pattern.columns[:: len(pattern.columns) // 1024 + 1]
        self.reach = int((starts[some + 1] - starts[some]).sum()) * count / max(len(some) * self.count, 1)


def swept(
    run: Pass,
    rows: Tensor,
    columns: Columns,
    dtype: torch.dtype,
    consumer: Consumer = STORE,
    k: int = 0,
    operands: Mapping[int, tuple[Tensor, int]] = MappingProxyType({}),
    numbers: Sequence[float] = (),
) -> list[Tensor]:
    """The results of a consumer's program, given its other operands by place, each with its axes."""
    reduction, places = consumer.reduction, len(columns.order)
    work = 4 * len(rows) * (columns.reach + places + 64)
    workers = workers_for(len(rows), work)
    shape = {
        "sum": (len(rows), columns.count),
        "count": (len(rows),),
        "collect": (k,),
        "smallest": (len(rows), k),
    }[reduction]
    found = allocated(*shape, dtype=dtype)
    indices = allocated(*((0,) if reduction == "sum" else shape), dtype=torch.int64)
    arguments = {
        **run.arguments,
        **columns.arguments,
        **{f"outer number {place}": found.new_tensor(value) for place, value in enumerate(numbers)},
        f"samples {ROW}": rows,
        "k": k,
        "found": found,
        "indices": indices,
        "sums": found.new_zeros(workers * len(run.formula.shared) * places, dtype=torch.float64),
        "marks": found.new_zeros(workers * places, dtype=torch.int8),
        "lists": indices.new_empty(workers * (places + columns.arguments["panel"] + sweep.PANEL_STEP)),
        "heaps": indices.new_empty(workers * (k + 8) * (reduction == "smallest")),
    }
    for place, (operand, axes) in operands.items():
        arguments[f"outer {place}"] = (operand[columns.order] if axes == COLUMN else operand).to(dtype)
    if reduction == "collect":
        slots = operands[max(operands)][0]
        arguments["slots"] = slots = slots - slots[0]
    sweep.sweep_kernel(run.formula, *consumer, ELEMENTS[dtype]).run(len(rows), work, arguments, workers)
    if reduction == "collect":
        owners = torch.repeat_interleave(slots.diff(append=slots.new_tensor([k])), output_size=k)
        order = (owners * columns.count + indices).argsort()
        return [found[order], indices[order]]
    return {"sum": [found], "count": [indices], "smallest": [found, indices]}[reduction]
