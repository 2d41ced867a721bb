"""Chooses what a plan is specialised on, from the sizes of a call."""

from __future__ import annotations

import math

import torch

from ...formula.graph import COLUMN, PAIR, ROW
from ...formula.program import Program, Sizes
from . import integers
from .frame import Variant
from .grid import laned_axis
from .selecting import MOST_SORTED
from .target import Target
from .thin import MOST_FEW

LONGEST_UNROLLED = 4
# A strip saves its sums across lanes, which with many samples repays a kernel for each length.
LONGEST_UNROLLED_THIN, MANY = 7, 2**15
# A search has no register tile to fill, and pruning it pays up to here.
LONGEST_PRUNED = 6
# Bold tiles prepare each sample further, which takes this many features and samples to repay.
# A spread gains at any length, by shedding its gates.
SHORTEST_BOLD, FEWEST_BOLD = 16, 32
# From here a search may spend more on each pair, to spend less on each feature.
SHORTEST_LENGTHY = 128
# A filter on bytes lets too much pass until a search has seen many samples.
SHORTEST_COARSE, FEWEST_COARSE = 64, 2048
# In pairs times features. Less would take too many calls to repay the time to compile it.
LEAST_COARSE_WORK = 2**31
# Strips are faster than tiles for so few samples on one side, or with so many features for each of them.
ALWAYS_FEW, FEATURES_PER_FEW = 4, 4
# Up to here a sum of blocks is accurate enough in float32.
LONGEST_SHALLOW = 2048


def variant_for(
    program: Program, sizes: Sizes, target: Target, dtype: torch.dtype, storage: tuple[torch.dtype, ...]
) -> Variant:
    """One that suits many samples a side is right for any sizes with the same short feature axes."""
    laned, streamed = (
        (sizes.rows, sizes.columns) if laned_axis(program.keep) == ROW else (sizes.columns, sizes.rows)
    )
    is_grid = program.pairs not in ("listed", "rows")
    features = max(sizes.features, default=0)
    unrolled = LONGEST_UNROLLED if program.is_differentiable else LONGEST_PRUNED
    is_spread = program.keep != PAIR and any(output.feature is not None for output in program.outputs)
    shortest = unrolled + 1 if is_spread else SHORTEST_BOLD
    few = _few(program, sizes)
    is_thin = program.pairs == "rows" or (few and program.is_differentiable)
    if is_thin and dtype == torch.float32 and max(sizes.rows, sizes.columns) >= MANY:
        unrolled = LONGEST_UNROLLED_THIN
    is_grid &= not (few and program.is_differentiable)
    is_bold = (
        is_grid and shortest <= features <= integers.MOST_FEATURES and min(laned, streamed) >= FEWEST_BOLD
    )
    is_bold = is_bold and not program.is_huge
    searched = 0 if program.is_differentiable else features
    is_coarse = is_bold and searched >= SHORTEST_COARSE and streamed >= FEWEST_COARSE
    is_coarse &= math.prod(sizes.batch) * laned * streamed * features >= LEAST_COARSE_WORK
    return Variant(
        target,
        dtype,
        storage,
        short=tuple((axis, length) for axis, length in enumerate(sizes.features) if 0 < length <= unrolled),
        bold=is_bold,
        lengthy=searched >= SHORTEST_LENGTHY,
        coarse=is_coarse and target.multiplies_bytes,
        dot_form=is_bold and min(features, laned // 2, streamed // 2) >= target.shortest_dot_form,
        deep=features > LONGEST_SHALLOW,
        narrow=is_grid and (laned * dtype.itemsize <= target.vector_bytes or program.is_huge),
        few=few,
        brief=program.selects and is_grid and not is_bold and streamed <= MOST_SORTED,
        long=program.selects and streamed >= 2**32,
    )


def _few(program: Program, sizes: Sizes) -> int:
    """The side that has too few samples to repay packing the other, if any."""
    features, (fewest, most) = max(sizes.features, default=0), sorted((sizes.rows, sizes.columns))
    if program.pairs in ("listed", "rows") or fewest == 0:
        return 0
    if not program.is_differentiable:
        return ROW * (sizes.rows == 1 or sizes.rows <= min(ALWAYS_FEW, features // (3 * FEATURES_PER_FEW)))
    are_both_few = most < MOST_FEW
    if fewest > ALWAYS_FEW:
        # A tile would compute both triangles.
        needed = FEATURES_PER_FEW * fewest // (1 if program.pairs == "grid" else 2)
        if features < needed or not (are_both_few or fewest < MOST_FEW // 2):
            return 0
    side = ROW if sizes.rows == fewest else COLUMN
    if are_both_few and program.keep != PAIR:
        side = program.keep
    return 0 if program.reduction == "exponential" and side != ROW else side


def pruned_variant(
    program: Program, sizes: Sizes, target: Target, dtype: torch.dtype, storage: tuple[torch.dtype, ...]
) -> Variant:
    """Few lanes keep the box around a panel's rows small."""
    return Variant(target, dtype, storage, tuple(enumerate(sizes.features)), narrow=True, pruned=True)
