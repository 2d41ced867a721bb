"""Follows a module or function of PyTorch's to the operators that it reaches."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode

from . import natives
from .layout import field, location

# Calls between Python functions are followed this deep: module, functional, a helper or two.
DEPTH = 4
# Code that every function calls, and that computes nothing.
_PLUMBING = ("torch.overrides", "torch.jit", "torch.compiler", "torch._dynamo", "torch.fx", "torch._library")
_INDEX_NAMES = ("target", "index", "indices")
_SAMPLE_VALUES = {"int": 1, "SymInt": 1, "float": 0.5, "number": 1, "bool": False, "List[int]": [1]}


def describe(thing: Any, inputs: Sequence[Any], options: Mapping[str, Any]) -> list[str]:
    lines = [_title(thing)]
    functions: list[Any] = []
    packets: list[Any] = []
    for part in thing.modules() if isinstance(thing, torch.nn.Module) else [thing]:
        packets += _reached(getattr(part, "forward", part), part, functions, DEPTH)
    lines += field("Python", *(f"{f.__module__}.{f.__qualname__}, {location(f)}" for f in functions))
    named = [overload for packet in dict.fromkeys(packets) for overload in natives.overloads_of(packet)]
    lines += field("calls", ", ".join(dict.fromkeys(overload._schema.name for overload in named)))
    if inputs:
        if isinstance(thing, type):
            raise TypeError(f"inputs need an instance to call, got the class {thing.__name__}")
        ran = _operators_run(lambda: thing(*inputs, **options))
        lines += field("runs", _listed(ran))
    elif options:
        raise TypeError(f"options are passed on with inputs, but got only {', '.join(options)}")
    else:
        ran = []
        for overload in filter(natives.is_composite, named):
            if parts := [part for part in _sample_run(overload) if part is not overload]:
                lines += field("then", f"{overload.name()}, on small CPU tensors: {_listed(parts)}")
                ran += parts
    if not named and not ran:
        return lines + field("calls", "no operator by name; pass inputs to see which ones run")
    for overload in dict.fromkeys([*named, *ran]):
        lines += ["", *natives.describe(overload)]
    return [*lines, "", "A key in [brackets] is not in this build of PyTorch."]


def _title(thing: Any) -> str:
    named = thing if hasattr(thing, "__name__") else type(thing)
    if inspect.ismethoddescriptor(named):
        return named.__qualname__
    module = getattr(named, "__module__", None) or "torch"
    return f"{module.replace('._ops', '.ops')}.{named.__name__}"


def _listed(overloads: Sequence[Any]) -> str:
    return ", ".join(overload.name() for overload in overloads)


def _aten(name: str) -> list[Any]:
    return [getattr(torch.ops.aten, name)] if torch._C._jit_get_schemas_for_operator(f"aten::{name}") else []


def _reached(thing: Any, module: Any, functions: list[Any], depth: int) -> Iterator[Any]:
    """The operators that `thing` is or names. The Python functions on the way are added to `functions`."""
    if isinstance(thing, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        yield thing
    elif inspect.isbuiltin(thing) or inspect.ismethoddescriptor(thing):
        owner = getattr(thing, "__objclass__", thing)
        if (getattr(owner, "__module__", None) or "").partition(".")[0] == "torch":
            yield from _aten(thing.__name__) or _aten(thing.__name__.strip("_"))
    elif inspect.isfunction(function := inspect.unwrap(getattr(thing, "__func__", thing))) and depth:
        if function in functions or (function.__module__ or "").startswith(_PLUMBING):
            return
        place = len(functions)
        functions.append(function)
        found = [
            operator
            for callee in _callees(function, module)
            if (getattr(callee, "__module__", None) or "torch").startswith(("torch", function.__module__))
            for operator in _reached(callee, module, functions, depth - 1)
        ]
        if not found and place:
            del functions[place:]
        yield from found


def _callees(function: Any, module: Any) -> list[Any]:
    """What its code names: globals, closed-over values, and attributes of modules and of `self`."""
    known = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    named: list[Any] = []
    in_module = False
    for instruction in dis.get_instructions(function):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            named.append(known.get(name))
        elif instruction.opname.startswith("LOAD_FAST") and name == "self":
            named.append(module)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and in_module:
            named[-1] = getattr(named[-1], name, None)
        elif instruction.opname != "EXTENDED_ARG":
            named.append(None)
        in_module = bool(named) and (inspect.ismodule(named[-1]) or named[-1] is module)
    return [callee for callee in named if callable(callee)]


class _Watch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[Any, None] = {}

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.namespace != "prim":
            self.seen[operator] = None
        return operator(*args, **(kwargs or {}))


def _operators_run(call: Callable[[], Any]) -> list[Any]:
    with _Watch() as watch:
        call()
    return list(watch.seen)


@contextlib.contextmanager
def _quiet(logger: Any) -> Iterator[None]:
    previous, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = previous


def _sample_run(overload: Any) -> list[Any]:
    """The operators that a composite one runs on made-up arguments, or none if it refuses them.

    Its tensors are fake, so nothing is computed and no random number is drawn.
    """
    required = [argument for argument in overload._schema.arguments if not argument.has_default_value()]
    if overload.namespace != "aten" or not any(str(argument.type) == "Tensor" for argument in required):
        return []

    def sample(argument: Any, labels: bool) -> Any:
        if str(argument.type) != "Tensor":
            return _SAMPLE_VALUES.get(str(argument.type))
        return (
            torch.zeros(4, dtype=torch.int64)
            if labels and argument.name in _INDEX_NAMES
            else torch.ones(4, 4)
        )

    with warnings.catch_warnings(), _quiet(fake_tensor.log), fake_tensor.FakeTensorMode():
        warnings.simplefilter("ignore")
        for labels in (True, False):
            given = {argument.name: sample(argument, labels) for argument in required}
            with contextlib.suppress(RuntimeError, IndexError, ValueError, TypeError, AssertionError):
                return _operators_run(functools.partial(overload, **given))
    return []
