"""Products with a CSR matrix, and its transposition. Callers have checked every index."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator

import torch
from torch import Tensor

from .folding import BLOCK
from .frame import ELEMENTS
from .launch import HUGE_PAGE, _ask_for_huge_pages
from .target import host
from .tasks import Tasks
from .values import Pointer, Value, fma, select, smaller

# A row's sums stay in this many vector registers.
PARTS = 8
# Up to here a sampled product is unrolled. Beyond it, the listed pairs of the engine are as fast.
LONGEST_SAMPLED = 256


def allocated(*shape: int, dtype: torch.dtype) -> Tensor:
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if tensor.nbytes >= 2 * HUGE_PAGE:
        _ask_for_huge_pages(tensor)
    return tensor


def _span(tasks: Tasks, row: Value) -> tuple[Value, Value]:
    """A row's first entry, and the one after its last."""
    starts = tasks.pointer("starts", "i64") + row
    return starts[0], starts[1]


def _run(kernel: Tasks, starts: Tensor, columns: Tensor, width: int, **tensors: Tensor) -> None:
    rows = len(starts) - 1
    work = (len(columns) + rows) * (width / 4 + 8)
    kernel.run(rows, work, {"starts": starts, "columns": columns, "width": width, **tensors})


def product(starts: Tensor, columns: Tensor, values: Tensor, dense: Tensor) -> Tensor:
    """The matrix times `dense [K, Q]`, both float32 or both float64."""
    width, strip = dense.shape[1], PARTS * host().vector_bytes // dense.itemsize
    result = allocated(len(starts) - 1, width, dtype=dense.dtype)
    kernel = _product(dense.dtype, width >= strip, width % strip)
    _run(kernel, starts, columns, width, values=values, dense=dense, result=result)
    return result


def _vectors(count: int, dtype: torch.dtype) -> list[tuple[int, int]]:
    """The places and widths of vectors that cover `count` numbers. The last may overlap the one before."""
    lanes = min(host().vector_bytes // dtype.itemsize, 1 << count.bit_length() - 1)
    return [(min(place, count - lanes), lanes) for place in range(0, count, lanes)]


@functools.lru_cache(maxsize=256)
def _product(dtype: torch.dtype, has_whole_strips: bool, remainder: int) -> Tasks:
    real, whole = ELEMENTS[dtype], PARTS * host().vector_bytes // dtype.itemsize

    def body(tasks: Tasks, row: Value) -> None:
        function, width, (first, last) = tasks.function, tasks["width"], _span(tasks, row)
        columns, values = tasks.pointer("columns", "i64"), tasks.pointer("values", real)

        def sums(first: Value, last: Value, dense: Pointer, count: int) -> list[Value]:
            vectors = _vectors(count, dtype)
            totals = [function.variable(function.constant(0, real).broadcast(n)) for _, n in vectors]
            for entry in function.range(first, last):
                source, value = dense + columns[entry] * width, values[entry].broadcast(vectors[0][1])
                for total, (place, lanes) in zip(totals, vectors, strict=True):
                    total.value = fma(value, (source + place).load(lanes), total.value)
            return [total.value for total in totals]

        def strip(left: Value, count: int) -> None:
            dense, vectors = tasks.pointer("dense", real) + left, _vectors(count, dtype)
            for is_short in function.either(last - first <= BLOCK):
                if is_short:
                    found = sums(first, last, dense, count)
                else:
                    wide = [
                        function.variable(function.constant(0, "double").broadcast(n)) for _, n in vectors
                    ]
                    for start in function.range(first, last, BLOCK):
                        block = sums(start, smaller(start + BLOCK, last), dense, count)
                        for total, part in zip(wide, block, strict=True):
                            total.value += part.to("double")
                    found = [total.value.to(real) for total in wide]
                for vector, (place, _) in zip(found, vectors, strict=True):
                    (tasks.pointer("result", real) + (row * width + left) + place).store(vector)

        if has_whole_strips:
            for left in function.range(0, width - remainder, whole):
                strip(left, whole)
        if remainder:
            strip(width - remainder, remainder)

    return Tasks(body)


def sampled(starts: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """For each entry, the dot product of its row of `left [N, Q]` and its column's of `right [M, Q]`."""
    result, width = allocated(len(columns), dtype=left.dtype), left.shape[1]
    _run(_sampled(left.dtype, width), starts, columns, width, left=left, right=right, result=result)
    return result


@functools.lru_cache(maxsize=256)
def _sampled(dtype: torch.dtype, width: int) -> Tasks:
    real, vectors = ELEMENTS[dtype], _vectors(width, dtype)

    def body(tasks: Tasks, row: Value) -> None:
        own = tasks.pointer("left", real) + row * width
        for entry in tasks.function.range(*_span(tasks, row)):
            other = tasks.pointer("right", real) + tasks.pointer("columns", "i64")[entry] * width
            totals: list[Value] = []
            for count, (place, lanes) in enumerate(vectors):
                a, b = (own + place).load(lanes), (other + place).load(lanes)
                if repeated := count * lanes - place:
                    totals.append(select(tasks.function.lane_numbers("i32", lanes) < repeated, 0, a * b))
                else:
                    totals.append(fma(a, b, totals.pop(0)) if len(totals) > 1 else a * b)
            total = functools.reduce(operator.add, totals)
            tasks.pointer("result", real)[entry] = total.reduce(operator.add) if width > 1 else total

    return Tasks(body)


def transposed(starts: Tensor, columns: Tensor, width: int, rows: Tensor, count: int) -> tuple[Tensor, ...]:
    """A counting sort by column of the `count` entries in `rows`.

    Gives where each column starts and, for each entry, its row's place in `rows` and its own in `columns`.
    """
    cursors = allocated(width + 2, dtype=torch.int64).zero_()
    places, entries = (allocated(count, dtype=torch.int64) for _ in range(2))
    arguments = {"starts": starts, "columns": columns, "rows": rows, "cursors": cursors}
    _transposition().run(
        1, 0, {**arguments, "height": len(rows), "width": width, "places": places, "entries": entries}
    )
    return cursors[:-1], places, entries


@functools.cache
def _transposition() -> Tasks:
    def body(tasks: Tasks, _: Value) -> None:
        names = "starts", "columns", "rows", "cursors", "places", "entries"
        starts, columns, rows, cursors, places, entries = (tasks.pointer(name, "i64") for name in names)

        def each_entry() -> Iterator[tuple[Value, Value]]:
            for place in tasks.function.range(0, tasks["height"]):
                for entry in tasks.function.range(starts[rows[place]], starts[rows[place] + 1]):
                    yield place, entry

        # Counted two places late, so that filling a column moves its cursor to where the next one starts.
        for _, entry in each_entry():
            (cursors + columns[entry])[2] += 1
        for column in tasks.function.range(0, tasks["width"]):
            cursors[column + 2] += cursors[column + 1]
        for place, entry in each_entry():
            cursor = cursors + columns[entry]
            slot = cursor[1]
            places[slot], entries[slot], cursor[1] = place, entry, slot + 1

    return Tasks(body)
