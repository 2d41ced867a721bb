"""Keys are integers that order entries by value and then by index. Sorting networks order a vector of lists
of them at once, a list in each lane."""

from __future__ import annotations

import math

from .frame import Kernel
from .values import Operand, Pointer, Value, intrinsic, larger, select, smaller

EMPTY = 2**63 - 1

Key = list[Value]


def precedes(a: Key, b: Key) -> Value:
    return a[0] < b[0] if len(a) == 1 else (a[0] < b[0]) | (a[0].eq(b[0]) & (a[1] < b[1]))


def ordered(a: Key, b: Key) -> tuple[Key, Key]:
    if len(a) == 1 and a[0].function.module.target.has("avx512f"):
        return [intrinsic("smin", *a, *b)], [intrinsic("smax", *a, *b)]
    # LLVM would turn a select between these into a masked store, which is slow on some processors.
    swap = -precedes(b, a).to("i64")
    changes = [(x ^ y) & swap for x, y in zip(a, b, strict=True)]
    low, high = ([word ^ change for word, change in zip(key, changes, strict=True)] for key in (a, b))
    return low, high


def _monotone(bits: Value) -> Value:
    """Maps the bits of a float to an integer in the same order, and back."""
    top = bits.type.bits - 1
    return bits ^ ((bits >> top) & (2**top - 1))


class Keys:
    """How one plan lays out its keys: in one word where value and index have 32 bits each, or in two."""

    def __init__(self, kernel: Kernel) -> None:
        self._real, self._width = kernel.real, kernel.width
        self._largest = kernel.program.reduction == "largest"
        self.words = 2 if kernel.real == "double" or kernel.variant.long else 1

    def at(self, keys: Pointer, place: Operand) -> Pointer:
        return keys + place * (self.words * self._width)

    def load(self, keys: Pointer, place: Operand, lanes: int | None = None) -> Key:
        return [
            (self.at(keys, place) + word * self._width).load(lanes or self._width)
            for word in range(self.words)
        ]

    def store(self, keys: Pointer, place: Operand, key: Key) -> None:
        for word, value in enumerate(key):
            (self.at(keys, place) + word * self._width).store(value)

    def clear(self, keys: Pointer, count: Value) -> None:
        for place in keys.function.range(0, count):
            self.store(keys, place, [keys.function.constant(EMPTY).broadcast(self._width)] * self.words)

    def encode(self, value: Value, index: Value, eligible: Value) -> Key:
        # Adding zero makes -0 equal to 0. Every NaN becomes the same one, above infinity.
        rank = _monotone(select(value.ne(value), math.nan, value + 0).as_integer())
        rank = (~rank if self._largest else rank).to("i64")
        key = [rank, index.broadcast(rank.type.lanes)] if self.words == 2 else [(rank << 32) | index]
        return [select(eligible, word, EMPTY) for word in key]

    def decode(self, key: Key) -> tuple[Value, Value]:
        rank, index = key if self.words == 2 else (key[0] >> 32, key[0] & 0xFFFFFFFF)
        rank = rank.to("i32" if self._real == "float" else "i64")
        value = _monotone(~rank if self._largest else rank).view(self._real)
        empty = key[0].eq(EMPTY)
        return select(empty, -math.inf if self._largest else math.inf, value), select(empty, -1, index)

    def place(self, keys: Pointer, count: Value, target: Pointer, room: Value) -> None:
        """Sort a few keys, which come in order of index, into `target` by counting those before each. Any
        that are past its `room` land there."""
        function = keys.function
        places = function.allocate("i64", self._width)
        for source in function.range(0, count):
            rank, before = self.load(keys, source)[0], function.variable(source.broadcast(self._width))
            for other in function.range(0, source):
                before.value -= (self.load(keys, other)[0] > rank).to("i64")
            for other in function.range(source + 1, count):
                before.value += (self.load(keys, other)[0] < rank).to("i64")
            places.store(smaller(before.value, room))
            for lane in range(self._width):
                self.store(target + lane, places[lane], self.load(keys + lane, source, 1))

    def sort(self, keys: Pointer, count: Value) -> None:
        """A bitonic sort. `count` is a power of two, here and below."""
        run = keys.function.variable(1)
        with keys.function.repeat(lambda: run.value < count):
            self._halve(keys, count, run.value, 2 * run.value - 1)
            run.value *= 2

    def merge(self, keys: Pointer, count: Value, others: Pointer, other_count: Value) -> None:
        """Keep the `count` first of two sorted lists, the second of which is no longer."""
        for place in keys.function.range(0, other_count):
            mirrored = count - 1 - place
            self.store(keys, mirrored, ordered(self.load(keys, mirrored), self.load(others, place))[0])
        self._halve(keys, count, count >> 1, count >> 1)

    def _halve(self, keys: Pointer, count: Value, first_distance: Value, first_partner: Value) -> None:
        """Order each place with the one whose number differs by the partner's bits, at ever shorter
        distances. Two rounds share one pass over memory."""
        function = keys.function
        distance, partner = function.variable(first_distance), function.variable(first_partner)
        with function.repeat(lambda: distance.value > 1):
            half = distance.value >> 1
            for quad in function.range(0, count >> 2):
                first = quad + 3 * (quad & -half)
                lows = first, first + half
                highs = [low ^ partner.value for low in lows]
                (a, c), (b, d) = (
                    ordered(self.load(keys, p), self.load(keys, q)) for p, q in zip(lows, highs, strict=True)
                )
                places = (*lows, smaller(*highs), larger(*highs))
                for place, key in zip(places, (*ordered(a, b), *ordered(c, d)), strict=True):
                    self.store(keys, place, key)
            distance.value = partner.value = half >> 1
        for low in function.range(0, count * distance.value, 2):
            for place, key in zip(
                (low, low + 1), ordered(self.load(keys, low), self.load(keys, low + 1)), strict=True
            ):
                self.store(keys, place, key)
