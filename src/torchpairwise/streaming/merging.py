"""Merges what a reduction gave on two ranges of columns, be they tiles or the shards of other machines."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..backends.reference import merge_best
from ..formula.program import Reduction


def pool_exponentials(results: Sequence[Tensor], dim: int) -> list[Tensor]:
    """Merge `exponential` results that lie along `dim`, which counts from the front.

    They are a shift, the sum of the weights alone, and any further sums.
    """
    shifts, *sums = results
    shifts = torch.where(sums[0] == 0, -math.inf, shifts)
    if shifts.shape[dim] == 0:
        return [result.sum(dim) for result in results]
    shift = shifts.amax(dim, keepdim=True).nan_to_num(0, 0, 0)
    scales = (shifts - shift).exp()
    scaled = [total * (scales if total.ndim == scales.ndim else scales[..., None]) for total in sums]
    return [shift.squeeze(dim), *[total.sum(dim) for total in scaled]]


def merge(reduction: Reduction, first: Sequence[Tensor], later: Sequence[Tensor], start: int) -> list[Tensor]:
    """The results on both ranges. The columns of `later` begin at `start`, after those of `first`.

    Sums come back in float64, so that a long chain of merges loses nothing.
    """
    if reduction in ("smallest", "largest"):
        values, indices = later
        later = values, torch.where(indices < 0, -1, indices + start)
        return merge_best(first, later, reduction == "largest")
    if reduction == "count":
        return [first[0] + later[0]]
    pairs = [(a.double(), b.double()) for a, b in zip(first, later, strict=True)]
    if reduction == "exponential":
        return pool_exponentials([torch.stack(pair) for pair in pairs], 0)
    return [a + b for a, b in pairs]
