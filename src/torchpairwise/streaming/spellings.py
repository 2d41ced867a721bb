"""What PyTorch's functions and a tensor's operators do when they meet a lazy matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor

from . import terms
from .entrywise import combine
from .lazy import REDUCTIONS
from .linear import SPELLINGS, LinearMap
from .structured import block

_METHODS = [*REDUCTIONS, *"topk clamp detach".split()]
_REFLECTED = "add sub mul div truediv pow matmul and or xor".split()
_ALIASES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "truediv": "div",
    "negative": "neg",
    "absolute": "abs",
    "clip": "clamp",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "not_equal": "ne",
    "and": "logical_and",
    "or": "logical_or",
    "xor": "logical_xor",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_not": "logical_not",
    "mm": "matmul",
    "bmm": "matmul",
    "mv": "matmul",
}


def _method(name: str) -> Callable[..., Any]:
    def call(input: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(input, LinearMap) or not hasattr(input, name):
            raise TypeError(f"torch.{name} needs as its first argument a lazy matrix that has entries")
        # PyTorch takes keepdim by position too.
        if name in REDUCTIONS and name not in ("var", "std") and len(args) == 2:
            return getattr(input, name)(args[0], keepdim=args[-1], **options)
        return getattr(input, name)(*args, **options)

    return call


def _entrywise(name: str) -> Callable[..., Any]:
    def call(*values: Any, alpha: Any = None, **named: Any) -> Any:
        values += tuple(
            [named.pop(key) for key in ("condition", "input", "other", "exponent") if key in named]
        )
        if any(value is not None for value in named.values()):
            raise TypeError(f"torch.{name} takes no {', '.join(named)} with a lazy matrix")
        return combine(name, *(values if alpha is None else (values[0], values[1] * alpha)))

    return call


def _extreme(name: str, of_two: str) -> Callable[..., Any]:
    def call(input: Any, *args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], (LinearMap, Tensor)):
            return combine(of_two, input, args[0])
        return _method(name)(input, *args, **options)

    return call


def _median(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _method("median")(input, dim, keepdim=keepdim)


def _quantile(input: Any, q: float, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    return _method("quantile")(input, q, dim, keepdim=keepdim, **options)


def _softmax(input: Any, dim: int, dtype: None = None, _stacklevel: int = 3) -> Any:
    if dtype is not None:
        raise TypeError("torch.softmax takes no dtype with a lazy matrix; use .double() first")
    return _method("softmax")(input, dim)


def _diagonal(input: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    if offset:
        raise ValueError(f"torch.diagonal takes only offset=0 with a lazy matrix, got {offset}")
    input._dims((dim1, dim2))
    return _method("diagonal")(input)


def _matmul(input: Any, other: Any) -> Any:
    return input.matmul(other) if isinstance(input, LinearMap) else other.__rmatmul__(input)


def _transpose(input: LinearMap, dim0: int = -2, dim1: int = -1) -> Any:
    input._dims((dim0, dim1))
    return input.mT


def _block_diag(*matrices: Any) -> LinearMap:
    places = range(len(matrices))
    return block([[matrices[i] if i == j else None for j in places] for i in places])


def _reflected(call: Callable[..., Any]) -> Callable[..., Any]:
    return lambda right, left: call(left, right)


def register() -> None:
    calls = {name: _entrywise(name) for name in terms.FUNCTIONS} | {name: _method(name) for name in _METHODS}
    calls |= {
        "min": _extreme("min", "minimum"),
        "max": _extreme("max", "maximum"),
        "median": _median,
        "quantile": _quantile,
        "softmax": _softmax,
        "diagonal": _diagonal,
        "matmul": _matmul,
        "transpose": _transpose,
        "t": _transpose,
        "trace": lambda input: _method("diagonal")(input).sum(-1),
        "hstack": lambda tensors: block([list(tensors)]),
        "vstack": lambda tensors: block([[matrix] for matrix in tensors]),
        "block_diag": _block_diag,
    }
    calls |= {alias: calls[name] for alias, name in _ALIASES.items()}
    calls |= {f"r{name}": _reflected(calls[name]) for name in _REFLECTED}
    SPELLINGS.update(calls)
