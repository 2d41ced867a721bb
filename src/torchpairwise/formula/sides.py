"""Work that depends on one side alone, as a program of its own."""

from __future__ import annotations

from collections.abc import Sequence

from .graph import ROW, UNIFORM, Space, operand, rewrite
from .program import Output, Program, serialize


def over_one_side(spaces: Sequence[Space], inputs: Sequence[int], outputs: Sequence[Output]) -> str:
    """A `rows` program that takes the operands `inputs`, which lie on one side or on none."""
    moved = [Space(ROW if spaces[place].axes else UNIFORM, spaces[place].feature) for place in inputs]
    renamed = {operand(old, spaces[old]): operand(new, moved[new]) for new, old in enumerate(inputs)}
    nodes = rewrite([output.node for output in outputs], given=renamed)
    restated = tuple(Output(node, output.feature) for node, output in zip(nodes, outputs, strict=True))
    return serialize(Program(tuple(moved), restated, "rows", ROW))
