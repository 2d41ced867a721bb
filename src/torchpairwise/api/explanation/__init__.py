"""`explain`: where a metric, a lazy matrix or anything of PyTorch's is implemented.

ours      catalog entries, users' metrics and lazy matrices
pytorch   from a module or function to the operators that it reaches
natives   from an operator to the native function behind each dispatch key
layout    the text of a report
"""

from __future__ import annotations

import importlib
from typing import Any

import torch

from ...catalog.entry import Entry
from ...streaming.linear import LinearMap
from ..binding import Comparison
from ..names import resolve
from . import natives, ours, pytorch


class Explanation(str):
    """Text that shows as it prints."""

    def __repr__(self) -> str:
        return str(self)


def explain(thing: Any, *inputs: Any, device: Any = None, code: bool = False, **options: Any) -> Explanation:
    """Say where `thing` is implemented, as text.

    For a metric (a name, one of our functions or your own) or a lazy matrix, that is its formula, its source,
    its operator, and the back end that it gets and why. `inputs` and `options` are the samples and parameters
    of a call; without them, float32 samples on `device` stand in. `code=True` adds the generated code.

    For a module, function or operator of PyTorch, or its name (`"torch.nn.NLLLoss"`, `"aten::cdist"`), it is
    the operators that it reaches, their schemas and the native function behind each dispatch key. Given
    `inputs`, it is called with them and with `options`, to see which operators run.
    """
    thing = _named(thing) if isinstance(thing, str) else thing
    if isinstance(thing, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        thing = _entry_behind(thing) or thing
    if isinstance(thing, LinearMap):
        if inputs or options or device is not None:
            raise TypeError("a lazy matrix holds its own samples, options and device; pass only code=")
        lines = ours.matrix(thing, code)
    elif not callable(thing) and not isinstance(thing, Entry):
        raise TypeError(
            f"thing must be a metric, a lazy matrix, a module, a function, an operator or a name, got "
            f"{type(thing).__name__}"
        )
    elif _is_metric(thing := resolve(thing)):
        lines = ours.metric(thing, inputs, options, device, code)
    elif code:
        raise ValueError("code=True shows our own generated code, so it needs a metric or a lazy matrix")
    else:
        lines = pytorch.describe(thing, inputs, options)
    return Explanation("\n".join(lines))


def _is_metric(thing: Any) -> bool:
    if isinstance(thing, Entry | Comparison):
        return True
    if isinstance(thing, type | torch.nn.Module):
        return False
    owner = getattr(thing, "__objclass__", thing)
    package = (getattr(owner, "__module__", None) or "torch").partition(".")[0]
    return package not in ("torch", "torchpairwise") and ours.takes_two_samples(thing)


def _entry_behind(operator: Any) -> Entry | None:
    namespace, _, name = natives.overloads_of(operator)[0]._schema.name.partition("::")
    return ours.FUNCTIONS.get(name) if namespace == "torchpairwise" else None


def _named(name: str) -> Any:
    """An operator `namespace::name[.overload]`, a dotted path into PyTorch or this package, or a metric."""
    if "::" not in name and "." not in name:
        return resolve(name)
    package, *path = f"torch.ops.{name.replace('::', '.')}".split(".") if "::" in name else name.split(".")
    if package not in ("torch", "torchpairwise"):
        raise ValueError(
            f"a dotted name must begin with torch or torchpairwise, got {name!r}; pass the object"
        )
    found = importlib.import_module(package)
    for part in path:
        if not hasattr(found, part):
            raise ValueError(f"{name!r} was not found: nothing there is called {part!r}")
        found = getattr(found, part)
    return found
