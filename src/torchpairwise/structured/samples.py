"""From collections of structured samples, and a function of two of them, to the expression of all pairs.

What is known of one sample is worked out once, and packed into one row. A lazy matrix then cuts, gathers and
differentiates these rows as it does vectors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import backends
from ..formula.graph import COLUMN, ROW, UNIFORM
from ..formula.tracer import Tape, structural
from ..streaming import terms
from ..streaming.blocks import BlockFunction
from ..streaming.expression import Expression
from ..streaming.statistics import root

# In the temporaries of one tile.
TILE_ELEMENTS = 2**21

Parts = Sequence[Tensor]


class Samples(NamedTuple):
    """One side of a comparison. In a self-comparison both sides are one object."""

    name: str
    leading: tuple[int, ...]  # `(*batch, N)`, which every tensor begins with and both sides have one rank of
    tensors: tuple[Tensor, ...]  # float32 or float64, or int64 tokens
    # `[..., N, P]`, for a family that has lengths. Padding repeats the first point, and has no gradient.
    present: Tensor
    is_ragged: bool  # whether lengths were given
    eps: float  # of the dtype that the samples came in


def checked(values: Tensor, holds: Tensor, message: str) -> Tensor:
    """`values`, or a ValueError unless `holds` everywhere. `holds` has the first axes of `values`."""
    ones = terms.required(holds[..., None], holds[..., None], message).to(values.dtype)
    return values * ones.reshape((*holds.shape, *[1] * (values.ndim - holds.ndim)))


def settled(values: Tensor) -> Tensor:
    """Takes back what rounding put below 0, and keeps the derivatives."""
    return values - values.detach().clamp(max=0)


def rooted(squared: bool) -> Callable[[Tensor], Tensor]:
    """From a squared distance to the result."""
    return settled if squared else lambda squares: root(settled(squares))


def each_side(x: Samples, y: Samples, prepare: Callable[[Samples], Any]) -> tuple[Any, Any]:
    first = prepare(x)
    return first, first if y is x else prepare(y)


@structural
def _traced(formula: Callable[..., Any], kinds: tuple[Any, ...], pairs: Any) -> str:
    tape = Tape()
    given: list[Any] = [tape.operand(ROW, True), tape.operand(ROW if pairs == "rows" else COLUMN, True)]
    leaves = {
        "scalar": lambda: tape.operand(UNIFORM, False),
        "vector": lambda: tape.operand(UNIFORM, True),
        "number": lambda: tape.number(0),
    }
    given += [leaves[kind]() if kind in leaves else kind for kind in kinds]
    return tape.program(formula(*given), pairs)


def vectors(
    formula: Callable[..., Any],
    x: Tensor,
    y: Tensor,
    *values: Any,
    symmetric: bool = True,
    paired: bool = False,
) -> Expression:
    """`formula(x, y, *values)` for the rows of `x [..., N, D]` and `y [..., M, D]`, in their dtype.

    A tensor among the values is `[...]` or `[..., D]`, with as many batch axes as x. A float is a run-time
    number, and anything else selects the formula. If `paired`, `stored` gives the diagonal alone.
    """

    def kind(value: Any) -> Any:
        if isinstance(value, Tensor):
            return "vector" if value.ndim == x.ndim - 1 else "scalar"
        return "number" if isinstance(value, float) else value

    tensors, numbers = ([value for value in values if isinstance(value, of)] for of in (Tensor, float))
    pairs = "rows" if paired else "symmetric" if symmetric and y is x else "grid"
    text = _traced(formula, tuple(map(kind, values)), pairs)
    return Expression(text, (x, y, *tensors), tuple(cast(list[float], numbers)), x.dtype)


def packed(side: Samples, parts: Parts) -> tuple[Tensor, list[tuple[int, ...]]]:
    """The rows, which end in whether the sample has a NaN, and the shape of each part of one."""
    rank, dtype = len(side.leading), parts[0].dtype
    spoiled = parts[0].new_zeros(side.leading, dtype=torch.bool)
    for tensor in side.tensors:
        if tensor.is_floating_point():
            spoiled = spoiled | tensor.detach().flatten(rank).amax(-1).isnan()
    shapes = [tuple(part.shape[rank:]) for part in (*parts, spoiled)]
    columns = [
        part.to(dtype).expand((*side.leading, *shape)).reshape((*side.leading, math.prod(shape)))
        for part, shape in zip((*parts, spoiled), shapes, strict=True)
    ]
    return torch.cat(columns, -1), shapes


def unpacked(rows: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    columns = rows.split([math.prod(shape) for shape in shapes], -1)
    return [column.reshape((*rows.shape[:-1], *shape)) for column, shape in zip(columns, shapes, strict=True)]


class _Vanishing(torch.autograd.Function):
    """Sets a function to 0 at its minima. Its gradient there is rounding error, which is dropped too, unless
    it may be differentiated again: the curvature is not 0."""

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor, is_minimum: Tensor) -> Tensor:
        return torch.where(is_minimum, 0, values)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])
        ctx.save_for_forward(inputs[1])

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor, None]:
        is_last = not torch.is_grad_enabled() and forward_ad._current_level < 0
        return torch.where(ctx.saved_tensors[0], 0, incoming) if is_last else incoming, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        return tangent


def tiled(
    x: Samples,
    y: Samples,
    prepare: Callable[[Samples], Parts],
    function: Callable[..., Tensor],
    elements: int,
    finish: Callable[[Tensor], Tensor] = lambda values: values,
    *,
    symmetric: bool = True,
    identity: int = 0,
    compiled: bool = False,
    options: dict[str, Any] | None = None,
) -> Expression:
    """`finish(function(a, b, **options))` of the parts `[..., *part]` that `prepare` gives.

    All parts get the first one's dtype. The leading axes of `a` and `b` broadcast, and an option that is a
    tensor has those of `a`. One pair takes temporaries of `elements` numbers. A pair with a NaN gives NaN.
    The function of one that agrees in its first `identity` parts is 0, whatever the rounding.
    """
    options, backend = options or {}, backends.choice.name
    names = [name for name, value in options.items() if isinstance(value, Tensor)]
    (x1, shapes1), (x2, shapes2) = each_side(
        x, y, lambda side: packed(side, [*prepare(side), *(options[name] for name in names)])
    )
    count = len(shapes1) - 1 - len(names)
    same = sum(map(math.prod, shapes1[:identity])) if shapes1[:identity] == shapes2[:identity] else 0

    def of_rows(rows1: Tensor, rows2: Tensor) -> Tensor:
        a, b = unpacked(rows1, shapes1), unpacked(rows2, shapes2)
        # Backward computes a tile again, and must do so as forward did.
        with backends.backend(backend):
            values = function(
                a[:count], b[:count], **{**options, **dict(zip(names, a[count:], strict=False))}
            )
        if same:
            values = _Vanishing.apply(values, (rows1[..., :same] == rows2[..., :same]).all(-1))
        values = finish(values)
        return torch.where(a[-1] + b[-1] != 0, math.nan, values) if values.is_floating_point() else values

    most_pairs = TILE_ELEMENTS // max(elements, 1)
    return terms.of_tiles(BlockFunction(of_rows, x1, x2, elements, most_pairs, symmetric, compiled), x1.dtype)


def debiased(
    x: Samples,
    y: Samples,
    prepare: Callable[[Samples], Parts],
    function: Callable[..., Tensor],
    elements: int,
    finish: Callable[[Tensor], Tensor] = lambda gap: gap,
    *,
    own: Callable[..., Tensor] | None = None,
    identity: int = 2,
    compiled: bool = False,
    options: dict[str, Any],
) -> Expression:
    """`finish(f(a, b) - f(a, a)/2 - f(b, b)/2)`, as `tiled`. `own` stands for f on one sample twice."""

    def with_own(side: Samples) -> Parts:
        parts = prepare(side)
        itself = tiled(
            side,
            side,
            lambda _: parts,
            lambda a, _, **given: (own or function)(a, a, **given),
            elements,
            options=options,
        )
        return *parts, itself.operands[0].matched()

    def gap(a: Parts, b: Parts, **given: Any) -> Tensor:
        return function(a[:-1], b[:-1], **given) - (a[-1] + b[-1]) / 2

    return tiled(x, y, with_own, gap, elements, finish, identity=identity, compiled=compiled, options=options)
