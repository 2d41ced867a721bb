"""The folds, as a start, a step and a merge. They serve sums over features and sums over pairs alike."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from ...formula.graph import PAIR, Node, Space, apply, intern
from ..lowering import added
from . import bits
from .elementwise import maximum
from .values import Value

# Stands for the running result in the graph of a step.
TOTAL = intern("total", (), None, Space(PAIR))

# Sums run over this many terms at most before they join a larger total, which bounds their rounding error.
BLOCK = 128


class Folding(NamedTuple):
    start: float
    step: Callable[[Node, Node], Node]  # from the total so far and a term
    merge: Callable[[Value, Value], Value]
    finish: Callable[[Value], Value] = lambda total: total  # of a block, before it is merged
    block: int = BLOCK


SUM = Folding(0, added, operator.add)
_MAX = Folding(-math.inf, lambda total, term: apply("maximum", term, total), maximum)
_MAX_OF_MAGNITUDES = Folding(0, lambda total, term: apply("largest_magnitude", total, term), maximum)


_SUMS = {
    "sum": SUM,
    "tally": Folding(0, functools.partial(apply, "add_bits"), operator.add, bits.tallied, bits.LONGEST_RUN),
}
STAGED_FOLDS = {"max", *_SUMS}


def folding(node: Node) -> Folding:
    if node.op in _SUMS:
        return _SUMS[node.op]
    return _MAX_OF_MAGNITUDES if node.args[0].op == "abs" else _MAX
