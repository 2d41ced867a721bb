"""What a catalog entry says about a metric."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Domain:
    """`holds` takes a number or a symbol."""

    text: str
    holds: Callable[[Any], Any]


POSITIVE = Domain("positive", lambda value: value > 0)
NONNEGATIVE = Domain("finite and at least 0", lambda value: (value >= 0) & (value < math.inf))


@dataclass(frozen=True)
class Parameter:
    """An argument of a formula after its two samples.

    A `real` one is a number or a tensor of batch axes. A `scale` is a number or a tensor whose last axis is
    the features, D or 1 of them; `weights` is such a tensor only. An `option` is a plain value that selects
    a formula. The formula receives None for one that is not given and has no default.
    """

    name: str
    kind: Literal["real", "scale", "weights", "option"]
    doc: str
    default: Any = None
    domain: Domain | None = None
    keyword_only: bool = False
    extended: bool = False  # absent from the operator's default overload


@dataclass(frozen=True, eq=False)
class Metric:
    key: str
    name: str  # of its function and operator
    formula: Callable[..., Any]
    role: Literal["distance", "kernel"]
    parameters: tuple[Parameter, ...] = ()
    aliases: tuple[str, ...] = ()
    symmetric: bool = True


WEIGHTS = Parameter(
    "w", "weights", "Multiplies each term.", None, NONNEGATIVE, keyword_only=True, extended=True
)
