"""Dynamic time warping, hard and soft, in float64, with a different pair of sequences in each lane.

Row i of the table holds the cost of aligning the first i frames of x with each prefix of y. The value needs
one row. Gradients sweep the table backwards in blocks, each computed again from a row that was kept.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .target import Target
from .tasks import Tasks
from .values import Pointer, Value, blocks, fma, larger, select, smaller
from .vector_math import exp, log

LONGEST_UNROLLED = 4
# A table of up to this many cells is swept in one block.
CELLS_PER_BLOCK = 2**15


class Shape(NamedTuple):
    lanes: int
    parts: int
    features: int  # 0 for any number
    soft: bool
    slopes: bool


class _Group:
    """Emits the work on one group of pairs. Its buffers hold vectors: a number for each of the pairs."""

    def __init__(self, shape: Shape, job: Tasks, task: Value) -> None:
        function = job.function
        self.shape, self.function, self.job, self.width = shape, function, job, shape.lanes * shape.parts
        self.features = shape.features or job["features"]
        self.first = task * self.width
        self.count = smaller(job["pairs"] - self.first, self.width)
        self.zeros, self.infinite = (
            function.filled(function.constant(value, "double"), shape.lanes, shape.parts)
            for value in (0, math.inf)
        )
        self._free = job.scratch().cast("double")
        self.x, self.x_lengths, self.height = self._packed("x")
        self.y, self.y_lengths, self.last = self._packed("y")
        self.gammas, self.row = self._reserve(2), self._reserve(job["y_frames"] + 1)
        if shape.soft:
            for lane in function.range(0, self.width):
                gamma = job.pointer("gammas", "double")[self._pair(lane)]
                self.gammas[lane], self.gammas[self.width + lane] = gamma, 1 / gamma
        self._fill(self.row, self.last + 1, self.infinite)
        self.row.store(self.zeros)
        (self._backward if shape.slopes else self._forward)()

    def _pair(self, lane: Value) -> Value:
        """Spare lanes repeat the last pair."""
        return self.first + smaller(lane, self.count - 1)

    def _reserve(self, vectors: Value | int) -> Pointer:
        start, self._free = self._free, self._at(self._free, vectors)
        return start

    def _at(self, buffer: Pointer, index: Value | int) -> Pointer:
        return buffer + index * self.width

    def _load(self, buffer: Pointer, index: Value | int) -> Value:
        return self._at(buffer, index).load(self.shape.lanes, self.shape.parts)

    def _fill(self, buffer: Pointer, count: Value, value: Value) -> None:
        for index in self.function.range(0, count):
            self._at(buffer, index).store(value)

    def _copy_row(self, source: Pointer, destination: Pointer) -> None:
        for index in self.function.range(0, self.last + 1):
            self._at(destination, index).store(self._load(source, index))

    def _packed(self, side: str) -> tuple[Pointer, Pointer, Value]:
        """One side's frames, each lane's length, and the longest."""
        job, function = self.job, self.function
        data, packed = job.pointer(side, "double"), self._reserve(job[f"{side}_frames"] * self.features)
        starts, lengths = job.pointer(f"{side}_starts", "i64"), job.pointer(f"{side}_lengths", "i64")
        own, longest = function.allocate("i64", self.width), function.variable(1)
        for lane in function.range(0, self.width):
            own[lane] = lengths[self._pair(lane)]
            longest.value = larger(longest.value, own[lane])
        sources = [data + starts[self._pair(function.constant(lane))] for lane in range(self.width)]
        for place in function.range(0, longest.value * self.features):
            for index, source in enumerate(sources):
                self._at(packed, place)[index] = source[place]
        return packed, own, longest.value

    def _band(self, i: Value) -> tuple[Value, Value]:
        return smaller(larger(i - self.job["window"], 1), self.last + 1), smaller(
            i + self.job["window"], self.last
        )

    def _each_feature(self, start: int = 0) -> Iterable[Value | int]:
        return (
            range(start, self.shape.features)
            if self.shape.features
            else self.function.range(start, self.features)
        )

    def _difference(self, i: Value, j: Value, feature: Value | int) -> Value:
        x, y = self._at(self.x, (i - 1) * self.features), self._at(self.y, (j - 1) * self.features)
        return self._load(x, feature) - self._load(y, feature)

    def _least(self, diagonal: Value, above: Value, left: Value) -> Value:
        """The left cell, which was computed last, is used last."""
        lower = smaller(diagonal, above)
        least = smaller(lower, left)
        if not self.shape.soft:
            return least
        gamma, rate = (self._load(self.gammas, place) for place in range(2))
        others = [exp((least - other) * rate) for other in (larger(diagonal, above), larger(lower, left))]
        return select(least < math.inf, fma(-gamma, log(1 + others[0] + others[1]), least), least)

    def _advance(self, i: Value, previous: Pointer, row: Pointer) -> None:
        """Row i from the one before, perhaps in its place, with an infinite cell at each end of the band."""
        function, (low, high) = self.function, self._band(i)
        diagonal, left = function.variable(self._load(previous, low - 1)), function.variable(self.infinite)
        self._at(row, low - 1).store(self.infinite)
        if row is not previous:
            self._at(row, smaller(high + 1, self.last)).store(self.infinite)
        for j in function.range(low, high + 1):
            above, first = self._load(previous, j), self._difference(i, j, 0)
            if self.shape.features == 1:
                left.value = fma(first, first, self._least(diagonal.value, above, left.value))
            else:
                cost = function.variable(first * first)
                for feature in self._each_feature(1):
                    difference = self._difference(i, j, feature)
                    cost.value = fma(difference, difference, cost.value)
                left.value = cost.value + self._least(diagonal.value, above, left.value)
            diagonal.value = above
            self._at(row, j).store(left.value)

    def _endings(self, i: Value) -> Iterator[tuple[Value, Value]]:
        """Emit the body of a `for` for each lane whose x ends at row i within the band, with y's length."""
        function = self.function
        with function.when(self.x_lengths.load(self.width).eq(i).bitmask().ne(0), rarely=True):
            for lane in function.range(0, self.count):
                j = self.y_lengths[lane]
                with function.when(self.x_lengths[lane].eq(i) & (larger(i - j, j - i) <= self.job["window"])):
                    yield lane, j

    def _forward(self) -> None:
        for i in self.function.range(1, self.height + 1):
            self._advance(i, self.row, self.row)
            for lane, j in self._endings(i):
                self.job.pointer("costs", "double")[self.first + lane] = self._at(self.row, j)[lane]

    def _backward(self) -> None:
        function, job, block, stride = self.function, self.job, self.job["block"], self.job["y_frames"] + 1
        kept, table = (
            self._reserve(blocks(job["x_frames"], block) * stride),
            self._reserve((block + 1) * stride),
        )
        slopes = [self._reserve(frames * self.features) for frames in (job["x_frames"], job["y_frames"])]
        count = blocks(self.height, block)
        for index in function.range(0, count):
            self._copy_row(self.row, self._at(kept, index * stride))
            with function.when(index < count - 1):
                for i in function.range(index * block + 1, (index + 1) * block + 1):
                    self._advance(i, self.row, self.row)
        # From here on, that row holds the derivatives of the result in the cells.
        self._fill(self.row, self.last + 1, self.zeros)
        self._fill(slopes[0], (job["x_frames"] + job["y_frames"]) * self.features, self.zeros)
        for back in function.range(0, count):
            top = (count - 1 - back) * block
            rows = smaller(self.height - top, block)
            self._copy_row(self._at(kept, (count - 1 - back) * stride), table)
            for row in function.range(1, rows + 1):
                self._advance(top + row, self._at(table, (row - 1) * stride), self._at(table, row * stride))
            for step in function.range(0, rows):
                row = rows - step
                for lane, j in self._endings(top + row):
                    self._at(self.row, j)[lane] = 1
                self._retreat(
                    top + row, self._at(table, (row - 1) * stride), self._at(table, row * stride), *slopes
                )
        for side, packed in zip("xy", slopes, strict=True):
            size = job[f"{side}_frames"] * self.features
            for lane in function.range(0, self.count):
                results = job.pointer(f"{side}_slopes", "double") + (self.first + lane) * size
                for place in function.range(0, size):
                    results[place] = 2 * self._at(packed, place)[lane]

    def _retreat(
        self, i: Value, previous: Pointer, row: Pointer, x_slopes: Pointer, y_slopes: Pointer
    ) -> None:
        """Pass the derivative in each cell of row i to its two frames and to the cells that it came from."""
        function, (low, high) = self.function, self._band(i)
        leftward, slanting = function.variable(self.zeros), function.variable(self.zeros)
        for step in function.range(0, high + 1 - low):
            j = high - step
            weight = self._load(self.row, j) + leftward.value
            for feature in self._each_feature():
                pull = weight * self._difference(i, j, feature)
                of_x, of_y = (i - 1) * self.features + feature, (j - 1) * self.features + feature
                self._at(x_slopes, of_x).store(self._load(x_slopes, of_x) + pull)
                self._at(y_slopes, of_y).store(self._load(y_slopes, of_y) - pull)
            sources = self._load(previous, j - 1), self._load(previous, j), self._load(row, j - 1)
            least = smaller(smaller(*sources[:2]), sources[2])
            diagonal, above, left = (
                exp((least - source) * self._load(self.gammas, 1))
                if self.shape.soft
                else source.eq(least).to("double")
                for source in sources
            )
            share = weight * (1 / (diagonal + above + left))
            self._at(self.row, j).store(fma(share, above, slanting.value))
            leftward.value, slanting.value = share * left, share * diagonal
        self._at(self.row, low - 1).store(slanting.value)


@functools.cache
def _tasks(shape: Shape, target: Target) -> Tasks:
    return Tasks(functools.partial(_Group, shape), target)


def _starts(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Sequences `[..., T, D]` with adjacent numbers, and where each begins. Broadcast ones are not copied."""
    distinct = frames[tuple(slice(None if stride else 1) for stride in frames.stride()[:-2])].contiguous()
    places = torch.arange(0, distinct.numel(), distinct.shape[-2:].numel(), device="cpu")
    return distinct, places.view(distinct.shape[:-2]).expand(frames.shape[:-2]).contiguous()


def warp(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor,
    y_lengths: Tensor,
    gammas: Tensor | None,
    window: int,
    slopes: bool,
    target: Target,
) -> list[Tensor]:
    """The costs `[...]` of float64 `x [..., T, D]` and `y [..., U, D]`, or with `slopes` their gradients.

    Every tensor has the same leading shape, which is not empty. Without `gammas` the minimum is hard.
    """
    (*leading, x_frames, features), y_frames = x.shape, y.shape[-2]
    pairs, lanes, soft = math.prod(leading), target.vector_bytes // 8, gammas is not None
    parts = 1 if pairs < 8 * lanes or (soft and slopes) else 2 if slopes else 4
    shape = Shape(lanes, parts, features * (features <= LONGEST_UNROLLED), soft, slopes)
    block = min(max(CELLS_PER_BLOCK // y_frames, math.isqrt(x_frames)), x_frames)
    rows = 1 + slopes * (math.ceil(x_frames / block) + block + 1)
    vectors = 2 + (1 + slopes) * (x_frames + y_frames) * features + rows * (y_frames + 1)
    costs = x.new_full(leading, math.inf)
    x_slopes, y_slopes = (side.new_empty(side.shape if slopes else 0) for side in (x, y))
    (x, x_starts), (y, y_starts) = _starts(x), _starts(y)
    tasks = math.ceil(pairs / (lanes * parts))
    cells = tasks * parts * x_frames * min(y_frames, 2 * window + 1)
    work = cells * (4 + 2 * features + 80 * soft) * (1 + 3 * slopes)
    arguments = {
        "x": x,
        "y": y,
        "gammas": gammas,
        "costs": costs,
        "x_slopes": x_slopes,
        "y_slopes": y_slopes,
        "x_starts": x_starts,
        "y_starts": y_starts,
        "x_lengths": x_lengths.clamp(1, x_frames),
        "y_lengths": y_lengths.clamp(1, y_frames),
        "pairs": pairs,
        "x_frames": x_frames,
        "y_frames": y_frames,
        "features": features,
        "window": window,
        "block": block,
    }
    _tasks(shape, target).run(tasks, work, arguments, scratch=8 * lanes * parts * vectors)
    return [x_slopes, y_slopes] if slopes else [costs]
