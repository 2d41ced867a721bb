"""The private operator `torchpairwise::_replay`, which makes the Python calls that C++ has described.

Its argument is a tuple of steps `(name, arguments, keywords)`, and its result is that of the last. An
argument `(n,)` stands for the result of step n. A name that is no function here is a member of the first
argument.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .. import linalg
from ..api.selectors import compare, in_role
from ..api.streamed import lazy
from ..dispatch import LIBRARY
from ..streaming import masks
from ..streaming.lazy import as_lazy
from ..streaming.linear import is_scalar
from ..streaming.structured import diag_embed, eye_like

SOLVERS = "cg minres gmres solve lsqr lstsq eigh svd trace logdet".split()


def _kernel(x1: Tensor, x2: Tensor | None, name: str, **options: Any) -> Any:
    return lazy(x1, x2, in_role(name, "kernel"), **options)


def _add_diagonal(matrix: Any, values: Any) -> Any:
    return as_lazy(matrix) + (eye_like(matrix) * values if is_scalar(values) else diag_embed(values))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "compare": compare,
    "pairwise": lazy,
    "kernel": _kernel,
    "matrix": as_lazy,
    "eye_like": eye_like,
    "diag_embed": diag_embed,
    "add_diagonal": _add_diagonal,
    **{f"masks.{name}": getattr(masks, name) for name in masks.__all__},
    **{f"linalg.{name}": getattr(linalg, name) for name in SOLVERS},
}


def _member(name: str, owner: Any, *arguments: Any, **keywords: Any) -> Any:
    member = getattr(as_lazy(owner) if isinstance(owner, Tensor) else owner, name)
    return member(*arguments, **keywords) if callable(member) else member


def replay(steps: tuple[Any, ...]) -> Any:
    results: list[Any] = []

    def value(given: Any) -> Any:
        return results[given[0]] if type(given) is tuple else given

    for name, given, named in steps:
        arguments, keywords = map(value, given), {keyword: value(item) for keyword, item in named}
        if name in _FUNCTIONS:
            results.append(_FUNCTIONS[name](*arguments, **keywords))
        else:
            results.append(_member(name, *arguments, **keywords))
    return tuple(results[-1]) if isinstance(results[-1], tuple) else results[-1]


SCHEMA = "_replay(Any steps) -> Any"
LIBRARY.define(SCHEMA)
LIBRARY.impl("_replay", replay, "CompositeImplicitAutograd")
