"""Makes a CSR matrix, multiplies by it and transposes it. Only the first checks indices."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..folding import BLOCK
from ..frame import CACHE_LINE, ELEMENTS
from ..target import host
from ..tasks import Tasks, allocated, workers_for
from ..values import BITS, Pointer, Value, fma, larger, select, smaller

# A row's sums stay in this many vector registers.
PARTS = 8
AHEAD = 8
# Up to here a sampled product is unrolled. Beyond it, the listed pairs of the engine are as fast.
LONGEST_SAMPLED = 256


def _span(tasks: Tasks, row: Value) -> tuple[Value, Value]:
    """A row's first entry, and the one after its last."""
    starts = tasks.pointer("starts", "i64") + row
    return starts[0], starts[1]


def _prefetch(tasks: Tasks, first: Value, last: Value, dense: Pointer, width: Value, count: int) -> None:
    """Rows of one or two entries are too short for the processor to overlap their cache misses by itself."""
    with tasks.function.when((first < last) & (first + AHEAD < tasks["entries"])):
        source = dense + tasks.pointer("columns", "i64")[first + AHEAD] * width
        for place in range(0, count, CACHE_LINE * 8 // BITS[dense.element]):
            (source + place).prefetch()


def _run(kernel: Tasks, starts: Tensor, columns: Tensor, width: int, **tensors: Tensor) -> None:
    rows = len(starts) - 1
    work = (len(columns) + rows) * (width / 4 + 8)
    kernel.run(
        rows, work, {"starts": starts, "columns": columns, "entries": len(columns), "width": width, **tensors}
    )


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

        _prefetch(
            tasks, first, last, tasks.pointer("dense", real), width, whole if has_whole_strips else remainder
        )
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


def compressed(coordinates: Sequence[Tensor], shape: Sequence[int]) -> tuple[Tensor, Tensor] | None:
    """The starts and columns of the block-diagonal matrix, or None unless all is in range and in order."""
    height, count = math.prod(shape[:-1]), len(coordinates[0])
    starts, columns = allocated(height + 1, dtype=torch.int64).zero_(), allocated(count, dtype=torch.int64)
    arguments: dict[str, Tensor | int] = {
        "starts": starts,
        "columns": columns,
        "height": height,
        "count": count,
    }
    for axis, (indices, length) in enumerate(zip(coordinates, shape, strict=True)):
        arguments |= {f"indices {axis}": indices, f"length {axis}": length}
    _compression(len(shape)).run(1, 0, arguments)
    return (starts, columns) if starts[0] == 0 else None


@functools.cache
def _compression(rank: int) -> Tasks:
    def body(tasks: Tasks, _: Value) -> None:
        function, starts = tasks.function, tasks.pointer("starts", "i64")
        lengths = [tasks[f"length {axis}"] for axis in range(rank)]
        last_row, last_column, done, faults = map(function.variable, (-1, -1, 0, 0))
        with function.repeat(lambda: (done.value < tasks["count"]) & faults.value.eq(0)):
            entry = done.value
            indices = [tasks.pointer(f"indices {axis}", "i64")[entry] for axis in range(rank)]
            item = function.constant(0)
            for index, length in zip(indices[:-2], lengths, strict=False):
                item = item * length + index
            row, column = item * lengths[-2] + indices[-2], item * lengths[-1] + indices[-1]
            rises = (row > last_row.value) | (row.eq(last_row.value) & (column > last_column.value))
            is_good = functools.reduce(operator.and_, map(Value.below, indices, lengths), rises)
            done.value, faults.value = entry + 1, (~is_good).to("i64")
            starts[select(is_good, row + 1, 0)], tasks.pointer("columns", "i64")[entry] = entry + 1, column
            last_row.value, last_column.value = row, column
        # An empty row ends where the one before it does.
        end = function.variable(0)
        for row in function.range(1, tasks["height"] + 1):
            starts[row] = end.value = larger(end.value, starts[row])
        starts[0] = faults.value

    return Tasks(body)


def transposed(
    starts: Tensor,
    columns: Tensor,
    width: int,
    rows: Tensor,
    count: int,
    carried: Sequence[Tensor] | None = None,
    dtype: torch.dtype = torch.int64,
) -> tuple[Tensor, Tensor]:
    """A counting sort by column of the `count` entries in `rows`. A single row need not be in order.

    Gives where each column starts, and a table `[2, count]`: each entry's row, as a place in `rows`, and its
    own place in `columns`. With `carried` tensors of `dtype`, the table is `[count, 1 + len(carried)]`: the
    row, as an integer of that size, then the entry's value in each.
    """
    cursors = allocated(width + 1, dtype=torch.int64).zero_()
    table = allocated(*((2, count) if carried is None else (count, 1 + len(carried))), dtype=dtype)
    ranges = workers_for(width, 8 * count) if len(rows) > 1 else 1
    arguments = {"starts": starts, "columns": columns, "rows": rows, "cursors": cursors, "table": table}
    sizes = {"height": len(rows), "width": width, "count": count, "ranges": ranges}
    values = {f"carried {place}": tensor for place, tensor in enumerate(carried or ())}
    _transposition(None if carried is None else len(carried), f"i{8 * dtype.itemsize}").run(
        ranges, 0, arguments | sizes | values, ranges
    )
    return cursors, table


@functools.cache
def _transposition(carried: int | None, word: str) -> Tasks:
    """Each task sorts a range of the columns."""

    def body(tasks: Tasks, task: Value) -> None:
        function, names = tasks.function, ("columns", "rows", "cursors")
        columns, rows, cursors = (tasks.pointer(name, "i64") for name in names)
        table = tasks.pointer("table", word)
        low, high = (tasks["width"] * (task + n) // tasks["ranges"] for n in (0, 1))
        before = function.variable(0)

        def search(first: Value, end: Value, column: Value) -> Value:
            """The first entry at or past `column`."""
            left, right = (
                function.variable(select(column.eq(tasks["width"]), end, first)),
                function.variable(end),
            )
            with function.repeat(lambda: (left.value < right.value) & (column > 0)):
                middle = (left.value + right.value) >> 1
                is_before = columns[middle] < column
                left.value, right.value = (
                    select(is_before, middle + 1, left.value),
                    select(is_before, right.value, middle),
                )
            return left.value

        def each_entry() -> Iterator[tuple[Value, Value, Pointer]]:
            for place in function.range(0, tasks["height"]):
                span = _span(tasks, rows[place])
                first, end = search(*span, low), search(*span, high)
                before.value += first - span[0]
                for entry in function.range(first, end):
                    yield place, entry, cursors + columns[entry] + 1

        for _, _, cursor in each_entry():
            cursor[0] += 1
        # A cursor lies one place late, so that filling its column leaves it where the next one starts.
        for column in function.range(low + 1, high + 1):
            cursors[column], before.value = before.value, before.value + cursors[column]
        for place, entry, cursor in each_entry():
            slot = cursor[0]
            cursor[0] = slot + 1
            if carried is None:
                table[slot], (table + tasks["count"])[slot] = place, entry
            else:
                values = [tasks.pointer(f"carried {n}", word)[entry] for n in range(carried)]
                for field, bits in enumerate([place.to(word), *values]):
                    (table + slot * (1 + carried))[field] = bits

    return Tasks(body)
