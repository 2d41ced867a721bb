"""The program of each consumer, derived from the program that would store every entry."""

from __future__ import annotations

from dataclasses import replace

from ..formula.graph import (
    COLUMN,
    PAIR,
    ROW,
    Node,
    Space,
    apply,
    constant,
    number,
    offset,
    operand,
    rewrite,
    walk,
    where,
)
from ..formula.program import Output, Program, Reduction, parse, serialize
from ..formula.tracer import structural


def _moved(program: Program, spaces: tuple[Space, ...], shift: int, offset_becomes: Node) -> list[Node]:
    """The outputs with the operands in other spaces, `shift` places later."""
    given = {
        node: operand(node.attribute + shift, spaces[node.attribute + shift])
        for node in walk(program.roots)
        if node.op == "operand"
    }
    return rewrite(program.roots, given=given | {offset(): offset_becomes})


@structural
def transposed(text: str) -> str:
    program = parse(text)
    swap = {ROW: COLUMN, COLUMN: ROW}
    spaces = tuple(Space(swap.get(axes, axes), feature) for axes, feature in program.operands)
    (entry,) = _moved(program, spaces, 0, -offset())
    return serialize(replace(program, operands=spaces, outputs=(Output(entry),)))


@structural
def axes_of(text: str) -> tuple[tuple[int, bool], ...]:
    """For each operand, its pair axes and whether it has features."""
    return tuple((axes, feature is not None) for axes, feature in parse(text).operands)


@structural
def product(text: str, has_columns: bool) -> str:
    """Takes the right-hand side as one more operand."""
    program = parse(text)
    space = Space(COLUMN, program.feature_count if has_columns else None)
    term = program.roots[0] * operand(len(program.operands), space)
    return serialize(Program((*program.operands, space), (Output(term, space.feature),), keep=ROW))


def _eligible(exclude_self: bool) -> Node:
    return offset().ne(0) if exclude_self else constant(1)


@structural
def row_sums(text: str, exclude_self: bool) -> str:
    program = parse(text)
    term = where(_eligible(exclude_self), program.roots[0], 0)
    return serialize(Program(program.operands, (Output(term),), keep=ROW))


@structural
def best(text: str, reduction: Reduction, exclude_self: bool, negated: bool) -> str:
    program = parse(text)
    entry = -program.roots[0] if negated else program.roots[0]
    outputs = Output(entry), Output(_eligible(exclude_self))
    return serialize(Program(program.operands, outputs, keep=ROW, reduction=reduction))


@structural
def listed(text: str, values_given: bool) -> str:
    """Takes row and column indices before the operands. With `values_given` it takes the entries after them,
    and only lends those their derivatives. Pair tensors must come gathered."""
    program = parse(text)
    spaces = (Space(PAIR), Space(PAIR), *program.operands, *[Space(PAIR)] * values_given)
    (entry,) = _moved(program, spaces, 2, offset())
    if values_given:
        entry = apply("declared", operand(len(spaces) - 1, Space(PAIR)), entry, 1)
    return serialize(Program(spaces, (Output(entry),), "listed"))


@structural
def for_tiles(text: str, numbers: int) -> str:
    """Takes one more number: how far the tile's corner is to the right of the diagonal."""
    program = parse(text)
    roots = _moved(program, program.operands, 0, offset() + number(numbers))
    outputs = tuple(Output(root, output.feature) for root, output in zip(roots, program.outputs, strict=True))
    return serialize(replace(program, outputs=outputs))
