"""Builds expressions from others. However many are combined, the result is one program.

A term need not span the matrix: a number, a value for each row and the offset from the diagonal are terms.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..formula import graph, vocabulary  # noqa: F401 (it fills VOCABULARY)
from ..formula.graph import COLUMN, FOLDS, PAIR, ROW, UNIFORM, Node, Space
from ..formula.program import Output, Program, parse, serialize
from ..formula.tracer import STRUCTURAL_NUMBERS, VOCABULARY, Tape, structural
from . import programs
from .expression import Expression
from .inputs import fixed
from .tiles import TileFunction

# Float32 holds every integer up to this.
EXACT_INTEGERS = 2**24

# The entrywise functions, by the dtype that they give.
TO_BOOL = frozenset(
    "lt le gt ge eq ne logical_and logical_or logical_xor logical_not isnan isinf isfinite".split()
)
TO_FLOAT = frozenset(
    "div sqrt rsqrt reciprocal exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh "
    "cosh tanh sigmoid".split()
)
TO_NUMBER = frozenset("add sub neg".split())
TO_SAME = frozenset(
    "mul pow abs square sign floor ceil relu minimum maximum clamp_min clamp_max where".split()
)
FUNCTIONS = TO_BOOL | TO_FLOAT | TO_NUMBER | TO_SAME

_LEAVES: dict[str, Callable[..., Node]] = {
    "operand": lambda value: value,
    "number": lambda: graph.number(0),
    "offset": graph.offset,
    "diagonal": lambda: graph.offset().eq(0),
    "off diagonal": lambda: graph.offset().ne(0),
    "on diagonal": lambda value: graph.where(graph.offset().eq(0), value, 0),
    "both": lambda row, column: row & column,
    "blank": lambda row, column: graph.constant(0),
    "step": lambda x, y, centre=0: (y - x) - centre,
}


@structural
def _leaf_text(name: str, axes: tuple[int, ...], has_features: bool, symmetric: bool) -> str:
    spaces = tuple(Space(axis, 0 if has_features else None) for axis in axes)
    node = _LEAVES[name](*(graph.operand(place, space) for place, space in enumerate(spaces)))
    return serialize(Program(spaces, (Output(node, node.feature),), "symmetric" if symmetric else "grid"))


@structural
def _constant_text(value: float) -> str:
    return serialize(Program((), (Output(graph.constant(value)),), "symmetric"))


def leaf(
    name: str,
    tensors: Sequence[Tensor] = (),
    axes: tuple[int, ...] = (),
    *,
    has_features: bool = False,
    symmetric: bool = False,
) -> Expression:
    """One of the smallest terms, on `tensors` that vary over `axes`."""
    dtype = tensors[0].dtype if tensors else torch.bool
    return Expression(_leaf_text(name, axes, has_features, symmetric), tuple(tensors), (), dtype)


def tensor(values: Tensor, axes: int, has_features: bool = False) -> Expression:
    return leaf("operand", [values], (axes,), has_features=has_features, symmetric=axes == UNIFORM)


def of_tiles(source: TileFunction, dtype: torch.dtype) -> Expression:
    return Expression(programs.of_pair_tensor(), (source,), (), dtype)


def constant(value: float) -> Expression:
    """A number that is part of the program."""
    return Expression(_constant_text(fixed(float(value))), (), (), _dtype_of(value))


def number(value: float, wide: bool = False) -> Expression:
    """A number that can change without a new program."""
    return Expression(
        _leaf_text("number", (), False, True), (), (float(value),), _dtype_of(value), None, 0, wide
    )


def _dtype_of(value: float) -> torch.dtype:
    if isinstance(value, int):
        return torch.bool if isinstance(value, bool) else torch.int64
    return torch.get_default_dtype()


def _as_term(value: Expression | float) -> Expression:
    if isinstance(value, Expression):
        return value
    return constant(value) if value in STRUCTURAL_NUMBERS else number(value)


def _first_equal(items: Sequence[object], equal: Callable[[object, object], bool]) -> tuple[int, ...]:
    firsts = []
    for place, item in enumerate(items):
        found = 0
        while found < place and not equal(items[found], item):
            found += 1
        firsts.append(found)
    return tuple(firsts)


def join(*given: Expression | float) -> Expression:
    """One expression with an output for each term. It has the first one's dtype."""
    terms = [_as_term(term) for term in given]
    operands = [operand for term in terms for operand in term.operands]
    numbers = [value for term in terms for value in term.numbers]
    text, kept_operands, kept_numbers = _joined(
        tuple([(term.text, len(term.numbers)) for term in terms]),
        _first_equal(operands, lambda a, b: a is b),
        _first_equal(numbers, lambda a, b: a == b),
    )
    backends = [term.backend for term in terms if term.backend]
    chunk_sizes = [term.chunk_size for term in terms if term.chunk_size]
    return Expression(
        text,
        tuple([operands[place] for place in kept_operands]),
        tuple([numbers[place] for place in kept_numbers]),
        terms[0].dtype,
        backends[0] if backends else None,
        min(chunk_sizes) if chunk_sizes else 0,
        any(term.wide or (term.dtype == torch.float64 and not _is_scalar(term)) for term in terms),
    )


@structural
def _joined(
    parts: tuple[tuple[str, int], ...], tensor_ids: tuple[int, ...], number_ids: tuple[int, ...]
) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """The program, and which of all the parts' operands and numbers it takes.

    A tensor that two parts read is one operand, and gives them one feature axis, so equal folds are one node.
    """
    places: dict[tuple[int, Space], int] = {}
    kept_numbers = list(dict.fromkeys(number_ids))
    roots: list[Node] = []
    for text, number_count in parts:
        program = parse(text)
        ids, tensor_ids = tensor_ids[: len(program.operands)], tensor_ids[len(program.operands) :]
        numbers, number_ids = number_ids[:number_count], number_ids[number_count:]
        taken = {(id_, axes): feature for id_, (axes, feature) in places if feature is not None}
        features: dict[int | None, int | None] = {None: None}
        for id_, (axes, feature) in zip(ids, program.operands, strict=True):
            if (id_, axes) in taken:
                features.setdefault(feature, taken[id_, axes])
        for _, feature in program.operands:
            used = [f for f in (*features.values(), *(space.feature for _, space in places)) if f is not None]
            features.setdefault(feature, max(used, default=-1) + 1)
        leaves = {graph.number(old): graph.number(kept_numbers.index(new)) for old, new in enumerate(numbers)}
        for old, (id_, space) in enumerate(zip(ids, program.operands, strict=True)):
            moved = Space(space.axes, features[space.feature])
            leaves[graph.operand(old, space)] = graph.operand(
                places.setdefault((id_, moved), len(places)), moved
            )
        roots += _renumbered(program.roots, leaves, features)
    symmetric = all(parse(text).pairs == "symmetric" for text, _ in parts)
    outputs = tuple(Output(root, root.feature) for root in roots)
    program = Program(tuple(space for _, space in places), outputs, "symmetric" if symmetric else "grid")
    return serialize(program), tuple(id_ for id_, _ in places), tuple(kept_numbers)


def _renumbered(
    roots: list[Node], leaves: dict[Node, Node], features: dict[int | None, int | None]
) -> list[Node]:
    done = dict(leaves)
    for node in graph.walk(roots):
        names_feature = node.op in FOLDS or node.op in ("size", "position")
        attribute = features[node.attribute] if names_feature else node.attribute
        if node.args:
            done[node] = graph.apply(node.op, *(done[arg] for arg in node.args), attribute=attribute)
        elif node not in leaves:
            done[node] = graph.intern(node.op, (), attribute, Space(node.axes, features[node.feature]))
    return [done[root] for root in roots]


@structural
def _one_output(text: str, place: int) -> str:
    program = parse(text)
    return serialize(replace(program, outputs=(program.outputs[place],)))


def output(joined: Expression, place: int) -> Expression:
    return joined.with_text(_one_output(joined.text, place))


@structural
def _applied(name: str, text: str) -> str:
    """The function `name` of the outputs."""
    program, tape = parse(text), Tape()
    symbols = [tape.operand(PAIR, False) for _ in program.outputs]
    function = parse(tape.program(VOCABULARY[name](*symbols), "grid"))
    given = {graph.operand(place, Space(PAIR)): root for place, root in enumerate(program.roots)}
    (entry,) = graph.rewrite(function.roots, given=given)
    return serialize(replace(program, outputs=(Output(entry, entry.feature),)))


def _is_scalar(term: Expression) -> bool:
    return all(len(operand.shape) == 0 for operand in term.operands)


def _result_dtype(name: str, terms: list[Expression]) -> torch.dtype:
    """As in PyTorch, a scalar promotes a matrix only to a higher kind: bool, then integer, then float."""
    if name in TO_BOOL:
        return torch.bool
    terms = terms[1:] if name == "where" else terms
    matrices = [term.dtype for term in terms if not _is_scalar(term)]
    dtype = functools.reduce(torch.promote_types, matrices, torch.bool)
    for term in terms:
        if dtype == torch.bool or (term.dtype.is_floating_point and not dtype.is_floating_point):
            dtype = torch.promote_types(dtype, term.dtype)
    if name in TO_FLOAT and not dtype.is_floating_point:
        return torch.get_default_dtype()
    return torch.int64 if name in TO_NUMBER and dtype == torch.bool else dtype


def apply(name: str, *given: Expression | float) -> Expression:
    """The entrywise function that PyTorch calls `name`."""
    if name == "pow" and not isinstance(given[1], Expression):
        given = given[0], constant(given[1])
    terms = [_as_term(term) for term in given]
    joined = join(*terms)
    text, dtype = _applied(name, joined.text), _result_dtype(name, terms)
    is_integer = not dtype.is_floating_point and dtype != torch.bool
    # Integers stay in float32 only while nothing can take them far past the range of the indices.
    may_grow = name in ("add", "mul", "pow", "square") or any(_is_scalar(term) for term in terms)
    wide = joined.wide or (is_integer and may_grow)
    return Expression(text, joined.operands, joined.numbers, dtype, joined.backend, joined.chunk_size, wide)


def both(*conditions: Expression | None) -> Expression | None:
    """The conjunction of those that are given, if any is."""
    result = None
    for condition in conditions:
        if condition is not None:
            result = condition if result is None else apply("logical_and", result, condition)
    return result


def first(term: Expression, *others: Expression) -> Expression:
    """`term`, with the batch axes, the settings and the precision that it has beside the `others`."""
    return output(join(term, *others), 0)


def spanning(term: Expression, like: Expression) -> Expression:
    """`term` at every entry of a matrix with the shape and the settings of `like`."""
    return filling(term, like.shape, like.device, like.backend, like.chunk_size)


def filling(
    term: Expression,
    shape: Sequence[int],
    device: torch.device,
    backend: str | None = None,
    chunk_size: int = 0,
) -> Expression:
    """`term` at every entry of a matrix of this shape."""
    *batch, rows, columns = shape
    nothing = torch.zeros((), device=device)
    sides = [nothing.expand(*batch, rows), nothing.expand(columns)]
    blank = leaf("blank", sides, (ROW, COLUMN), symmetric=bool(rows == columns))
    return first(term, Expression(*blank[:4], backend, chunk_size))


@structural
def _required_text(message: str) -> str:
    value, holds = (graph.operand(place, Space(ROW)) for place in range(2))
    entry = graph.apply("require", value, holds, attribute=message)
    return serialize(Program((Space(ROW), Space(ROW)), (Output(entry),), "rows", ROW))


def required(values: Tensor, holds: Tensor, message: str) -> Tensor:
    """`values [..., N]` as floats, or a ValueError unless `holds` everywhere, under any transform."""
    check = Expression(_required_text(message), (values, holds), (), values.dtype, "reference")
    return check.run(check.text)[0]
