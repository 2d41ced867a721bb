"""From a public function's arguments to the expression of all pairs, whatever the metric is given as."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..catalog.entry import Entry, Metric
from ..catalog.families import Structured
from ..sparse.formats import is_sparse
from ..streaming.expression import Expression
from .arguments import arguments, as_samples
from .callables import bind_function
from .formulas import bind_formula
from .names import resolve as resolve
from .sparse_rows import bind_sparse
from .structured import bind_structured

# For each kind of entry: `(entry, x1, x2, values) -> Expression`. Every mode and consumer follows from that.
BINDERS: dict[type, Callable[..., Expression]] = {Metric: bind_formula, Structured: bind_structured}


class Comparison(torch.nn.Module):
    """A metric that the user has made, which binds itself."""

    role: str | None = None
    sample_ndim = 1
    is_directed = False  # known to depend on the order of the two samples

    def bind(self, x1: Any, x2: Any) -> Expression:
        raise NotImplementedError


class Prepared:
    """A metric together with its samples, which stands in the place of x1."""

    role: str | None
    is_self: bool
    comparison: Comparison

    def bind(self) -> Expression:
        raise NotImplementedError


def bind(entry: Entry, x1: Any, x2: Any, values: Sequence[Any]) -> Expression:
    return BINDERS[type(entry)](entry, x1, x2, values)


def refuse_options(options: Mapping[str, Any]) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise TypeError(f"a comparison takes its options when it is made, got {', '.join(given)} in the call")


def expression(x1: Any, x2: Any, metric: Any, options: Mapping[str, Any]) -> Expression:
    if isinstance(x1, Prepared):
        refuse_options({**options, "x2": x2, "metric": None if metric == "euclidean" else metric})
        return x1.bind()
    metric = resolve(metric)
    if (is_sparse(x1) or is_sparse(x2)) and not isinstance(metric, Comparison):
        return bind_sparse(x1, x2, metric, options, expression)
    if isinstance(metric, Structured):
        return bind_structured(metric, x1, x2, arguments(metric, options))
    if isinstance(metric, Entry):
        return bind(metric, *as_samples(x1, x2), arguments(metric, options))
    if isinstance(metric, Comparison):
        refuse_options(options)
        return metric.bind(x1, x2)
    return bind_function(metric, *as_samples(x1, x2), options)


def role_of(metric: Any, x1: Any = None) -> str | None:
    """None for a user's function, which may be anything."""
    holder = x1 if isinstance(x1, Prepared) else resolve(metric)
    return holder.role if isinstance(holder, (Entry, Comparison, Prepared)) else None


def is_similarity(metric: Any, x1: Any = None) -> bool:
    """Whether a larger value means nearer."""
    return role_of(metric, x1) in ("kernel", "score")


def is_directed(metric: Any, x1: Any = None) -> bool:
    """Whether it is known to be asymmetric. A user's function is not."""
    holder = x1.comparison if isinstance(x1, Prepared) else resolve(metric)
    if isinstance(holder, Entry):
        return not holder.symmetric
    return isinstance(holder, Comparison) and holder.is_directed


def is_self(x1: Any, x2: Any) -> bool:
    """Whether no second collection was given."""
    return x1.is_self if isinstance(x1, Prepared) else x2 is None
