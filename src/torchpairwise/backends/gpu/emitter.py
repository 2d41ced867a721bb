"""Turns nodes into lines of Triton. Subclasses say where operands lie and how a fold runs over the features.

A value is a scalar or has two dimensions, with length 1 along those that it does not vary over.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...formula.graph import PAIR, Node, Space, apply, frontier, intern, walk
from ..lowering import FORMATS, Format, added
from .source import Source, float_bits

# Sums run over this many terms at most before they join a larger total, which bounds their rounding error.
BLOCK = 128

_LARGER = "tl.maximum({0}, {1}, propagate_nan=tl.PropagateNan.ALL)"
_SMALLER = _LARGER.replace("maximum", "minimum")
_ON_REALS = {
    **{name: f"tl.{name}({{0}})" for name in "abs exp exp2 log sin cos floor".split()},
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "{0} * -1.0",  # Triton's -x is 0 - x, which loses the sign of zero
    "square": "{0} * {0}",
    "fma": "tl.fma({0}, {1}, {2})",
    "div": "{0} / {1}",
    "quick_div": "{0} / {1}",
    "sqrt": "tl.sqrt({0})",
    "fmod": "libdevice.fmod({0}, {1})",  # an exact remainder needs a loop, and compiled % is not exact
    "maximum": _LARGER,
    "larger": _LARGER,
    "minimum": _SMALLER,
    "smaller": _SMALLER,
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "sign_bit": "{0}.to({integer}, bitcast=True) < 0",
    # The product puts four copies of the byte side by side, and the remainder adds up one bit in four.
    "common_bits": "((((({0}.to(tl.uint32) & {1}.to(tl.uint32)) * 0x08040201) >> 3) & 0x11111111) % 15)"
    ".to({real})",
}
# In float32 the plain spellings are approximate.
_ON_SINGLES = _ON_REALS | {"div": "tl.div_rn({0}, {1})", "sqrt": "tl.sqrt_rn({0})"}
# Flushing subnormal numbers makes exp2 one instruction in place of four, but would spoil these.
_FLUSHING = frozenset("log sin cos floor div sqrt fmod".split())
_ON_TRUTHS = {"and": "{0} & {1}", "or": "{0} | {1}", "not": "~{0}"}
TRUTHS = frozenset({"lt", "le", "eq", "ne", "sign_bit", *_ON_TRUTHS})


class Setting(NamedTuple):
    """What all the kernels of a plan share."""

    double: bool
    batch_rank: int
    longest: float  # no feature axis is longer
    messages: tuple[str, ...]  # a failed check sets the flag at its message's place

    @property
    def format(self) -> Format:
        return FORMATS["double" if self.double else "float"]


class Target(NamedTuple):
    """A value to write into the tensor `name`: all along a feature axis, or at one `component` of it."""

    node: Node
    feature: int | None
    name: str
    component: int | None = None

    def place(self, along: str = "") -> list[str]:
        """The index after the pair axes, if there is one."""
        if self.feature is not None:
            return [along]
        return [] if self.component is None else [str(self.component)]


def step_of(fold: Node) -> Callable[[Node, Node], Node]:
    return added if fold.op == "sum" else functools.partial(apply, "maximum")


class Emitter(Source):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting.batch_rank)
        self.setting = setting
        self.real, self.integer = (f"tl.{kind}{64 if setting.double else 32}" for kind in ("float", "int"))
        self.known: dict[Node, str] = {}
        self.position = ""  # the index along the features, inside a loop over them
        self.doubt: tuple[str, str] | None = None  # inside a guard over pairs: its suspects and its fast form

    def shape(self, axes: int) -> list[int]:
        raise NotImplementedError

    def valid(self, axes: int) -> str:
        """Which elements of a value over `axes` belong to real samples or pairs."""
        raise NotImplementedError

    def read(self, index: int, axes: int, place: list[str]) -> str:
        """An operand as it is stored. `place` holds the index along its features, if it has any."""
        raise NotImplementedError

    def offset(self) -> str:
        raise NotImplementedError

    def fold(self, node: Node) -> str:
        raise NotImplementedError

    @contextmanager
    def scope(self, header: str) -> Iterator[None]:
        """A loop or a branch. What it computes is forgotten after it."""
        outer, self.known = (self.known, self.position, self.doubt), dict(self.known)
        with self.indented(header):
            yield
        self.known, self.position, self.doubt = outer

    def filled(self, axes: int, value: float, dtype: str | None = None) -> str:
        return self.let(f"tl.full({self.shape(axes)}, {_spelled(value)}, {dtype or self.real})")

    def spanning(self, value: str, axes: int = PAIR) -> str:
        return self.let(f"tl.broadcast_to({value}, {self.shape(axes)})")

    @staticmethod
    def any(truths: str) -> str:
        return f"tl.max(tl.max(({truths}).to(tl.int32), 1), 0) > 0"

    def value(self, node: Node) -> str:
        name = self._emit(node)
        return f"{name}.to({self.real})" if node.op in TRUTHS else name

    def truth(self, node: Node) -> str:
        name = self._emit(node)
        return name if node.op in TRUTHS else f"({name} != 0)"

    def before_features(self, nodes: Sequence[Node]) -> None:
        """Emit what a loop over the features of `nodes` needs only once."""
        for node in frontier(nodes, lambda node: node.feature is None):
            self._emit(node)

    def step(self, fold: Node, total: str) -> str:
        """`total` with the term at the current position folded in."""
        running = intern("total", (), total, Space(fold.axes))
        self.known[running] = total
        return self.value(step_of(fold)(running, fold.args[0]))

    def _emit(self, root: Node) -> str:
        for node in walk([root], lambda node: node in self.known or node.op in ("sum", "max", "guarded")):
            if node not in self.known:
                self.known[node] = self.let(self._expression(node))
        return self.known[root]

    def _expression(self, node: Node) -> str:
        args, real = node.args, self.real
        match node.op:
            case "constant" if node.attribute == "-0.0":
                return f"tl.full([], {float_bits(-0.0)}, tl.int64).to(tl.float64, bitcast=True).to({real})"
            case "constant":
                return f"tl.full([], {_spelled(float(node.attribute))}, {real})"
            case "number":
                return f"{self.number(node.attribute)}.to({real})"
            case "size":
                return f"tl.cast({self.size(f'features{node.attribute}')}, {real})"
            case "position":
                return f"{self.position}.to({real})"
            case "offset":
                return self.offset()
            case "operand":
                place = [] if node.feature is None else [self.position]
                return f"{self.read(node.attribute, node.axes, place)}.to({real})"
            case "component":
                index, component = node.attribute
                return f"{self.read(index, node.axes, [f'tl.cast({component}, tl.int64)'])}.to({real})"
            case "where":
                return f"tl.where({self.truth(args[0])}, {self.value(args[1])}, {self.value(args[2])})"
            case "sum" | "max":
                return self.fold(node)
            case "guarded":
                return self._guarded(node)
            case "require":
                self.flag(node.attribute, f"~{self.truth(args[1])} & {self.valid(node.axes)}")
                return self.value(args[0])
        if node.op in _ON_TRUTHS:
            return _ON_TRUTHS[node.op].format(*map(self.truth, args))
        self.keeps_subnormals |= node.op in _FLUSHING
        spelling = (_ON_REALS if self.setting.double else _ON_SINGLES)[node.op]
        return spelling.format(*map(self.value, args), real=real, integer=self.integer)

    def flag(self, message: str, failed: str) -> None:
        """Only the message's place enters the source: its text is the user's."""
        failed, place = self.let(failed), self.setting.messages.index(message)
        self.line(
            f"tl.store({self.pointer('flags')} + tl.full({failed}.shape, {place}, tl.int32), 1, {failed})"
        )

    def _guarded(self, node: Node) -> str:
        """A tile with a suspect computes the exact form whole. Other pairs keep the fast form's bits."""
        fast, suspect, exact = node.args
        result = self.spanning(self.value(fast), node.axes)
        wanted = self.doubt[0] if self.doubt and node.axes == PAIR else self.valid(node.axes)
        doubted = self.let(f"{self.truth(suspect)} & {wanted}")
        with self.scope(f"if {self.any(doubted)}"):
            self.doubt = (doubted, result) if node.axes == PAIR else self.doubt
            self.line(f"{result} = tl.where({doubted}, {self.value(exact)}, {result})")
        return result


def _spelled(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def start_of(fold: Node) -> float:
    return 0 if fold.op == "sum" else -math.inf
