"""The sharded matrix that users hold: its algebra, and its consumers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..formula.graph import COLUMN
from ..linalg.arguments import as_columns
from ..streaming import statistics, terms
from ..streaming.inputs import as_factor, as_integer, as_vector
from ..streaming.lazy import LazyPairwise
from ..streaming.linear import Dims, LinearMap, floating, is_scalar
from ..streaming.selection import Selection, as_dtype
from ..streaming.structured import diag_embed
from .blocks import COLUMNS, OWNERS, ROWS, Blocks, Kind, Layout, Owners, combine, describe, fold, given
from .summing import replicated, ring_sum
from .systems import ShardedSystem

# The methods of a lazy matrix that apply to each block alike.
_ENTRYWISE = """
    __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ __pow__ __rpow__ __neg__
    __lt__ __le__ __gt__ __ge__ __and__ __or__ __xor__ __invert__ __abs__ neg abs eq ne minimum maximum square
    sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh sigmoid relu clamp where masked double
""".split()
_WITH_VECTOR = {
    **dict.fromkeys(("row_values", "add_rows", "weight_rows"), ROWS),
    **dict.fromkeys(("column_values", "add_columns", "weight_columns"), COLUMNS),
}


class ShardedPairwise:
    """A lazy matrix `[N, M]`, of whose rows and columns each rank holds a shard.

    A tensor with an entry for each row or column, be it an argument or a result, is this rank's shard of it.
    Indices are global. A reduction of the whole matrix gives every rank the same number.
    """

    __array_ufunc__ = None

    def __init__(self, layout: Layout, blocks: Blocks) -> None:
        self.layout, self.blocks = layout, blocks
        self.shape, self.device = torch.Size(map(sum, layout.sizes)), layout.ring.device

    @cached_property
    def local(self) -> LazyPairwise:
        """The block of this rank's rows and this rank's columns."""
        block: LazyPairwise = self.blocks.function(self.blocks.operands, (self.layout.ring.rank,) * 2)
        return block

    @property
    def dtype(self) -> torch.dtype:
        return self.local.dtype

    @property
    def offsets(self) -> tuple[int, int]:
        """The global indices of this rank's first row and first column."""
        return self.layout.start(ROWS, self.layout.ring.rank), self.layout.start(
            COLUMNS, self.layout.ring.rank
        )

    @property
    def requires_grad(self) -> bool:
        return any(x.requires_grad for x in (*self.blocks.operands, *self.blocks.hidden))

    @property
    def mT(self) -> ShardedPairwise:
        return ShardedPairwise(self.layout._replace(sizes=self.layout.sizes[::-1]), self.blocks.transposed())

    T = mT

    def detach(self) -> ShardedPairwise:
        operands = tuple(x.detach() for x in self.blocks.operands)
        return ShardedPairwise(self.layout, self.blocks._replace(operands=operands, hidden=()))

    def __repr__(self) -> str:
        return f"ShardedPairwise(shape={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"

    __bool__ = LinearMap.__bool__

    def _count(self, side: int) -> int:
        return self.layout.sizes[side][self.layout.ring.rank]

    def _check_square(self, what: str) -> None:
        heights, widths = self.layout.sizes
        if heights != widths:
            raise ValueError(
                f"{what} needs as many rows as columns on every rank, got {list(heights)} and {list(widths)}"
            )

    def _vector(self, values: Any, side: int, name: str) -> Blocks:
        with self.layout.ring.checking():
            vector = as_vector(values, self._count(side), self.device, name)
            if vector.ndim > 1:
                raise ValueError(f"{name} must have no batch axes, got {list(vector.shape)}")
        return given(vector, Kind(side))

    def _term(self, value: Any) -> Blocks:
        """An operand of entrywise algebra."""
        if isinstance(value, ShardedPairwise):
            if (value.layout.sizes, value.layout.ring.group) != (self.layout.sizes, self.layout.ring.group):
                raise ValueError(
                    f"sharded matrices must have the same group and shard sizes, got {self.layout.sizes} and "
                    f"{value.layout.sizes}"
                )
            return value.blocks
        if value is None or is_scalar(value):
            return given(value)
        if isinstance(value, LinearMap) and value.ndim == 2 and (parts := value.split_diagonal())[0] is None:
            self._check_square("a diagonal term")
            diagonal = self._vector(parts[1], ROWS, "a diagonal")
            return combine(lambda owners, d: diag_embed(d) if owners[0] == owners[1] else 0, OWNERS, diagonal)
        raise TypeError(
            f"a sharded matrix combines with another, a number, a 0-d tensor, eye_like or diag_embed, got "
            f"{type(value).__name__}; use add_rows, weight_columns and the like for a vector"
        )

    def _applied(self, name: str, *parts: Blocks, keywords: Sequence[str] = ()) -> ShardedPairwise:
        """With the method `name` of each block. The last `parts` are the values of `keywords`."""
        count = len(parts) - len(keywords)

        def apply(block: LazyPairwise, *values: Any) -> Any:
            return getattr(block, name)(*values[:count], **dict(zip(keywords, values[count:], strict=True)))

        return ShardedPairwise(self.layout, combine(apply, self.blocks, *parts))

    def _selections(self, exclude_self: bool) -> Blocks:
        if exclude_self:
            self._check_square("exclude_self")
        return combine(lambda block, at: block.select(exclude_self and at[0] == at[1]), self.blocks, OWNERS)

    def _factor(self, values: Any, name: str = "values") -> tuple[Blocks, torch.dtype]:
        """What multiplies the columns, and the dtype of the product."""
        with self.layout.ring.checking():
            values = as_factor(values, self._count(COLUMNS), self.device, f"this rank's {name}")
            if values.ndim > 2:
                raise ValueError(f"{name} must have no batch axes, got {list(values.shape)}")
        return given(values, Kind(COLUMNS)), floating(torch.promote_types(self.dtype, values.dtype))

    def matmul(self, values: Any) -> Tensor:
        """The product with a vector `[m]` or matrix `[m, Q]`, where `m` is this rank's number of columns."""
        factor, dtype = self._factor(values)
        products = combine(lambda *both: [statistics.product(*both)], self._selections(False), factor)
        return ring_sum(self.layout, products)[0].to(dtype)

    __matmul__ = matmul

    def _exponentials(self, exclude_self: bool, *factors: Blocks) -> list[Tensor]:
        """As `Selection.exponentials`."""
        selections = self._selections(exclude_self)
        columns = [combine(lambda v: terms.tensor(v, COLUMN, v.ndim > 1), part) for part in factors]
        shift, *sums = fold(self.layout, combine(Selection.exponentials, selections, *columns), "exponential")
        arithmetic = self.local.expression.arithmetic

        def weighted(selection: Selection, shift: Tensor, *others: Any) -> list[Tensor]:
            shifted = terms.apply("sub", selection.entries, selection.spread(shift))
            weights = terms.apply("exp", selection.masked(shifted, -math.inf))
            return Selection(weights).sums(weights, *[terms.apply("mul", weights, x) for x in others])

        shifts = given(shift.to(arithmetic), Kind(ROWS))
        return [shift, *ring_sum(self.layout, combine(weighted, selections, shifts, *columns), sums)]

    def softmax_matmul(self, values: Any, *, exclude_self: bool = False) -> Tensor:
        """`softmax(A, -1) @ values`, in one pass. A row with nothing to attend to gives 0."""
        factor, dtype = self._factor(values)
        _, mass, sums = self._exponentials(exclude_self, factor)
        return statistics.divided(sums, mass[:, None] if sums.ndim > 1 else mass).to(dtype)

    def _reduced(self, dim: Dims, by_row: Callable[[Any], Tensor], pool: Callable[..., Tensor]) -> Tensor:
        dims = self.local._dims(dim)
        found = by_row(self.mT if dims == [-2] else self)
        return found if len(dims) == 1 else pool(replicated(self.layout.ring, pool(found, 0)), 0)

    def _sums(self, dim: Dims, exclude_self: bool) -> Tensor:
        def by_row(matrix: ShardedPairwise) -> Tensor:
            totals = combine(
                lambda selection: [statistics.total(selection)], matrix._selections(exclude_self)
            )
            return ring_sum(matrix.layout, totals)[0]

        return self._reduced(dim, by_row, torch.sum)

    def sum(self, dim: Dims = None, *, exclude_self: bool = False) -> Tensor:
        """The sum over the rows (-2), the columns (-1) or both (None)."""
        return as_dtype(
            self._sums(dim, exclude_self), self.dtype if self.dtype.is_floating_point else torch.int64
        )

    def mean(self, dim: Dims = None, *, exclude_self: bool = False) -> Tensor:
        first, *others = [self.shape[axis] for axis in self.local._dims(dim)]
        count = (first - exclude_self) * math.prod(others)
        return (self._sums(dim, exclude_self) / count).to(floating(self.dtype))

    def logsumexp(self, dim: Dims = None, *, exclude_self: bool = False) -> Tensor:
        """`log(Σ exp)`, which is -inf for no entries."""

        def by_row(matrix: ShardedPairwise) -> Tensor:
            return statistics.log_of(*matrix._exponentials(exclude_self))

        return self._reduced(dim, by_row, torch.logsumexp).to(floating(self.dtype))

    def topk(
        self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, *, exclude_self: bool = False
    ) -> Any:
        """As `LazyPairwise.topk`, with global indices."""
        if self.local._dims(as_integer(dim, "dim")) == [-2]:
            found = self.mT.topk(k, -1, largest, exclude_self=exclude_self)
            return torch.return_types.topk((found.values.T, found.indices.T))
        if not 0 <= as_integer(k, "k") <= self.shape[-1]:
            raise ValueError(f"k must be between 0 and the number of candidates, {self.shape[-1]}; got {k}")
        layout = self.layout
        bounds: list[Tensor] = []

        def best(selection: Selection, owners: Owners) -> list[Tensor]:
            start, missing = layout.start(COLUMNS, owners[1]), max(k - layout.sizes[COLUMNS][owners[1]], 0)
            if bounds:
                selection = selection.where(terms.apply("le", selection.entries, selection.spread(bounds[0])))
            values, indices = selection.best(k - missing, largest)
            # A full list of numbers bounds the later blocks. Among the largest, a later NaN would beat it.
            if k and not (bounds or largest or missing) and values[:, -1].isfinite().all():
                bounds.append(values[:, -1])
            return [
                torch.nn.functional.pad(values, (0, missing), value=-math.inf if largest else math.inf),
                torch.nn.functional.pad(
                    torch.where(indices < 0, -1, indices + start), (0, missing), value=-1
                ),
            ]

        def listed(block: LazyPairwise, owners: Owners, indices: Tensor) -> list[Tensor]:
            columns = indices - layout.start(COLUMNS, owners[1])
            here = ((columns >= 0) & (columns < block.shape[-1])).nonzero(as_tuple=True)
            entries = block.expression.at(here[0], columns[here])
            return [entries.new_zeros(indices.shape).index_put(here, entries)]

        searches = combine(best, self._selections(exclude_self), OWNERS)
        values, indices = fold(layout, searches, "largest" if largest else "smallest")
        (values,) = ring_sum(
            layout, combine(listed, self.blocks, OWNERS, given(indices, Kind(ROWS))), [values]
        )
        return torch.return_types.topk((as_dtype(values, self.dtype), indices))

    def check_solve(self, b: Any, initial: Any, options: str) -> None:
        """A solver's inner products check nothing, so the ranks must agree on its arguments beforehand."""
        self._check_square("a solve")
        sides, _ = self._factor(b, "b")
        if initial is not None:
            with self.layout.ring.checking():
                as_columns(self.local, b, "b").matching(initial, "initial", self._count(ROWS))
        self.layout.ring.agree(f"cg({options}, initial={initial is not None}) for {describe(sides)}")

    def as_system(self) -> ShardedSystem:
        """For `linalg.cg`."""
        return ShardedSystem(self, *self.blocks.operands)


def _entrywise(name: str) -> Callable[..., ShardedPairwise]:
    def method(self: ShardedPairwise, *values: Any, **keywords: Any) -> ShardedPairwise:
        return self._applied(name, *map(self._term, (*values, *keywords.values())), keywords=list(keywords))

    return method


def _with_vector(name: str, side: int) -> Callable[..., ShardedPairwise]:
    def method(self: ShardedPairwise, values: Any) -> ShardedPairwise:
        return self._applied(name, self._vector(values, side, "this rank's values"))

    return method


for _name in _ENTRYWISE:
    setattr(ShardedPairwise, _name, _entrywise(_name))
for _name, _side in _WITH_VECTOR.items():
    setattr(ShardedPairwise, _name, _with_vector(_name, _side))
