"""The program of each consumer, derived from the program that would store every entry."""

from __future__ import annotations

from dataclasses import replace

from ..backends.places import offset_between
from ..formula.graph import (
    COLUMN,
    PAIR,
    ROW,
    UNIFORM,
    Node,
    Space,
    apply,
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


def _unnegated(node: Node) -> Node | None:
    """A comparison of `-offset` as one of `offset`, the form in which back ends recognise dead tiles."""
    if node.op in ("lt", "le", "eq", "ne") and -offset() in node.args:
        negated = [arg if arg.literal == 0 else -arg for arg in node.args]
        return apply(node.op, *(negated[::-1] if node.op in ("lt", "le") else negated))
    return None


@structural
def of_pair_tensor() -> str:
    return serialize(Program((Space(PAIR),), (Output(operand(0, Space(PAIR))),)))


@structural
def transposed(text: str) -> str:
    program = parse(text)
    swap = {ROW: COLUMN, COLUMN: ROW}
    spaces = tuple(Space(swap.get(axes, axes), feature) for axes, feature in program.operands)
    (entry,) = rewrite(_moved(program, spaces, 0, -offset()), _unnegated)
    return serialize(replace(program, operands=spaces, outputs=(Output(entry),)))


@structural
def axes_of(text: str) -> tuple[tuple[int, bool], ...]:
    """For each operand, its pair axes and whether it has features."""
    return tuple((axes, feature is not None) for axes, feature in parse(text).operands)


@structural
def is_symmetric(text: str) -> bool:
    return parse(text).pairs == "symmetric"


@structural
def uses_offset(text: str) -> bool:
    return offset() in walk(parse(text).roots)


def _mask_outermost(term: Node) -> Node:
    """`where(c, a, 0) * values` as `where(c, a * values, 0)`, so that masked pairs can be skipped."""
    if term.op == "mul" and term.args[0].op == "where" and term.args[1].op == "operand":
        condition, kept, otherwise = term.args[0].args
        if otherwise.literal == 0:
            return where(condition, kept * term.args[1], 0)
    return term


@structural
def consumer(text: str, reduction: Reduction, keep: int = ROW) -> str:
    """Reduces the outputs along the rows. `collect` takes its slots as one more operand."""
    program = parse(text)
    outputs = [Output(node, node.feature) for node in program.roots]
    if reduction == "sum":
        outputs = [Output(_mask_outermost(node), feature) for node, feature in outputs]
    slots = [Space(ROW)] * (reduction == "collect")
    return serialize(Program((*program.operands, *slots), tuple(outputs), keep=keep, reduction=reduction))


@structural
def restricted(text: str) -> str:
    """For some of the rows and columns. If the entries depend on their place, this takes four more operands:
    two that add up to each row's original index, then two for the columns."""
    program = replace(parse(text), pairs="grid")
    if not uses_offset(text):
        return serialize(program)
    spaces = (*program.operands, Space(ROW), Space(ROW), Space(COLUMN), Space(COLUMN))
    parts = [operand(at, spaces[at]) for at in range(len(program.operands), len(spaces))]
    roots = _moved(program, spaces, 0, offset_between(*parts))
    return serialize(Program(spaces, tuple(Output(root) for root in roots)))


Split = tuple[Node | None, Node | None]


def _split(node: Node, done: dict[Node, Split]) -> Split:
    """Two terms that add up to `node`, of which the second is 0 off the diagonal. None stands for 0.

    `done` holds those of its arguments.
    """
    on_diagonal = offset().eq(0)
    is_embedded = node.op == "where" and node.args[0] is on_diagonal and node.args[2].literal == 0
    if node is on_diagonal or is_embedded:
        return None, node
    varying = [arg for arg in node.args if arg.axes != UNIFORM]
    if all(done[arg][1] is None for arg in varying):
        return node, None
    if node.op in ("add", "sub"):
        pairs = zip(done[node.args[0]], done[node.args[1]], strict=True)
        rest, diagonal = (a if b is None else apply(node.op, a or 0, b) for a, b in pairs)
        return rest, diagonal
    if len(varying) == 1 and (node.op in ("mul", "neg") or (node.op == "div" and varying[0] is node.args[0])):
        rest, diagonal = (part and rewrite([node], given={varying[0]: part})[0] for part in done[varying[0]])
        return rest, diagonal
    return node, None


@structural
def split_diagonal(text: str) -> tuple[str | None, str | None]:
    """The programs of a matrix and of a diagonal matrix that add up to this one, or None for either."""
    program = parse(text)
    done: dict[Node, Split] = {}
    for node in walk(program.roots):
        done[node] = _split(node, done)
    rest, diagonal = (
        None if part is None else serialize(replace(program, outputs=(Output(part),)))
        for part in done[program.roots[0]]
    )
    return rest, diagonal


@structural
def listed(text: str, sides_given: bool, values_given: bool) -> str:
    """Takes row and column indices before the operands. After them it may take a row and a column operand
    that only give the size, and the entries, to which it then only lends their derivatives. Pair tensors must
    come gathered."""
    program = parse(text)
    sides = [Space(ROW), Space(COLUMN)] * sides_given
    spaces = (Space(PAIR), Space(PAIR), *program.operands, *sides, *[Space(PAIR)] * values_given)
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
