"""Singular values and left vectors of many small matrices, a different one in each lane.

One-sided Jacobi rotations make the columns orthogonal. LAPACK would take the matrices one at a time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .target import Target
from .tasks import Tasks, workers_for, zeroed_scratch
from .values import Pointer, Value, fma, intrinsic, select, smaller

# Convergence is quadratic, and takes about 8 sweeps.
MOST_SWEEPS = 60
# Vectors side by side, which hide the latency of the sums and the roots.
PARTS = 2


def _emit(lanes: int, job: Tasks, task: Value) -> None:
    function, side, width = job.function, job["side"], lanes * PARTS
    matrices, packed = (
        job.pointer("matrices", "double") + task * width * side * side,
        job.scratch().cast("double"),
    )
    count, zeros = (
        smaller(job["count"] - task * width, width),
        function.filled(function.constant(0, "double"), lanes, PARTS),
    )
    for place in function.range(0, side * side):
        for lane in function.range(0, width):
            packed[place * width + lane] = matrices[smaller(lane, count - 1) * side * side + place]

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
                    for first, second in entries(p, q):
                        u, v = first.load(lanes, PARTS), second.load(lanes, PARTS)
                        first.store(fma(-sine, v, cosine * u))
                        second.store(fma(sine, u, cosine * v))
        sweeps.value = select(turned.value.eq(0), MOST_SWEEPS, sweeps.value + 1)

    for lane in function.range(0, count):
        for place in function.range(0, side * side):
            matrices[lane * side * side + place] = packed[place * width + lane]


@functools.cache
def _tasks(lanes: int, target: Target) -> Tasks:
    return Tasks(functools.partial(_emit, lanes), target)


def orthogonalized(matrices: Tensor, target: Target) -> Tensor:
    """`U·S` of float64 matrices `[..., D, D]` that are `U·S·Vᵀ`, with the columns in any order."""
    side, count, lanes = matrices.shape[-1], math.prod(matrices.shape[:-2]), target.vector_bytes // 8
    # The kernel takes fourth powers.
    scales = torch.frexp(matrices.abs().amax((-2, -1), True)).exponent.double().exp2()
    rows = torch.div(matrices.mT, scales, out=matrices.new_empty(matrices.shape))
    tasks = math.ceil(count / (lanes * PARTS))
    work = tasks * PARTS * 32 * side**3
    scratch = zeroed_scratch(workers_for(tasks, work), 8 * lanes * PARTS * side**2)
    _tasks(lanes, target).run(tasks, work, {"matrices": rows, "side": side, "count": count, **scratch})
    return rows.mul_(scales).mT
