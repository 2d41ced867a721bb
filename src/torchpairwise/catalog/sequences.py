"""Sequences

A sequence is `[T, D]`: T frames of D features. One of tokens is `[T]` integers, and its distances are int64.
The two sides may differ in T.
"""

from __future__ import annotations

from typing import Any

from ..streaming.expression import Expression
from ..structured import tokens, warping
from ..structured.samples import Samples
from .entry import FINITE_POSITIVE, Domain, Parameter
from .families import SQUARED, Family, chunk_size, lengths

SEQUENCES = Family(
    "sequence", {"x": "TD"}, "T", (*lengths("frames"), chunk_size(16)), condensed_lengths="x_lengths"
)
TOKENS = Family(
    "tokens",
    {"x": "T"},
    "T",
    (*lengths("tokens"), chunk_size(256)),
    condensed_lengths="x_lengths",
    holds_integers=True,
)

WINDOW = Parameter(
    "window",
    "integer",
    "Matches frames i and j only if `|i − j| ≤ window`.",
    None,
    Domain("at least 0", lambda n: n >= 0),
)


@SEQUENCES.entry(SQUARED, WINDOW, elsewhere="tslearn.metrics.cdist_dtw(x1, x2)")
def dtw(x: Samples, y: Samples, squared: bool, window: int | None) -> Expression:
    """Dynamic time warping, the root of the least `Σ‖xᵢ − yⱼ‖²` along a warping path.

    Lengths that differ by more than the window give inf. Tied steps share the gradient.
    """
    return warping.hard(x, y, squared, window)


@SEQUENCES.entry(
    Parameter("gamma", "real", "The temperature of the soft minimum.", domain=FINITE_POSITIVE, required=True),
    WINDOW,
    suffix="_divergences",
    elsewhere="tslearn.metrics.cdist_soft_dtw_normalized(x1, x2, gamma)",
)
def soft_dtw(x: Samples, y: Samples, gamma: Any, window: int | None) -> Expression:
    """Soft-DTW divergence, `S(x, y) − S(x, x)/2 − S(y, y)/2`, with no clamp.

    S is `−gamma·log Σexp(−cost/gamma)` over all warping paths. Lengths that differ by more than the window
    give inf.
    """
    return warping.soft_divergences(x, y, gamma, window)


def _in_rapidfuzz(name: str) -> str:
    return f"rapidfuzz.process.cdist(x1, x2, scorer=rapidfuzz.distance.{name}.distance)"


@TOKENS.entry(elsewhere=_in_rapidfuzz("Levenshtein"))
def levenshtein(x: Samples, y: Samples) -> Expression:
    """Levenshtein distance, the fewest insertions, deletions and substitutions. A length may be 0."""
    return tokens.edit_distances(x, y, True)


@TOKENS.entry(elsewhere=_in_rapidfuzz("Indel"))
def indel(x: Samples, y: Samples) -> Expression:
    """The fewest insertions and deletions, `len x + len y − 2·LCS`. A length may be 0."""
    return tokens.edit_distances(x, y, False)
