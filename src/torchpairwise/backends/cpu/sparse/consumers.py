"""What a sweep over sparse rows does with the entries of one row."""

from __future__ import annotations

import math

from ..tasks import Tasks
from ..values import Pointer, Value, select

_LARGEST = 2**63 - 1


class Consumer:
    """Made at the start of a row. Results go to the arguments "found" and "indices"."""

    def __init__(self, tasks: Tasks, real: str, row: Value) -> None:
        self.tasks, self.function, self.real, self.row = tasks, tasks.function, real, row

    def may_take(self, entry: Value, column: Value) -> Value:
        """False only if no entry from `entry` up, in no column from `column` up, would change the result."""
        return self.function.constant(1, "i1")

    def take(self, entry: Value, column: Value) -> None:
        """An eligible entry. Columns come in any order."""
        raise NotImplementedError

    def finish(self) -> None:
        pass


class Store(Consumer):
    def place(self, column: Value) -> Pointer:
        return self.tasks.pointer("found", self.real) + self.row * self.tasks["width"] + column

    def take(self, entry: Value, column: Value) -> None:
        self.place(column).store(entry)


class Count(Consumer):
    def __init__(self, tasks: Tasks, real: str, row: Value) -> None:
        super().__init__(tasks, real, row)
        self.count = self.function.variable(0)

    def take(self, entry: Value, column: Value) -> None:
        self.count.value += 1

    def finish(self) -> None:
        self.tasks.pointer("indices", "i64")[self.row] = self.count.value


class Collect(Consumer):
    def __init__(self, tasks: Tasks, real: str, row: Value) -> None:
        super().__init__(tasks, real, row)
        self.slot = self.function.variable(tasks.pointer("slots", "i64")[row])

    def take(self, entry: Value, column: Value) -> None:
        slot = self.slot.value
        with self.function.when(slot.below(self.tasks["k"])):
            self.tasks.pointer("found", self.real)[slot] = entry
            self.tasks.pointer("indices", "i64")[slot] = column
        self.slot.value = slot + 1


def _flipped(bits: Value) -> Value:
    """Between a float64's bits and an integer of the same order, either way."""
    return bits ^ ((bits >> 63) & _LARGEST)


class Smallest(Consumer):
    """A heap with the worst of the k best on top. Its keys put NaN after infinity, and empty slots last."""

    def __init__(self, tasks: Tasks, real: str, row: Value) -> None:
        super().__init__(tasks, real, row)
        self.keys = tasks.pointer("heaps", "i64") + tasks.worker * (tasks["k"] + 8)
        self.indices = tasks.pointer("indices", "i64") + row * tasks["k"]
        for place in self.function.range(0, tasks["k"]):
            self.keys[place] = self.indices[place] = _LARGEST
        self.worst = self.function.variable(self.function.constant(math.nan, real))
        self.worst_column = self.function.variable(_LARGEST)

    def _entry(self, place: Value | int) -> Value:
        return _flipped(self.keys[place]).view("double").to(self.real)

    def may_take(self, entry: Value, column: Value) -> Value:
        worst = self.worst.value
        return ~((entry > worst) | ((entry >= worst) & (column > self.worst_column.value)))

    def _is_worse(self, place: Value | int, key: Value, column: Value) -> Value:
        return (self.keys[place] > key) | (self.keys[place].eq(key) & (self.indices[place] > column))

    def _replace_top(self, key: Value, column: Value, size: Value) -> None:
        function = self.function
        hole, child = function.variable(0), function.variable(1)
        with function.repeat(lambda: child.value < size):
            left = child.value
            right = select(left + 1 < size, left + 1, left)
            worse = select(self._is_worse(right, self.keys[left], self.indices[left]), right, left)
            child.value = size
            with function.when(self._is_worse(worse, key, column)):
                self.keys[hole.value], self.indices[hole.value] = self.keys[worse], self.indices[worse]
                hole.value, child.value = worse, 2 * worse + 1
        self.keys[hole.value], self.indices[hole.value] = key, column

    def take(self, entry: Value, column: Value) -> None:
        # Adding 0 makes -0 tie with 0.
        key = select(entry.ne(entry), _LARGEST - 1, _flipped((entry.to("double") + 0).as_integer()))
        with self.function.when(self._is_worse(0, key, column)):
            self._replace_top(key, column, self.tasks["k"])
            self.worst.value, self.worst_column.value = self._entry(0), self.indices[0]

    def finish(self) -> None:
        k = self.tasks["k"]
        for done in self.function.range(0, k):
            last, entry, column = k - 1 - done, self._entry(0), self.indices[0]
            self._replace_top(self.keys[last], self.indices[last], last)
            is_empty = column.eq(_LARGEST)
            self.tasks.pointer("found", self.real)[self.row * k + last] = select(is_empty, math.inf, entry)
            self.indices[last] = select(is_empty, -1, column)


CONSUMERS: dict[str, type[Consumer]] = {
    "sum": Store,
    "count": Count,
    "collect": Collect,
    "smallest": Smallest,
}
