"""A separable filter on float64 images, for which PyTorch has no fast convolution."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from torch import Tensor

from .target import Target
from .tasks import Tasks
from .values import Pointer, Value, fma, larger, smaller


def _emit(lanes: int, parts: int, job: Tasks, task: Value) -> None:
    """A task is a row of the result. The vertical pass leaves the margins of the scratch row at zero."""
    function, line = job.function, job.scratch().cast("double")
    height, width, size, margin = job["height"], job["width"], job["size"], job["margin"]
    rows, columns = (side + 2 * margin - size + 1 for side in (height, width))
    top = task % rows - margin
    image = job.pointer("images", "double") + (task // rows * height + top) * width

    def convolve(
        source: Callable[[Value], Pointer], taps: tuple[Value | int, Value], result: Pointer, count: Value
    ) -> None:
        for start in function.range(0, count, lanes * parts):
            # The last step overlaps the one before.
            column = smaller(start, count - lanes * parts)
            total = function.variable(function.filled(function.constant(0, "double"), lanes, parts))
            for tap in function.range(*taps):
                weight = job.pointer("taps", "double")[tap]
                total.value = fma((source(tap) + column).load(lanes, parts), weight, total.value)
            (result + column).store(total.value)

    convolve(
        lambda tap: image + tap * width, (larger(-top, 0), smaller(size, height - top)), line + margin, width
    )
    convolve(lambda tap: line + tap, (0, size), job.pointer("results", "double") + task * columns, columns)


@functools.cache
def _tasks(lanes: int, parts: int, target: Target) -> Tasks:
    return Tasks(functools.partial(_emit, lanes, parts), target)


def result_shape(images: Tensor, size: int, margin: int) -> tuple[int, ...]:
    return *images.shape[:-2], *(side + 2 * margin - size + 1 for side in images.shape[-2:])


def blurred(images: Tensor, taps: Sequence[float], margin: int, target: Target) -> Tensor:
    """Images `[..., H, W]` with a `margin` of zeros, filtered along both axes wherever all the taps fit."""
    (height, width), results = images.shape[-2:], images.new_empty(result_shape(images, len(taps), margin))
    lanes = target.vector_bytes // 8
    vectors = (lanes, 4) if min(width, results.shape[-1]) >= 4 * lanes else (1, 1)
    tasks, work = math.prod(results.shape[:-1]), results.numel() * len(taps)
    arguments = {
        "images": images,
        "results": results,
        "taps": images.new_tensor(taps),
        "height": height,
        "width": width,
        "size": len(taps),
        "margin": margin,
    }
    _tasks(*vectors, target).run(tasks, work, arguments, scratch=8 * (width + 2 * margin))
    return results
