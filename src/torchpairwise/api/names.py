"""Finds a catalog entry by any of its names, and lists them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from ..catalog import ENTRIES, FUNCTIONS, VARIANTS
from ..catalog.entry import Entry, Role

FAMILIES = tuple("vector point_cloud covariance gaussian mixture image audio sequence tokens".split())


def _spellings(entry: Entry) -> list[str]:
    keys = [entry.key, *entry.aliases]
    return [entry.name, *keys, *(f"{key}_distances" for key in keys if entry.role == "distance")]


_KERNELS = {name: entry for entry in ENTRIES.values() if entry.role == "kernel" for name in _spellings(entry)}
# `cosine` and `bhattacharyya` are both a distance and a kernel.
_AS_METRIC = _KERNELS | {
    name: entry for entry in ENTRIES.values() if entry.role != "kernel" for name in _spellings(entry)
}
_AS_KERNEL = _AS_METRIC | _KERNELS


def suggestion(wrong: str, known: Iterable[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(wrong.lower(), by_lower_case, 1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(choices)}; got {value!r}.{suggestion(str(value), choices)}"
        )


def resolve(metric: Any, argument: str = "metric") -> Any:
    """The entry that a name stands for as `metric=` or as `kernel=`. Anything callable stays as it is."""
    if isinstance(metric, str):
        table = _AS_KERNEL if argument == "kernel" else _AS_METRIC
        if metric not in table:
            hint = suggestion(metric, table)
            raise ValueError(f"unknown {argument} {metric!r}.{hint} list_comparisons() gives them all")
        return table[metric]
    if isinstance(metric, Entry):
        return metric
    if not callable(metric):
        hint = f"; for a p-norm, write p={metric}" if isinstance(metric, (int, float)) else ""
        got = type(metric).__name__
        raise TypeError(f"{argument} must be a name or a function of two samples, got {got}{hint}")
    # One of our named functions compares collections, so it stands for its entry.
    is_ours = getattr(metric, "__module__", None) == f"{__package__}.functions"
    return (FUNCTIONS.get(metric.__name__) or VARIANTS[metric.__name__].entry) if is_ours else metric


class ComparisonInfo(NamedTuple):
    """Describes one catalog entry. `name` is its function; `metric=` also takes each of `aliases`."""

    name: str
    family: str
    inputs: tuple[str, ...]
    modes: tuple[str, ...]
    parameters: tuple[str, ...]
    symmetric: bool
    differentiable: bool
    aliases: tuple[str, ...]
    role: str
    sample_ndims: tuple[int, ...]


def list_comparisons(*, family: str | None = None, role: str | None = None) -> tuple[ComparisonInfo, ...]:
    """The catalog, sorted by name. `family` (such as "vector") and `role` (such as "kernel") filter it."""
    for name, value, choices in (("family", family, FAMILIES), ("role", role, get_args(Role))):
        if value is not None:
            check_choice(name, value, choices)
    return tuple(
        ComparisonInfo(
            name,
            entry.family,
            entry.inputs,
            entry.modes,
            tuple(parameter.name for parameter in entry.parameters),
            entry.symmetric,
            entry.differentiable,
            tuple(alias for alias in _spellings(entry) if alias != name and _AS_METRIC[alias] is entry),
            entry.role,
            entry.sample_ndims,
        )
        for name, entry in sorted(ENTRIES.items())
        if family in (None, entry.family) and role in (None, entry.role)
    )
