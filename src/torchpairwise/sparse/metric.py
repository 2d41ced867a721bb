"""A formula bound to two sets of sparse rows, and what one pass over them needs of it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..backends import Settings
from ..backends.cpu.sparse.merged import SIDES, VALUE, SparseFormula, named
from ..dispatch import evaluate, is_differentiated
from ..formula.graph import COLUMN, PAIR, ROW, UNIFORM, Node, Space, operand, rewrite
from ..formula.program import Output, Program, serialize
from ..streaming import programs
from .decomposition import FEATURES, decomposed
from .pattern import Pattern, is_compiled

_SPACES_BY_RANK = Space(UNIFORM), Space(ROW), Space(ROW, 0)


@functools.lru_cache(maxsize=512)
def _program(outputs: tuple[Node, ...], leaves: tuple[Node, ...], ranks: tuple[int, ...] | None) -> str:
    spaces = [Space(leaf.axes) for leaf in leaves] if ranks is None else [_SPACES_BY_RANK[n] for n in ranks]
    given = {leaf: operand(place, spaces[place]) for place, leaf in enumerate(leaves)}
    roots = tuple(Output(root, root.feature) for root in rewrite(outputs, given=given))
    return serialize(Program(tuple(spaces), roots, *(("grid", PAIR) if ranks is None else ("rows", ROW))))


@dataclass(frozen=True, eq=False)
class SparseMetric:
    """The patterns have one column for each feature in `kept`, or else for each of the `features`."""

    text: str
    patterns: Mapping[int, Pattern]
    values: Mapping[int, Tensor]
    parameters: Mapping[int, Tensor]  # by their place among the program's operands
    numbers: Sequence[float]
    features: int
    kept: Tensor | None
    limits_length: bool

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.values.values(), *self.parameters.values()]

    def transposed(self) -> SparseMetric:
        patterns = {ROW: self.patterns[COLUMN], COLUMN: self.patterns[ROW]}
        values = {ROW: self.values[COLUMN], COLUMN: self.values[ROW]}
        return replace(self, text=programs.transposed(self.text), patterns=patterns, values=values)

    def detached(self) -> SparseMetric:
        values, parameters = (
            {key: x.detach() for key, x in held.items()} for held in (self.values, self.parameters)
        )
        return replace(self, values=values, parameters=parameters)


class Pass:
    """The tensors of a metric as they are now, under the names that its formula gives them."""

    def __init__(self, metric: SparseMetric, backend: str) -> None:
        self.formula: SparseFormula = decomposed(metric.text, metric.limits_length)
        self.patterns, self.backend, self.device = metric.patterns, backend, metric.values[ROW].device
        # Apple's GPUs have no float64.
        self.wide = torch.float32 if self.device.type == "mps" else torch.float64
        is_transformed = is_differentiated(metric.tensors) or torch._C._are_functorch_transforms_active()
        self.is_compiled = is_compiled(metric.values[ROW], backend) and not is_transformed
        rows = metric.values[ROW].to(self.wide)
        columns = rows if metric.values[COLUMN] is metric.values[ROW] else metric.values[COLUMN].to(self.wide)
        self.values = {ROW: rows, COLUMN: columns}

        numbers = {named(f"number {place}"): value for place, value in enumerate(metric.numbers)}
        numbers[FEATURES] = metric.features
        self.scalars = {
            leaf: torch.tensor(x, dtype=self.wide, device=self.device) for leaf, x in numbers.items()
        }
        vectors: dict[Node, Tensor] = {}
        for place, tensor in metric.parameters.items():
            leaf = named(f"operand {place}", UNIFORM, tensor.ndim > 0)
            (vectors if tensor.ndim else self.scalars)[leaf] = tensor.to(self.device, self.wide)
        if totals := self.formula.totals:
            found = self.each(list(totals.values()), {leaf: tensor[None] for leaf, tensor in vectors.items()})
            self.scalars |= {leaf: total[0] for leaf, total in zip(totals, found, strict=True)}
        self.vectors = {leaf: x if metric.kept is None else x[metric.kept] for leaf, x in vectors.items()}

    def each(self, outputs: Sequence[Node], given: Mapping[Node, Tensor]) -> list[Tensor]:
        """Have the engine evaluate nodes for each row of tensors `[P]` and `[P, features]`."""
        given = {**self.scalars, **given}
        return self._run(outputs, given, tuple(tensor.ndim for tensor in given.values()))

    def grid(self, outputs: Sequence[Node], given: Mapping[Node, Tensor]) -> list[Tensor]:
        """The same for each pair, from tensors that vary as their names do."""
        return self._run(outputs, {**self.scalars, **given}, None)

    def _run(self, outputs: Sequence[Node], given: dict[Node, Tensor], ranks: Any) -> list[Tensor]:
        text = _program(tuple(outputs), tuple(given), ranks)
        return evaluate(text, list(given.values()), (), Settings(self.wide, 0, self.backend))

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """As the compiled kernels take them."""
        arguments = {leaf.attribute: tensor for leaf, tensor in (self.scalars | self.vectors).items()}
        for axis in SIDES:
            pattern = self.patterns[axis]
            arguments |= {f"starts {axis}": pattern.starts, f"columns {axis}": pattern.columns}
            arguments[VALUE[axis].attribute] = self.values[axis]
        return arguments
