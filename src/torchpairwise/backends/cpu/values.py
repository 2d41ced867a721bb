"""Typed LLVM values and pointers with Python's operators."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .builder import Function

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "half": 16, "float": 32, "double": 64, "ptr": 64}


class Type(NamedTuple):
    element: str
    lanes: int = 1  # 1 is a scalar

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_real(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def bits(self) -> int:
        return BITS[self.element]

    @property
    def suffix(self) -> str:
        """The name of this type within the name of an intrinsic."""
        return ("" if self.lanes == 1 else f"v{self.lanes}") + ("f" if self.is_real else "i") + str(self.bits)

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)

    def literal(self, number: float | Sequence[float]) -> str:
        if isinstance(number, Sequence):
            return "<" + ", ".join(f"{self.element} {Type(self.element).literal(n)}" for n in number) + ">"
        if self.lanes > 1:
            return f"splat ({self.element} {Type(self.element).literal(number)})"
        if not self.is_real:
            return str(int(number))
        if self.element == "float":
            too_large = abs(number) >= 2.0**128 - 2.0**103
            number = number * float("inf") if too_large else struct.unpack("f", struct.pack("f", number))[0]
        return "0x" + struct.pack(">d", number).hex()


def _arithmetic(integer: str, real: str = "", reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        a, b = unify(other, self) if reflected else unify(self, other)
        name = real if a.type.is_real else integer
        return a.function.each(a.type, lambda x, y: f"{name} {a.type} {x}, {y}", a, b)

    return method


def _comparison(integer: str, real: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        a, b = unify(self, other)
        name = f"fcmp {real}" if a.type.is_real else f"icmp {integer}"
        return a.function.each(a.type.of("i1"), lambda x, y: f"{name} {a.type} {x}, {y}", a, b)

    return method


class Value:
    """A scalar, a vector, or several vectors side by side (`parts`), whose instructions interleave.

    Scalars and Python numbers broadcast. Integers are signed. No operation assumes that NaN is absent.
    """

    __slots__ = ("function", "parts", "type")

    def __init__(self, function: Function, type: Type, *parts: str) -> None:
        self.function, self.type, self.parts = function, type, parts

    def __str__(self) -> str:
        (part,) = self.parts
        return f"{self.type} {part}"

    def __bool__(self) -> bool:
        raise TypeError("an emitted value is not known while emitting; use Function.when")

    __add__, __radd__ = _arithmetic("add", "fadd"), _arithmetic("add", "fadd", True)
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", True)
    __mul__, __rmul__ = _arithmetic("mul", "fmul"), _arithmetic("mul", "fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", True)
    __floordiv__, __rfloordiv__ = _arithmetic("udiv"), _arithmetic("udiv", reflected=True)
    __mod__ = _arithmetic("urem", "frem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    shifted_down = _arithmetic("lshr")  # unsigned
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    eq, ne = _comparison("eq", "oeq"), _comparison("ne", "une")
    differs = _comparison("ne", "one")  # false for NaN
    below = _comparison("ult", "ult")  # unsigned

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if not self.type.is_real:
            return 0 - self
        return self.function.each(self.type, lambda x: f"fneg {self.type} {x}", self)

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    def like(self, number: float) -> Value:
        return Value(self.function, self.type, self.type.literal(number))

    def is_null(self) -> Value:
        return self.function.instruction(Type("i1"), f"icmp eq {self}, null")

    def split(self) -> list[Value]:
        return [Value(self.function, self.type, part) for part in self.parts]

    def to(self, element: str, signed: bool = True) -> Value:
        """Convert the number. A truth value converts to 0 or 1, and anything nonzero to true."""
        source, result = self.type, self.type.of(element)
        if source == result:
            return self
        if element == "i1":
            return self.ne(0)
        signed = signed and source.element != "i1"
        if source.element == "i1" and result.is_real:
            return select(self, self.function.constant(1, element), 0)
        if source.is_real and result.is_real:
            name = "fpext" if result.bits > source.bits else "fptrunc"
        elif source.is_real or result.is_real:
            name = "fptosi" if source.is_real else "sitofp" if signed else "uitofp"
        else:
            name = "trunc" if result.bits < source.bits else "sext" if signed else "zext"
        return self.function.each(result, lambda x: f"{name} {source} {x} to {result}", self)

    def view(self, element: str) -> Value:
        """The same bits as another type."""
        result = self.type.of(element)
        return self.function.each(result, lambda x: f"bitcast {self.type} {x} to {result}", self)

    def as_integer(self) -> Value:
        return self.view(f"i{self.type.bits}")

    def broadcast(self, lanes: int) -> Value:
        if self.type.lanes == lanes:
            return self
        wide = Type(self.type.element, lanes)
        first = self.function.instruction(wide, f"insertelement {wide} poison, {self}, i32 0")
        return first.shuffle(first, [0] * lanes)

    def shuffle(self, other: Value, order: Sequence[int]) -> Value:
        """Lanes of this vector, then of `other`. A single lane is a scalar."""
        if len(order) == 1:
            text = f"extractelement {self}, i32 {order[0]}"
            return self if self.type.lanes == 1 else self.function.instruction(Type(self.type.element), text)
        indices = Type("i32", len(order))
        text = f"shufflevector {self}, {other}, {indices} {indices.literal(order)}"
        return self.function.instruction(Type(self.type.element, len(order)), text)

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine the lanes of one vector in a fixed tree."""
        return reduced([self], combine)[0]

    def bitmask(self) -> Value:
        """The lanes of a truth value as the bits of an i64."""
        word = Type(f"i{self.type.lanes}")
        bits = self.function.constant(0)
        for place, part in enumerate(self.split()):
            packed = self.function.instruction(word, f"bitcast {part} to {word}")
            bits |= self.function.instruction(Type("i64"), f"zext {packed} to i64") << place * self.type.lanes
        return bits


Operand = Value | float


def unify(*operands: Operand) -> list[Value]:
    """Bring numbers and scalars to the type of the widest value."""
    widest = max((x for x in operands if isinstance(x, Value)), key=lambda value: value.type.lanes)
    values = [x.broadcast(widest.type.lanes) if isinstance(x, Value) else widest.like(x) for x in operands]
    if any(value.type != widest.type for value in values):
        raise TypeError(f"mixed types: {[str(value.type) for value in values]}")
    return values


def reduced(vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> list[Value]:
    """Each vector's halves are combined until one lane is left. A power of two of them share the shuffles."""
    type = vectors[0].type
    # Beside each vector, whose remainders it holds.
    held, size = [(vector, [owner]) for owner, vector in enumerate(vectors)], type.lanes
    while size := size // 2:
        pairs, held = [held[n : n + 2] for n in range(0, len(held), 2)], []
        for pair in pairs:
            first, last = pair[0][0], pair[-1][0]
            # Shuffles are fast if they keep each lane within its 16 bytes.
            places = sorted(
                (2 * size * n * type.bits // 128, 2 * size * n + side * first.type.lanes, owner)
                for side, (_, owners) in enumerate(pair)
                for n, owner in enumerate(owners)
            )
            halves = [[start + half + n for _, start, _ in places for n in range(size)] for half in (0, size)]
            held.append((combine(*(first.shuffle(last, order) for order in halves)), [p[2] for p in places]))
    found = {owner: vector.shuffle(vector, [n]) for vector, owners in held for n, owner in enumerate(owners)}
    return [found[owner] for owner in range(len(vectors))]


def joined(vectors: Sequence[Value]) -> Value:
    """Vectors of one type, end to end."""
    function, type = vectors[0].function, vectors[0].type
    long = Type(type.element, type.lanes * len(vectors))
    result = Value(function, long, "poison")
    for place, vector in enumerate(vectors):
        arguments = [str(result), str(vector), f"i64 {place * type.lanes}"]
        name = f"llvm.vector.insert.{long.suffix}.{type.suffix}"
        result = function.instruction(long, function.calling(long, name, arguments))
    return result


def intrinsic(name: str, *operands: Operand, flags: str = "") -> Value:
    """An overloaded LLVM intrinsic whose arguments and result have one type."""
    values = unify(*operands)
    type, function = values[0].type, values[0].function
    return function.each(
        type,
        lambda *parts: function.calling(
            type, f"llvm.{name}.{type.suffix}", [f"{type} {part}" for part in parts] + [flags] * bool(flags)
        ),
        *values,
    )


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    if not isinstance(chosen, Value) and not isinstance(otherwise, Value):
        chosen = condition.function.constant(chosen)
    a, b = unify(chosen, otherwise)
    if condition.type.lanes > 1:
        a, b = a.broadcast(condition.type.lanes), b.broadcast(condition.type.lanes)
    return a.function.each(
        a.type, lambda c, x, y: f"select {condition.type} {c}, {a.type} {x}, {a.type} {y}", condition, a, b
    )


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """`a·b + c`, fused where the processor can."""
    return intrinsic("fmuladd", a, b, c)


def smaller(a: Operand, b: Operand) -> Value:
    """Gives `a` if either is NaN."""
    x, y = unify(a, b)
    return select(y < x, y, x)


def larger(a: Operand, b: Operand) -> Value:
    """Gives `a` if either is NaN."""
    x, y = unify(a, b)
    return select(y > x, y, x)


def median(a: Value, b: Value, c: Value) -> Value:
    return larger(smaller(a, b), smaller(larger(a, b), c))


def blocks(count: Value, block: Operand) -> Value:
    """How many blocks cover `count` items."""
    return (count + block - 1) // block


def share(count: Value, index: Value, shares: Value) -> tuple[Value, Value]:
    """Where one of some nearly equal shares of `count` items begins and ends."""
    return count * index // shares, count * (index + 1) // shares


def power_of_two(count: Value) -> Value:
    """The least that is at least `count`, which is positive."""
    return count.like(1) << 63 - intrinsic("ctlz", 2 * count - 1, flags="i1 true")


class Pointer:
    """An address that steps in units of `element`."""

    def __init__(self, address: Value, element: str) -> None:
        self.address, self.element, self.function = address, element, address.function

    def __add__(self, count: Operand) -> Pointer:
        if isinstance(count, int) and count == 0:
            return self
        index = count if isinstance(count, Value) else f"i64 {count}"
        text = f"getelementptr {self.element}, {self.address}, {index}"
        return Pointer(self.function.instruction(Type("ptr"), text), self.element)

    def __getitem__(self, index: Operand) -> Value:
        return (self + index).load()

    def __setitem__(self, index: Operand, value: Operand) -> None:
        (self + index).store(
            value if isinstance(value, Value) else self.function.constant(value, self.element)
        )

    def cast(self, element: str) -> Pointer:
        return Pointer(self.address, element)

    def load(self, lanes: int = 1, parts: int = 1, mask: Value | None = None) -> Value:
        """Lanes that `mask` leaves out are not touched, and read as 0."""
        type, function = Type(self.element, lanes), self.function
        loaded: list[str] = []
        for place in range(parts):
            address = (self + place * lanes).address
            text = f"load {type}, {address}, align 1"
            if mask is not None:
                args = [
                    f"ptr align 1 {address.parts[0]}",
                    str(mask.split()[place]),
                    f"{type} zeroinitializer",
                ]
                text = function.calling(type, f"llvm.masked.load.{type.suffix}.p0", args)
            loaded += function.instruction(type, text).parts
        return Value(function, type, *loaded)

    def store(self, value: Value, mask: Value | None = None) -> None:
        if value.type.element != self.element:
            raise TypeError(f"storing {value.type} through a pointer to {self.element}")
        for place, part in enumerate(value.split()):
            address = (self + place * value.type.lanes).address
            text = f"store {part}, {address}, align 1"
            if mask is not None:
                args = [str(part), f"ptr align 1 {address.parts[0]}", str(mask.split()[place])]
                text = self.function.calling("void", f"llvm.masked.store.{value.type.suffix}.p0", args)
            self.function.statement(text)

    def copy(self, source: Pointer, count: Value, width: int) -> None:
        """A short run, or none, in overlapping pieces. A masked store takes AMD's processors 20 cycles."""
        function = self.function
        for is_wide in function.either(count >= width):
            if not is_wide and width > 1:
                self.copy(source, count, width // 2)
            elif is_wide:
                for place in function.range(0, count - width, width):
                    (self + place).store((source + place).load(width))
                (self + (count - width)).store((source + (count - width)).load(width))

    def clear(self, count: Operand) -> None:
        count = count if isinstance(count, Value) else self.function.constant(count)
        args = [str(self.address), "i8 0", str(count * (BITS[self.element] // 8)), "i1 false"]
        self.function.statement(self.function.calling("void", "llvm.memset.p0.i64", args))

    def prefetch(self) -> None:
        """Into the second-level cache. Any address will do: this never faults."""
        args = [str(self.address), "i32 0", "i32 2", "i32 1"]
        self.function.statement(self.function.calling("void", "llvm.prefetch.p0", args))

    def increment(self, step: Operand = 1) -> Value:
        """Atomically, giving the value from before."""
        step = step if isinstance(step, Value) else self.function.constant(step)
        return self.function.instruction(Type("i64"), f"atomicrmw add {self.address}, {step} acq_rel")

    def store_first(self, value: Value, mask: Value | None) -> None:
        """One vector, under a mask whose lanes come first."""
        if mask is None or self.function.module.target.has("avx512f"):
            self.store(value, mask)
            return
        staged = self.function.allocate(self.element, value.type.lanes)
        staged.store(value)
        self.copy(staged, intrinsic("ctpop", mask.bitmask()), value.type.lanes // 2)
