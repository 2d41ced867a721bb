"""Derivatives of whole programs. They are programs again, so every order of derivative streams."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from .derivatives import PARTIALS, Product, add_products, partials
from .graph import (
    COLUMN,
    FOLDS,
    PAIR,
    ROW,
    UNIFORM,
    Node,
    Space,
    apply,
    constant,
    frontier,
    offset,
    operand,
    rewrite,
    walk,
    where,
)
from .intervals import gate
from .mirroring import is_mirrored, twins
from .program import Output, Program, parse, serialize
from .sides import over_one_side

# What forward may keep for a first-order backward.
Known = Literal["result", "folds"] | None


class Parts(NamedTuple):
    """A program that stores the folds which backward needs, and one that takes them after its operands."""

    folds: str
    rest: str
    features: tuple[int, ...]  # the axis of each fold


class Step(NamedTuple):
    """One program of a backward pass.

    The pass keeps a list of tensors: the operands, the gradients of the outputs, then each step's results.
    """

    program: str
    inputs: tuple[int, ...]  # places in that list
    targets: tuple[int | None, ...]  # for each result, the operand whose gradient it adds to


@functools.lru_cache(maxsize=512)
def with_known_shift(text: str) -> str:
    """The sums of an `exponential` program as plain ones. It takes their shift as one more operand."""
    program = parse(text)
    logit, *terms = program.outputs
    kept = gate(logit.node, -math.inf)
    unmasked = logit.node if kept.literal else logit.node.args[1]
    weight = apply("exp", unmasked - operand(len(program.operands), Space(ROW)))
    outputs = tuple(Output(where(kept, weight * node, 0), feature) for node, feature in terms)
    return serialize(Program((*program.operands, Space(ROW)), outputs, keep=ROW))


def as_sums(text: str) -> str:
    """The program whose derivatives are this one's."""
    return with_known_shift(text) if parse(text).reduction == "exponential" else text


@functools.lru_cache(maxsize=512)
def mirror_twins(text: str) -> list[tuple[int, int]]:
    """Pairs of a row and a column operand. If each is one tensor, backward may be `mirrored`."""
    program = parse(text)
    is_one_matrix = program.pairs == "symmetric" and _stores_entries(program)
    return twins(program) if is_one_matrix and is_mirrored(program.roots, twins(program)) else []


def _stores_entries(program: Program) -> bool:
    return program.keep == PAIR and [output.feature for output in program.outputs] == [None]


@functools.lru_cache(maxsize=512)
def backward_steps(
    text: str, wanted: tuple[int, ...], known: Known = None, mirrored: bool = False
) -> tuple[Step, ...]:
    """The steps that give the gradients of the `wanted` operands.

    Work over pairs stops at the values that depend on one side only, such as a normalised row. A second
    program, over that side alone, carries their gradients on to the operands.

    If `mirrored`, the list has the result's gradient and then its transpose, and the rows get the columns'
    gradients too. What is `known` comes next in the list, and is not computed again.
    """
    program = parse(text)
    incoming = [Space(program.keep, output.feature) for output in program.outputs] * (1 + mirrored)
    spaces = [*program.operands, *incoming]
    weights = [operand(index, spaces[index]) for index in range(len(program.operands), len(spaces))]
    weights = [weights[0] + weights[1]] if mirrored else weights
    seeds = [(output, Product((weight,))) for output, weight in zip(program.outputs, weights, strict=True)]
    active = _active(program.roots, wanted)
    cuts = _cuts(program, active, mirrored)
    adjoints = _adjoints(seeds, active, cuts.__contains__)
    if mirrored:
        # Parameters have met every pair twice.
        adjoints = {n: a if n.axes == ROW else 0.5 * a for n, a in adjoints.items() if n.axes != COLUMN}
    if known:
        stored = program.roots if known == "result" else _recomputed_folds(text, wanted)
        adjoints = dict(zip(adjoints, _reading(adjoints.values(), stored, len(spaces)), strict=True))
        spaces += [Space(PAIR)] * len(stored)
    over_pairs = replace(program, operands=tuple(spaces))
    if program.pairs == "symmetric":
        over_pairs = replace(over_pairs, pairs="grid")
    if program.pairs == "condensed":
        adjoints = {node: where(offset() > 0, adjoint, 0) for node, adjoint in adjoints.items()}
    # A parameter's gradient is summed per row, which needs no pass of its own when rows or columns have one.
    sides = {node.axes for node in adjoints}
    spare = COLUMN if COLUMN in sides and ROW not in sides else ROW

    steps: list[Step] = []
    for keep in (ROW, COLUMN, PAIR):
        nodes = [node for node in adjoints if (node.axes or spare) == keep]
        if not nodes:
            continue
        steps.append(
            Step(
                serialize(replace(over_pairs, outputs=_outputs(adjoints, nodes), keep=keep)),
                tuple(range(len(over_pairs.operands))),
                tuple(node.attribute if node.op == "operand" else None for node in nodes),
            )
        )
        carried = {node: len(spaces) + place for place, node in enumerate(nodes) if node.op != "operand"}
        spaces += [Space(keep, node.feature) for node in nodes]
        if carried:
            steps.append(_side_step(program, spaces, keep, carried, active))
            spaces += [Space(PAIR)] * len(steps[-1].targets)
    return tuple(step for step in steps if step.targets)


def _reading(roots: Iterable[Node], stored: Sequence[Node], first: int) -> list[Node]:
    """With pair operands, from the index `first` on, in place of the `stored` nodes."""
    return rewrite(roots, given={node: operand(at, Space(PAIR)) for at, node in enumerate(stored, first)})


def _pair_folds(roots: Iterable[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.op in FOLDS and node.axes == PAIR]


def _roots(steps: Iterable[Step]) -> list[Node]:
    return [root for step in steps for root in parse(step.program).roots]


def _recomputed_folds(text: str, wanted: tuple[int, ...], known: Known = None) -> list[Node]:
    """The outermost of the program's folds over pairs that backward needs."""
    folds = _pair_folds(parse(text).roots)
    needed = frontier(_roots(backward_steps(text, wanted, known)), set(folds).__contains__)
    return [node for node in folds if node in needed]


@functools.lru_cache(maxsize=512)
def result_saves_work(text: str, wanted: tuple[int, ...]) -> bool:
    """Whether backward has fewer folds over pairs to compute if it is given the stored entries."""
    program = parse(text)
    if not _stores_entries(program) or program.roots[0].axes != PAIR:
        return False
    folds = [_pair_folds(_roots(backward_steps(text, wanted, known))) for known in ("result", None)]
    return len(folds[0]) < len(folds[1])


@functools.lru_cache(maxsize=512)
def in_two_parts(text: str, wanted: tuple[int, ...], mirrored: bool) -> Parts | None:
    """None if backward needs no folds that the result would not give it, or if a mask may skip tiles."""
    program = parse(text)
    is_masked = any(offset() in node.args and node.op not in ("eq", "ne") for node in walk(program.roots))
    if is_masked or program.pairs in ("listed", "rows"):
        return None
    folds = _recomputed_folds(as_sums(text), wanted)
    if not folds or (result_saves_work(text, wanted) and not _recomputed_folds(text, wanted, "result")):
        return None
    is_lopsided = program.pairs == "symmetric" and not (mirrored and is_mirrored(folds, twins(program)))
    first = Program(program.operands, tuple(map(Output, folds)), "grid" if is_lopsided else program.pairs)
    roots = zip(_reading(program.roots, folds, len(program.operands)), program.outputs, strict=True)
    outputs = tuple(Output(root, output.feature) for root, output in roots)
    rest = replace(program, operands=(*program.operands, *[Space(PAIR)] * len(folds)), outputs=outputs)
    return Parts(serialize(first), serialize(rest), tuple(node.attribute for node in folds))


def _side_step(
    program: Program, spaces: list[Space], side: int, carried: dict[Node, int], active: set[Node]
) -> Step:
    seeds = []
    for node, place in carried.items():
        # The gates of the pairs have shrunk to a zero, which must still silence a value such as log(0).
        gradient = operand(place, spaces[place])
        matters = gradient.ne(0) | (abs(node) < math.inf)
        seeds.append((Output(node, node.feature), Product((gradient,), (matters,))))
    adjoints = _adjoints(seeds, active, lambda node: node.op == "operand")
    inputs = [place for place, space in enumerate(program.operands) if space.axes in (side, UNIFORM)]
    inputs += carried.values()
    over_rows = over_one_side(spaces, inputs, _outputs(adjoints, adjoints))
    return Step(over_rows, tuple(inputs), tuple(node.attribute for node in adjoints))


def _outputs(adjoints: dict[Node, Node], nodes: Collection[Node]) -> tuple[Output, ...]:
    return tuple(Output(adjoints[node], node.feature) for node in nodes)


def _active(roots: list[Node], wanted: Collection[int]) -> set[Node]:
    """The nodes that depend smoothly on a wanted operand."""
    active: set[Node] = set()
    for node in walk(roots):
        is_wanted = node.op == "operand" and node.attribute in wanted
        if is_wanted or (not active.isdisjoint(node.args) and any(a in active for a, _ in partials(node))):
            active.add(node)
    return active


def _cuts(program: Program, active: set[Node], sides_apart: bool) -> set[Node]:
    """Where the work over pairs stops. With `sides_apart`, it never passes through a side to a parameter."""
    leaves = {node for node in active if node.op == "operand"}
    if program.pairs == "rows":
        return leaves
    outermost = frontier(program.roots, lambda node: node.axes != PAIR or node.op not in PARTIALS)
    cuts = {node for node in outermost if node in active} | leaves

    def joins_another(node: Node) -> bool:
        """Passing `log(p)` on to `p`, or `-gamma` to `gamma`, leaves one sum to compute instead of two."""
        sources = [arg for arg in node.args if arg in active]
        if node.op in FOLDS or len(sources) != 1 or sources[0].feature != node.feature:
            return False
        if sides_apart and sources[0].axes != node.axes:
            return False
        return sources[0] in outermost or (node.axes == UNIFORM and sources[0] in leaves)

    return {node for node in cuts if not joins_another(node)}


def _adjoints(
    seeds: list[tuple[Output, Product]], active: set[Node], stop: Callable[[Node], bool]
) -> dict[Node, Node]:
    """For each node where `stop` holds, the term whose sum over all pairs is its gradient."""
    pending: dict[Node, list[Product]] = defaultdict(list)

    def send(node: Node, product: Product, feature: int | None) -> None:
        if node in active:
            if feature is not None and node.feature is None:
                product = product.summed_over(feature)
            pending[node].append(product)

    for output, gradient in seeds:
        send(output.node, gradient, output.feature)
    adjoints = {}
    for node in reversed(walk((output.node for output, _ in seeds), stop)):
        if node not in pending:
            continue
        adjoint = add_products(pending.pop(node))
        if stop(node):
            adjoints[node] = adjoint.node()
            continue
        for arg, partial in partials(node):
            send(arg, adjoint.times(partial), node.attribute if node.op in FOLDS else node.feature)
    return adjoints


@functools.lru_cache(maxsize=512)
def tangent_program(text: str, moving: tuple[int, ...]) -> str:
    """The directional derivative. It takes the operands, then the tangents of the `moving` ones."""
    program = parse(text)
    spaces = [program.operands[index] for index in moving]
    tangents = {
        operand(index, space): Product((operand(len(program.operands) + place, space),))
        for place, (index, space) in enumerate(zip(moving, spaces, strict=True))
    }
    for node in walk(program.roots):
        terms = [partial.times(tangents[arg]) for arg, partial in partials(node) if arg in tangents]
        if terms:
            total = add_products(terms)
            if node.op in FOLDS:
                total = total.summed_over(node.attribute)
            tangents[node] = Product((Product(total.factors).node(),), total.gates)
    outputs = tuple(
        Output(tangents[node].node() if node in tangents else constant(0), feature)
        for node, feature in program.outputs
    )
    pairs = "grid" if program.pairs == "symmetric" else program.pairs
    return serialize(replace(program, operands=(*program.operands, *spaces), outputs=outputs, pairs=pairs))
