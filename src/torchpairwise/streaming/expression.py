"""A matrix as the program for its entries and the tensors that the program reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import backends
from ..backends import Settings
from ..backends.places import in_two_parts
from ..dispatch import evaluate, is_differentiated
from ..dispatch.replay import step
from ..formula.graph import COLUMN, PAIR, ROW
from ..formula.program import broadcast_batches
from . import programs, tiles
from .blocks import BlockFunction
from .tiles import TileFunction


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    return values if values.dtype == dtype else step(Tensor.to, values, dtype)


class Expression(NamedTuple):
    text: str
    operands: tuple[Any, ...]  # tensors, and a TileFunction for each pair tensor that is computed on demand
    numbers: tuple[float, ...]
    dtype: torch.dtype  # of the results
    backend: str | None = None
    chunk_size: int = 0
    wide: bool = False  # computed in float64 whatever the results' dtype, as `float64 < 1` must be

    @property
    def shape(self) -> tuple[int, ...]:
        """`(*batch, rows, columns)`, as the operands determine it."""
        batches, rows, columns = [], 1, 1
        for operand, (axes, has_features) in zip(self.operands, programs.axes_of(self.text), strict=True):
            shape, end = operand.shape, len(operand.shape) - has_features
            if axes & COLUMN:
                end, columns = end - 1, shape[end - 1]
            if axes & ROW:
                end, rows = end - 1, shape[end - 1]
            if end:
                batches.append(tuple(shape[:end]))
        return (*broadcast_batches(batches), rows, columns) if batches else (rows, columns)

    @property
    def device(self) -> torch.device:
        device: torch.device = next(x for x in self.operands if len(x.shape)).device
        return device

    @property
    def arithmetic(self) -> torch.dtype:
        return torch.float64 if self.wide or self.dtype == torch.float64 else torch.float32

    def with_text(self, text: str) -> Expression:
        return Expression(text, *self[1:])

    def with_dtype(self, dtype: torch.dtype) -> Expression:
        """With results in `dtype`, computed no less precisely than before."""
        return Expression(*self[:3], dtype, *self[4:6], self.wide or self.dtype == torch.float64)

    def with_operands(self, change: Callable[[Any, int, bool], Any]) -> Expression:
        """`change` takes an operand, its pair axes and whether it has features."""
        spaces = programs.axes_of(self.text)
        operands = tuple([change(x, *space) for x, space in zip(self.operands, spaces, strict=True)])
        return Expression(self.text, operands, *self[2:])

    def run(self, text: str, extra: Sequence[Tensor] = (), k: int = 0) -> list[Tensor]:
        """Run a program on the operands followed by `extra`. Results have the arithmetic's dtype."""
        operands, settings = (*self.operands, *extra), self.settings(k)
        for operand in self.operands:
            if isinstance(operand, TileFunction):
                return operand.evaluate(text, operands, self.numbers, settings)
        return evaluate(text, operands, self.numbers, settings)

    def settings(self, k: int = 0) -> Settings:
        return Settings(self.arithmetic, k, self.backend or backends.choice.name, self.chunk_size)

    def is_differentiated(self) -> bool:
        """Whether anything may ask for derivatives of the results."""
        if torch.compiler.is_dynamo_compiling() or torch._C._are_functorch_transforms_active():
            return True
        tensors = [x for x in self.operands if isinstance(x, Tensor)]
        functions = [x for x in self.operands if isinstance(x, TileFunction)]
        return is_differentiated(tensors) or any(x.is_differentiated() for x in functions)

    @property
    def blocks(self) -> BlockFunction | None:
        """The block function whose entries these are, if nothing has been done to them."""
        if len(self.operands) != 1 or not isinstance(self.operands[0], BlockFunction):
            return None
        return self.operands[0].within(self.chunk_size) if self.text == programs.of_pair_tensor() else None

    def stored(self) -> Tensor:
        if (blocks := self.blocks) is not None:
            return blocks.dense().to(self.dtype)
        (entries,) = self.run(self.text)
        return cast(entries, self.dtype)

    def at(self, rows: Tensor, columns: Tensor, values: Tensor | None = None) -> Tensor:
        """The entries at pairs `[..., P]`, or 0 where an index is negative. If their `values` are known
        already, this only attaches the derivatives."""
        operands = self.with_operands(
            lambda x, axes, _: tiles.gather(x, rows, columns) if axes == PAIR else x
        )
        # Once gathered, pair tensors no longer tell how many rows and columns there are.
        has_pairs = any(axes == PAIR for axes, _ in programs.axes_of(self.text))
        sides = [rows.new_zeros(()).expand(length) for length in self.shape[-2:]] if has_pairs else []
        text = programs.listed(self.text, has_pairs, values is not None)
        tensors = [rows, columns, *operands.operands, *sides, *([] if values is None else [values])]
        return evaluate(text, tensors, self.numbers, self.settings())[0]

    def transposed(self) -> Expression:
        if programs.is_symmetric(self.text):
            return self
        swapped = self.with_operands(lambda x, axes, _: x.mT if axes == PAIR else x)
        return swapped.with_text(programs.transposed(self.text))

    def restricted(self, rows: Tensor | None, columns: Tensor | None) -> Expression:
        """The matrix of some rows and columns, given as int64 indices `[..., k]` or as None for all."""

        def cut(operand: Any, axes: int, has_features: bool) -> Any:
            if isinstance(operand, TileFunction):
                return operand.restricted(rows, columns)
            if axes & ROW and rows is not None:
                operand = step(tiles.take, operand, rows, has_features + (axes == PAIR))
            if axes & COLUMN and columns is not None:
                operand = step(tiles.take, operand, columns, has_features, axes == PAIR)
            return operand

        places = []
        if programs.uses_offset(self.text):
            for given, length in zip((rows, columns), self.shape[-2:], strict=True):
                indices = torch.arange(length, device=self.device) if given is None else given
                places += in_two_parts(indices)
        operands = (*self.with_operands(cut).operands, *places)
        return Expression(programs.restricted(self.text), operands, *self[2:])

    def item(self, batch: tuple[int, ...], index: tuple[int, ...]) -> Expression:
        """One matrix of a `batch`."""

        def pick(tensor: Tensor, rank: int) -> Tensor:
            return tensor.expand(*batch, *tensor.shape[tensor.ndim - rank :])[index]

        def picked(x: Any, axes: int, has_features: bool) -> Any:
            if isinstance(x, TileFunction):
                return replace(x, x1=pick(x.x1, 2), x2=pick(x.x2, 2))
            return pick(x, axes.bit_count() + has_features)

        return self.with_operands(picked) if batch else self
