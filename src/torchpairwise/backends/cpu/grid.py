"""Every row against every column.

One side lies in the lanes: the columns when entries are stored, and otherwise the side that the result keeps,
so that nothing is ever reduced across lanes. A task packs a few panels of that side and streams its share of
the other side past them, a block at each step. All that it prepares is its own, so there are no phases.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ...formula.graph import COLUMN, PAIR, ROW, Node, Space, intern, offset, walk
from ...formula.intervals import Interval, about_offset, possible
from ..splitting import BOLD
from .builder import Variable
from .frame import LENGTH, Buffer, Frame, Kernel
from .pointwise import Pointwise
from .sides import Panels, Samples, Sides, Uniforms
from .tile import DONE, GAVE_UP, Tile, needed_in_tiles
from .values import Operand, Pointer, Value, blocks, intrinsic, larger, select, share, smaller

# A task's panels should stay in its share of the last cache. More of them repay the streamed samples' cost.
PANEL_BYTES = 2_000_000
MOST_PANELS = 64
# A panel tries bold tiles again at every multiple of this many blocks. Shares start at such blocks, so that
# the division of the work does not decide which tiles are bold.
CAUTION = 8
# By boldness. Only searches have a third level, and their results never depend on which one ran.
LONGEST_PAUSES = (0, CAUTION - 1, 255)
UNPACKED = -1

_OFFSETS = Interval(*(intern("end", (), side, Space(PAIR)) for side in ("low", "high")))


class Consumer(Protocol):
    """What becomes of the entries. It keeps some state for each panel."""

    height: int  # streamed samples per tile, a multiple of every register tile and vector width
    scrambled: bool  # whether to visit the streamed blocks out of order

    @property
    def roots(self) -> Sequence[Node]:
        """What it evaluates in tiles."""

    def bolder(self, kernel: Kernel, streamed: int) -> Consumer | None:
        """A consumer with the same state that takes shortcuts, and gives up on tiles where they fail."""

    def state_bytes(self, frame: Frame) -> Operand: ...

    def splits(self, frame: Frame, panels: Value, groups: Value, blocks: Value) -> Value:
        """Into how many shares to cut the streamed `blocks`, given the whole batch's panels and groups."""

    def start(self, frame: Frame, state: Pointer) -> None: ...

    def consume(self, tile: Tile, state: Pointer) -> None: ...

    def merge(self, frame: Frame, state: Pointer, later: Pointer) -> None: ...

    def finish(self, frame: Frame, state: Pointer, first_lane: Value, lanes: Value) -> None: ...


class Level(NamedTuple):
    """One way to compute a tile. After a failure, a panel skips the turns that share a bit with its pause."""

    routine: Frame
    sides: Sides
    pauses: Buffer
    longest_pause: int


def laned_axis(keep: int) -> int:
    return ROW if keep == ROW else COLUMN


class Grid:
    def __init__(
        self, kernel: Kernel, consumer: Consumer, gate: Node, also_needed: Sequence[Node] = ()
    ) -> None:
        """Tiles are skipped where their offsets rule out `gate`."""
        self.kernel, self.consumer, self.height = kernel, consumer, consumer.height
        self._may_matter = possible(about_offset([gate]), {offset(): _OFFSETS})
        self.laned = laned_axis(kernel.program.keep)
        self.streamed = PAIR - self.laned
        self._triangle = kernel.program.pairs != "grid"
        consumers = [consumer]
        for _ in range(kernel.variant.bold + kernel.variant.coarse):
            consumers += filter(None, [consumers[-1].bolder(kernel, self.streamed)])
        hoisted = [needed_in_tiles([*each.roots, *also_needed], kernel) for each in consumers]
        # A search or a dot form may compute many pairs alone, which should not transform their samples again.
        is_guarded = kernel.variant.dot_form and any(n.attribute == BOLD for n in walk(consumers[-1].roots))
        has_lone_pairs = len(consumers) > 1 and (is_guarded or not kernel.program.is_differentiable)
        vectors = [
            n
            for n in hoisted[0]
            if has_lone_pairs and n.feature is not None and n.op not in ("operand", "words")
        ]
        for nodes in hoisted[1:]:
            nodes += [n for n in vectors if n.axes == self.streamed and n not in nodes]
        self.uniforms = Uniforms(kernel, [node for nodes in hoisted for node in nodes])
        vectors = [n for n in vectors if n.axes == self.laned]
        self.transformed = Samples(
            kernel,
            self.laned,
            vectors,
            MOST_PANELS * kernel.panel,
            self.uniforms.stored,
            "task lanes",
            rarely=True,
        )
        # The boldest comes first.
        self.levels = [
            self._emit_level(n, consumers[n], hoisted[n], rarely=n == 0 and len(consumers) > 1)
            for n in reversed(range(len(consumers)))
        ]

    def _emit_level(self, boldness: int, consumer: Consumer, hoisted: list[Node], rarely: bool) -> Level:
        kernel, stored = self.kernel, self.uniforms.stored
        laned, streamed = ([n for n in hoisted if n.axes == axis] for axis in (self.laned, self.streamed))
        sides = Sides(
            Panels(kernel, self.laned, laned, stored, rarely),
            Samples(kernel, self.streamed, streamed, self.height, stored, rarely=rarely),
        )
        tile = Tile(self, sides, boldness, consumer.roots)
        consumer.consume(tile, self._state(tile.frame, tile.panel))
        return Level(tile.frame, sides, kernel.reserve("i64", MOST_PANELS), LONGEST_PAUSES[boldness])

    def _is_live(self, frame: Frame, first_lane: Value, lanes: Value, first: Value, count: Value) -> Value:
        ends = first - (first_lane + lanes - 1), first + count - 1 - first_lane
        low, high = ends if self.laned == ROW else (-ends[1], -ends[0])
        known = {node: end.to(self.kernel.real) for node, end in zip(_OFFSETS, (low, high), strict=True)}
        live = Pointwise(frame, {}, self.uniforms.stored, known).scalar.truth(self._may_matter)
        return live & (high >= 0) if self._triangle else live

    def _state(self, frame: Frame, panel: Value) -> Pointer:
        return frame.pointer("state", "i8") + panel * frame["panel state"]

    def divide(self, frame: Frame) -> None:
        kernel, consumer = self.kernel, self.consumer
        items = larger(frame["items"], 1)
        frame["all panels"] = panels = blocks(frame[LENGTH[self.laned]], kernel.panel)
        frame["all blocks"] = blocks(frame[LENGTH[self.streamed]], self.height)
        frame["panel state"] = blocks(frame.function.constant(0) + consumer.state_bytes(frame), 64) * 64
        values = sum(frame.features(node.feature) for node in self.levels[0].sides.panels.nodes)
        panel_bytes = frame["panel state"] + (values + 1) * (kernel.panel * kernel.variant.dtype.itemsize)
        groups = blocks(panels, smaller(larger(PANEL_BYTES // panel_bytes, 4), MOST_PANELS))
        frame["splits"] = splits = larger(
            consumer.splits(frame, larger(panels * items, 1), larger(groups * items, 1), frame["all blocks"]),
            1,
        )
        # Equal tasks finish together only if every thread gets as many.
        multiple = blocks(frame["threads"], items * splits)
        frame["groups"] = groups = smaller(blocks(groups, multiple) * multiple, panels)
        frame["panels"] = blocks(panels, larger(groups, 1))
        frame["task lanes"] = frame["panels"] * kernel.panel
        frame["task state"] = frame["panels"] * frame["panel state"]
        frame["pairs per item"] = frame["rows"] * frame["columns"]

    def _each_panel(self, frame: Frame) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over the task's panels, with the first sample and the number of samples of each."""
        size = self.kernel.panel
        for panel in frame.function.range(0, frame["task panels"]):
            first = frame["first lane"] + panel * size
            yield panel, first, smaller(frame[LENGTH[self.laned]] - first, size)

    def begin(self, frame: Frame) -> Value:
        first, end = share(frame["all panels"], frame["group"], frame["groups"])
        frame["first lane"], frame["task panels"] = first * self.kernel.panel, end - first
        low, high = share(frame["all blocks"], frame["split"], frame["splits"])
        if len(self.levels) > 1:
            low, high = (
                smaller(blocks(bound, CAUTION) * CAUTION, frame["all blocks"]) for bound in (low, high)
            )
        if self._triangle and self.laned == COLUMN:
            high = smaller(high, blocks(end * self.kernel.panel, self.height))
        elif self._triangle:
            low = larger(low, frame["first lane"] // self.height)
        count = larger(high - low, 0)
        if self.kernel.program.pairs == "condensed":
            count *= (frame["pairs"] > 0).to("i64")
        frame["first block"], frame["task blocks"] = low, count
        for panel, _, _ in self._each_panel(frame):
            self.consumer.start(frame, self._state(frame, panel))
            for level in self.levels:
                frame.buffer(level.pauses)[panel] = UNPACKED
        with frame.function.when(count > 0):
            self.uniforms.fill(frame)
            if self.transformed.nodes:
                last = smaller(end * self.kernel.panel, frame[LENGTH[self.laned]]) - 1
                self.transformed.fill(frame, frame["first lane"], last, last + 1 - frame["first lane"])
            for panel, first_lane, lanes in self._each_panel(frame):
                self.levels[0].sides.panels.fill(frame, panel, first_lane, first_lane + lanes - 1)
                frame.buffer(self.levels[0].pauses)[panel] = 0
        if not self.consumer.scrambled:
            return count
        frame["block bits"] = bits = 64 - intrinsic("ctlz", larger(count, 2) - 1, flags="i1 true")
        return frame.function.constant(1) << bits

    def step(self, frame: Frame, step: Value) -> Value:
        function, block = frame.function, step
        if self.consumer.scrambled:
            bits = frame["block bits"]
            block = (intrinsic("bitreverse", step) >> (64 - bits)) & ((function.constant(1) << bits) - 1)
        first = (frame["first block"] + block) * self.height
        count = smaller(frame[LENGTH[self.streamed]] - first, self.height)
        task_lanes = frame["first lane"], frame["task panels"] * self.kernel.panel
        with function.when((block < frame["task blocks"]) & self._is_live(frame, *task_lanes, first, count)):
            filled = [function.variable(function.constant(0, "i1")) for _ in self.levels]
            turn = frame["first block"] + step
            for panel, first_lane, lanes in self._each_panel(frame):
                with function.when(self._is_live(frame, first_lane, lanes, first, count)):
                    self._run_tile(frame, turn, filled, panel, first_lane, lanes, first, count)
        return frame["task panels"] * (self.kernel.panel * self.height)

    def _run_tile(
        self, frame: Frame, turn: Value, filled: list[Variable], panel: Value, *place: Value
    ) -> None:
        """Try each level in turn. A level's samples are only prepared once it needs them."""
        function, (first_lane, lanes, first, count) = frame.function, place
        # A register tile has up to 8 rows, a number that divides 24.
        ending, padded = function.variable(GAVE_UP), smaller(blocks(count, 24) * 24, count + 7)
        is_cut = self._triangle and self.laned == COLUMN
        needed = smaller(count, first_lane + lanes - first) if is_cut else count
        for level, is_filled in zip(self.levels, filled, strict=True):
            pauses = frame.buffer(level.pauses)
            frame["pause"] = pause = larger(pauses[panel], 0)
            with function.when(ending.value.eq(GAVE_UP) & (turn & pause).eq(0)):
                with function.when(pauses[panel].eq(UNPACKED)):
                    level.sides.panels.fill(frame, panel, first_lane, first_lane + lanes - 1)
                with function.when(~is_filled.value):
                    level.sides.stream.fill(frame, first, first + count - 1, padded)
                    is_filled.value = function.constant(1, "i1")
                ending.value = frame.call(level.routine, panel, first_lane, lanes, first, needed)
                longer = (2 * pause + 1 | CAUTION - 1) & level.longest_pause
                pauses[panel] = select(ending.value.eq(DONE), 0, longer)

    def finish(self, frame: Frame) -> None:
        for panel, first_lane, lanes in self._each_panel(frame):
            state = self._state(frame, panel)
            for split in frame.function.range(1, frame["splits"]):
                self.consumer.merge(frame, state, state + split * frame["task state"])
            self.consumer.finish(frame, state, first_lane, lanes)
