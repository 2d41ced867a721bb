"""Puts points in the order of a k-d tree's leaves: each aligned run of a power of two is a cell."""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor

from .builder import Function
from .frame import ELEMENTS
from .tasks import Tasks
from .values import Pointer, Value, blocks, larger, median, select, smaller

SMALLEST_CELL = 8
# A cell this large is split in a call of its own, so that threads share the rest and Ctrl-C gets its turn.
LARGEST_TASK = 2**13
WORK_PER_POINT = 32  # at each level of the tree


def spatial_order(points: Tensor) -> Tensor:
    """The indices `[B, N]` that order float32 or float64 points `[B, N, D]`, for N below 2³¹."""
    items, count, features = points.shape
    # A record is a point's coordinates and, in its last lane, the bits of its index.
    records = points.new_zeros(items, count, 1 << features.bit_length())
    torch.nan_to_num(points, out=records[..., :features])
    indices = records.view(torch.int32 if points.dtype == torch.float32 else torch.int64)[..., -1]
    indices.copy_(torch.arange(count, device="cpu"))
    span = 1 << (count - 1).bit_length()
    while span > SMALLEST_CELL:
        finest = span // 2 if span > LARGEST_TASK else SMALLEST_CELL
        work = WORK_PER_POINT * items * count * math.log2(span // finest)
        arguments = {"records": records, "count": count, "span": span, "finest": finest}
        _splitting(points.dtype, features).run(items * math.ceil(count / span), work, arguments)
        span = finest
    return indices.long().contiguous()


@functools.cache
def _splitting(dtype: torch.dtype, features: int) -> Tasks:
    width = 1 << features.bit_length()

    def body(job: Tasks, task: Value) -> None:
        function, count, span = job.function, job["count"], job["span"]
        item, first = task // blocks(count, span), task % blocks(count, span) * span
        records = job.pointer("records", ELEMENTS[dtype]) + item * count * width
        size = function.variable(span)
        with function.repeat(lambda: size.value > job["finest"]):
            half = size.value >> 1
            for low in function.range(first, smaller(first + span, count - half), size.value):
                cell, length = records + low * width, smaller(size.value, count - low)
                axis = _widest_axis(function, cell, length, width, features)
                _select(function, cell, length, half, width, axis)
            size.value = half

    return Tasks(body)


def _widest_axis(function: Function, records: Pointer, count: Value, width: int, features: int) -> Value:
    """Judged by 64 of the points at most, which a few far ones seldom mislead."""
    coordinates = function.lane_numbers("i32", width) < features
    low, high = (function.variable(select(coordinates, records.load(width), 0)) for _ in range(2))
    for place in function.range(0, count, blocks(count, 64)):
        point = select(coordinates, (records + place * width).load(width), 0)
        low.value, high.value = smaller(low.value, point), larger(high.value, point)
    extents = function.allocate(records.element, width)
    extents.store(high.value - low.value)
    axis = function.constant(0)
    for other in range(1, features):
        axis = select(extents[other] > extents[axis], other, axis)
    return axis


def _select(function: Function, records: Pointer, count: Value, rank: Value, width: int, axis: Value) -> None:
    """Quickselect without branches on the data: the `rank` lowest along `axis` come first."""
    low, high, seed = function.variable(0), function.variable(count), function.variable(count)

    def partition(pivot: Value, with_equal: bool) -> Value:
        boundary = function.variable(low.value)
        for place in function.range(low.value, high.value):
            here, there = records + place * width, records + boundary.value * width
            key, record = here[axis], here.load(width)
            here.store(there.load(width))
            there.store(record)
            boundary.value += (key <= pivot if with_equal else key < pivot).to("i64")
        return boundary.value

    with function.repeat(lambda: (low.value < rank) & (rank < high.value)):
        samples = []
        for _ in range(3):
            seed.value = (seed.value * 1664525 + 1013904223) & 0xFFFFFFFF
            samples.append(
                records[(low.value + (seed.value * (high.value - low.value) >> 32)) * width + axis]
            )
        pivot = median(*samples)
        boundary = partition(pivot, False)
        for is_lowest in function.either(boundary.eq(low.value)):
            if is_lowest:
                low.value = partition(pivot, True)
            else:
                high.value = select(rank <= boundary, boundary, high.value)
                low.value = select(rank <= boundary, low.value, boundary)
