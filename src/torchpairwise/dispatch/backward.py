"""How a call is differentiated in reverse: what its forward pass keeps, and what its backward pass runs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..backends import Settings
from ..formula import gradients
from ..formula.gradients import Known
from ..formula.graph import UNIFORM
from ..formula.program import measure, parse
from .replay import step

# With fewer features, computing an entry or a fold again is faster than storing it and reading it.
SHORTEST_FOR_RESULT, SHORTEST_FOR_FOLDS = 16, 64
# In pairs times features. Less takes no longer than one more launch.
LEAST_WORK_FOR_FOLDS = 2**19
# Stored folds hold at most this many numbers for each one of the operands.
MOST_FOLDS_PER_NUMBER = 4


class Rule(NamedTuple):
    """All that a call's derivatives follow from, its tensors and numbers aside."""

    text: str  # the program to differentiate
    settings: Settings
    inputs: int
    wanted: tuple[int, ...]  # the inputs that need a gradient
    constants: int  # how many of the first results have no derivative
    mirrored: bool = False
    known: Known = None


def rule_for(
    text: str, tensors: Sequence[Tensor], settings: Settings, wanted: tuple[int, ...], may_keep: bool
) -> Rule:
    """With `may_keep`, the forward pass is able to keep more than its inputs."""
    program = parse(text)
    if not program.is_differentiable:
        return Rule(text, settings, len(tensors), (), 1 if program.reduction == "count" else 2)
    twins = gradients.mirror_twins(text)
    mirrored = any(row in wanted for row, _ in twins) and all(
        tensors[row] is tensors[column] for row, column in twins
    )
    known = _known(text, tensors, wanted, mirrored) if may_keep and wanted else None
    constants = int(program.reduction == "exponential")
    return Rule(gradients.as_sums(text), settings, len(tensors), wanted, constants, mirrored, known)


@functools.lru_cache(maxsize=512)
def _featured(text: str) -> list[int]:
    return [index for index, space in enumerate(parse(text).operands) if space.feature is not None]


def _known(text: str, tensors: Sequence[Tensor], wanted: tuple[int, ...], mirrored: bool) -> Known:
    """What is worth keeping."""
    longest = max([tensors[index].shape[-1] for index in _featured(text)], default=0)
    if longest >= SHORTEST_FOR_FOLDS and (parts := gradients.in_two_parts(text, wanted, mirrored)):
        batch, rows, columns, _, features = measure(parse(text), [tensor.shape for tensor in tensors])
        pairs, length = math.prod(batch) * rows * columns, min(features[axis] for axis in parts.features)
        room = MOST_FOLDS_PER_NUMBER * sum(tensors[index].numel() for index in _featured(text))
        is_long = length >= SHORTEST_FOR_FOLDS and pairs * length >= LEAST_WORK_FOR_FOLDS
        if is_long and pairs * len(parts.features) <= room:
            return "folds"
    return "result" if longest >= SHORTEST_FOR_RESULT and gradients.result_saves_work(text, wanted) else None


def witness_of(entries: Tensor) -> tuple[Tensor, int]:
    """An empty tensor that shares their version counter, and their version now.

    The user may still change the entries in place, and backward must then compute them again.
    """
    witness = entries.detach()
    witness.data = entries.new_empty(0)
    return witness, entries._version


def _added(total: Tensor | None, part: Tensor, shape: torch.Size, rows_at: int | None) -> Tensor:
    part = (part if rows_at is None else part.sum(rows_at)).sum_to_size(shape)
    return part if total is None else total + part


def input_gradients(
    evaluate: Callable[..., list[Tensor]], rule: Rule, numbers: Sequence[float], given: Sequence[Tensor]
) -> dict[int, Tensor]:
    """From the operands, the results' gradients and what the rule says is known."""
    spaces, tensors, found = parse(rule.text).operands, list(given), dict[int, Tensor]()
    if rule.mirrored:
        tensors.insert(len(spaces) + 1, step(Tensor.transpose, tensors[len(spaces)], -2, -1))
    for text, inputs, targets in gradients.backward_steps(rule.text, rule.wanted, rule.known, rule.mirrored):
        outputs = evaluate(text, [tensors[place] for place in inputs], numbers, rule.settings)
        tensors += outputs
        for index, part in zip(targets, outputs, strict=True):
            if index is not None:
                (axes, feature), shape = spaces[index], tensors[index].shape
                if axes == UNIFORM or index in found or part.shape != shape:
                    rows_at = None if axes != UNIFORM else -1 if feature is None else -2
                    part = step(_added, found.get(index), part, shape, rows_at)
                found[index] = part
    # An operand that the result is flat in still gets a gradient, of zeros. A column twin has its row's.
    served = {*found, *(column for _, column in gradients.mirror_twins(rule.text) if rule.mirrored)}
    return found | {
        index: step(torch.zeros_like, tensors[index]) for index in rule.wanted if index not in served
    }
