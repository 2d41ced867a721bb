"""Functions, loops, branches and variables, written out as LLVM's text form.

`llvmlite.ir` has no vector intrinsics and would be wrapped whole, so this writes the text itself.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .target import Target
from .values import Operand, Pointer, Type, Value, intrinsic, unify

_INDEX_ARITHMETIC = re.compile(r"(add|sub|mul|shl|ashr|and|or|xor) i64 |udiv i64 \S+, [1-9]|getelementptr ")
_NAME = re.compile(r"%v\d+")


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: list[Function] = []
        self.declarations: dict[str, str] = {}

    def function(
        self, name: str, arguments: Sequence[str], result: str = "void", export: bool = False
    ) -> Function:
        function = Function(
            self, name if export else f"{name}.{len(self.functions)}", arguments, result, export
        )
        self.functions.append(function)
        return function

    def __str__(self) -> str:
        width = self.target.vector_bytes * 8
        attributes = f'nounwind noinline "prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"'
        pieces = [
            *map(str, self.functions),
            *self.declarations.values(),
            f"attributes #0 = {{ {attributes} }}",
        ]
        return f'target triple = "{self.target.triple}"\n' + "\n".join(pieces) + "\n"


class _Scope:
    """The lines of one loop body or branch, and the integer results that they offer for reuse."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.results: dict[str, str] = {}


class Function:
    def __init__(
        self, module: Module, name: str, arguments: Sequence[str], result: str, export: bool
    ) -> None:
        self.module, self.name, self.result, self.export = module, name, result, export
        self.arguments = [Value(self, Type(type), f"%a{place}") for place, type in enumerate(arguments)]
        self._entry, self._body = _Scope(), _Scope()
        self._scopes = [self._entry, self._body]
        self._depths: dict[str, int] = {}
        self._names = itertools.count()
        self._returned = "void"

    def __str__(self) -> str:
        linkage = "" if self.export else "internal "
        header = f"define {linkage}{self.result} @{self.name}({', '.join(map(str, self.arguments))}) #0 {{"
        return "\n".join([header, *self._entry.lines, *self._body.lines, f"ret {self._returned}", "}"])

    def statement(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def instruction(self, type: Type, text: str) -> Value:
        """Index arithmetic is emitted once, as far outside the loops as its operands allow. llvmlite has no
        pass for that."""
        depth = len(self._scopes) - 1
        is_index = _INDEX_ARITHMETIC.match(text) is not None
        if is_index:
            depth = max((self._depths[name] for name in _NAME.findall(text)), default=0)
        scope = self._scopes[depth]
        name = scope.results.get(text)
        if name is None:
            name = f"%v{next(self._names)}"
            scope.lines.append(f"{name} = {text}")
            self._depths[name] = depth
            if is_index:
                scope.results[text] = name
        return Value(self, type, name)

    def each(self, type: Type, text: Callable[..., str], *values: Value) -> Value:
        """One instruction for each part. A value with a single part serves them all."""
        count = max(len(value.parts) for value in values)
        columns = [value.parts * (count // len(value.parts)) for value in values]
        return Value(
            self, type, *(self.instruction(type, text(*row)).parts[0] for row in zip(*columns, strict=True))
        )

    def constant(self, number: float, element: str = "i64") -> Value:
        return Value(self, Type(element), Type(element).literal(number))

    def filled(self, value: Value, lanes: int, parts: int = 1) -> Value:
        """`value` in every lane of every part."""
        wide = value.broadcast(lanes)
        return Value(self, wide.type, *wide.parts * (parts // len(wide.parts)))

    def lane_numbers(self, element: str, lanes: int, parts: int = 1) -> Value:
        type = Type(element, lanes)
        return Value(self, type, *(type.literal(range(p * lanes, (p + 1) * lanes)) for p in range(parts)))

    def calling(self, result: Type | str, name: str, arguments: Sequence[str]) -> str:
        """The text that calls an intrinsic. Each argument is a type, then a value."""
        if name not in self.module.declarations:
            types = [text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in arguments]
            self.module.declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        return f"call {result} @{name}({', '.join(arguments)})"

    def call(self, callee: Function | Value, *operands: Operand | Pointer) -> Value:
        """Call a function of this module, or a pointer to a function whose result is ignored."""
        arguments = ", ".join(
            str(x.address if isinstance(x, Pointer) else x if isinstance(x, Value) else self.constant(x))
            for x in operands
        )
        if isinstance(callee, Value):
            return self.instruction(Type("i32"), f"call i32 {callee.parts[0]}({arguments})")
        text = f"call {callee.result} @{callee.name}({arguments})"
        if callee.result != "void":
            return self.instruction(Type(callee.result), text)
        self.statement(text)
        return self.constant(0)

    def address_of(self, other: Function) -> Value:
        return Value(self, Type("ptr"), f"@{other.name}")

    def returns(self, value: Value) -> None:
        self._returned = str(value)

    def return_if(self, condition: Value, value: Value) -> None:
        with self.when(condition, rarely=True):
            self.statement(f"ret {value}\n{self._label()}:")

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emit at the top of the function, where every later line can use the result."""
        previous, self._scopes = self._scopes, [self._entry]
        yield
        self._scopes = previous

    def allocate(self, element: str, count: int) -> Pointer:
        with self.at_entry():
            return Pointer(self.instruction(Type("ptr"), f"alloca [{count} x {element}], align 64"), element)

    def variable(self, initial: Operand) -> Variable:
        return Variable(initial if isinstance(initial, Value) else self.constant(initial))

    def _label(self) -> str:
        return f"b{next(self._names)}"

    @contextmanager
    def _nested(self, opening: str) -> Iterator[None]:
        self._scopes.append(_Scope())
        yield
        inner = self._scopes.pop()
        self._scopes[-1].lines += [opening, *inner.lines]

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        body, after = self._label(), self._label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 200}' if rarely else ""
        with self._nested(f"br {condition}, label %{body}, label %{after}{weights}\n{body}:"):
            yield
            self.statement(f"br label %{after}\n{after}:")

    def either(self, condition: Value) -> Iterator[bool]:
        """Emit the body of a `for` twice: with True for when `condition` holds, then with False."""
        yes, no, after = self._label(), self._label(), self._label()
        with self._nested(f"br {condition}, label %{yes}, label %{no}"):
            for label in (yes, no):
                with self._nested(f"{label}:"):
                    yield label == yes
                    self.statement(f"br label %{after}")
            self.statement(f"{after}:")

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        body, after = self._label(), self._label()
        with self._nested(f"br {condition()}, label %{body}, label %{after}\n{body}:"):
            yield
            self.statement(f"br {condition()}, label %{body}, label %{after}\n{after}:")

    def keep_order(self, value: Value) -> None:
        """Have `value` computed before any later load. Left alone, LLVM's scheduler starts every row of a
        register tile at once and runs out of registers."""
        kind = "x" if self.module.target.is_x86 else "w"
        kind = "v" if self.module.target.has("avx512f") else kind
        arguments = ", ".join(map(str, value.split()))
        self.statement(f'call void asm sideeffect "", "{",".join(kind * len(value.parts))}"({arguments})')

    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Emit the body of a `for` as a loop."""
        index = self.variable(start)
        with self.repeat(lambda: index.value < stop):
            current = index.value
            yield current
            index.value = current + step

    def bits(self, word: Value) -> Iterator[Value]:
        """Loop over the places of the bits that are set."""
        rest = self.variable(word)
        with self.repeat(lambda: rest.value.ne(0)):
            yield intrinsic("cttz", rest.value, flags="i1 true")
            rest.value &= rest.value - 1


class Variable:
    """A mutable value. LLVM keeps it in registers."""

    def __init__(self, initial: Value) -> None:
        self._function, self._type = initial.function, initial.type
        self._homes = [self._function.allocate(str(self._type), 1).address for _ in initial.parts]
        self.value = initial

    @property
    def value(self) -> Value:
        loads = [self._function.instruction(self._type, f"load {self._type}, {home}") for home in self._homes]
        return Value(self._function, self._type, *(load.parts[0] for load in loads))

    @value.setter
    def value(self, new: Value) -> None:
        wide = unify(new, Value(self._function, self._type, "poison"))[0]
        for part, home in zip(itertools.cycle(wide.split()), self._homes):
            self._function.statement(f"store {part}, {home}")
