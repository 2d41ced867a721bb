"""A matrix as the program for its entries and the tensors that the program reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import backends
from ..backends import Settings
from ..dispatch import evaluate, is_differentiated
from ..formula.graph import PAIR
from . import programs, tiles
from .tiles import TileFunction


class Expression(NamedTuple):
    text: str
    operands: tuple[Any, ...]  # tensors, and a TileFunction for each pair tensor that is computed on demand
    numbers: tuple[float, ...]
    dtype: torch.dtype  # of the results
    backend: str | None = None
    chunk_size: int = 0

    def run(self, text: str, extra: Sequence[Tensor] = (), k: int = 0) -> list[Tensor]:
        """Run a program on the operands followed by `extra`. Results have the arithmetic's dtype."""
        operands, settings = (*self.operands, *extra), self.settings(k)
        for operand in self.operands:
            if type(operand) is TileFunction:
                return tiles.evaluate_in_tiles(text, operands, self.numbers, settings)
        return evaluate(text, operands, self.numbers, settings)

    def settings(self, k: int = 0) -> Settings:
        arithmetic = torch.float64 if self.dtype == torch.float64 else torch.float32
        return Settings(arithmetic, k, self.backend or backends.choice.name, self.chunk_size)

    def is_differentiated(self) -> bool:
        """Whether anything may ask for derivatives of the results."""
        if torch.compiler.is_dynamo_compiling() or torch._C._are_functorch_transforms_active():
            return True
        return any(type(x) is TileFunction for x in self.operands) or is_differentiated(self.operands)

    def stored(self) -> Tensor:
        (entries,) = self.run(self.text)
        return entries if entries.dtype == self.dtype else entries.to(self.dtype)

    def at(self, rows: Tensor, columns: Tensor, values: Tensor | None = None) -> Tensor:
        """The entries at pairs `[..., P]`, or 0 where an index is negative. If their `values` are known
        already, this only attaches the derivatives."""
        operands = [
            tiles.gather(operand, rows, columns) if axes == PAIR else operand
            for operand, (axes, _) in zip(self.operands, programs.axes_of(self.text), strict=True)
        ]
        text = programs.listed(self.text, values is not None)
        known = [] if values is None else [values]
        return evaluate(text, [rows, columns, *operands, *known], self.numbers, self.settings())[0]

    def transposed(self) -> Expression:
        operands = tuple(
            operand.mT if axes == PAIR else operand
            for operand, (axes, _) in zip(self.operands, programs.axes_of(self.text), strict=True)
        )
        return Expression(programs.transposed(self.text), operands, *self[2:])
