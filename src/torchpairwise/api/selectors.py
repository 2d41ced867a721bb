"""Dense results for a metric chosen by name, or given as a function."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..catalog.entry import Entry, Metric
from ..catalog.families import Structured
from ..dispatch.replay import replayed
from ..formula.program import broadcast_batches
from ..sparse.formats import is_sparse
from ..streaming.inputs import as_integers
from . import binding, modes, operators, structured_operators
from .names import resolve


def compare(
    x1: Any, x2: Any = None, metric: Any = "euclidean", *, mode: str = "all_pairs", **options: Any
) -> Tensor:
    """Compare the samples of `x1 [..., N, D]` with those of `x2 [..., M, D]`, or else with each other.

    `metric` is a name from `list_comparisons()`, a function of two samples, or a comparison from
    `make_pairwise` or `make_feature_pairwise`. `options` are its parameters. `mode` chooses the pairs:

    - `"all_pairs"`: each with each, `[..., N, M]`.
    - `"paired"`: each with the sample at the same index, `[..., N]`.
    - `"condensed"`: the pairs i < j of `x1` in row order, `[..., N(N-1)/2]`, for a symmetric metric.
    - `"single"`: one sample `[..., D]` with another, `[...]`.
    """
    metric = resolve(metric)
    if type(metric) is not Metric:
        return _compare(x1, x2, metric, mode, options)
    if mode == "all_pairs":
        return operators.call(metric.name, x1, x2, options)
    values = x1, x2, mode, *options, *options.values()
    return replayed(metric, values, lambda: _compare(x1, x2, metric, mode, options))


def _compare(x1: Any, x2: Any, metric: Any, mode: str, options: dict[str, Any]) -> Tensor:
    if isinstance(metric, binding.Comparison):
        binding.refuse_options(options)
        result: Tensor = metric(x1, x2, mode=mode)
        return result
    if isinstance(metric, Structured) and not (is_sparse(x1) or is_sparse(x2)):
        return structured_operators.compare(metric, x1, x2, mode, options)
    if isinstance(metric, Entry):
        symmetric, name, sample_ndim = metric.symmetric, metric.key, metric.sample_ndims[0]
    else:
        symmetric, name, sample_ndim = True, "the function", 1
    modes.check_mode(mode, x2 is not None, symmetric, name)
    if mode == "single":
        x1, x2 = modes.as_collections(x1, x2, sample_ndim)
    return modes.dense(binding.expression(x1, x2, metric, options), mode)


def _indices(given: Any, name: str, count: int, device: torch.device) -> Tensor:
    indices = as_integers(given, device, name)
    # An index before the start is sent past the end, where it is refused.
    return torch.where(indices < -count, count, torch.where(indices < 0, indices + count, indices))


def compare_at(
    x1: Any, x2: Any, rows: Any, columns: Any, metric: Any = "euclidean", **options: Any
) -> Tensor:
    """`compare(x1, x2, metric, **options)[..., rows, columns]`, computing those entries alone.

    `rows` and `columns` are integer indices `[..., P]` whose axes broadcast with each other and with the
    batch, and so is the result. A negative index counts from the end. `x2` may be None.
    """
    expression = binding.expression(x1, x2, metric, options)
    (*_, height, width), device = expression.shape, expression.device
    rows, columns = _indices(rows, "rows", height, device), _indices(columns, "columns", width, device)
    try:
        shape = broadcast_batches([tuple(rows.shape), tuple(columns.shape)])
    except ValueError:
        got = f"{list(rows.shape)} and {list(columns.shape)}"
        raise ValueError(f"rows and columns must list as many pairs, got shapes {got}") from None
    entries = expression.at(rows.expand(shape or 1), columns.expand(shape or 1)).to(expression.dtype)
    return entries if shape else entries.squeeze(-1)


def in_role(metric: Any, role: str) -> Any:
    """The metric, resolved as a distance or as a kernel."""
    argument = "kernel" if role == "kernel" else "metric"
    metric = resolve(metric, argument)
    if (actual := binding.role_of(metric)) not in (None, role):
        name = metric.name if isinstance(metric, Entry) else "this comparison"
        raise ValueError(f"{argument} must be a {role}, but {name} is a {actual}; compare() takes any")
    return metric


def _select(x1: Any, x2: Any, metric: Any, mode: str, options: dict[str, Any]) -> Tensor:
    if "metric" in options:
        raise TypeError(f"a kernel is named with kernel=, not metric=; write kernel={options['metric']!r}")
    if "mode" in options:
        raise TypeError(f"this selector has the fixed mode {mode!r}; compare() takes mode=")
    return compare(x1, x2, metric, mode=mode, **options)


def single_comparison(x1: Any, x2: Any, metric: Any = "euclidean", **options: Any) -> Tensor:
    """Compare one sample `[..., D]` with another, giving `[...]`. See `compare`."""
    return _select(x1, x2, metric, "single", options)


def pairwise_distances(x1: Any, x2: Any = None, metric: Any = "euclidean", **options: Any) -> Tensor:
    """The distances `[..., N, M]` between `x1 [..., N, D]` and `x2 [..., M, D]`. See `compare`."""
    return _select(x1, x2, in_role(metric, "distance"), "all_pairs", options)


def pairwise_kernels(x1: Any, x2: Any = None, kernel: Any = "rbf", **options: Any) -> Tensor:
    """The similarities `[..., N, M]` between `x1 [..., N, D]` and `x2 [..., M, D]`. See `compare`."""
    return _select(x1, x2, in_role(kernel, "kernel"), "all_pairs", options)


def paired_distances(x1: Any, x2: Any, metric: Any = "euclidean", **options: Any) -> Tensor:
    """The distances `[..., N]` between matching samples of `x1` and `x2 [..., N, D]`. See `compare`."""
    return _select(x1, x2, in_role(metric, "distance"), "paired", options)


def paired_kernels(x1: Any, x2: Any, kernel: Any = "rbf", **options: Any) -> Tensor:
    """The similarities `[..., N]` between matching samples of `x1` and `x2 [..., N, D]`. See `compare`."""
    return _select(x1, x2, in_role(kernel, "kernel"), "paired", options)


def condensed_distances(x: Any, metric: Any = "minkowski", **options: Any) -> Tensor:
    """The distances `[..., N(N-1)/2]` of the pairs i < j of `x [..., N, D]`, in row order. See `compare`."""
    return _select(x, None, in_role(metric, "distance"), "condensed", options)


def condensed_kernels(x: Any, kernel: Any = "rbf", **options: Any) -> Tensor:
    """The similarities `[..., N(N-1)/2]` of the pairs i < j of `x [..., N, D]`, in row order."""
    return _select(x, None, in_role(kernel, "kernel"), "condensed", options)


def _cdist(x1: Any, x2: Any = None, metric: Any = "minkowski", **options: Any) -> Tensor:
    # The dispatcher leaves out a metric that is the schema's default.
    return pairwise_distances(x1, x2, metric, **options)


_CDIST = operators.selector("cdist", 'Tensor x1, Tensor? x2=None, str metric="minkowski"', _cdist)
_PDIST = operators.selector("pdist", 'Tensor input, str metric="minkowski"', condensed_distances)


def cdist(x1: Any, x2: Any = None, metric: Any = "minkowski", **options: Any) -> Tensor:
    """`pairwise_distances` under SciPy's name. The default metric is Minkowski's, with `p=2`."""
    return _CDIST((x1, x2), (metric,), options)


def pdist(input: Any, metric: Any = "minkowski", **options: Any) -> Tensor:
    """`condensed_distances` under SciPy's name. The default metric is Minkowski's, with `p=2`."""
    return _PDIST((input,), (metric,), options)
