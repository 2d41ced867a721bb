"""The algebra of a lazy matrix. It computes nothing: each operation only grows the entries' expression."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..formula.graph import COLUMN, ROW, UNIFORM
from . import masks, programs, ragged, terms
from .expression import Expression
from .inputs import as_vector, check_device, exceeds_float32
from .linear import LinearMap, is_scalar
from .ragged import Sides
from .tiles import TileFunction

# Each step of algebra rewrites the whole expression, so their time is quadratic in their number.
MOST_STEPS = 4096


def _unary(name: str) -> Callable[[Any], Any]:
    return lambda self: combine(name, self)


def _binary(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: combine(name, self, other)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: combine(name, other, self)


class Entrywise(LinearMap):
    """A matrix with an expression for its entries.

    In a ragged batch, `present` holds bools `[..., N]` and `[..., M]` for the rows and columns that are not
    padding. For a metric between vectors, `points` holds them.
    """

    def __init__(
        self,
        expression: Expression,
        present: Sides | None = None,
        points: Sides | None = None,
        steps: int = 0,
        shape: tuple[int, ...] | None = None,
        device: torch.device | None = None,
    ) -> None:
        """`shape` and `device` are the expression's, if the caller has them at hand."""
        if steps > MOST_STEPS:
            raise ValueError(
                f"this lazy matrix takes more than {MOST_STEPS} successive steps of algebra, which is the "
                "limit; reduce its parts separately, or write it as one metric"
            )
        self.expression, self.present, self.points, self.steps = expression, present, points, steps
        self.dtype = expression.dtype
        self.shape = torch.Size(expression.shape if shape is None else shape)
        self.device = expression.device if device is None else device

    def _with(self, expression: Expression) -> Any:
        return type(self)(expression, self.present, self.points, self.steps + 1)

    @property
    def entrywise(self) -> bool:
        return True

    @property
    def is_symmetric(self) -> bool:
        same_sides = self.present is None or self.present[0] is self.present[1]
        return same_sides and programs.is_symmetric(self.expression.text)

    @property
    def mT(self) -> Any:
        """The transposed entries. The metric still takes its samples in the same order."""
        present, points = (None if sides is None else sides[::-1] for sides in (self.present, self.points))
        return type(self)(self.expression.transposed(), present, points, self.steps)

    def not_padding(self) -> Expression | None:
        return None if self.present is None else ragged.condition(self.present)

    def padded_with_zeros(self) -> Expression:
        kept = self.not_padding()
        return self.expression if kept is None else terms.apply("where", kept, self.expression, False)

    def _changed(self, tensor: Callable[[Tensor], Tensor], function: Callable[[TileFunction], Any]) -> Any:
        changed = self.expression.with_operands(
            lambda x, *_: tensor(x) if isinstance(x, Tensor) else function(x)
        )
        # Points that are operands stay the very same tensors, so that they are still read once.
        pairs = list(zip(self.expression.operands, changed.operands, strict=True))
        points = [[new for old, new in pairs if old is x] or [tensor(x)] for x in self.points or ()]
        return type(self)(changed, self.present, (points[0][0], points[1][0]) if points else None)

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> Any:
        return self._changed(change, lambda tiles: replace(tiles, x1=change(tiles.x1), x2=change(tiles.x2)))

    def detach(self) -> Any:
        return self._changed(lambda tensor: tensor.detach(), lambda tiles: tiles.detach())

    def double(self) -> Any:
        return self._with(self.expression.with_dtype(torch.float64))

    @property
    def requires_grad(self) -> bool:
        return any(operand.requires_grad for operand in self.expression.operands)

    __add__, __radd__, add = _binary("add"), _reflected("add"), _binary("add")
    __sub__, __rsub__, sub = _binary("sub"), _reflected("sub"), _binary("sub")
    __mul__, __rmul__, mul = _binary("mul"), _reflected("mul"), _binary("mul")
    __truediv__, __rtruediv__, div = _binary("div"), _reflected("div"), _binary("div")
    __pow__, __rpow__, pow = _binary("pow"), _reflected("pow"), _binary("pow")
    __lt__ = lt = _binary("lt")
    __le__ = le = _binary("le")
    __gt__ = gt = _binary("gt")
    __ge__ = ge = _binary("ge")
    __and__ = __rand__ = logical_and = _binary("logical_and")
    __or__ = __ror__ = logical_or = _binary("logical_or")
    __xor__ = __rxor__ = logical_xor = _binary("logical_xor")
    __invert__ = logical_not = _unary("logical_not")
    __neg__ = neg = _unary("neg")
    __abs__ = abs = _unary("abs")
    eq, ne, minimum, maximum = _binary("eq"), _binary("ne"), _binary("minimum"), _binary("maximum")
    square, sqrt, rsqrt, reciprocal = _unary("square"), _unary("sqrt"), _unary("rsqrt"), _unary("reciprocal")
    exp, expm1, log, log1p = _unary("exp"), _unary("expm1"), _unary("log"), _unary("log1p")
    sin, cos, tanh, sigmoid = _unary("sin"), _unary("cos"), _unary("tanh"), _unary("sigmoid")
    sign, floor, ceil, relu = _unary("sign"), _unary("floor"), _unary("ceil"), _unary("relu")
    isnan, isinf, isfinite = _unary("isnan"), _unary("isinf"), _unary("isfinite")

    def clamp(self, min: Any = None, max: Any = None) -> Any:
        if min is None and max is None:
            raise ValueError("clamp needs min, max or both")
        result = self if min is None else combine("clamp_min", self, min)
        return result if max is None else combine("clamp_max", result, max)

    def where(self, condition: Any, other: Any) -> Any:
        """These entries where `condition`, any kind of mask, holds; elsewhere `other`."""
        return combine("where", condition, self, other)

    def masked(self, mask: Any, value: Any = 0) -> Any:
        """These entries where `mask` holds; elsewhere `value`."""
        is_truth = self.dtype == torch.bool and isinstance(value, int) and value in (0, 1)
        return self.where(mask, bool(value) if is_truth else value)

    def _side(self, values: Any, axes: int, name: str = "values") -> Expression:
        return exact(as_vector(values, self.shape[-2 if axes == ROW else -1], self.device, name), axes)

    def row_values(self, values: Any) -> Any:
        """A matrix of this shape whose entry `(i, j)` is `values[..., i]`."""
        return self._with(terms.spanning(self._side(values, ROW), self.expression))

    def column_values(self, values: Any) -> Any:
        """A matrix of this shape whose entry `(i, j)` is `values[..., j]`."""
        return self._with(terms.spanning(self._side(values, COLUMN), self.expression))

    def row_index(self) -> Any:
        """An int64 matrix of this shape whose entry `(i, j)` is `i`."""
        indices = terms.tensor(torch.arange(self.shape[-2], device=self.device), ROW)
        places = Expression(*indices[:6], bool(self.shape[-2] > terms.EXACT_INTEGERS // 4))
        return self._with(terms.spanning(places, self.expression))

    def column_index(self) -> Any:
        """An int64 matrix of this shape whose entry `(i, j)` is `j`."""
        return self.mT.row_index().mT

    def add_rows(self, values: Any) -> Any:
        """Adds `values[..., i]` to row `i`."""
        return self._with(terms.apply("add", self.expression, self._side(values, ROW)))

    def add_columns(self, values: Any) -> Any:
        """Adds `values[..., j]` to column `j`."""
        return self._with(terms.apply("add", self.expression, self._side(values, COLUMN)))

    def weight_rows(self, weights: Any) -> Any:
        """Multiplies row `i` by `weights[..., i]`."""
        return self._with(terms.apply("mul", self.expression, self._side(weights, ROW, "weights")))

    def weight_columns(self, weights: Any) -> Any:
        """Multiplies column `j` by `weights[..., j]`."""
        return self._with(terms.apply("mul", self.expression, self._side(weights, COLUMN, "weights")))


def exact(values: Tensor, axes: int) -> Expression:
    """A user's tensor as a term. Large integers need float64."""
    return Expression(*terms.tensor(values, axes)[:6], exceeds_float32(values))


def _term(name: str, value: Any, is_condition: bool, like: Entrywise) -> Expression | float:
    if isinstance(value, Entrywise):
        if value.shape[-2:] != like.shape[-2:]:
            raise ValueError(
                f"{name} needs matrices of one size, got {list(like.shape)} and {list(value.shape)}"
            )
        check_device(value, like.device, "an operand")
        return value.expression
    if isinstance(value, masks.PairMask) or (is_condition and not is_scalar(value)):
        return masks.condition(value, like.shape, like.device)
    if not is_scalar(value) or (isinstance(value, Tensor) and value.is_complex()):
        got = f"a tensor {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(
            f"{name} takes lazy matrices that have entries, real numbers and 0-d tensors, got {got}; use "
            "as_lazy for a matrix, and add_rows, weight_columns and the like for a vector"
        )
    if isinstance(value, Tensor):
        return terms.tensor(value, UNIFORM)
    if isinstance(value, (int, float)):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def shared_presence(matrices: list[Entrywise]) -> Sides | None:
    """The rows and columns that are padding in none of the matrices."""
    present = None
    for matrix in matrices:
        if present is None or matrix.present is None:
            present = present or matrix.present
        elif matrix.present is not present:
            is_self = present[0] is present[1] and matrix.present[0] is matrix.present[1]
            rows = present[0] & matrix.present[0]
            present = rows, rows if is_self else present[1] & matrix.present[1]
    return present


def _linear(name: str, *values: Any) -> Any:
    """The few entrywise functions that a linear-only map allows."""
    methods = {"add": "__add__", "sub": "__sub__", "mul": "__mul__", "div": "__truediv__", "neg": "__neg__"}
    values = values[::-1] if name == "mul" and is_scalar(values[0]) else values
    if name not in methods or not isinstance(values[0], LinearMap):
        raise TypeError(f"{name} needs the entries of a matrix, which a linear-only map does not have")
    return getattr(LinearMap, methods[name])(*values)


def combine(name: str, *values: Any) -> Any:
    """The entrywise function `name` of lazy matrices, masks and scalars."""
    matrices = [value for value in values if isinstance(value, Entrywise)]
    if any(isinstance(value, LinearMap) and not value.entrywise for value in values):
        return _linear(name, *values)
    given = [
        _term(name, value, name.startswith("logical") or (name == "where" and place == 0), matrices[0])
        for place, value in enumerate(values)
    ]
    points = [matrix.points for matrix in matrices if matrix.points is not None]
    agree = bool(points) and all(x is points[0][0] and y is points[0][1] for x, y in points)
    expression = terms.apply(name, *given)
    steps = 1 + max([matrix.steps for matrix in matrices])
    return type(matrices[0])(expression, shared_presence(matrices), points[0] if agree else None, steps)
