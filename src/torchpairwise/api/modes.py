"""Dense results of an expression: for all its pairs, its diagonal, its upper triangle or its one pair."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..catalog.bits import PackedBits
from ..dispatch.replay import step
from ..formula.graph import PAIR, ROW, Space, constant, offset, operand, rewrite
from ..formula.program import Output, Program, parse, serialize
from ..formula.tracer import structural
from ..streaming import programs
from ..streaming.expression import Expression, cast
from ..streaming.inputs import as_tensor
from .names import check_choice

MODES = ("all_pairs", "paired", "condensed", "single")


def check_mode(mode: str, has_x2: bool, symmetric: bool, name: str) -> None:
    check_choice("mode", mode, MODES)
    if mode in ("paired", "single") and not has_x2:
        raise ValueError(f"mode={mode!r} needs x2, got None")
    if mode == "condensed" and has_x2:
        raise ValueError("mode='condensed' compares x1 with itself and takes no x2; use mode='all_pairs'")
    if mode == "condensed" and not symmetric:
        raise ValueError(
            f"mode='condensed' needs a symmetric metric, and {name} is not; use mode='all_pairs'"
        )


def as_collection(x: Any, sample_ndim: int, name: str) -> Any:
    """A single sample as a collection of one."""
    x = x if type(x) is PackedBits else as_tensor(x, name)
    if x.ndim < sample_ndim:
        raise ValueError(f"{name} must have at least {sample_ndim} axes for a sample, got {list(x.shape)}")
    return x[..., None] if type(x) is PackedBits else step(Tensor.unsqueeze, x, -1 - sample_ndim)


def as_collections(x1: Any, x2: Any, sample_ndim: int) -> tuple[Any, Any]:
    first = as_collection(x1, sample_ndim, "x1")
    return first, first if x2 is x1 else as_collection(x2, sample_ndim, "x2")


@structural
def _diagonal_program(text: str) -> str:
    program = parse(text)
    spaces = tuple(Space(ROW if axes else axes, feature) for axes, feature in program.operands)
    moved = {operand(index, old): operand(index, spaces[index]) for index, old in enumerate(program.operands)}
    (entry,) = rewrite(program.roots, given=moved | {offset(): constant(0)})
    return serialize(Program(spaces, (Output(entry),), "rows", ROW))


@structural
def _condensed_program(text: str) -> str:
    return serialize(replace(parse(text), pairs="condensed"))


def _has_pair_operand(expression: Expression) -> bool:
    return any(axes == PAIR for axes, _ in programs.axes_of(expression.text))


def check_paired(rows: int, columns: int) -> None:
    if rows != columns:
        raise ValueError(
            f"mode='paired' needs as many samples in x1 as in x2, got {rows} and {columns}; use 'all_pairs'"
        )


def _paired(expression: Expression) -> Tensor:
    *_, rows, columns = expression.shape
    check_paired(rows, columns)
    if (blocks := expression.blocks) is not None:
        return blocks.matched()
    if _has_pair_operand(expression):
        places = torch.arange(rows, device=expression.device)
        return expression.at(places, places)
    return expression.run(_diagonal_program(expression.text))[0]


def _condensed(expression: Expression) -> Tensor:
    if (blocks := expression.blocks) is not None:
        return blocks.condensed()
    if _has_pair_operand(expression):
        count = expression.shape[-1]
        return expression.at(*torch.triu_indices(count, count, 1, device=expression.device))
    return expression.run(_condensed_program(expression.text))[0]


_RESULTS: dict[str, Callable[[Expression], Tensor]] = {
    "all_pairs": Expression.stored,
    "paired": _paired,
    "condensed": _condensed,
    "single": lambda expression: step(Tensor.squeeze, _paired(expression), -1),
}


def dense(expression: Expression, mode: str) -> Tensor:
    """For `single`, the expression is of `as_collections`."""
    return cast(_RESULTS[mode](expression), expression.dtype)
