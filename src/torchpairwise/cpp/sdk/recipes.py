"""Records Python code as a recipe: the ATen calls that it makes, with its branches and loops.

A recipe is a block, and a block is a tuple of instructions `(register, name, overload, arguments)`. The first
registers hold the inputs. An argument `(n,)` is register n. A name is an ATen operator or one of these, and
one of the last five ends each block:

    size      a tensor, an axis or None   the axis's length or the number of elements, as a 0-d tensor
    part      a tuple, an index           one of an operator's results
    callback  an index, a tensor          the result of the caller's function with that index
    if        a tensor, two blocks
    loop      a block                     runs it until it ends in something other than this loop's repeat
    repeat    a loop, targets, values     sets the loop's variables and starts it again
    return    values
    raise     texts and tensors           an error with this message

The code runs once for each way through its branches, on examples that have no batch axes.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

Block = tuple[Any, ...]

# Indexing counts the axes of these from the front, which batch axes would shift.
_INDEXING = {"aten::unsqueeze": 1, "aten::slice": 0, "aten::select": 0}
# As c10 numbers them.
_ENUMERATORS = {torch.int64: 4, torch.float32: 6, torch.float64: 7, torch.bool: 11, torch.strided: 0}
_ENUMERATORS |= {torch.contiguous_format: 0, torch.preserve_format: 1}


class _EndOfBlock(BaseException):
    pass


class Recorder(TorchDispatchMode):
    """One way through the code: `decisions` settle its first branches, and it stops at the next."""

    def __init__(self, inputs: Sequence[Any], decisions: Sequence[bool]) -> None:
        super().__init__()
        self.decisions, self.instructions = list(decisions), list[Any]()
        # Holding each tensor keeps its id from being used again.
        self._registers = {id(tensor): (place, tensor) for place, tensor in enumerate(inputs)}
        self._first = len(inputs)
        self._item: tuple[int | None, int] = (None, 0)

    def add(self, name: str, *arguments: Any, result: Any = None, overload: str = "") -> int:
        register = self._first + len(self.instructions)
        self.instructions.append((register, name, overload, arguments))
        if isinstance(result, Tensor):
            self._registers[id(result)] = register, result
        return register

    def reference(self, tensor: Tensor) -> tuple[int]:
        return (self._registers[id(tensor)][0],)

    def _encoded(self, value: Any, kind: str) -> Any:
        if isinstance(value, Tensor):
            return self.reference(value)
        if isinstance(value, list | tuple):
            return "tensors" if "Tensor" in kind else "ints", tuple(self._encoded(item, "") for item in value)
        if isinstance(value, torch.device):
            return "cpu", None
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return _ENUMERATORS[value]
        if type(value) is int and value == self._item[0]:
            return (self._item[1],)
        value = int(value) if isinstance(value, int) and type(value) is not bool else value
        return ("number", value) if "Tensor" in kind and value is not None else value

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema, result = operator._schema, operator(*args, **(kwargs or {}))
        values = [
            *args,
            *((kwargs or {}).get(a.name, a.default_value) for a in schema.arguments[len(args) :]),
        ]
        if schema.name in _INDEXING and values[1] >= 0:
            values[1] -= values[0].ndim + _INDEXING[schema.name]
        encoded = [self._encoded(v, str(a.type)) for v, a in zip(values, schema.arguments, strict=True)]
        register = self.add(schema.name, *encoded, result=result, overload=schema.overload_name)
        for place, part in enumerate(result if isinstance(result, tuple) else ()):
            self.add("part", (register,), place, result=part)
        # A size that is passed as an int is read just before the call that takes it.
        self._item = (result, register) if type(result) is int else (None, 0)
        return result

    def _standing_in(self, make: Callable[[], Tensor], name: str, *arguments: Any) -> Tensor:
        """One instruction, in place of those that make its result's example."""
        count, result = len(self.instructions), make()
        del self.instructions[count:]
        self.add(name, *arguments, result=result)
        return result

    def size(self, tensor: Tensor, axis: int | None) -> Tensor:
        length = tensor.numel() if axis is None else tensor.size(axis)
        return self._standing_in(lambda: torch.full((), length), "size", self.reference(tensor), axis)

    def callback(self, index: int) -> Callable[[Tensor], Tensor]:
        """Stands for a function that the recipe's caller supplies."""
        return lambda values: self._standing_in(values.clone, "callback", index, self.reference(values))

    def decide(self, condition: Tensor) -> bool:
        if not self.decisions:
            self.add("if", self.reference(condition))
            raise _EndOfBlock
        return self.decisions.pop(0)

    def begin_loop(self, variables: Any) -> tuple[Any, Any]:
        variables = tree_map(_own_tensor, variables)
        targets = tuple(self.reference(tensor)[0] for tensor in tree_leaves(variables))
        return (self.add("loop"), targets), variables

    def repeat(self, loop: Any, variables: Any) -> None:
        values = [v if isinstance(v, Tensor) else _own_tensor(v) for v in tree_leaves(variables)]
        self.add("repeat", *loop, tuple(map(self.reference, values)))
        raise _EndOfBlock

    def following_values(self) -> TorchFunctionMode:
        """Inside this context, sizes are values of the recipe, and testing a value is a branch of it."""
        return _Values(self)


def _own_tensor(value: Any) -> Tensor:
    return value.clone() if isinstance(value, Tensor) else torch.scalar_tensor(value, dtype=torch.float64)


class _Values(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._rules: dict[Any, Callable[..., Any]] = {
            Tensor.shape.__get__: lambda x: tuple(recorder.size(x, axis) for axis in range(-x.ndim, 0)),  # type: ignore[attr-defined]
            Tensor.numel: lambda x: recorder.size(x, None),
            Tensor.__bool__: recorder.decide,
            Tensor.__format__: lambda x, _: f"\0{recorder.reference(x)[0]}\0",
        }

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._rules.get(function, function)(*args, **(kwargs or {}))


def record(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Any]) -> Block:
    """The recipe of `function(recorder, *inputs)`. Inputs that are not tensors are fixed in it."""

    def block(decisions: list[bool], start: int) -> Block:
        recorder = Recorder(inputs, decisions)
        # Inference mode leaves composite operators whole, and so free of the examples' sizes.
        with torch.inference_mode(), recorder, contextlib.suppress(_EndOfBlock):
            try:
                recorder.add("return", *map(recorder.reference, function(recorder, *inputs)))
            except (TypeError, ValueError) as error:
                parts = str(error).split("\0")
                recorder.add(
                    "raise", *((int(part),) if place % 2 else part for place, part in enumerate(parts))
                )
        *instructions, (register, name, _, arguments) = recorder.instructions
        if name == "if":
            arguments += tuple(block([*decisions, way], len(instructions)) for way in (True, False))
        nested: Block = ((register, name, "", arguments),)
        for instruction in reversed(instructions[start:]):
            nested = ((*instruction[:3], (nested,)),) if instruction[1] == "loop" else (instruction, *nested)
        return nested

    with torch.inference_mode():
        inputs = [value.detach().clone() if isinstance(value, Tensor) else value for value in inputs]
    return block([], 0)


def _assigned(tree: ast.AST, before: float = float("inf")) -> set[str]:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.lineno < before]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def with_recorded_loops(module: ModuleType, recorder: Recorder) -> dict[str, Any]:
    """The module's names, with each `while` loop of its functions told to the recorder, and run only once."""
    functions = [
        node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.FunctionDef)
    ]
    for function in functions:
        for place, loop in reversed(list(enumerate(function.body))):
            if isinstance(loop, ast.While):
                earlier = _assigned(function, loop.lineno) | {given.arg for given in function.args.args}
                variables = f"[{', '.join(sorted(_assigned(loop) & earlier))}]"
                begin = ast.parse(f"_loop, {variables} = _recorder.begin_loop({variables})").body
                repeat = ast.parse(f"_recorder.repeat(_loop, {variables})").body
                function.body[place : place + 1] = [*begin, ast.If(loop.test, [*loop.body, *repeat], [])]
    names = vars(module) | {"_recorder": recorder}
    code = ast.fix_missing_locations(ast.Module([*functions], []))
    exec(compile(code, str(module.__file__), "exec"), names)
    return names
