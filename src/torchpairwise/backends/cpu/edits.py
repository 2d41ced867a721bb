"""Edit distances with a column of the table in the bits of a word, and a different pattern in each lane.

A task is a panel of patterns against a block of texts. For each word of the patterns it makes a hash table
from a token to the places where each pattern has it, and streams the texts past that. What one word carries
into the next waits in a buffer, so memory is linear in the lengths, whatever the alphabet.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from .builder import Function
from .target import Target
from .tasks import Tasks, allocated
from .values import Pointer, Value, blocks, intrinsic, larger, select, smaller

SLOT_BITS = 14
GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64
TOKENS_PER_TASK = 2**13
# With fewer patterns than this, vectors would be mostly empty.
FEWEST_LANED = 4


def _top(word: Value) -> Value:
    return (word >> (word.type.bits - 1)) & 1


def _myers(matches: Value, up: Value, down: Value, carry: Value | None) -> tuple[Value, Value, Value]:
    """`up` and `down` mark where the column of distances rises and falls."""
    seeds = matches | down if carry is None else matches | down | (carry >> 1)
    flat = (((seeds & up) + up) ^ up) | seeds
    no_gain, loss = ~down & (flat | up), flat & up
    carried = _top(no_gain) | (_top(loss) << 1)
    no_gain, loss = no_gain << 1, loss << 1
    if carry is not None:
        no_gain, loss = no_gain | (carry & 1), loss | (carry >> 1)
    return loss | (~flat & no_gain), ~no_gain & flat, carried


def _subsequence(matches: Value, up: Value, down: Value, carry: Value | None) -> tuple[Value, Value, Value]:
    """Without substitutions, the column falls wherever it does not rise."""
    hits = up & matches
    total = up + hits if carry is None else up + hits + carry
    risen = total | (up & ~matches)
    return risen, ~risen, _top(hits | (up & ~total))


class Shape(NamedTuple):
    bits: int
    lanes: int
    parts: int
    carries: bool  # whether a pattern may be longer than a word

    @property
    def panel(self) -> int:
        return self.lanes * self.parts

    @property
    def entries(self) -> int:
        """A row for each token of a word of a panel, after row 0, which stays empty."""
        return self.panel * self.bits + 8


class _Table:
    def __init__(self, function: Function, scratch: Pointer, shape: Shape) -> None:
        self.function, self.panel = function, shape.panel
        self.slots = scratch.cast("i16")
        self.tokens = (self.slots + 2**SLOT_BITS).cast("i64")
        self.homes = self.tokens + shape.entries
        self.rows = (self.homes + shape.entries).cast(f"i{shape.bits}")
        self.end = self.rows + shape.entries * shape.panel

    def find(self, token: Value) -> tuple[Value, Value]:
        """The token's slot and its row, or a free slot and 0."""
        last = 2**SLOT_BITS - 1
        slot = self.function.variable((token * GOLDEN_RATIO >> (64 - SLOT_BITS)) & last)
        row = self.function.variable(self.slots[slot.value].to("i64"))
        # Row 0 holds the token too, so that the one branch is rarely taken.
        self.tokens[0] = token
        with self.function.repeat(lambda: self.tokens[row.value].ne(token)):
            slot.value = (slot.value + 1) & last
            row.value = self.slots[slot.value].to("i64")
        return slot.value, row.value

    def fill(self, word_of: Callable[[Value], tuple[Pointer, Value]], masks: Pointer) -> Value:
        """Enter each lane's tokens, set as many bits of its mask, and give the number of rows used."""
        function, used = self.function, self.function.variable(0)
        for lane in function.range(0, self.panel):
            tokens, count = word_of(lane)
            bit = function.variable(function.constant(1, masks.element))
            for place in function.range(0, count):
                token = tokens[place]
                slot, row = self.find(token)
                used.value += row.eq(0).to("i64")
                row = select(row.eq(0), used.value, row)
                self.slots[slot], self.tokens[row], self.homes[row] = row.to("i16"), token, slot
                self.rows[row * self.panel + lane] |= bit.value
                bit.value <<= 1
            masks[lane] = bit.value - 1
        return used.value

    def clear(self, used: Value, zeros: Value) -> None:
        for row in self.function.range(1, used + 1):
            self.slots[self.homes[row]] = 0
            (self.rows + row * self.panel).store(zeros)


def _emit(shape: Shape, substitutes: bool, job: Tasks, task: Value) -> None:
    (bits, lanes, parts, carries), function = shape, job.function
    element, panel, table = f"i{bits}", shape.panel, _Table(function, job.scratch(), shape)
    texts, text_lengths, patterns, pattern_lengths, distances = (
        job.pointer(name, "i64")
        for name in ("texts", "text_lengths", "patterns", "pattern_lengths", "distances")
    )
    panels, bands = blocks(job["columns"], panel), blocks(job["rows"], job["block"])
    item, column = task // (panels * bands), task % panels * panel
    top = task // panels % bands * job["block"]
    first_text, text_count = item * job["rows"] + top, smaller(job["block"], job["rows"] - top)
    first_pattern, pattern_count = item * job["columns"] + column, smaller(job["columns"] - column, panel)
    zeros = function.filled(function.constant(0, element), lanes, parts)
    masks, sums = function.allocate(element, panel), function.allocate("i64", panel)

    longest = function.variable(1)
    if carries:
        for lane in function.range(0, pattern_count):
            longest.value = larger(longest.value, pattern_lengths[first_pattern + lane])
        for place in function.range(0, text_count * job["text_width"]):
            (table.end + place * panel).store(zeros)

    for start in function.range(0, longest.value, bits):

        def word_of(lane: Value, start: Value = start) -> tuple[Pointer, Value]:
            pattern = first_pattern + smaller(lane, pattern_count - 1)
            count = smaller(pattern_lengths[pattern] - start, bits)
            return patterns + (pattern * job["pattern_width"] + start), select(lane < pattern_count, count, 0)

        used = table.fill(word_of, masks)
        widths = intrinsic("ctpop", masks.load(lanes, parts))
        for text in function.range(0, text_count):
            tokens, length = (
                texts + (first_text + text) * job["text_width"],
                text_lengths[first_text + text],
            )
            up, down = function.variable(~zeros), function.variable(zeros)
            for place in function.range(0, length):
                matches = (table.rows + table.find(tokens[place])[1] * panel).load(lanes, parts)
                waiting = table.end + (text * job["text_width"] + place) * panel
                up.value, down.value, carry = (_myers if substitutes else _subsequence)(
                    matches, up.value, down.value, waiting.load(lanes, parts) if carries else None
                )
                if carries:
                    waiting.store(carry)

            # The distance is the top of the last column, which is the text's length, plus its steps.
            mask, results = (
                masks.load(lanes, parts),
                distances + ((first_text + text) * job["columns"] + column),
            )
            rises = intrinsic("ctpop", up.value & mask)
            falls = intrinsic("ctpop", down.value & mask) if substitutes else widths - rises
            steps = (rises - falls).to("i64")
            for is_whole in function.either(pattern_count.eq(panel) & start.eq(0)):
                if is_whole:
                    results.store(steps + length)
                    continue
                sums.store(steps)
                for lane in function.range(0, pattern_count):
                    results[lane] = sums[lane] + select(start.eq(0), length, results[lane])
        table.clear(used, zeros)


@functools.cache
def _tasks(shape: Shape, substitutes: bool, target: Target) -> Tasks:
    return Tasks(functools.partial(_emit, shape, substitutes), target)


def distances(
    x: Tensor, x_lengths: Tensor, y: Tensor, y_lengths: Tensor, substitutes: bool, target: Target
) -> Tensor:
    """`[B, N, M]` from int64 tokens `[B, N, T]` and `[B, M, U]`, and their lengths `[B, N]` and `[B, M]`."""
    (items, rows, text_width), (_, columns, pattern_width) = x.shape, y.shape
    if columns < min(rows, target.vector_bytes):
        return distances(y, y_lengths, x, x_lengths, substitutes, target).mT.contiguous()
    bits = 64 if columns < FEWEST_LANED else 16 if pattern_width <= 16 else 32
    lanes, parts = (1, 1) if bits == 64 else (8 * target.vector_bytes // bits, 4 if substitutes else 8)
    shape = Shape(bits, lanes, parts, pattern_width > bits)
    block = max(min(TOKENS_PER_TASK // (text_width + 1), rows), 1)
    vectors = shape.entries + block * text_width * shape.carries
    results = allocated(items, rows, columns, dtype=x.dtype)
    tasks = items * math.ceil(rows / block) * math.ceil(columns / shape.panel)
    work = tasks * 16 * parts * block * (text_width + 4) * (1 + pattern_width // bits)
    scratch = 2 * 2**SLOT_BITS + 16 * shape.entries + vectors * shape.panel * bits // 8
    arguments = {
        "texts": x,
        "text_lengths": x_lengths.clamp(0, text_width),
        "patterns": y,
        "pattern_lengths": y_lengths.clamp(0, pattern_width),
        "distances": results,
        "rows": rows,
        "columns": columns,
        "text_width": text_width,
        "pattern_width": pattern_width,
        "block": block,
    }
    _tasks(shape, substitutes, target).run(tasks, work, arguments, scratch=scratch)
    return results
