"""The text of one Triton kernel, its arguments, and the function made from them."""

from __future__ import annotations

import functools
import hashlib
import linecache
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

# Multiply-adds are fused where the graph says so and nowhere else, so that every kernel rounds an entry
# alike.
OPTIONS = {"enable_fp_fusion": False, "num_stages": 2}


class Call(NamedTuple):
    """What a kernel's arguments are taken from."""

    tensors: Mapping[str, Tensor]
    numbers: Sequence[float]
    sizes: Mapping[str, int]
    batch: tuple[int, ...]


class Kernel(NamedTuple):
    function: Any
    getters: tuple[Callable[[Call], Any], ...]
    options: Mapping[str, Any]

    def arguments(self, call: Call) -> list[Any]:
        return [get(call) for get in self.getters]

    def launch(self, call: Call, programs: int) -> None:
        self.function[(programs,)](*self.arguments(call), **self.options)


def _stride(name: str, dim: int, call: Call) -> int:
    tensor = call.tensors[name]
    return tensor.stride(-dim) if tensor.ndim >= dim and tensor.shape[-dim] > 1 else 0


def is_interpreted() -> bool:
    return bool(triton.knobs.runtime.interpret)


def float_bits(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


class Source:
    """Lines of a kernel. Each program of the launch works on one `task` of one batch item."""

    def __init__(self, batch_rank: int) -> None:
        self._getters: dict[str, Callable[[Call], Any]] = {}
        self._unspecialised: list[str] = []
        self._bases: dict[str, str] = {}
        self._lines: list[str] = []
        self.keeps_subnormals = False
        self._depth, self._batch_rank = 1, batch_rank
        self.line("item = tl.program_id(0).to(tl.int64)")
        self.line(f"task = item % {self.size('tasks')}")
        self.line("item = item // tasks")
        for dim in range(1, batch_rank + 1):
            length = self._argument(f"batch{dim}", functools.partial(lambda d, call: call.batch[-d], dim))
            self.line(f"item{dim} = item % {length}")
            self.line(f"item = item // {length}")
        self._prologue = len(self._lines)

    def _argument(self, name: str, get: Callable[[Call], Any], specialised: bool = False) -> str:
        """Triton compiles again when a specialised argument starts or stops being 1 or a multiple of 16."""
        if name not in self._getters:
            self._getters[name] = get
            self._unspecialised += [] if specialised else [name]
        return name

    def size(self, name: str) -> str:
        # Masked loads and stores are vectorised only if the length is known to be a multiple of 16.
        return self._argument(name, lambda call: call.sizes[name], name.startswith(("features", "columns")))

    def number(self, index: int) -> str:
        """In float64. Triton would round an argument that is a Python float to float32."""
        name = self._argument(f"number{index}", lambda call: float_bits(call.numbers[index]))
        return f"{name}.to(tl.int64).to(tl.float64, bitcast=True)"

    def stride(self, name: str, dim: int) -> str:
        """Of the `dim`-th dimension from the end, or 0 if the tensor is broadcast along it."""
        return self._argument(f"{name}_stride{dim}", functools.partial(_stride, name, dim), True)

    def pointer(self, name: str) -> str:
        return self._argument(name, lambda call: call.tensors[name], True)

    def address(self, name: str, *indices: str) -> str:
        """Of an element in this batch item. The indices are int64, one for each dimension after the batch."""
        rank = len(indices)
        steps = [f"item{dim} * {self.stride(name, rank + dim)}" for dim in range(1, self._batch_rank + 1)]
        self._bases[name] = " + ".join([self.pointer(name), *steps])
        steps = [f"{index} * {self.stride(name, rank - place)}" for place, index in enumerate(indices)]
        return " + ".join([f"{name}_item", *steps])

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def fresh(self) -> str:
        """A name for the next line to define."""
        return f"v{len(self._lines)}"

    def let(self, expression: str) -> str:
        name = self.fresh()
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def kernel(self, name: str, warps: int, **more: int) -> Kernel:
        # Without the annotation, the type of a number's bits would depend on its value.
        parameters = [f"{p}: tl.int64" if p.startswith("number") else p for p in self._getters]
        bases = [f"    {tensor}_item = {base}" for tensor, base in self._bases.items()]
        body = [*self._lines[: self._prologue], *bases, *self._lines[self._prologue :]]
        text = "\n".join([f"def {name}({', '.join(parameters)}):", *body, ""])
        function = _function(name, text, tuple(self._unspecialised))
        options = OPTIONS | more | {"num_warps": warps, "enable_reflect_ftz": not self.keeps_subnormals}
        return Kernel(function, tuple(self._getters.values()), options)


@functools.lru_cache(maxsize=1024)
def _function(name: str, text: str, unspecialised: tuple[str, ...]) -> Any:
    # Triton reads a function's source through `inspect`, which looks in linecache.
    file = f"<torchpairwise {hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {"tl": tl, "libdevice": libdevice, "__name__": __name__}
    exec(compile(text, file, "exec", dont_inherit=True), namespace)
    function = triton.jit(namespace[name], do_not_specialize=unspecialised)
    if not is_interpreted():
        del linecache.cache[file]
    return function
