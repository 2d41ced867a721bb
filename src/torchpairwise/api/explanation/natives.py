"""The native function behind each dispatch key of an operator, from the dispatcher and torchgen's table."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from importlib import resources
from typing import Any

import torch

from .layout import field

# Reading these few fields needs no YAML parser, which PyTorch does not install.
_DECLARATION = re.compile(r"^- func: ([\w.]+)\(.*\n((?:[ #].*\n|\n)*)", re.M)
_DISPATCH = re.compile(r"^  dispatch:.*\n((?:    .*\n| *#.*\n)*)", re.M)
_KERNEL = re.compile(r"^ +(\w+(?:, *\w+)*): *([\w:]+)", re.M)
_DELEGATE = re.compile(r"^  structured_delegate: *([\w.]+)", re.M)
_REGISTRATION = re.compile(r"^(\w+)(?:\[alias\])?: registered at (\S+)", re.M)


def overloads_of(operator: Any) -> list[Any]:
    """Those that the dispatcher has, which leaves out TorchScript's own."""
    if isinstance(operator, torch._ops.OpOverload):
        return [operator]
    overloads = [getattr(operator, name) for name in operator.overloads()]
    return [overload for overload in overloads if torch._C._dispatch_has_kernel(overload.name())] or overloads


@functools.cache
def _table() -> tuple[str, str, dict[str, re.Match[str]]]:
    path = resources.files("torchgen").joinpath("packaged/ATen/native/native_functions.yaml")
    text = path.read_text("utf-8")
    return str(path), text, {f"aten::{match[1]}": match for match in _DECLARATION.finditer(text)}


def _kernels(name: str) -> dict[str, str]:
    """For each dispatch key that the table gives this operator, its function."""
    declaration = _table()[2][name]
    body, base = declaration[2], name.removeprefix("aten::").partition(".")[0]
    kernels = {}
    if delegate := _DELEGATE.search(body):
        inherited = _kernels(f"aten::{delegate[1]}")
        kernels = {key: f"{kernel}, of aten::{delegate[1]}" for key, kernel in inherited.items()}
    if "  ufunc_inner_loop:" in body:
        kernels |= dict.fromkeys(("CPU", "CUDA"), f"at::native::ufunc::{base}")
    if dispatch := _DISPATCH.search(body):
        for keys, function in _KERNEL.findall(dispatch[1]):
            kernels |= dict.fromkeys(re.split(", *", keys), f"at::native::{function}")
    has_out = bool(re.search(r"\*, .*Tensor\(a!\).*\) ->", declaration[0]))
    return kernels or {"CompositeImplicitAutograd": f"at::native::{base}" + "_out" * has_out}


def is_composite(overload: Any) -> bool:
    """Whether it is written in terms of other operators."""
    name, key = overload.name(), "CompositeImplicitAutograd"
    return torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


def describe(overload: Any) -> list[str]:
    name, (path, text, declarations) = overload.name(), _table()
    lines, kernels = [str(overload._schema)], {}
    if name in declarations:
        line = text.count("\n", 0, declarations[name].start()) + 1
        lines, kernels = lines + field("declared at", f"{path}:{line}"), _kernels(name)
    registered = dict(_REGISTRATION.findall(torch._C._dispatch_dump(name)))
    for key, place in registered.items():
        if key != "debug" and (key not in kernels or ".py:" in place):
            # PyTorch's own paths begin in the folder that it was built in.
            short = place if ".py:" in place else re.sub(r".*?/(aten/src/|torch/csrc/)", r"\1", place)
            kernels[key] = f"registered at {short}"
    keys = defaultdict(list)
    for key, kernel in kernels.items():
        keys[kernel].append(key if key in registered else f"[{key}]")
    return lines + field("kernels", *(f"{', '.join(names)}: {kernel}" for kernel, names in keys.items()))
