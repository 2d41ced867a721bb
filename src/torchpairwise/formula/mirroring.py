"""Finds expressions that are written the same way in both samples, so that their derivatives are too.

Equal values would not be enough: `where(x < y, x, y)` is symmetric, but at a tie only y has a slope.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from .graph import COLUMN, PAIR, ROW, Node, walk
from .program import Program

_COMMUTATIVE = frozenset("mul minimum maximum eq ne and or".split())
# In their first argument.
_EVEN, _ODD = frozenset("square abs cos norm".split()), frozenset("sum sin".split())

# The number of a form, and a sign.
Signed = tuple[int, int]


def twins(program: Program) -> list[tuple[int, int]]:
    """The row and column operands in matching pairs, or none unless all of them match."""
    spaces = program.operands
    rows, columns, pairs = (
        [index for index, space in enumerate(spaces) if space.axes == axes] for axes in (ROW, COLUMN, PAIR)
    )
    is_matched = not pairs and [spaces[i].feature for i in rows] == [spaces[j].feature for j in columns]
    return list(zip(rows, columns, strict=True)) if is_matched else []


def is_mirrored(roots: Sequence[Node], pairs: Sequence[tuple[int, int]]) -> bool:
    """Whether swapping the operands of each pair, and the row with the column, changes none of the roots."""
    forms: dict[Hashable, int] = {}
    swap = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
    return bool(pairs) and _signed(roots, {}, forms) == _signed(roots, swap, forms)


def _signed(roots: Sequence[Node], swap: dict[int, int], forms: dict[Hashable, int]) -> list[Signed]:
    done: dict[Node, Signed] = {}
    for node in walk(roots):
        op, attribute, args, sign = node.op, node.attribute, [done[arg] for arg in node.args], 1
        if op in ("neg", "require"):
            done[node] = args[0][0], args[0][1] * (-1 if op == "neg" else 1)
            continue
        if op == "operand":
            attribute = swap.get(attribute, attribute)
        elif op == "offset":
            sign = -1 if swap else 1
        elif op in ("add", "sub"):
            (a, sign), (b, other) = sorted([args[0], (args[1][0], args[1][1] * (-1 if op == "sub" else 1))])
            op, args = "add", [(a, 1), (b, sign * other)]
        elif op in ("mul", "div"):
            sign, args = args[0][1] * args[1][1], [(form, 1) for form, _ in args]
        elif op in _EVEN or op in _ODD or (op in ("eq", "ne") and node.args[1].literal == 0):
            sign, args[0] = args[0][1] if op in _ODD else 1, (args[0][0], 1)
        form = op, attribute, *(sorted(args) if op in _COMMUTATIVE else args)
        done[node] = forms.setdefault(form, len(forms)), sign
    return [done[root] for root in roots]
