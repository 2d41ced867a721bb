"""A search that walks a tree of boxes over the columns, and skips each box that no lane has a use for.

`pruning` prepares the operands. Node 1 is the root, the children of node n are 2n and 2n + 1, and each leaf
has LEAF columns. A box holds the lowest value of each component of the columns, then the highest negated.
"""

from __future__ import annotations

from ...formula.graph import COLUMN, PAIR, Node, Space, constant, intern, operand
from ...formula.intervals import Interval, enclose, possible
from .frame import ORDER, Frame, Kernel
from .grid import Consumer, Grid
from .selecting import Selecting
from .tile import Tile
from .values import Value, blocks, intrinsic, larger, power_of_two, select, smaller

LEAF = 16
# The operands after the two orders: each node's box, and its lowest original index.
BOXES, LOWEST = 2, 3
DEEPEST = 64
# Panels differ in their work, so tasks are many and small.
TASK_PANELS = 16


def box_ends(kernel: Kernel) -> dict[Node, Interval]:
    """For each component of the columns, the nodes that stand for its range in a box."""
    lengths, leaves = dict(kernel.variant.short), []
    for index, space in enumerate(kernel.program.operands):
        if space.axes == COLUMN and index != ORDER[COLUMN]:
            leaves += (
                [operand(index, space)]
                if space.feature is None
                else [
                    intern("component", (), (index, c), Space(COLUMN)) for c in range(lengths[space.feature])
                ]
            )
    ends = [intern("end", (), place, Space(PAIR)) for place in range(2 * len(leaves))]
    return {leaf: Interval(ends[place], ends[len(leaves) + place]) for place, leaf in enumerate(leaves)}


class Tree(Grid):
    def __init__(self, kernel: Kernel, consumer: Consumer, eligible: Node, filtered: Node | None) -> None:
        """`filtered` is what the bounds of a selection apply to."""
        self._ends = box_ends(kernel)
        self._possible = possible(eligible, self._ends)
        self._low = constant(0) if filtered is None else enclose(filtered, self._ends).low
        super().__init__(kernel, consumer, constant(1), [self._possible, self._low])
        self._walk = self._emit_walk()

    def _box(self, tile: Tile, node: Value) -> tuple[Value, Value]:
        """Whether any lane may have an eligible pair in the node's box, and each one's lowest entry."""
        frame, count = tile.frame, len(self._ends)
        box = frame.operand(BOXES) + node * (2 * count)
        for place, (low, high) in enumerate(self._ends.values()):
            tile.given |= {low: box[place], high: -box[count + place]}
        evaluate = tile.evaluator(0, 0)
        lanes = tile.filled(evaluate.truth(self._possible)).bitmask() & tile.real_lanes()
        return lanes.ne(0) & (frame.operand(LOWEST)[node] < frame["columns"]), tile.filled(
            evaluate(self._low)
        )

    def _emit_walk(self) -> Frame:
        """Depth first, and into the nearer child first. The routine counts the leaves that it met."""
        (level,) = self.levels
        tile, panel = Tile(self, level.sides), self.kernel.panel
        frame, function = tile.frame, tile.function
        nodes, lows = (
            function.allocate("i64", DEEPEST + 1),
            function.allocate(self.kernel.real, (DEEPEST + 1) * panel),
        )
        nodes[0] = 1
        lows.store(tile.filled(-float("inf")))
        top, visited = function.variable(1), function.variable(0)
        with function.repeat(lambda: top.value > 0):
            top.value -= 1
            node = nodes[top.value]
            lowest, is_useful = frame.operand(LOWEST)[node], function.constant(1, "i1")
            if isinstance(self.consumer, Selecting):
                bounds = self.consumer.bounds(tile, self._state(frame, tile.panel), lowest)
                is_useful = (
                    (~(tile.load(lows + top.value * panel) > bounds)).bitmask() & tile.real_lanes()
                ).ne(0)
            with function.when(is_useful):
                for is_leaf in function.either(node >= frame["leaves"]):
                    if is_leaf:
                        first = (node - frame["leaves"]) * LEAF
                        count = smaller(frame["columns"] - first, LEAF)
                        frame["lowest index"] = lowest
                        level.sides.stream.fill(frame, first, first + count - 1, count)
                        frame.call(level.routine, tile.panel, tile.first_lane, tile.lanes, first, count)
                        visited.value += 1
                        continue
                    (left_lives, left), (right_lives, right) = (self._box(tile, 2 * node + n) for n in (0, 1))
                    votes = [intrinsic("ctpop", (a < b).bitmask()) for a, b in ((left, right), (right, left))]
                    right_first = votes[1] > votes[0]
                    for is_right in (~right_first, right_first):
                        nodes[top.value] = 2 * node + is_right.to("i64")
                        (lows + top.value * panel).store(select(is_right, right, left))
                        top.value += select(is_right, right_lives, left_lives).to("i64")
        function.returns(visited.value)
        return frame

    def divide(self, frame: Frame) -> None:
        super().divide(frame)
        frame["splits"], frame["groups"] = 1, blocks(frame["all panels"], TASK_PANELS)
        frame["panels"] = TASK_PANELS
        frame["task state"] = frame["panels"] * frame["panel state"]
        frame["leaves"] = power_of_two(larger(blocks(frame["columns"], LEAF), 1))

    def begin(self, frame: Frame) -> Value:
        super().begin(frame)
        return frame["task panels"]

    def step(self, frame: Frame, step: Value) -> Value:
        first_lane = frame["first lane"] + step * self.kernel.panel
        lanes = smaller(frame["rows"] - first_lane, self.kernel.panel)
        return (frame.call(self._walk, step, first_lane, lanes, 0, 0) + 1) * (4 * LEAF * self.kernel.panel)
