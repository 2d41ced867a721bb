"""Singular values and left vectors of many small matrices, a different one in each lane.

One-sided Jacobi rotations make the columns orthogonal. LAPACK would take the matrices one at a time.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterator

from torch import Tensor

from .target import Target
from .tasks import Tasks
from .values import Pointer, Value, fma, intrinsic, larger, select, smaller

# Convergence is quadratic, and takes about 8 sweeps.
MOST_SWEEPS = 60
# Vectors side by side, which hide the latency of the sums and the roots.
PARTS = 3


def _emit(lanes: int, job: Tasks, task: Value) -> None:
    function, side, width = job.function, job["side"], lanes * PARTS
    first, packed = task * width, job.scratch().cast("double")
    count = smaller(job["count"] - first, width)
    zeros = function.filled(function.constant(0, "double"), lanes, PARTS)

    # Each column's entries become adjacent, and at most 1, since the rotations take fourth powers.
    largest = function.variable(zeros + sys.float_info.min)
    sources = [
        job.pointer("matrices", "double") + (first + smaller(count - 1, lane)) * side * side
        for lane in range(width)
    ]
    for column in function.range(0, side):
        for row in function.range(0, side):
            entry = packed + (column * side + row) * width
            for index, source in enumerate(sources):
                entry[index] = source[row * side + column]
    for place in function.range(0, side * side * width, width):
        largest.value = larger(largest.value, abs((packed + place).load(lanes, PARTS)))
    shrink = 1 / largest.value
    for place in function.range(0, side * side * width, width):
        (packed + place).store((packed + place).load(lanes, PARTS) * shrink)

    def entries(p: Value, q: Value) -> Iterator[list[Pointer]]:
        for k in function.range(0, side):
            yield [packed + row * side * width + k * width for row in (p, q)]

    sweeps, tolerance = function.variable(0), side.to("double") * 2.0**-102
    with function.repeat(lambda: sweeps.value < MOST_SWEEPS):
        turned = function.variable(0)
        for p in function.range(0, side):
            for q in function.range(p + 1, side):
                sums = [function.variable(zeros) for _ in range(3)]
                for places in entries(p, q):
                    u, v = (place.load(lanes, PARTS) for place in places)
                    for total, factors in zip(sums, ((u, u), (v, v), (u, v)), strict=True):
                        total.value = fma(*factors, total.value)
                a, b, product = (total.value for total in sums)
                # A lane that has converged is left exactly as it is, so the others do not affect it.
                turns = product * product > a * b * tolerance
                with function.when(turns.bitmask().ne(0)):
                    turned.value, gap = function.constant(1), (b - a) * 0.5
                    radius = intrinsic("sqrt", fma(gap, gap, product * product))
                    tangent = select(turns, product / (gap + intrinsic("copysign", radius, gap)), 0)
                    cosine = 1 / intrinsic("sqrt", fma(tangent, tangent, 1))
                    sine = cosine * tangent
                    for left, right in entries(p, q):
                        u, v = left.load(lanes, PARTS), right.load(lanes, PARTS)
                        left.store(fma(-sine, v, cosine * u))
                        right.store(fma(sine, u, cosine * v))
        sweeps.value = select(turned.value.eq(0), MOST_SWEEPS, sweeps.value + 1)

    lengths, values = function.allocate("double", width), function.allocate("double", width)
    for column in function.range(0, side):
        total = function.variable(zeros)
        for cell, _ in entries(column, column):
            total.value = fma(cell.load(lanes, PARTS), cell.load(lanes, PARTS), total.value)
        lengths.store(intrinsic("sqrt", total.value))
        values.store(lengths.load(lanes, PARTS) * largest.value)
        for lane in function.range(0, count):
            slot = (first + lane) * side + column
            job.pointer("values", "double")[slot] = values[lane]
            for row in function.range(0, side * job["with vectors"]):
                part = packed[(column * side + row) * width + lane]
                job.pointer("vectors", "double")[slot * side + row] = part / lengths[lane]


@functools.cache
def _tasks(lanes: int, target: Target) -> Tasks:
    return Tasks(functools.partial(_emit, lanes), target)


def empty_results(matrices: Tensor, with_vectors: bool) -> list[Tensor]:
    return [
        matrices.new_empty(matrices.shape[:-1]),
        *[matrices.new_empty(matrices.shape) for _ in range(with_vectors)],
    ]


def left_singular(matrices: Tensor, with_vectors: bool, target: Target) -> list[Tensor]:
    """The singular values of float64 matrices `[..., D, D]`, in any order, then perhaps the rows of `Uᵀ`."""
    side, count, lanes = matrices.shape[-1], math.prod(matrices.shape[:-2]), target.vector_bytes // 8
    tasks, results = math.ceil(count / (lanes * PARTS)), empty_results(matrices, with_vectors)
    work = tasks * PARTS * 32 * side**3
    arguments = {
        "matrices": matrices,
        "values": results[0],
        "vectors": results[-1],
        "with vectors": int(with_vectors),
        "side": side,
        "count": count,
    }
    _tasks(lanes, target).run(tasks, work, arguments, scratch=8 * lanes * PARTS * side**2)
    return results
