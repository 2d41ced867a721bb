"""Derivatives of whole programs. They are programs again, so every order of derivative streams."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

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
from .program import Output, Program, parse, serialize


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


@functools.lru_cache(maxsize=512)
def backward_steps(text: str, wanted: tuple[int, ...], result_known: bool = False) -> tuple[Step, ...]:
    """The steps that give the gradients of the `wanted` operands.

    Work over pairs stops at the values that depend on one side only, such as a normalised row. A second
    program, over that side alone, carries their gradients on to the operands. With `result_known`, the
    entries that the program stored follow their gradient in the list, and are not computed again.
    """
    program = parse(text)
    incoming = [Space(program.keep, output.feature) for output in program.outputs]
    spaces = [*program.operands, *incoming]
    seeds = [
        (output, Product((operand(len(program.operands) + place, incoming[place]),)))
        for place, output in enumerate(program.outputs)
    ]
    active = _active(program.roots, wanted)
    cuts = _cuts(program, active)
    adjoints = _adjoints(seeds, active, cuts.__contains__)

    if result_known:
        known = {program.roots[0]: operand(len(spaces), Space(PAIR))}
        adjoints = dict(zip(adjoints, rewrite(adjoints.values(), given=known), strict=True))
        spaces.append(Space(PAIR))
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


@functools.lru_cache(maxsize=512)
def result_saves_work(text: str, wanted: tuple[int, ...]) -> bool:
    """Whether backward has fewer folds over pairs to compute if it is given the stored entries."""
    program = parse(text)
    if program.keep != PAIR or [output.feature for output in program.outputs] != [None]:
        return False

    def folds(result_known: bool) -> int:
        steps = backward_steps(text, wanted, result_known)
        return sum(
            n.op in FOLDS and n.axes == PAIR for step in steps for n in walk(parse(step.program).roots)
        )

    return program.roots[0].axes == PAIR and folds(True) < folds(False)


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
    as_rows = [Space(ROW if spaces[place].axes else UNIFORM, spaces[place].feature) for place in inputs]
    renamed = {operand(old, spaces[old]): operand(new, as_rows[new]) for new, old in enumerate(inputs)}
    adjoints = dict(zip(adjoints, rewrite(adjoints.values(), given=renamed), strict=True))
    over_rows = Program(tuple(as_rows), _outputs(adjoints, adjoints), "rows", ROW)
    return Step(serialize(over_rows), tuple(inputs), tuple(node.attribute for node in adjoints))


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


def _cuts(program: Program, active: set[Node]) -> set[Node]:
    """Where the work over pairs stops."""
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
