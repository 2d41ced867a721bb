"""What the routines of one plan share: the variant being compiled, and each worker's slots and buffers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from ...formula.graph import COLUMN, ROW
from ...formula.program import Program
from ..lowering import FORMATS
from .builder import Function, Module
from .target import Target
from .values import Operand, Pointer, Value, blocks

CACHE_LINE = 64

# How each dtype lies in memory.
ELEMENTS = {
    torch.float64: "double",
    torch.float32: "float",
    torch.float16: "i16",
    torch.bfloat16: "i16",
    torch.bool: "i8",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.uint16: "i16",
    torch.int32: "i32",
    torch.uint32: "i32",
    torch.int64: "i64",
    torch.uint64: "i64",
}

LENGTH = {ROW: "rows", COLUMN: "columns"}
# The operands of a pruned search that hold each sample's original index.
ORDER = {ROW: 0, COLUMN: 1}


@dataclass(frozen=True)
class Variant:
    """All that a plan is specialised on besides its program."""

    target: Target
    dtype: torch.dtype  # of the arithmetic and the results
    storage: tuple[torch.dtype, ...]  # of each operand
    short: tuple[tuple[int, int], ...] = ()  # the feature axes to unroll, with their lengths
    bold: bool = False  # enough samples and features to repay the shortcuts
    lengthy: bool = False  # a search with so many features that their sums are nearly all of its work
    coarse: bool = False  # a search with enough samples and features to repay a filter on bytes
    dot_form: bool = False
    deep: bool = False  # so many features that partial sums meet in float64
    narrow: bool = False  # so few samples in the lanes that a panel is one vector
    few: int = 0  # ROW or COLUMN, if that side has too few samples to repay packing the other
    brief: bool = False  # a selection from so few columns that it may sort them all
    long: bool = False  # too many samples for a 32-bit index
    pruned: bool = False  # the samples are in spatial order, and the first operands describe their tree

    @property
    def split_sums(self) -> tuple[str, ...]:
        """The sums of differences that bold tiles split."""
        return ("abs", "square") if self.dot_form else ("abs",)


class Buffer(NamedTuple):
    """Scratch memory of one worker."""

    slot: str
    element: str
    length: Callable[[Frame], Operand]


class Kernel:
    """One plan, while it is emitted."""

    def __init__(self, program: Program, variant: Variant) -> None:
        self.program, self.variant = program, variant
        self.module = Module(variant.target)
        self.real = ELEMENTS[variant.dtype]
        self.format = FORMATS[self.real]
        self.width = variant.target.vector_bytes // variant.dtype.itemsize
        # With every feature unrolled there is no register tile, and more vectors hide more latency.
        self.is_unrolled = len(variant.short) == program.feature_count
        self.parts = 1 if variant.narrow else 4 if self.is_unrolled else variant.target.registers // 8
        self.panel = self.width * self.parts
        self.slots: dict[str, int] = {}
        self.buffers: list[Buffer] = []
        self.messages: list[str] = []
        # Emits a routine the first time that it is asked for.
        self.shared: Callable[[Callable[[Kernel], Frame]], Frame] = functools.cache(lambda emit: emit(self))

    def routine(self, name: str, *arguments: str, result: str = "void") -> Frame:
        """A function whose first argument is the worker's frame."""
        function = self.module.function(name, ("ptr", *arguments), result)
        return Frame(self, function, function.arguments[0])

    def reserve(self, element: str, count: int | Callable[[Frame], Operand]) -> Buffer:
        counter = count if callable(count) else lambda _: count
        self.buffers.append(Buffer(f"buffer {len(self.buffers)}", element, counter))
        return self.buffers[-1]

    def reserve_rows(self, feature: int | None, count: int | str) -> Buffer:
        """Room for the features of `count` samples, or of as many as the slot of that name says."""
        return self.reserve(
            self.real,
            lambda frame: frame.pitch(feature) * (frame[count] if isinstance(count, str) else count),
        )


class Frame:
    """A routine's view of its worker's named 64-bit slots, which the worker's buffers follow in memory.

    `frame[name]` and `pointer` load once, at the top of the routine. A routine that needs a slot which its
    callees change reads it through `slot`.
    """

    def __init__(self, kernel: Kernel, function: Function, address: Value) -> None:
        self.kernel, self.function, self.address = kernel, function, address
        self.arguments = function.arguments[1:]
        self._loaded: dict[str, Value] = {}

    def slot(self, name: str, element: str = "i64") -> Pointer:
        return Pointer(self.address, element) + self.kernel.slots.setdefault(name, len(self.kernel.slots))

    def _load(self, name: str, element: str) -> Value:
        if name not in self._loaded:
            with self.function.at_entry():
                self._loaded[name] = self.slot(name, element).load()
        return self._loaded[name]

    def __getitem__(self, name: str) -> Value:
        return self._load(name, "i64")

    def __setitem__(self, name: str, value: Operand | Pointer) -> None:
        if isinstance(value, Pointer):
            value = value.address
        elif not isinstance(value, Value):
            value = self.function.constant(value)
        self.slot(name, value.type.element).store(value)
        self._loaded[name] = value

    def pointer(self, name: str, element: str) -> Pointer:
        return Pointer(self._load(name, "ptr"), element)

    def buffer(self, buffer: Buffer) -> Pointer:
        return self.pointer(buffer.slot, buffer.element)

    def call(self, routine: Frame, *operands: Operand | Pointer) -> Value:
        return self.function.call(routine.function, self.address, *operands)

    def fail(self, message: str) -> None:
        """Have the run end in this error. The work goes on until then."""
        messages = self.kernel.messages
        if message not in messages:
            messages.append(message)
        self.pointer("error", "i64")[0] = -1 - messages.index(message)

    def features(self, feature: int | None) -> Operand:
        return 1 if feature is None else self[f"features {feature}"]

    def all_features(self) -> Value:
        lengths = (self[f"features {feature}"] for feature in range(self.kernel.program.feature_count))
        return sum(lengths, self.function.constant(0))

    def pitch(self, feature: int | None) -> Operand:
        """The distance between stored samples. An odd number of vectors spreads them over the cache's sets,
        and the slack lets a register tile overrun the last feature."""
        if feature is None:
            return 1
        return (blocks(self[f"features {feature}"] + 8, self.kernel.width) | 1) * self.kernel.width

    def operand(self, index: int) -> Pointer:
        """The current batch item of an operand."""
        return self.pointer(f"operand {index}", ELEMENTS[self.kernel.variant.storage[index]])

    def original(self, axis: int, place: Value) -> Value:
        """The index that the caller knows a row or column by."""
        return self.operand(ORDER[axis])[place] if self.kernel.variant.pruned else place

    def result(self, index: int, element: str, item_size: Operand) -> Pointer:
        """The current batch item of a result. Results are contiguous."""
        address = self.pointer("data", "ptr")[len(self.kernel.program.operands) + index]
        return Pointer(address, element) + self["item"] * item_size

    def read(
        self, index: int, address: Pointer, lanes: int = 1, parts: int = 1, mask: Value | None = None
    ) -> Value:
        """Load from an operand and convert to the arithmetic's type."""
        dtype, value = self.kernel.variant.storage[index], address.load(lanes, parts, mask)
        if dtype == torch.bfloat16:
            value = (value.to("i32", signed=False) << 16).view("float")
        elif dtype == torch.float16:
            value = _widen_half(value)
        return value.to(self.kernel.real, signed=dtype.is_signed)


def _widen_half(bits: Value) -> Value:
    target = bits.function.module.target
    if target.has("f16c") or not target.is_x86:
        return bits.view("half").to("float")
    # Without the instruction LLVM would call its runtime library, which need not be in the process.
    wide = bits.to("i32")
    magnitude = ((wide & 0x7FFF) << 13).view("float") * 2.0**112
    special = (magnitude >= 65536).to("i32") * 0x7F800000
    return (magnitude.as_integer() | special | (wide & -(2**31))).view("float")


def condensed_start(frame: Frame, row: Value) -> Value:
    """Where `row` would have its column 0 among the condensed pairs."""
    return ((row * (2 * frame["rows"] - row - 3)) >> 1) - 1
