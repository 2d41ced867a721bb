"""Masks that say which pairs count, without an N×M tensor. True keeps a pair."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..formula.graph import COLUMN, PAIR, ROW
from . import terms
from .expression import Expression
from .inputs import as_integer, as_tensor, check_device, exact_parts

__all__ = ["PairMask", "band", "causal", "diagonal", "different_group", "same_group"]


class PairMask:
    """A rule that fits any matrix. Combine rules, bool tensors and bool lazy matrices with `&`, `|`, `~`."""

    __array_ufunc__ = None

    def __init__(self, build: Callable[[Sequence[int], torch.device], Expression]) -> None:
        self.build = build

    def _with(self, name: str, *others: Any) -> PairMask:
        return PairMask(lambda *grid: terms.apply(name, *[condition(m, *grid) for m in (self, *others)]))

    def __and__(self, other: Any) -> PairMask:
        return self._with("logical_and", other)

    def __or__(self, other: Any) -> PairMask:
        return self._with("logical_or", other)

    def logical_not(self) -> PairMask:
        return self._with("logical_not")

    __rand__, __ror__, __invert__ = __and__, __or__, logical_not

    def __bool__(self) -> bool:
        raise TypeError("a mask has no single truth value; combine masks with &, | and ~")


def condition(mask: Any, shape: Sequence[int], device: torch.device) -> Expression:
    """Any kind of mask as a term, for a matrix of this shape."""
    if isinstance(mask, PairMask):
        return mask.build(shape, device)
    is_lazy = hasattr(mask, "expression")
    mask = mask if is_lazy else as_tensor(mask, "mask")
    if mask.dtype != torch.bool:
        raise TypeError(f"mask must hold bools, got {mask.dtype}; compare it with something, as in mask > 0")
    check_device(mask, device, "mask")
    rows, columns = [1, 1, *mask.shape][-2:]
    if (rows, columns) == tuple(shape[-2:]) and mask.ndim >= 2:
        return mask.padded_with_zeros() if is_lazy else terms.tensor(mask, PAIR)
    if is_lazy or rows not in (1, shape[-2]) or columns not in (1, shape[-1]):
        raise ValueError(f"mask must broadcast to the matrix's shape {list(shape)}, got {list(mask.shape)}")
    mask = torch.atleast_2d(mask)
    if rows == 1:
        return terms.tensor(mask[..., 0, :].expand(*mask.shape[:-2], shape[-1]), COLUMN)
    return terms.tensor(mask[..., 0], ROW)


def same_group(labels: Any, other: Any = None) -> PairMask:
    """Pairs whose row's `labels [..., N]` equals their column's `other [..., M]`, by default `labels`."""
    labels = as_tensor(labels, "labels")
    other = labels if other is None else as_tensor(other, "other")

    def build(shape: Sequence[int], device: torch.device) -> Expression:
        for name, given, length in (("labels", labels, shape[-2]), ("other", other, shape[-1])):
            check_device(given, device, name)
            if given.shape[-1:] != (length,):
                raise ValueError(
                    f"{name} must be [..., {length}] for a matrix {list(shape)}, got {list(given.shape)}"
                )
        dtype = torch.promote_types(labels.dtype, other.dtype)
        parts = zip(exact_parts(labels, dtype), exact_parts(other, dtype), strict=True)
        equal = terms.both(
            *[
                terms.apply("eq", terms.tensor(a.float(), ROW), terms.tensor(b.float(), COLUMN))
                for a, b in parts
            ]
        )
        assert equal is not None
        return equal

    return PairMask(build)


def different_group(labels: Any, other: Any = None) -> PairMask:
    """The pairs that `same_group` leaves out."""
    return same_group(labels, other).logical_not()


def _offset_is(comparison: str, bound: int) -> PairMask:
    def build(shape: Sequence[int], _: torch.device) -> Expression:
        rounds = terms.EXACT_INTEGERS <= abs(bound) <= 2 * max(shape[-2:])
        return terms.apply(comparison, terms.leaf("offset"), terms.number(bound, rounds))

    return PairMask(build)


def causal(offset: int = 0) -> PairMask:
    """Pairs `(i, j)` with `j <= i + offset`."""
    return _offset_is("le", as_integer(offset, "offset"))


def band(lower: int = 0, upper: int = 0) -> PairMask:
    """Pairs `(i, j)` with `-lower <= j - i <= upper`."""
    return _offset_is("ge", -as_integer(lower, "lower")) & _offset_is("le", as_integer(upper, "upper"))


def diagonal() -> PairMask:
    """Pairs `(i, i)`."""
    return PairMask(lambda *_: terms.leaf("diagonal", symmetric=True))
