"""Normal equations in float64, for batches of least-squares problems.

Narrow problems are solved whole, one in each vector lane; the arithmetic is that of
`linalg.batched._normal_equations`, unrolled. For wider ones there is the Gram matrix at half the cost of a
matrix product.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .frame import ELEMENTS
from .target import host
from .tasks import Tasks
from .values import Pointer, Type, Value, fma, intrinsic, larger, select, smaller

# Features and targets together: the most for `solve`, and for `gram`.
NARROW, WIDE = 14, 512
LEAST_ITEMS = 8  # for `solve` to fill its lanes
ROWS_PER_SPLIT = 8192
PACKED_ENTRIES = 2**14  # on the stack
PANEL_VECTORS = 3
# A column whose squares sum to less may have lost terms to underflow.
SMALLEST_SQUARES = 1e-280

Matrix = list[list[Value]]


class Shape(NamedTuple):
    features: int
    targets: int
    storage: tuple[torch.dtype, ...]  # of x, y, the ridge and, if there are any, the weights
    passes: int


def _lanes() -> int:
    return host().vector_bytes // 8


def _dot(left: Iterable[Value], right: Iterable[Value], total: Value) -> Value:
    for a, b in zip(left, right, strict=False):
        total = fma(a, b, total)
    return total


def _tensor(job: Tasks, place: int, dtype: torch.dtype) -> tuple[Pointer, Value, Value]:
    """A tensor's data and its first two strides."""
    return (
        job.pointer(f"data {place}", ELEMENTS[dtype]),
        job[f"item stride {place}"],
        job[f"row stride {place}"],
    )


class _Lanes:
    """The arguments, seen by a group of items. Lanes past the last item repeat it."""

    def __init__(self, job: Tasks, group: Value) -> None:
        function, count = job.function, _lanes()
        self.function, self.job, self.count = function, job, count
        self.items = [smaller(group * count + lane, job["items"] - 1) for lane in range(count)]
        self.zero = function.filled(function.constant(0, "double"), count)

    def tensor(self, place: int, dtype: torch.dtype) -> tuple[list[Pointer], Value]:
        """Where each lane's item starts, and the stride of its rows."""
        data, item_stride, row_stride = _tensor(self.job, place, dtype)
        return [data + item * item_stride for item in self.items], row_stride

    def load(self, pointers: Sequence[Pointer], index: int) -> Value:
        type = Type(pointers[0].element, self.count)
        vector = Value(self.function, type, "poison")
        for lane, pointer in enumerate(pointers):
            vector = self.function.instruction(type, f"insertelement {vector}, {pointer[index]}, i32 {lane}")
        return vector.to("double")

    def store(self, place: int, values: Sequence[Value]) -> None:
        for lane, pointer in enumerate(self.tensor(place, torch.float64)[0]):
            for index, value in enumerate(values):
                pointer[index] = self.function.instruction(
                    Type("double"), f"extractelement {value}, i32 {lane}"
                )

    def rows(self, shape: Shape) -> Iterator[tuple[list[Value], list[Value]]]:
        """Loop over the weighted rows of x and y."""
        tensors = [self.tensor(place, dtype) for place, dtype in enumerate(shape.storage)]
        for row in self.function.range(0, self.job["rows"]):
            x, y, _, *weights = ([start + row * stride for start in starts] for starts, stride in tensors)
            values = [self.load(x, index) for index in range(shape.features)]
            values += [self.load(y, index) for index in range(shape.targets)]
            for pointers in weights:
                root = intrinsic("sqrt", self.load(pointers, 0))
                values = [value * root for value in values]
            yield values[: shape.features], values[shape.features :]


def _inverse_root(gram: Matrix, zero: Value) -> Matrix:
    """The inverse of the Cholesky factor. Both matrices are the rows of a lower triangle."""
    factor: Matrix = []
    inverse: Matrix = []
    for entries in gram:
        row: list[Value] = []
        for j, earlier in enumerate(factor):
            row.append((entries[j] - _dot(row, earlier, zero)) * inverse[j][j])
        reciprocal = 1 / intrinsic("sqrt", entries[-1] - _dot(row, row, zero))
        below = [_dot(row[j:], (other[j] for other in inverse[j:]), zero) for j in range(len(row))]
        inverse.append([*(value * -reciprocal for value in below), reciprocal])
        factor.append(row)
    return inverse


def _emit_solve(shape: Shape, job: Tasks, group: Value) -> None:
    lanes = _Lanes(job, group)
    function, zero, features = lanes.function, lanes.zero, range(shape.features)
    ridge = lanes.load(lanes.tensor(2, shape.storage[2])[0], 0)
    sums = [[function.variable(zero) for _ in range(i + 1)] for i in features]
    solutions = [[zero] * shape.features for _ in range(shape.targets)]
    for first in [True] + [False] * (shape.passes - 1):
        # For each target: xᵀr, then rᵀr.
        moments = [[function.variable(zero) for _ in range(shape.features + 1)] for _ in solutions]
        for x, y in lanes.rows(shape):
            for i, row in enumerate(sums if first else ()):
                for j, total in enumerate(row):
                    total.value = fma(x[i], x[j], total.value)
            for totals, solution, value in zip(moments, solutions, y, strict=True):
                residual = value if first else value - _dot(x, solution, zero)
                for total, factor in zip(totals, [*x, residual], strict=True):
                    total.value = fma(factor, residual, total.value)
        if first:
            gram = [[*(total.value for total in row[:-1]), row[-1].value + ridge] for row in sums]
            inverse = _inverse_root(gram, zero)
            columns = [[row[j] for row in inverse[j:]] for j in features]
        norms = []
        for totals, solution in zip(moments, solutions, strict=True):
            slope = [totals[j].value - ridge * solution[j] for j in features]
            half = [_dot(row, slope, zero) for row in inverse]
            change = [_dot(columns[j], half[j:], zero) for j in features]
            growth = _dot(change, (fma(solution[j], 2, change[j]) for j in features), zero)
            norms.append(intrinsic("sqrt", larger(totals[-1].value - _dot(half, half, ridge * growth), 0)))
            solution[:] = [solution[j] + change[j] for j in features]

    diagonal = [select(row[-1] > SMALLEST_SQUARES, row[-1], float("nan")) for row in gram]
    condition = _dot(diagonal, (_dot(column, column, zero) for column in columns), zero)
    results = len(shape.storage)
    lanes.store(results, [solution[j] for j in features for solution in solutions])
    lanes.store(results + 1, norms)
    # Multiplying by zero lets an infinite or NaN norm through.
    lanes.store(results + 2, [_dot(norms, [zero] * len(norms), condition)])


def _emit_gram(storage: tuple[torch.dtype, ...], job: Tasks, task: Value) -> None:
    """Add one split of one item's rows to the lower panels of its own result."""
    function, lanes = job.function, _lanes()
    panel = PANEL_VECTORS * lanes
    features, targets, splits = job["features"], job["targets"], job["splits"]
    item, first = task // splits, task % splits * ROWS_PER_SPLIT
    last = smaller(first + ROWS_PER_SPLIT, job["rows"])
    results, task_stride, width = _tensor(job, len(storage), torch.float64)
    tensors = [_tensor(job, place, dtype) for place, dtype in enumerate(storage)]
    packed, depth = function.allocate("double", PACKED_ENTRIES), PACKED_ENTRIES // width

    def packed_at(row: Value, column: Value) -> Pointer:
        within = column % panel
        return packed + ((column - within) * depth + row * panel + within)

    for start in function.range(first, last, depth):
        rows = smaller(depth, last - start)
        for row in function.range(0, rows):
            x, y, *weights = (data + (item * outer + (start + row) * inner) for data, outer, inner in tensors)
            root = intrinsic("sqrt", weights[0][0].to("double")) if weights else 1.0
            for column in function.range(0, width, panel):
                inside = function.lane_numbers("i32", lanes, PANEL_VECTORS) < (features - column).to("i32")
                values = (x + column).load(lanes, PANEL_VECTORS, inside).to("double")
                (packed + (column * depth + row * panel)).store(values * root)
            for column in function.range(0, targets):
                packed_at(row, features + column).store(y[column].to("double") * root)
        for j in function.range(0, width, panel):
            for i in function.range(j, features + targets, lanes):
                homes = [results + (task * task_stride + (i + n) * width + j) for n in range(lanes)]
                sums = [
                    function.variable(function.filled(function.constant(0, "double"), lanes, PANEL_VECTORS))
                    for _ in homes
                ]
                left, right = packed_at(function.constant(0), i), packed + j * depth
                for offset in function.range(0, rows * panel, panel):
                    values = (right + offset).load(lanes, PANEL_VECTORS)
                    for n, total in enumerate(sums):
                        total.value = fma((left + offset)[n], values, total.value)
                for home, total in zip(homes, sums, strict=True):
                    home.store(home.load(lanes, PANEL_VECTORS) + total.value)


@functools.lru_cache(maxsize=64)
def _tasks(emit: Callable[[Any, Tasks, Value], None], variant: Any) -> Tasks:
    return Tasks(functools.partial(emit, variant))


def _run(kernel: Tasks, tasks: int, tensors: Sequence[Tensor], **more: int) -> None:
    """The tensors, x first, go by address and strides, so that a broadcast one is not copied."""
    items, rows, features = tensors[0].shape
    arguments = {"items": items, "rows": rows, "features": features, **more}
    for place, tensor in enumerate(tensors):
        names = f"data {place}", f"item stride {place}", f"row stride {place}"
        arguments |= zip(names, (tensor.data_ptr(), *tensor.stride(), 0), strict=False)
    kernel.run(tasks, items * rows * features * (8 + features / 8), arguments)


def _inputs(*tensors: Tensor | None) -> list[Tensor]:
    given = [tensor for tensor in tensors if tensor is not None]
    return [t if t.shape[2] == 1 or t.stride(2) == 1 else t.contiguous() for t in given]


def solve(x: Tensor, y: Tensor, weights: Tensor | None, ridge: Tensor, passes: int) -> list[Tensor]:
    """For non-empty `x [B, S, F]`, `y [B, S, R]`, `weights [B, S, 1]` and `ridge [B, 1, 1]`: the solutions
    `[B, F, R]`, residual norms `[B, R]` and condition numbers `[B]`."""
    inputs, features, targets = _inputs(x, y, ridge, weights), x.shape[2], y.shape[2]
    results = [
        x.new_empty(len(x), *size, dtype=torch.float64) for size in ((features, targets), (targets,), ())
    ]
    kernel = _tasks(_emit_solve, Shape(features, targets, tuple(t.dtype for t in inputs), passes))
    _run(kernel, -(-len(x) // _lanes()), [*inputs, *results])
    return results


def gram(x: Tensor, y: Tensor, weights: Tensor | None) -> Tensor:
    """`zᵀ·diag(weights)·z` for `z = [x, y]`, with shapes as for `solve`."""
    inputs, columns = _inputs(x, y, weights), x.shape[2] + y.shape[2]
    kernel = _tasks(_emit_gram, tuple(t.dtype for t in inputs))
    panel = PANEL_VECTORS * _lanes()
    splits, width = -(-x.shape[1] // ROWS_PER_SPLIT), -(-columns // panel) * panel
    parts = x.new_zeros(len(x), splits, width, width, dtype=torch.float64)
    _run(kernel, len(x) * splits, [*inputs, parts.flatten(0, 1)], targets=y.shape[2], splits=splits)
    lower = parts[..., :columns, :columns].sum(1).tril_()
    return lower + lower.tril(-1).mT
