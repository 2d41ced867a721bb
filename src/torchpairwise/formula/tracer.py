"""Runs a formula once on symbolic vectors and records what it does.

The record is a tuple of plain values, so tracing is cheap enough to repeat at every call (a closure may have
changed) and simple enough for Dynamo to follow. Building the graph from it is cached.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

from . import graph
from .graph import PAIR, ROW, UNIFORM, Node, Space
from .program import MAX_NODES, Output, Pairs, Program, serialize

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Line = tuple[str, Any, tuple[int, ...]]

# Other numbers are run-time values, so that changing one compiles nothing.
STRUCTURAL_NUMBERS = (0, 1, -1, 2, 0.5)

# What PyTorch would give as bool.
_TRUTHS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})

# The spellings that a formula may use, filled in by `vocabulary`.
VOCABULARY: dict[str, Callable[..., Any]] = {}


class UntraceableError(Exception):
    """The formula does something that has no graph form."""


def structural(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Cache a pure function of plain values, and let `torch.compile` take its result as a constant."""
    cached: Any = functools.lru_cache(maxsize=1024)(function)

    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        result: Result = cached(*args, **kwargs)
        return result

    # All that torch.compiler.assume_constant_result does, without the second it takes to import Dynamo.
    call._dynamo_marked_constant = True  # type: ignore[attr-defined]
    call.__doc__ = function.__doc__
    return call


class Tape:
    """The operations of one formula, with the tensors and numbers that it met."""

    def __init__(self, features: int | None = None) -> None:
        """Without `features`, the formula is one of ours: traced once for all sizes, its numbers fixed."""
        self.features = features
        self.began_with_grad = torch.is_grad_enabled()
        self.lines: list[Line] = []
        self.spaces: list[tuple[int, int | None]] = []
        self.captured: list[torch.Tensor] = []
        self.numbers: list[float] = []

    def record(self, op: str, attribute: Any, args: tuple[int, ...], is_vector: bool) -> Symbol:
        if len(self.lines) >= MAX_NODES:
            raise ValueError(
                f"the formula has more than {MAX_NODES} operations, which is the limit; use operations on "
                "whole vectors in place of loops"
            )
        self.lines.append((op, attribute, args))
        if args and op not in _TRUTHS and self.began_with_grad and not torch.is_grad_enabled():
            self.lines.append(("detach", None, (len(self.lines) - 1,)))
        return Symbol(self, len(self.lines) - 1, is_vector, op in _TRUTHS)

    def operand(self, axes: int, is_vector: bool) -> Symbol:
        self.spaces.append((axes, 0 if is_vector else None))
        return self.record("operand", len(self.spaces) - 1, (), is_vector)

    def number(self, value: float) -> Symbol:
        self.numbers.append(value)
        return self.record("number", len(self.numbers) - 1, (), False)

    def constant(self, value: float) -> Symbol:
        return self.record("constant", repr(float(value)), (), False)

    def lift(self, value: Any) -> Symbol:
        if isinstance(value, Symbol):
            return value
        if isinstance(value, torch.Tensor):
            is_vector = value.ndim == 1 and value.shape[0] == self.features
            if value.is_complex() or not (is_vector or value.numel() == 1):
                raise UntraceableError(f"it uses a {value.dtype} tensor of shape {tuple(value.shape)}")
            self.captured.append(value if is_vector else value.reshape(()))
            captured = self.operand(UNIFORM, is_vector)
            return captured != 0 if value.dtype == torch.bool else captured
        if isinstance(value, (int, float, numbers.Real)):
            fixed = self.features is None or value in STRUCTURAL_NUMBERS
            return self.constant(float(value)) if fixed else self.number(float(value))
        raise UntraceableError(f"it computes with a {type(value).__name__}")

    def program(self, result: Any, pairs: Pairs) -> str:
        """The serial form of the program that stores `result` for each pair."""
        entry = self.lift(result)
        if entry.is_vector and self.features == 1:
            entry = primitive("sum", entry, attribute=0)
        if entry.is_vector:
            raise ValueError("a metric must return one number for two samples, got a vector; reduce it")
        return _program(tuple(self.lines), tuple(self.spaces), entry.line, pairs)


@structural
def _program(lines: tuple[Line, ...], spaces: tuple[Any, ...], entry: int, pairs: Pairs) -> str:
    operands = tuple(Space(*space) for space in spaces)
    leaves: dict[str, Callable[[Any], Node]] = {
        "operand": lambda index: graph.operand(index, operands[index]),
        "constant": lambda text: graph.constant(float(text)),
        "offset": lambda _: graph.offset(),
        "number": graph.number,
        "size": graph.size,
        "position": graph.position,
    }
    nodes: list[Node] = []
    for op, attribute, args in lines:
        terms = [nodes[arg] for arg in args]
        nodes.append(graph.apply(op, *terms, attribute=attribute) if args else leaves[op](attribute))
    return serialize(Program(operands, (Output(nodes[entry]),), pairs, ROW if pairs == "rows" else PAIR))


def primitive(op: str, *values: Any, attribute: Any = None) -> Symbol:
    """Record `op`. At least one of `values` is a symbol."""
    tape = next(value.tape for value in values if isinstance(value, Symbol))
    args = [tape.lift(value) for value in values]
    is_vector = op not in graph.FOLDS and any(arg.is_vector for arg in args)
    return tape.record(op, attribute, tuple(arg.line for arg in args), is_vector)


@structural
def _name(function: Any) -> tuple[str, bool]:
    """Its spelling, and whether it is a method. One that works in place keeps its underscore."""
    name = function.__name__.removeprefix("__").removesuffix("__")
    return name.removeprefix("linalg_").removeprefix("special_"), function is getattr(
        torch.Tensor, name, None
    )


def _spelled(name: str) -> Callable[..., Any]:
    if name not in VOCABULARY:
        raise UntraceableError(f"it uses '{name}', which has no compiled form")
    return VOCABULARY[name]


def _method(name: str) -> Callable[..., Any]:
    """A method takes what the function of that name takes, except for `where`."""
    if name == "where":
        return lambda chosen, condition, other: VOCABULARY[name](condition, chosen, other)
    return _spelled(name)


def _operator(name: str, reflected: bool = False) -> Callable[..., Symbol]:
    def method(self: Symbol, *others: Any) -> Symbol:
        result: Symbol = VOCABULARY[name](*others, self) if reflected else VOCABULARY[name](self, *others)
        return result

    return method


def _in_place(name: str) -> Callable[..., Symbol]:
    """Every name for the symbol sees the change, except in our formulas, where it may stand for a float."""

    def method(self: Symbol, other: Any) -> Symbol:
        result: Symbol = VOCABULARY[name](self, other)
        if not self.tape.features:
            return result
        self.line, self.is_vector, self.is_truth = result.line, result.is_vector, result.is_truth
        return self

    return method


class Symbol:
    """Stands for a tensor in a formula: a vector of features, or one number."""

    # Makes NumPy leave `scalar * symbol` to us.
    __array_ufunc__ = None

    def __init__(self, tape: Tape, line: int, is_vector: bool, is_truth: bool = False) -> None:
        self.tape, self.line, self.is_vector, self.is_truth = tape, line, is_vector, is_truth

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, is_method = _name(function)
        if name.endswith("_"):
            # On a TypeError, `tensor += symbol` becomes `tensor = tensor + symbol`.
            raise TypeError(f"it uses '{name}', which works in place")
        spelled = _method(name) if is_method else _spelled(name)
        kwargs = kwargs or {}
        tapes = [value.tape for value in (*args, *kwargs.values()) if isinstance(value, Symbol)]
        if not tapes:
            raise UntraceableError(f"it passes a sequence to '{name}'")
        return spelled(*[tapes[0].lift(x) if isinstance(x, torch.Tensor) else x for x in args], **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(_method(name), self)

    @property
    def shape(self) -> tuple[Any, ...]:
        if not self.is_vector:
            return ()
        return (self.tape.features or self.tape.record("size", 0, (), False),)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __bool__(self) -> bool:
        raise UntraceableError("it branches on a value; use torch.where")

    def __iter__(self) -> Any:
        return iter([self[index] for index in range(len(self))])

    def __len__(self) -> int:
        length: int = self.shape[0]
        return length

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ipow__ = _in_place("div"), _in_place("pow")
    __matmul__, __rmatmul__ = _operator("dot"), _operator("dot", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __invert__ = _operator("xor"), _operator("invert")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __neg__, __abs__, __getitem__ = _operator("neg"), _operator("abs"), _operator("getitem")
    __hash__ = object.__hash__
