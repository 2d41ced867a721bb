"""Keeps PyTorch's tracers and modes away from work whose sizes depend on where the entries lie."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def eager(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """`torch.compiler.disable`, without the second that it takes to import Dynamo."""
    disabled = torch._compile._disable_dynamo(function)

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        run: Any = disabled if "torch._dynamo" in sys.modules else function
        result: Result = run(*args, **kwargs)
        return result

    return call


def kept(compute: Callable[[Any], Result]) -> functools.cached_property[Result]:
    """A cached property. Its tensors outlive the inference mode or the transform that first asks for them."""

    @functools.wraps(compute)
    def plainly(self: Any) -> Result:
        with torch.inference_mode(False), torch._C._DisableFuncTorch():
            return compute(self)

    return functools.cached_property(plainly)
